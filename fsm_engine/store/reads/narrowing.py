"""Which instances, and how much of a pool's load, belong to some processes."""

from collections import Counter
from collections.abc import Collection

import sqlalchemy as sa

from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.queues.pools import IN_FLIGHT
from fsm_engine.store.tables import INSTANCES

_c = INSTANCES.c
_PROCESS = sa.select(_c.process).where(_c.id == sa.bindparam("id"))


def process_of(transaction: Transaction, id: str) -> str | None:
    return next((process for (process,) in transaction.fetch(_PROCESS, id=id)), None)


def is_of(processes: Collection[str]) -> sa.ColumnElement[bool]:
    """It stays off the index of processes, for queries that have a better one."""
    return (_c.process + "").in_(sorted(processes))


def uids_of(transaction: Transaction, uids: Collection[int], processes: Collection[str]) -> list[int]:
    query = sa.select(_c.uid).where(among(_c.uid, "uids"), is_of(processes))
    return list(transaction.run(query, uids=uids).scalars()) if uids else []


def load_of(
    transaction: Transaction, pools: Collection[str], processes: Collection[str]
) -> tuple[Counter[str], Counter[str]]:
    """By pool, how many of their attempts are in flight, and how many wait."""
    in_flight = Counter[str]()
    for pool, process, _, count in transaction.fetch(IN_FLIGHT, names=pools, now=transaction.now):
        in_flight[pool] += count if process in processes else 0
    is_waiting = among(_c.pool, "names"), _c.ready_at <= transaction.now, is_of(processes)
    waiting = sa.select(_c.pool, sa.func.count()).where(*is_waiting).group_by(_c.pool)
    return in_flight, Counter(dict(map(tuple, transaction.run(waiting, names=pools))))
