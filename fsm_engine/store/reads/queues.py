"""The queues of the pools, and that of the workers: who is ahead, and which steps are wanted."""

from collections import Counter

import sqlalchemy as sa

from fsm_engine.machine.instance import Snapshot
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import INSTANCES

_c = INSTANCES.c


def ahead_of(transaction: Transaction, ready: Snapshot, steps: list[str]) -> int:
    """Outside a pool, only those count whose step is one of `steps`, since other workers take the rest."""
    queue = (_c.pool == ready.pool,) if ready.pool else (_c.pool.is_(None), _c.step.in_(steps))
    is_earlier = _c.ready_at <= ready.ready_at, (_c.ready_at < ready.ready_at) | (_c.uid + 0 < ready.uid)
    return transaction.count(sa.select(_c.uid).where(_c.ready_at.is_not(None), *queue, *is_earlier))


def by_step(transaction: Transaction) -> dict[str, int]:
    """How many are queued for each, as "process/step"."""
    counts = Counter[str]()
    # One question for each partial index.
    for queue in _c.pool.is_(None), _c.pool.is_not(None):
        query = sa.select(_c.step, sa.func.count()).where(_c.ready_at.is_not(None), queue).group_by(_c.step)
        counts.update({step: count for step, count in transaction.run(query) if step})
    return dict(sorted(counts.items()))
