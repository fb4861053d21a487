"""The queues of the pools, and that of the workers: who is ahead, and which steps are wanted."""

from collections import Counter

import sqlalchemy as sa

from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.lanes import named
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads.narrowing import is_of
from fsm_engine.store.reads.search import Within
from fsm_engine.store.tables import INSTANCES

_c = INSTANCES.c


def ahead_of(transaction: Transaction, ready: Snapshot, steps: list[str]) -> int:
    """Outside a pool, only those count whose step is one of `steps`, since other workers take the rest.

    Which process or tenant has the next turn is not stored, so it counts only the rounds before its own.
    """
    assert ready.lane is not None
    queue = (_c.pool == ready.pool,) if ready.pool else (_c.pool.is_(None), _c.step.in_(steps))
    is_earlier = sa.or_(_c.ready_at < ready.ready_at, sa.and_(_c.ready_at == ready.ready_at, _c.uid < ready.uid))
    counts = sa.select(_c.lane, _c.tenant, sa.func.count(), sa.func.count(sa.case((is_earlier, 1))))
    due = counts.where(_c.lane.is_not(None), _c.ready_at <= transaction.now, *queue).group_by(_c.lane, _c.tenant)
    own, found = named(ready.lane), transaction.run(due).all()
    its_part = ready.lane, ready.tenant_key
    rounds = sum(earlier for lane, tenant, _, earlier in found if (lane, tenant) == its_part)
    above, in_process, peers = 0, 0, Counter[str]()
    for name, _, count, _ in found:
        lane = named(name)
        if lane.priority < own.priority:
            above += count
        elif lane.priority == own.priority and lane.process == own.process:
            in_process += min(count, rounds)
        elif lane.priority == own.priority:
            peers[lane.process] += count
    return above + in_process + sum(min(count, in_process) for count in peers.values())


def by_step(transaction: Transaction, within: Within) -> dict[str, int]:
    """How many are queued for each that needs a function, as "process/step"."""
    counts, query = Counter[str](), sa.select(_c.lane, _c.step, sa.func.count()).where(_c.lane.is_not(None))
    query = query if within is None else query.where(is_of(within))
    for lane, step, count in transaction.run(query.group_by(_c.lane, _c.step)):
        if step and not named(lane).external_step:
            counts[step] += count
    return dict(sorted(counts.items()))
