"""A sign of life from an attempt, which may bring its progress. It is no change to the instance."""

from typing import Literal

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import claims
from fsm_engine.store.writes import given_up, instances, progress
from fsm_engine.values import Value

Standing = Literal["wanted", "cancelled", "over"]
"""A cancelled attempt still has its lease. One that is over has ended, timed out or been taken over."""


def beat(transaction: Transaction, uid: int, token: str, lease: Micros, saved: tuple[Value] | None) -> Standing:
    """The progress is in a tuple, since None may be one."""
    now, instance = transaction.now, next(iter(instances.lock_bare(transaction, [uid])), None)
    work = instance and (instance.progress.undo or instance.progress.step)
    if not (instance and work and instance.lease == token):
        given_up.renew(transaction, [token], now + lease)
        return "over"
    claims.renew_locked(transaction, [uid], min(now + lease, work.times_out_at or now + lease))
    if 0 < work.times_out_at <= now:
        return "over"
    if saved:
        progress.save(transaction, uid, work, *saved)
    return "cancelled" if instance.progress.is_cancelling and work.kind == "run" else "wanted"
