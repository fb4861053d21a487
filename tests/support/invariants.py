"""What must hold of work that has ended, whatever happened on the way."""

from collections import Counter, defaultdict

from fsm_engine.models import ABOUT_THE_PAST
from tests.support.sql import execute

_STEP = ("run", "act")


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
    doubts = " ".join(alert.message for alert in engine.alerts() if alert.kind in ABOUT_THE_PAST)
    assert [key for key in effects - set(keys) if key not in doubts] == [], "an effect is lost from sight"
    return steps


def check_none_repeated(engine, checkpoints, calls):
    """Each checkpoint is of a call that a fleet reported, and no attempt began once it was stored."""
    receipts = defaultdict(dict)
    for call in calls:
        assert call.attempt not in receipts[call.key], "an attempt was made twice"
        receipts[call.key][call.attempt] = call.receipt
    # A worker that is alive but starved can lose its lease, and then succeed after later attempts have begun.
    late = {each.detail["result"]: each for each in engine.audit(trigger="late") if "checkpoint" in each.detail}
    for checkpoint in checkpoints:
        by_attempt, record = receipts[checkpoint.idempotency_key], late.get(checkpoint.result)
        assert by_attempt[checkpoint.attempt] == checkpoint.result
        last = _last_attempt_before(engine, record, checkpoint) if record else checkpoint.attempt
        assert max(by_attempt) <= last, "a step ran again"


def _last_attempt_before(engine, late, checkpoint):
    """Of the checkpoint's own call. The next call, such as an undo, counts from 1 again."""
    earlier = [each for each in engine.history(late.instance_id) if each.version < late.version]
    begun = [(each.at, each.detail["began"]["attempt"]) for each in earlier if "began" in each.detail]
    last = checkpoint.attempt
    for _, attempt in begun[begun.index((checkpoint.started_at, last)) + 1 :]:
        if attempt != last + 1:
            break
        last = attempt
    return last
