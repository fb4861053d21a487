"""What an instance waits for, in words. Whether each applies is decided in `queries/`."""

from collections.abc import Sequence
from textwrap import shorten
from typing import Any

from fsm_engine.clock import Micros, to_datetime, to_optional_datetime
from fsm_engine.definition.schema import Row
from fsm_engine.errors import FsmError
from fsm_engine.models import AuditRecord, BranchCounts, ForcedRepeat, PoolUse, Wait, WaitCause, WaitKind
from fsm_engine.narration.outlook import Facts
from fsm_engine.narration.phrases import counted, moment
from fsm_engine.narration.pools import is_held, why_held

BESIDE_THE_STATUS = (WaitKind.OVERDUE, WaitKind.CANCEL)
"""The waits that an instance's status and reason do not tell of, so a front end spells them out."""

_NEEDED = {
    WaitCause.ERROR: "It has failed. Resume it once the cause is gone.",
    WaitCause.BAD_DATA: "Its own data made it fail. Repair it, and then resume it.",
    WaitCause.REPAIRED: "It has been repaired, and waits to be resumed.",
    WaitCause.DOUBT: "Its step may have happened. Someone must say whether it did.",
    WaitCause.FAILED_UNDO: "An undo has failed. Run it again, or do it by hand.",
    WaitCause.FAILED_BRANCHES: "A branch's failure has stopped it, and it waits to be resumed.",
    WaitCause.CANCELLED_BRANCHES: "So many of its branches were cancelled that the rest cannot meet its join.",
    WaitCause.DAMAGE: "Some of what is stored cannot be read, so it can only be cancelled.",
}


def for_person(facts: Facts, refusal: FsmError | None) -> Wait:
    """If a plain resume is refused, the refusal says best what is asked."""
    assert facts.cause is not None
    why = str(refusal or "")
    text = f"{why[0].upper()}{why[1:]}." if why else _NEEDED[facts.cause]
    return Wait(kind=WaitKind.PERSON, name=facts.step, cause=facts.cause, idempotency_key=facts.key, text=text)


def in_doubt(wait: Wait, began_at: Micros, args: dict[str, Any], forced: Sequence[ForcedRepeat]) -> Wait:
    """With what a person needs to ask the other side."""
    return wait.model_copy(
        update={"at": to_optional_datetime(began_at or None), "args": args, "forced": [*forced]}
    )


def for_hold(facts: Facts, holder: str, placed: AuditRecord | None) -> Wait:
    who = "it" if holder == facts.instance.id else f"its ancestor {holder}"
    note = f" ({shorten(placed.note, 200, placeholder='...')})" if placed and placed.note else ""
    why = f" {placed.actor} paused it at {moment(placed.at)} UTC{note}." if placed else ""
    at = placed.at if placed else None
    return Wait(kind=WaitKind.HOLD, name=holder, at=at, text=f"It is paused until {who} is resumed.{why}")


def for_attempt(facts: Facts) -> Wait:
    text = f"A worker has begun an attempt at {facts.work}."
    return Wait(kind=WaitKind.ATTEMPT, name=facts.step, idempotency_key=facts.key, text=text)


def for_overdue(step: str, key: str, released_at: Micros, *, is_waiting: bool) -> Wait:
    who = "The instance waits" if is_waiting else "An undo or a forced repeat would wait"
    text = (
        f"An attempt at {step} has timed out, but is still running, and counts if it succeeds. "
        f"{who} for that attempt, until {moment(to_datetime(released_at))} UTC at the latest."
    )
    return Wait(kind=WaitKind.OVERDUE, name=step, at=to_datetime(released_at), idempotency_key=key, text=text)


def for_pending_cancel(state: str, actor: str, since: Micros) -> Wait:
    text = (
        f"A cancel by {actor} is pending, since {state} is not cancellable. "
        "It applies in the next state that is cancellable, unless the instance ends first."
    )
    return Wait(kind=WaitKind.CANCEL, name=state, at=to_datetime(since), text=text)


def for_retry(step: str | None, at: Micros) -> Wait:
    text = f"The next attempt at {step} is due at {moment(to_datetime(at))} UTC."
    return Wait(kind=WaitKind.RETRY, name=step, at=to_datetime(at), text=text)


def for_pool(pool: str, use: PoolUse | None, ahead: int) -> Wait:
    if use and is_held(use):
        return for_held_pool(use, ahead)
    which = f", which has {' and '.join(limits)}" if use and (limits := _limits(use)) else ""
    text = f"It waits for its turn in the pool {pool}{which}. {_ahead(ahead)}"
    return Wait(kind=WaitKind.POOL, name=pool, ahead=ahead, text=text)


def for_held_pool(use: PoolUse, ahead: int | None) -> Wait:
    at = None if use.paused else use.next_probe_at
    text = f"It waits for the pool {use.name}, and uses up no attempt meanwhile. {why_held(use)}"
    return Wait(kind=WaitKind.POOL, name=use.name, at=at, ahead=ahead, text=text)


def _limits(use: PoolUse) -> list[str]:
    limits = {
        f"{use.in_flight:,} of its {counted(use.concurrency or 0, 'place')} in use": use.concurrency,
        f"a rate of {use.rate}": use.rate,
        f"{counted(use.tenant_concurrency or 0, 'place')} for each tenant": use.tenant_concurrency,
        f"a rate of {use.tenant_rate} for each tenant": use.tenant_rate,
    }
    return [words for words, is_set in limits.items() if is_set]


def for_external_worker(step: str | None, since: Micros, ahead: int | None) -> Wait:
    text = (
        f"It waits for an external worker to claim the step {step}.{'' if ahead is None else f' {_ahead(ahead)}'}"
    )
    return Wait(kind=WaitKind.WORKER, name=step, at=to_datetime(since), ahead=ahead, text=text)


def is_for_external_worker(wait: Wait) -> bool:
    """Nobody knows how many of those are live."""
    return wait.kind is WaitKind.WORKER and wait.workers is None


def for_slot(step: str | None, since: Micros, *, workers: int, ahead: int) -> Wait:
    who = f"{counted(workers, 'live worker')} {'has' if workers == 1 else 'have'}"
    text = f"It waits for a free slot: {who} the step {step}. {_ahead(ahead)}"
    return Wait(kind=WaitKind.WORKER, name=step, at=to_datetime(since), workers=workers, ahead=ahead, text=text)


def _ahead(count: int) -> str:
    return f"{count:,} {'is' if count == 1 else 'are'} ahead of it." if count else "It is next."


def for_missing_worker(step: str | None, since: Micros, *, live: int, misfits: bool) -> Wait:
    text = f"It needs a worker that has the step {step}, and no worker is live."
    if misfits:
        text = (
            f"No live worker can run the step {step}: those that have it lack its lookup, or take other arguments."
        )
    elif live:
        text = (
            f"No live worker has the step {step}. There {'is' if live == 1 else 'are'} {live:,} with other code."
        )
    return Wait(kind=WaitKind.WORKER, name=step, at=to_datetime(since), workers=0, text=text)


def for_any_worker(since: Micros | None, workers: int) -> Wait:
    text = f"It needs a worker to move it on{'' if workers else ', and no worker is live'}."
    return Wait(kind=WaitKind.WORKER, at=to_optional_datetime(since), workers=workers, text=text)


def for_branches(counts: BranchCounts) -> Wait:
    tally = f"{counts.completed:,} completed, of {counts.needed:,} needed"
    text = f"It waits for the branches of {counts.state}{' to end' if counts.closing else f': {tally}'}."
    if counts.failed:
        verbs = "has failed, and needs" if counts.failed == 1 else "have failed, and need"
        text += f" {counts.failed:,} {verbs} a person."
    return Wait(kind=WaitKind.BRANCHES, name=counts.state, text=text)


def for_event(event: str) -> Wait:
    return Wait(kind=WaitKind.EVENT, name=event, text=f"It waits for the event {event}.")


def for_timer(at: Micros, now: Micros, what: str, *, awaits_attempt: bool, workers: int) -> Wait:
    """`what` names it, as `timer` does."""
    when, why = f"{moment(to_datetime(at))} UTC", "waits for the attempt" if awaits_attempt else "needs a worker"
    text = f"{what} is due at {when}." if at > now else f"{what} has been due since {when}, and {why}."
    text += " No worker is live." if at <= now and not (workers or awaits_attempt) else ""
    return Wait(kind=WaitKind.TIMER, at=to_datetime(at), workers=workers, text=text)


def timer(row: Row | None) -> str:
    """With no row, it is the deadline."""
    if row is None:
        return "Its deadline"
    return f"The timer that leads to {row.to}" if row.to else "A timer that leaves it in this state"
