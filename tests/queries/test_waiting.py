"""Why an instance is not moving."""

from fsm_engine import admin
from tests.effects.bank import WAIT
from tests.support.processes import DONE, PATIENCE, Declined, Gate, Script, in_flight, launch, register, run

WORK = {"work": {"run": "work", "next": "done"}}


def texts(engine, id="i"):
    return [wait.text for wait in engine.next_actions(id).waits_for]


def test_a_full_pool_is_named_with_how_many_are_ahead(engine):
    gate = Gate()
    states = {"work": {**WORK["work"], "pool": "gateway"}}
    register(engine, states, {"work": Script(gate)}, pools={"gateway": {"concurrency": 1}})
    engine.start_many("p", [{}] * 4, ids=[*"abci"])
    with in_flight(engine, gate):
        [wait] = engine.next_actions("i").waits_for
        assert (wait.kind, wait.name, wait.ahead) == ("pool", "gateway", 2)
        assert wait.text.endswith("gateway, which has 1 of its 1 place in use. 2 are ahead of it.")
        assert texts(engine, "b")[0].endswith("It is next.")


def test_a_step_that_no_live_worker_has_is_named(engine, make_engine, clock):
    launch(engine, WORK, {"work": Script()})
    assert texts(engine) == ["It needs a worker that has the step work, and no worker is live."]
    other = make_engine()
    other.register({"name": "q", "initial": "work", "states": {**WORK, "done": DONE}}, {"work": Script()})
    other.run_until_idle()
    assert texts(engine) == ["No live worker has the step work. There is 1 with other code."]
    capacity = admin.figures.capacity(engine)
    assert ([each.steps for each in capacity.workers], capacity.lacking) == ([{"q": ["work"]}], {"p/work": 1})
    clock.advance("1m")
    assert admin.figures.capacity(engine).workers == []


def test_a_queue_at_live_workers_is_counted_and_a_stopped_worker_is_not(engine):
    gate = Gate()
    register(engine, WORK, {"work": Script(gate)})
    engine.start_many("p", [{}] * 3, ids=[*"abi"])
    with engine.worker(concurrency=1):
        assert gate.reached.wait(PATIENCE)
        said = texts(engine)
        gate.opened.set()
    assert said == ["It waits for a free slot: 1 live worker has the step work. 1 is ahead of it."]
    assert admin.figures.capacity(engine).workers == []


def test_a_timer_and_the_deadline_are_told_apart(engine, clock):
    launch(engine, {"wait": {**WAIT["wait"], "after": {"delay": "1h", "to": "done"}}}, deadline="90m")
    assert texts(engine) == [
        "It waits for the event go.",
        "The timer that leads to done is due at 2030-01-01 01:00:00 UTC.",
    ]
    register(engine, WAIT, deadline="1m")
    engine.start("p", id="j")
    clock.advance("2m")
    assert texts(engine, "j") == [
        "Its deadline has been due since 2030-01-01 00:01:00 UTC, and needs a worker. No worker is live."
    ]


def test_a_hold_names_its_ancestor_and_who_placed_it(engine):
    inner = {"initial": "wait", "states": {**WAIT, "done": DONE}}
    launch(engine, {"fan": {"parallel": {"only": inner}, "next": "done"}})
    engine.pause("i", actor="legal", note="in dispute")
    [branch] = engine.instances(parent="i")
    assert texts(engine, branch.id) == [
        "It is paused until its ancestor i is resumed. legal paused it at 2030-01-01 00:00:00 UTC (in dispute)."
    ]


def test_a_parent_that_still_waits_tells_of_its_failed_branches(engine):
    inner = {"initial": "wait", "states": {**WAIT, "done": DONE}}
    run(
        engine,
        {"fan": {"parallel": {"a": {"run": "work"}, "b": inner}, "next": "done"}},
        {"work": Script(Declined())},
    )
    assert texts(engine)[0].endswith("of 2 needed. 1 has failed, and needs a person.")
