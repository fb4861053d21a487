"""The core with no database."""

import copy
import itertools
from types import SimpleNamespace

import pytest
import transitions

from fsm_engine import Definition, Limits
from fsm_engine.machine import lifecycle
from fsm_engine.machine.decide import decide
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.instance import Progress, Snapshot
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.machine.steps import attempts
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Cancel, Ended, Ending, Fire, Outcome, Slot, Start, Wake

STATES = {
    "work": {"run": "work", "undo": "work", "next": {"to": "wait", "append": {"seen": "=steps.work"}}},
    "wait": {"on": {"go": "done"}, "after": {"delay": "1h", "to": "work"}},
    "done": {"end": "completed"},
}
TABLE = Table(Definition.model_validate({"name": "p", "initial": "work", "states": STATES}), 1, Limits())
SLOT = Slot("token", 10**12, lambda need: need.step == "p/work")
STORY = [
    Start(actor="a"),
    Wake(slot=SLOT, actor="a"),
    Ended("token", Outcome(Ending.RAISED, failure=Failure.of(OSError())), actor="a"),
    Wake(slot=SLOT, actor="a"),
    Ended("token", Outcome(Ending.RETURNED, [1]), actor="a"),
]


class EmptyStore:
    """It answers only what this story has reason to ask."""

    def arguments(self, uid, visit):
        return {}

    def saved_progress(self, uid, visit, is_undo):
        return None

    def finished_steps(self, uid):
        return []


def decided(snapshot, trigger, now, table=TABLE):
    return decide(table, snapshot, trigger, now, EmptyStore())


def unborn():
    return Snapshot(1, "i", "nonce", "p", 1, "work", Phase.STARTED, 0, 0, 0, Progress(), {})


def test_decide_changes_no_argument_and_gives_the_same_answer_twice():
    snapshot = unborn()
    for minute, trigger in enumerate([*STORY, Cancel(False, actor="a")]):
        untouched = copy.deepcopy(snapshot)
        decision = decided(snapshot, trigger, minute * 60_000_000)
        assert snapshot == untouched
        assert decision == decided(snapshot, trigger, minute * 60_000_000)
        snapshot = decision.after
    assert (snapshot.phase, snapshot.vars) == (Phase.CANCELLED, {"seen": [[1]]})


def test_every_change_of_state_or_status_is_made_by_transitions(monkeypatch):
    """Each is asked of it once, unless it has a guard."""
    made, execute = [], transitions.Transition.execute
    monkeypatch.setattr(
        transitions.Transition, "execute", lambda move, event: made.append(move) or execute(move, event)
    )
    leads_to = lifecycle._compile()
    assert [(move.source, move.dest or move.source) for move in made] == [
        (phase, target) for (phase, _), target in leads_to.items()
    ]
    made.clear()
    phases = []
    monkeypatch.setattr(
        lifecycle, "LEADS_TO", SimpleNamespace(get=lambda move: phases.append(leads_to[move]) or leads_to[move])
    )
    snapshot, table = unborn(), Table(TABLE.definition, 1, Limits())
    for minute, trigger in enumerate([*STORY, Fire("go", None, None, actor="a")]):
        snapshot = decided(snapshot, trigger, minute * 60_000_000, table).after
    assert [move.dest for move in made] == ["wait", "done"]
    changes = [phase for phase, _ in itertools.groupby(phases)]
    assert changes == ["started", "executing", "retrying", "executing", "waiting", "ready", "completed"]


def test_a_move_that_a_state_table_lacks_is_refused():
    assert attempts.STAGES.after(attempts.Queued(), "begin") == attempts.InFlight()
    with pytest.raises(AssertionError, match="no move 'begin' from Checkpointed"):
        attempts.STAGES.after(attempts.Checkpointed(), "begin")


def test_a_clock_that_is_set_back_does_not_reorder_the_log():
    started = decided(unborn(), STORY[0], 5_000).after
    assert [record.at for record in decided(started, STORY[1], 1_000).records] == [5_000]
