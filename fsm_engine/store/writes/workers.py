"""The workers that were seen lately, each with what its code declares."""

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import WORKERS

_c, _now = WORKERS.c, sa.bindparam("now", type_=sa.BigInteger)
_gone = sa.select(_c.id).where(_c.live_until <= _now).with_for_update(skip_locked=True)
_FORGET = WORKERS.delete().where(_c.id.in_(_gone.correlate(None)))
_LIVE = sa.select(_c.declares, sa.func.max(_c.live_until)).where(_c.live_until > _now).group_by(_c.declares)


def note(transaction: Transaction, id: str, declares: str, until: Micros) -> None:
    transaction.upsert(
        WORKERS, [{"id": id, "seen_at": transaction.now, "live_until": until, "declares": declares}]
    )
    transaction.change(_FORGET, now=transaction.now)


def live(transaction: Transaction) -> dict[str, Micros]:
    """Each distinct declaration, with the time at which its last worker stops counting."""
    return dict(transaction.fetch(_LIVE, now=transaction.now))


def last_seen(transaction: Transaction) -> Micros | None:
    return transaction.run(sa.select(sa.func.max(_c.seen_at))).scalar()
