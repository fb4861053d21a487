"""The core with no database."""

import copy

import transitions

from fsm_engine import Definition, Limits
from fsm_engine.machine.decide import decide
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.instance import Progress, Snapshot
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Cancel, Ended, Ending, Fire, Outcome, Slot, Start, Wake

STATES = {
    "work": {"run": "work", "undo": "work", "next": {"to": "wait", "append": {"seen": "=steps.work"}}},
    "wait": {"on": {"go": "done"}, "after": {"delay": "1h", "to": "work"}},
    "done": {"end": "completed"},
}
TABLE = Table(Definition.model_validate({"name": "p", "initial": "work", "states": STATES}), 1, Limits())
OFFER = Slot("token", 10**12, {"p/work"})
STORY = [
    Start(actor="a"),
    Wake(OFFER, actor="a"),
    Ended("token", "work", 1, Outcome(Ending.RAISED, failure=Failure.of(OSError())), actor="a"),
    Wake(OFFER, actor="a"),
    Ended("token", "work", 2, Outcome(Ending.RETURNED, [1], 3), actor="a"),
]


def unborn():
    return Snapshot(1, "i", "nonce", "p", 1, "work", Phase.STARTED, 0, 0, 0, Progress(), {})


def test_decide_changes_no_argument_and_gives_the_same_answer_twice():
    snapshot = unborn()
    for minute, trigger in enumerate([*STORY, Cancel(False, actor="a")]):
        untouched = copy.deepcopy(snapshot)
        decision = decide(TABLE, snapshot, trigger, minute * 60_000_000)
        assert snapshot == untouched
        assert decision == decide(TABLE, snapshot, trigger, minute * 60_000_000)
        snapshot = decision.after
    assert (snapshot.phase, snapshot.vars) == (Phase.CANCELLED, {"seen": [[1]]})


def test_every_change_of_state_or_status_is_made_by_transitions(monkeypatch):
    made, change = [], transitions.Transition._change_state
    monkeypatch.setattr(
        transitions.Transition, "_change_state", lambda move, event: (made.append(move.dest), change(move, event))
    )
    snapshot = unborn()
    for minute, trigger in enumerate([*STORY, Fire("go", None, None, actor="a")]):
        snapshot = decide(TABLE, snapshot, trigger, minute * 60_000_000).after
    assert made == ["executing", "retrying", "executing", "wait", "waiting", "done", "ready", "completed"]


def test_a_clock_that_is_set_back_does_not_reorder_the_log():
    started = decide(TABLE, unborn(), STORY[0], 5_000).after
    assert [record.at for record in decide(TABLE, started, STORY[1], 1_000).records] == [5_000]
