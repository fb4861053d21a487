"""Giving commands to the instance `i` of the process `p`."""

from fsm_engine import InvalidTransition
from tests.proof.proving import STEPS, table

APPROVED = "{state: pay, only_after: {state: review, event: approved}}"
ONCE = "{state: pay, at_most: 1}"
BREAKS = "could break the invariant 'rule'"


def start(engine, states, *invariants, events=(), given=None, **top):
    engine.register(table(states, *invariants, **top), STEPS)
    engine.start("p", given, id="i")
    engine.run_until_idle()
    for event in events:
        engine.fire("i", event)
        engine.run_until_idle()


def is_refused(engine, id="i", **repair):
    version = engine.pause(id).version
    try:
        engine.repair(id, **repair)
    except InvalidTransition as refusal:
        assert (BREAKS in str(refusal), engine.get(id).version) == (True, version)
        return True
    assert "invariants" not in engine.history(id)[-1].detail
    return False


def branch(engine, name):
    return next(each.id for each in engine.instances(parent="i") if f".{name}." in each.id)


def move(engine, new_states, *invariants, **options):
    """Why it is skipped, if it is."""
    engine.register(table(new_states, *invariants), STEPS)
    return engine.instances(process="p").change_revision(**options).skipped.get("i")
