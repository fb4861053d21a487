"""Pools. A place is the lease of an attempt, in flight or overdue, so a crash can leak none."""

from collections.abc import Collection, Mapping
from dataclasses import asdict
from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.steps.pools import Allowance
from fsm_engine.models import PoolUse
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import GIVEN_UP, INSTANCES, POOLS
from fsm_engine.store.writes.given_up import IS_RUNNING

_c = POOLS.c
_in_it = sa.select(sa.func.count()).where(INSTANCES.c.pool == _c.name)
_leased = _in_it.where(INSTANCES.c.ready_at.is_(None))
_overdue = sa.select(sa.func.count()).where(GIVEN_UP.c.pool == _c.name, IS_RUNNING)
IN_FLIGHT = _leased.correlate(POOLS).scalar_subquery() + _overdue.correlate(POOLS).scalar_subquery()
ALLOWANCE = _c.concurrency, _c.rate, _c.gap, _c.slack
_PACE = POOLS.update().where(_c.name == sa.bindparam("pool")).values(next_at=sa.bindparam("at"))


class Locked(NamedTuple):
    name: str
    allowance: Allowance
    next_at: Micros
    in_flight: int


def in_force(transaction: Transaction, names: Collection[str]) -> dict[str, Allowance]:
    rows = transaction.run(sa.select(_c.name, *ALLOWANCE).where(_c.name.in_(names))).all() if names else []
    return {name: Allowance(*limits) for name, *limits in rows}


def put_in_force(transaction: Transaction, allowances: Mapping[str, Allowance]) -> None:
    """The caller has taken the registrar's turn."""
    known = in_force(transaction, allowances)
    for name, allowance in sorted(allowances.items()):
        row = {"name": name, **asdict(allowance)}
        if name not in known:
            transaction.insert(POOLS, [{**row, "next_at": 0}])
        else:
            # A wait that the old rate imposed must not outlast the new one's.
            latest = transaction.now + allowance.gap
            next_at = sa.case((_c.next_at > latest, latest), else_=_c.next_at)
            transaction.run(POOLS.update().where(_c.name == name).values(**row, next_at=next_at))


def uses(transaction: Transaction, name: str | None = None) -> list[PoolUse]:
    waiting = _in_it.where(INSTANCES.c.ready_at <= transaction.now)
    query = sa.select(_c.name, _c.concurrency, _c.rate, IN_FLIGHT.label("in_flight"), waiting.label("waiting"))
    query = query.where(_c.name == name) if name else query
    return [PoolUse(**row._asdict()) for row in transaction.run(query.order_by(_c.name), now=transaction.now)]


def pace(transaction: Transaction, name: str, next_at: Micros) -> None:
    transaction.change(_PACE, pool=name, at=next_at)
