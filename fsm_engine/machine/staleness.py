"""When a command no longer means what the person who gave it had in mind.

Someone looks at an instance, thinks, and then gives a command. If the instance has changed meanwhile, the same
words may do something else: "approve" becomes the next approval, and "run it again" a second repeat. But a step
that is only being retried changes all the time, and must still be possible to cancel. So each command has a row
here, with the triggers of the records that leave its meaning as it was.
"""

from fsm_engine.models import AuditRecord, Status, Trigger

OF_PEOPLE = {Trigger.PAUSE, Trigger.RESUME, Trigger.REPAIR, Trigger.CANCEL, Trigger.REVISE}
_OF_WORK = {Trigger.BEGIN, Trigger.RETRY, Trigger.CONTINUE, Trigger.LATE, Trigger.BRANCH}
_OF_THE_MAILBOX = {Trigger.KEEP, Trigger.LAPSE}

_STOPS = (Status.ERROR, Status.COMPLETED, Status.CANCELLED)
_HARMLESS = {
    "cancel": _OF_WORK | _OF_THE_MAILBOX,
    "revise": _OF_WORK | _OF_THE_MAILBOX,
    "fire": _OF_WORK,
    "send": _OF_WORK,
    "resume": _OF_THE_MAILBOX,
    "repair": _OF_THE_MAILBOX,
}
REACH_BRANCHES = ("fire", "send", "resume", "repair")
"""What these do depends on where the instance's branches rest, which its own log does not say."""


def outdates(record: AuditRecord, command: str) -> bool:
    if command == "pause":
        # It is how a person gets hold of an instance that keeps moving.
        return record.trigger in OF_PEOPLE
    has_result = "checkpoint" in record.detail or "result" in record.detail
    has_stopped = record.to_status != record.from_status and record.to_status in _STOPS
    return record.trigger not in _HARMLESS[command] or has_result or has_stopped
