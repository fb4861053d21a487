"""What a worker logs about the decisions it has committed."""

import logging
from collections.abc import Sequence

from fsm_engine.machine.decision import Decision
from fsm_engine.machine.failures import masked_message
from fsm_engine.models import Status, Trigger

log = logging.getLogger("fsm_engine.worker")

_LEVELS = {Trigger.FAIL: logging.ERROR, Trigger.RETRY: logging.WARNING, Trigger.LATE: logging.WARNING}
_FINAL = (Status.COMPLETED, Status.CANCELLED)


def report(decisions: Sequence[Decision]) -> None:
    """Errors and retries, each root's end at INFO, and every other record at DEBUG."""
    for decision in decisions:
        for record in decision.records:
            is_news = record.to_status in _FINAL and decision.after.root_uid is None
            level = _LEVELS.get(record.trigger, logging.INFO if is_news else logging.DEBUG)
            if log.isEnabledFor(level):
                instance, error = decision.after, record.detail.get("error")
                log.log(
                    level,
                    "%s %r: %s -> %s in %r%s",
                    *(instance.process, instance.id, record.trigger, record.to_status, record.to_state),
                    f" ({error['type']}: {masked_message(error['type'], error['message'])!r})" if error else "",
                    extra={"instance_id": instance.id, "state": record.to_state},
                )
