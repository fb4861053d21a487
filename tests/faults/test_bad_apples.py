"""What is wrong with one instance, value or branch stays with it."""

import time
from collections import Counter

import pytest

from fsm_engine import InvalidInput, PermanentError
from tests.support.fleet import FastClock
from tests.support.processes import DONE, PATIENCE, Script, launch, triggers
from tests.support.sql import execute

ODD = {"NUL": "a\0b", "surrogate": "a\ud800b"}
FATED = {
    "name": "fated",
    "initial": "a",
    "states": {
        "a": {
            "run": "act",
            "args": {"fate": '=get(input, "fate")'},
            "timeout": "1m",
            "retry": {"attempts": 2},
            "next": {"when": '1 / get(input, "divisor", 1) > 0', "to": "done"},
        },
        "done": DONE,
    },
}


@pytest.mark.parametrize("odd", ODD)
def test_06_nul_and_lone_surrogates_fare_alike_on_both_databases_and_a_failure_is_always_stored(engine, odd):
    text, work = ODD[odd], Script(ODD[odd], PermanentError(ODD[odd]))
    launch(
        engine, {"a": {"run": "work", "on": {"go": {"to": "done", "set": {"x": "=event.data.x"}}}}}, {"work": work}
    )
    engine.run_until_idle()
    for refused in {"actor": text}, {"note": text}, {"key": text}:
        with pytest.raises(InvalidInput):
            engine.send("i", "go", **refused)
    if odd == "NUL":
        ended = engine.fire("i", "go", {"x": text})
        assert (ended.steps, ended.vars) == ({"a": text}, {"x": text})
        assert engine.get(engine.start("p", {text: text}, id="next").id).input == {text: text}
    else:
        assert engine.get("i").error.type == "InvalidResult"
        for call in lambda: engine.start("p", {"x": text}), lambda: engine.send("i", "go", {"x": text}):
            with pytest.raises(InvalidInput, match="surrogate"):
                call()
        engine.start("p", id="next")
    engine.run_until_idle()
    assert engine.get("next").error.message == ascii(text).strip("'")


def test_07_bad_instances_in_a_batch_of_a_hundred_show_and_the_rest_finish(engine, fleet):
    engine.register(FATED, {"act": Script()})
    ids = [f"i{number}" for number in range(100)]
    engine.start_many("fated", [{"divisor": int(id != "i50")} for id in ids], ids=ids)
    execute(engine, "UPDATE fsm_instances SET progress = '{' WHERE id = 'i7'")
    fleet.spawn(definitions=[FATED], concurrency=100)
    fleet.work_until(lambda: not engine.instances(status="started") and not engine.instances(status="running"))

    failed = {each.id: each.status for each in engine.instances(finished=False)}
    assert (failed, len(fleet.calls)) == ({"i7": "error", "i50": "error"}, 99)
    assert {each.split(":")[0] for each in engine.verify()} == {"i7"}
    engine.cancel("i7")
    engine.prune("0s")


def test_11_two_of_three_branches_fail_and_only_those_run_again(engine, fleet):
    branches = {name: {"run": "act", "args": {"fate": '=get(input, "fate")'}} for name in ("x", "y")}
    states = {"fan": {"parallel": {**branches, "z": {"run": "act"}}, "next": "done"}, "done": DONE}
    engine.register(fan := {"name": "fan", "initial": "fan", "states": states}, {"act": Script()})
    engine.start("fan", {"fate": "fail"}, id="i")
    for _ in range(2):
        fleet.spawn(definitions=[fan])
    assert engine.wait("i", PATIENCE).branches.failed == 2
    for branch in engine.instances(parent="i", status="error"):
        engine.repair(branch.id, input={"fate": None})
    engine.resume("i")

    assert list(engine.wait("i", PATIENCE).steps["fan"]) == ["x", "y", "z"]
    fleet.listen(0)
    assert Counter(call.state for call in fleet.calls) == {"x": 2, "y": 2, "z": 1}
    assert (len(engine.checkpoints("i")), triggers(engine).count("next")) == (1, 1)


def test_15_a_step_that_hangs_and_one_that_kills_its_worker_end_in_error_and_bystanders_complete(
    make_engine, fleet
):
    clock = FastClock(time.time(), 50)
    engine = make_engine(clock=clock)
    engine.register(FATED, {"act": Script()})
    fates = {"kill": "kill", **{f"i{number}": None for number in range(20)}, "hang": "hang"}
    engine.start_many("fated", [{"fate": fate} for fate in fates.values()], ids=list(fates))

    def work_off():
        while any(each.status != "error" for each in engine.instances(finished=False)):
            for pid in [pid for pid, worker in fleet.workers.items() if worker.poll() is not None]:
                fleet.kill(pid)
            if not fleet.workers:
                # A worker naps in real time. Long naps would swallow the jitter that parts the retries.
                fast = {"clock": [clock.origin, clock.speed], "poll": 0.5 / clock.speed}
                fleet.spawn(definitions=[FATED], lease=5, concurrency=4, **fast)
            fleet.listen(0.05)

    work_off()
    failed = {each.id: each.error.type for each in engine.instances(finished=False)}
    # The one that hangs is in flight whenever the other strikes.
    assert failed in ({"kill": "WorkerLost", "hang": each} for each in ("StepTimeout", "WorkerLost"))
    calls = Counter(call.id for call in fleet.calls)
    assert (calls["kill"], calls["hang"] <= 11) == (10, True)

    engine.start("fated", {"fate": "hang"}, id="alone")
    work_off()
    assert engine.get("alone").error.type == "StepTimeout"
