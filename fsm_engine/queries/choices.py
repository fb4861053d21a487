"""What a person can do to an instance now. Each command is decided on and not applied, so no rule is repeated."""

from dataclasses import dataclass

from fsm_engine.errors import FsmError, InvalidInput
from fsm_engine.machine import lifecycle
from fsm_engine.machine.events.fire_and_send import takes_events_now
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.triggers import BaseTrigger, Cancel, Ending, Outcome, Pause, Resume
from fsm_engine.models import Trigger
from fsm_engine.queries.views import events_of_branches
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Transaction


@dataclass(frozen=True)
class Choices:
    pause: bool
    resume: bool
    force: bool
    """A plain resume is refused, since the step may have happened."""
    result: bool
    cancel: bool
    repair: bool
    fire: list[str]
    send: list[str]
    """The events that would be kept for later."""
    why_not_resume: str | None


def choices(catalog: Catalog, transaction: Transaction, snapshot: Snapshot) -> Choices:
    commands = lifecycle.allowed_commands(snapshot.phase)

    def refusal(command: Trigger, trigger: BaseTrigger) -> FsmError | None:
        if command not in commands:
            return FsmError()
        try:
            records = UnitOfWork(catalog, transaction).decide(snapshot, trigger).records
        except FsmError as error:
            return error
        return None if any(record.trigger is command for record in records) else FsmError()

    plain = refusal(Trigger.RESUME, Resume(None, False, actor=""))
    with_result = refusal(Trigger.RESUME, Resume(Outcome(Ending.RETURNED), False, actor=""))
    is_sound = not snapshot.damage
    now = _events_now(catalog, transaction, snapshot) if is_sound else []
    can_send = is_sound and "send" in commands and not snapshot.progress.is_cancelling
    ahead = catalog.table_of(transaction, snapshot).ahead(snapshot.state).events if can_send else []
    return Choices(
        pause=not refusal(Trigger.PAUSE, Pause(actor="")),
        resume=not plain,
        force=bool(plain) and not refusal(Trigger.RESUME, Resume(None, True, actor="")),
        # Null may not fit what follows, but the person's result will.
        result=not with_result or isinstance(with_result, InvalidInput),
        cancel=not refusal(Trigger.CANCEL, Cancel(True, actor="")),
        repair=is_sound and "repair" in commands and not snapshot.lease,
        fire=now,
        send=[event for event in ahead if event not in now],
        why_not_resume=str(plain or "") or None,
    )


def _events_now(catalog: Catalog, transaction: Transaction, snapshot: Snapshot) -> list[str]:
    if snapshot.phase not in lifecycle.ACTIVE:
        return []
    table = catalog.table_of(transaction, snapshot)
    own = table.nodes[snapshot.state].events if takes_events_now(table, snapshot, transaction.now) else ()
    return list(dict.fromkeys([*own, *events_of_branches(catalog, transaction, snapshot, _events_now)]))
