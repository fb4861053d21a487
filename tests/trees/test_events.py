"""Events and timers in a tree."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fsm_engine import InvalidTransition
from fsm_engine.store.writes import contexts
from fsm_engine.testing import run_for
from tests.support.processes import (
    DONE,
    PATIENCE,
    Declined,
    Gate,
    Script,
    in_flight,
    launch,
    run,
    triggers,
    where,
    working_between_tries,
)
from tests.support.trees import WORK, both, each, ids, machine, statuses, waits_for

SIGN = machine(
    wait={"on": {"sign": {"when": "event.data.who == item", "to": "done", "set": {"out": "=event.actor"}}}}
)


def test_a_fired_event_goes_to_the_first_branch_that_takes_it(engine):
    launch(engine, each(["a", "b"], SIGN))
    assert engine.allowed_events("i") == ["sign"]
    engine.fire("i", "sign", {"who": "b"}, actor="B")
    assert statuses(engine) == ["paused/waiting", "completed"]
    with pytest.raises(InvalidTransition, match=r"none of its branches takes it.*not ready, `send` it"):
        engine.fire("i", "sign", {"who": "b"})
    assert engine.fire("i", "sign", {"who": "a"}, actor="A").steps == {"fan": ["A", "B"]}


def test_the_parents_own_row_comes_first(engine):
    launch(engine, each([1], waits_for("go"), on={"go": "left"}) | {"left": DONE})
    assert (engine.fire("i", "go").state, statuses(engine)) == ("left", ["cancelled"])


def test_an_event_reaches_a_branch_of_a_branch(engine):
    launch(engine, each([["a"], ["b", "c"]], {"for_each": "=item", "do": SIGN}))
    for who in "cab":
        engine.fire("i", "sign", {"who": who}, actor=who)
    assert engine.get("i").steps == {"fan": [["a"], ["b", "c"]]}


@pytest.mark.parametrize("command", ["fire", "send"])
def test_a_key_keeps_a_repeat_from_a_second_branch(engine, command):
    launch(engine, each([1, 2], waits_for("go")))
    for _ in range(2):
        getattr(engine, command)("i", "go", key="once")
    assert statuses(engine) == ["completed", "paused/waiting"]


def test_a_sent_event_waits_with_the_parent_until_one_branch_takes_it_once(engine):
    launch(engine, each([1, 2, 3], waits_for("go", run="work")), {"work": Script()})
    assert [engine.send("i", "go").outcome for _ in range(2)] == ["kept", "kept"]
    engine.run_until_idle()
    assert sorted(statuses(engine)) == ["completed", "completed", "paused/waiting"]
    assert engine.send("i", "go").outcome == "applied"
    assert where(engine) == "completed done"


def test_events_sent_before_the_fan_or_the_branch_began_are_not_lost(engine):
    launch(engine, {"first": {"on": {"begin": "fan"}}, **each(["a", "b"], SIGN, max_parallel=1)})
    for who in "ba":
        assert engine.send("i", "sign", {"who": who}, actor=who).outcome == "kept"
    assert engine.fire("i", "begin").steps == {"fan": ["a", "b"]}


def test_an_event_that_no_branch_will_ever_take_is_refused(engine):
    launch(engine, each([1], waits_for("go")))
    with pytest.raises(InvalidTransition, match="did you mean 'go'"):
        engine.send("i", "goo")


def test_a_kept_event_lapses_for_the_branches_too(engine, clock):
    launch(engine, each([1], waits_for("go", run="work")), {"work": Script()})
    engine.send("i", "go", ttl="1m")
    clock.advance("2m")
    engine.run_until_idle()
    assert (statuses(engine), "lapse" in triggers(engine)) == (["paused/waiting"], True)


def test_a_held_parent_keeps_events_and_finished_branches_until_it_is_resumed(engine):
    launch(engine, each([1], waits_for("go")))
    engine.pause("i")
    assert (engine.send("i", "go").outcome, statuses(engine)) == ("kept", ["paused/operator"])
    assert engine.resume("i").status == "completed"


def test_fire_waits_for_a_branchs_step(engine):
    gate = Gate()
    launch(engine, each([1], waits_for("go", run="work")), {"work": gate})
    with ThreadPoolExecutor(1) as pool:
        with in_flight(engine, gate):
            with pytest.raises(InvalidTransition, match="a branch's step has not finished"):
                engine.fire("i", "go")
            firing = pool.submit(engine.fire, "i", "go", wait=PATIENCE)
        firing.result(PATIENCE)
    engine.run_until_idle()
    assert where(engine) == "completed done"


def test_fire_waits_for_the_queued_step_of_its_branch_although_another_refuses_it(engine, monkeypatch):
    states = {
        "sort": {"next": [{"when": "item == 2", "to": "work"}, "ask"]},
        "work": {"run": "work", "next": "ask"},
        "ask": {"on": {"go": {"when": "event.data.id == item", "to": "done"}}},
        "done": {"end": "completed"},
    }
    launch(engine, each([1, 2], {"initial": "sort", "states": states}), {"work": Script()})
    monkeypatch.setattr("fsm_engine.runtime.commands.polls", working_between_tries(engine))
    engine.fire("i", "go", {"id": 2}, wait=PATIENCE)
    assert statuses(engine) == ["paused/waiting", "completed"]


def test_an_event_reads_large_branches_a_few_at_a_time(engine, monkeypatch):
    last = {"go": {"when": "index > 10", "to": "done"}}
    branch = {"initial": "work", "states": {"work": {"run": "work", "on": last}, "done": {"end": "completed"}}}
    run(engine, each([0] * 12, branch), {"work": lambda: "x" * 1_000_000})
    read, give = [], contexts._give
    monkeypatch.setattr(contexts, "_give", lambda *given: (read.append(len(given[1])), give(*given)))
    engine.fire("i", "go")
    assert max(read) == 5
    assert statuses(engine) == ["paused/waiting"] * 11 + ["completed"]


def test_a_reminder_leaves_the_branches_alone_and_a_timer_that_leaves_undoes_them(engine):
    timers = [{"delay": "1d", "set": {"reminded": True}}, {"delay": "2d", "to": "late"}]
    order = []
    states = each([1, 2], waits_for("go", **WORK), after=timers) | {"late": {"run": "tell", "next": "done"}}
    steps = {"work": Script(), "undo": lambda: order.append("undo"), "tell": lambda: order.append("tell")}
    run(engine, states, steps)
    engine.fire("i", "go")
    run_for(engine, "25h")
    assert (engine.get("i").vars, statuses(engine)) == ({"reminded": True}, ["completed", "paused/waiting"])
    run_for(engine, "1d")
    assert (statuses(engine), order) == (["completed", "cancelled"], ["undo", "tell"])


def test_the_deadline_cancels_the_whole_tree(engine):
    undo = Script()
    run(engine, each([1, 2], waits_for("go", **WORK)), {"work": Script(), "undo": undo}, deadline="1d")
    engine.fire("i", "go")
    run_for(engine, "2d")
    assert (where(engine), statuses(engine), undo.count) == ("cancelled fan", ["completed", "cancelled"], 2)


def test_a_join_that_was_met_in_time_wins_however_late_the_parent_is_seen(engine, clock):
    launch(engine, each([1], waits_for("go"), after={"delay": "1h", "to": "late"}) | {"late": DONE})
    engine.fire(ids(engine)[0], "go")
    clock.advance("2h")
    engine.run_until_idle()
    assert where(engine) == "completed done"


def test_a_parents_timer_that_was_due_first_beats_an_event_to_its_branch(engine, clock):
    launch(engine, both({"a": waits_for("go")}, after={"delay": "1h", "to": "late"}) | {"late": DONE})
    clock.advance("2h")
    engine.fire(ids(engine)[0], "go")
    assert where(engine) == "completed late"


def test_racing_callers_fire_a_quorum_once(engine):
    launch(engine, each(list(range(8)), machine(wait={"on": {"go": {"to": "done", "set": {"out": 1}}}}), join=3))

    def go(id):
        try:
            engine.fire(id, "go")
        except InvalidTransition as refusal:
            return str(refusal)

    with ThreadPoolExecutor(8) as pool:
        assert all("is cancelled" in refusal for refusal in pool.map(go, ids(engine)) if refusal)
    assert (engine.get("i").steps["fan"].count(1), triggers(engine).count("next")) == (3, 1)


def test_a_refusal_names_the_guard_that_did_not_hold(engine):
    launch(engine, each(["a"], machine(wait={"on": {"sign": {"when": "event.actor == item", "to": "done"}}})))
    with pytest.raises(InvalidTransition, match=r"it needs `event\.actor == item`, and the actor is 'b'"):
        engine.fire("i", "sign", actor="b")


def test_an_event_kept_while_a_middle_branch_was_in_error_reaches_the_leaf_after_the_resume(engine):
    states = each([["a"]], {"for_each": "=item", "do": waits_for("go", run="work")})
    run(engine, states, {"work": Script(Declined("no"), None)})
    engine.resume(*ids(engine, *ids(engine)))
    engine.run_until_idle()
    assert engine.send("i", "go").outcome == "kept"
    assert engine.resume("i").status == "completed"


@pytest.mark.parametrize("command", ["fire", "send"])
def test_one_branchs_broken_guard_does_not_keep_an_event_from_the_next(engine, command):
    do = machine(wait={"on": {"sign": {"when": "item.name == 'b'", "to": "done"}}})
    launch(engine, each([{}, {"name": "b"}], do, join="any"))
    getattr(engine, command)("i", "sign")
    assert where(engine) == "completed done"


def test_no_branch_begins_a_step_after_the_deadline_however_late_the_worker(engine, clock):
    work = Script()
    launch(engine, each([[1, 2]], {"for_each": "=item", "do": {"run": "work"}}), {"work": work}, deadline="1h")
    clock.advance("2h")
    engine.run_until_idle()
    assert (where(engine), work.count) == ("cancelled fan", 0)


@pytest.mark.parametrize(("branchs_delay", "end"), [("1h", "done"), ("150m", "late")])
def test_the_earlier_timer_of_a_tree_wins_however_late_the_worker(engine, clock, branchs_delay, end):
    do = {"for_each": [1], "do": machine(wait={"after": {"delay": branchs_delay, "to": "done"}})}
    launch(engine, each([1], do, after={"delay": "2h", "to": "late"}) | {"late": DONE})
    clock.advance("3h")
    engine.run_until_idle()
    assert where(engine) == f"completed {end}"
