"""What must hold of any tree that has ended, whatever happened on the way."""

from collections import Counter

from fsm_engine.models import ABOUT_EFFECTS
from tests.support.sql import execute


def check_ended_trees(engine, effects):
    """Every step is called "act" and has an undo. `effects` are the keys under which one took effect.

    Returns the checkpoints of the steps and their undos.
    """
    assert engine.verify() == []
    instances = {each.id: each for each in engine.instances(branches=True)}
    assert {each.status for each in instances.values()} <= {"completed", "cancelled"}, "a branch is orphaned"
    assert execute(engine, "SELECT * FROM fsm_branch_messages") == []
    assert execute(engine, "SELECT * FROM fsm_debts WHERE status <> 'paid'") == []
    late = {id for (id,) in execute(engine, "SELECT branch_id FROM fsm_branches WHERE status = 'surplus'")}

    def is_undone(id):
        instance = instances[id]
        is_unwanted = instance.status == "cancelled" or id in late
        return is_unwanted or (instance.parent_id is not None and is_undone(instance.parent_id))

    steps, owed = [], []
    for id in instances:
        checkpoints = engine.checkpoints(id)
        assert set(Counter((each.kind, each.visit) for each in checkpoints).values()) <= {1}, "a join fired twice"
        steps += [each for each in checkpoints if each.step == "act"]
        if is_undone(id):
            owed += [f"{each.idempotency_key}-undo" for each in checkpoints if (each.kind, each.step) == _STEP]
    assert sorted(each.idempotency_key for each in steps if each.kind == "undo") == sorted(owed)

    keys = [each.idempotency_key for each in steps]
    assert len(keys) == len(set(keys))
    assert set(keys) <= effects
    engine.run_watchdog()
    doubts = " ".join(alert.message for alert in engine.alerts() if alert.kind in ABOUT_EFFECTS)
    assert [key for key in effects - set(keys) if key not in doubts] == [], "an effect is lost from sight"
    return steps


_STEP = ("run", "act")
