"""Every pair of a status and a command."""

from contextlib import contextmanager

import pytest

from fsm_engine import InvalidTransition, VersionConflict
from tests.support.processes import Declined, Gate, Script, in_flight, register, where
from tests.support.trees import waits_for

REFUSED, UNCHANGED = "refused", "unchanged"
HELD, UNDOING, ASIDE = "paused/operator", "running/undoing", "paused/waiting aside"

# fmt: off
COMMANDS =           ("pause",   "resume",         "repair",  "cancel",    "fire",  "send")
TABLE = {
    "started":       (HELD,      REFUSED,          REFUSED,   "cancelled", ASIDE,   ASIDE),
    "ready":         (HELD,      REFUSED,          REFUSED,   UNDOING,     ASIDE,   ASIDE),
    "executing":     (HELD,      REFUSED,          REFUSED,   UNDOING,     REFUSED, "kept"),
    "retrying":      (HELD,      REFUSED,          REFUSED,   UNDOING,     ASIDE,   ASIDE),
    "waiting":       (HELD,      REFUSED,          REFUSED,   UNDOING,     ASIDE,   ASIDE),
    "children":      (HELD,      REFUSED,          REFUSED,   UNDOING,     ASIDE,   ASIDE),
    "held":          (UNCHANGED, "paused/waiting", HELD,      UNDOING,     REFUSED, "kept"),
    "error":         (REFUSED,   "running/ready",  "error",   UNDOING,     REFUSED, "kept"),
    "undoing":       (REFUSED,   REFUSED,          REFUSED,   UNCHANGED,   REFUSED, REFUSED),
    "undo failed":   (REFUSED,   UNDOING,          "error",   UNCHANGED,   REFUSED, REFUSED),
    "completed":     (REFUSED,   REFUSED,          REFUSED,   REFUSED,     REFUSED, REFUSED),
    "cancelled":     (REFUSED,   REFUSED,          REFUSED,   UNCHANGED,   REFUSED, REFUSED),
}
ARGUMENTS = {"fire": {"event": "poke"}, "send": {"event": "poke"}, "repair": {"input": {"n": 1}}}
# fmt: on
SHOWN_AS = {
    "started": "started first",
    "ready": "running/ready second",
    "executing": "running/executing second",
    "retrying": "running/retrying second",
    "waiting": "paused/waiting wait",
    "children": "paused/children fan",
    "held": "paused/operator wait",
    "error": "error second",
    "undoing": "running/undoing wait",
    "undo failed": "error wait",
    "completed": "completed done",
    "cancelled": "cancelled wait",
}
STATES = {
    "first": {"run": "first", "undo": "undo", "next": "wait"},
    "wait": {"on": {"go": "second", "spread": "fan"}},
    "fan": {"for_each": [1], "do": waits_for("sign"), "next": "done"},
    "second": {"run": "second", "next": "done"},
    "aside": {"on": {"go": "done"}},
}


@contextmanager
def instance_that_is(engine, phase):
    gate = Gate()
    second = {"executing": gate, "retrying": OSError(), "error": Declined()}.get(phase)
    undo = Declined() if phase == "undo failed" else None
    steps = {"first": Script(), "second": Script(second), "undo": Script(undo)}
    register(engine, STATES, steps, on={"poke": "aside"})
    id = engine.start("p").id
    if phase != "started":
        engine.run_until_idle()
    if phase == "children":
        engine.fire(id, "spread")
    if phase == "held":
        engine.pause(id)
    if phase in ("ready", "executing", "retrying", "error", "completed"):
        engine.fire(id, "go")
    if phase in ("undoing", "undo failed", "cancelled"):
        engine.cancel(id)
    if phase in ("retrying", "error", "completed", "undo failed", "cancelled"):
        engine.run_until_idle()
    if phase == "executing":
        with in_flight(engine, gate):
            yield id
    else:
        yield id


@pytest.mark.parametrize("phase", TABLE)
def test_each_command_does_what_the_table_says(engine, phase):
    for command, expected in zip(COMMANDS, TABLE[phase], strict=True):
        with instance_that_is(engine, phase) as id:
            assert where(engine, id) == SHOWN_AS[phase]
            before = engine.get(id)
            call, arguments = getattr(engine, command), ARGUMENTS.get(command, {})
            with pytest.raises(VersionConflict):
                call(id, **arguments, expected_version=before.version + 1)

            if expected == REFUSED:
                with pytest.raises(InvalidTransition) as refusal:
                    call(id, **arguments)
                if (phase, command) != ("executing", "fire"):
                    assert refusal.value.allowed == allowed_in(phase)
            else:
                result = call(id, **arguments, expected_version=before.version)

            if expected in (REFUSED, UNCHANGED):
                assert engine.get(id) == before, command
            elif expected == "kept":
                assert (result.outcome, where(engine, id)) == ("kept", SHOWN_AS[phase])
            else:
                assert where(engine, id).startswith(expected), command
                assert getattr(result, "instance", result) == engine.get(id)
                since = engine.history(id)[before.version :]
                # A parent goes on to hear from its branches.
                assert len(since) == 1 or phase == "children"
                assert since[0].trigger == ("event" if command in ("fire", "send") else command)
        engine.run_until_idle()


def allowed_in(phase):
    cells = zip(COMMANDS, TABLE["ready" if phase == "executing" else phase], strict=True)
    return [command for command, cell in cells if cell not in (REFUSED, UNCHANGED)]
