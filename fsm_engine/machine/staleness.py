"""When a command no longer means what the person who gave it had in mind.

Someone looks at an instance, thinks, and then gives a command. If the instance has changed meanwhile, the same
words may do something else: "approve" becomes the next approval, and "run it again" a second repeat. But a step
that is only being retried changes all the time, and must still be possible to cancel. So each command has a row
here, with the triggers of the records that leave its meaning as it was.
"""

from typing import NamedTuple

from fsm_engine.models import Status, Trigger

OF_PEOPLE = {Trigger.PAUSE, Trigger.RESUME, Trigger.REPAIR, Trigger.CANCEL, Trigger.REVISE}
_OF_WORK = {Trigger.BEGIN, Trigger.RETRY, Trigger.RETRY_NOW, Trigger.CONTINUE, Trigger.LATE, Trigger.BRANCH}
_OF_THE_MAILBOX = {Trigger.KEEP, Trigger.LAPSE}

_STOPS = (Status.ERROR, Status.COMPLETED, Status.CANCELLED)
_HARMLESS = {
    "cancel": _OF_WORK | _OF_THE_MAILBOX,
    "revise": _OF_WORK | _OF_THE_MAILBOX,
    "retry_now": _OF_WORK | _OF_THE_MAILBOX,
    "fire": _OF_WORK,
    "send": _OF_WORK,
    "resume": _OF_THE_MAILBOX,
    "repair": _OF_THE_MAILBOX,
    "erase": _OF_THE_MAILBOX,
}
_REACH_BRANCHES = ("fire", "send", "resume", "repair")


class Change(NamedTuple):
    """What the rule asks of an audit record."""

    trigger: str
    from_status: str | None
    to_status: str
    has_result: bool
    awaits_more: bool
    """It is an approval, and not the last that its task needs."""
    actor: str


class BranchMarks(NamedTuple):
    """Two counts that only rise. An instance's own log says little of what its branches do."""

    moves: int = 0
    """How often one has come to a wait or an error, or has left it."""
    staying: int = 0
    """Their finished steps that nothing would undo."""


def outdates(change: Change, command: str) -> bool:
    if command == "pause":
        # It is how a person gets hold of an instance that keeps moving.
        return change.trigger in OF_PEOPLE
    if command == "fire" and change.awaits_more:
        # Several people look at one task at the same time.
        return False
    has_stopped = change.to_status != change.from_status and change.to_status in _STOPS
    return change.trigger not in _HARMLESS[command] or change.has_result or has_stopped


def branches_outdate(seen: BranchMarks, now: BranchMarks, command: str) -> bool:
    """A cancel never leaves more done than it said it would."""
    return (
        now.staying > seen.staying
        if command == "cancel"
        else command in _REACH_BRANCHES and now.moves != seen.moves
    )
