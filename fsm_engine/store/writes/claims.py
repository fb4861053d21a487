"""A worker's queries: finding what is due, and keeping its leases."""

import math
from collections.abc import Collection
from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.pools import Allowance
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import BRANCH_MESSAGES, GIVEN_UP, INSTANCES, IS_SUSPECT, POOLS
from fsm_engine.store.writes import codec, given_up, instances, pools, schedules

_c = INSTANCES.c
_fits = sa.and_(
    among(_c.step, "steps"),
    sa.or_(_c.lookup.is_(None), among(_c.lookup, "steps")),
    sa.or_(_c.signature.is_(None), sa.not_(among(_c.signature, "misfits"))),
)
_runnable = sa.and_(_fits, sa.or_(_c.company.is_(None), sa.not_(among(_c.company, "barred"))))
_root = sa.func.coalesce(_c.root_uid, _c.uid)
_is_in_reach = sa.func.coalesce(sa.bindparam("tree", None, sa.BigInteger), _root) == _root

IS_NOT_PASSED_OVER = sa.and_(
    sa.not_(among(_c.process + "/" + sa.cast(_c.revision, sa.Text), "unreadable")),
    sa.not_(among(_c.uid, "set_aside")),
)
IS_READABLE = sa.and_(_c.format <= codec.FORMAT, IS_NOT_PASSED_OVER)
_is_ours = sa.and_(IS_READABLE, _is_in_reach)

FROM_THE_START = -(2**62)
# Each look begins at the worker's bookmark, whose value is this unless one is given.
_due_from = _c.due_at >= sa.bindparam("due_from", FROM_THE_START)
_ready_from = _c.ready_at >= sa.bindparam("ready_from", FROM_THE_START)
_pooled_from = _c.ready_at >= sa.bindparam("pooled_from", FROM_THE_START)


def _first_unlocked(*order: sa.Column[Any]) -> sa.Select[Any]:
    due = sa.select(INSTANCES).where(order[0] <= sa.bindparam("now"), _is_ours)
    return due.order_by(*order).limit(sa.bindparam("most")).with_for_update(skip_locked=True)


def _soonest(column: sa.Column[Any], *conditions: sa.ColumnElement[bool]) -> sa.ScalarSelect[Any]:
    query = sa.select(column).where(column.is_not(None), _is_ours, *conditions)
    return query.order_by(column).limit(1).scalar_subquery()


CLAIM_DUE = _first_unlocked(_c.due_at).where(_due_from)
"""Those with a timer that is due or a lease that has lapsed. The next two are for attempts."""
CLAIM_READY = _first_unlocked(_c.ready_at, _c.uid).where(_runnable, _c.pool.is_(None), _ready_from)
CLAIM_POOLED = _first_unlocked(_c.ready_at, _c.uid).where(
    _runnable, _c.pool == sa.bindparam("pool_name"), _pooled_from
)
_pool = POOLS.c
_wanted_at = _soonest(_c.ready_at, _runnable, _c.pool == _pool.name, _pooled_from).correlate(POOLS)
_LOCK_POOLS = (
    sa.select(_pool.name, *pools.ALLOWANCE, _pool.next_at)
    .where(_pool.next_at <= sa.bindparam("now"), _wanted_at <= sa.bindparam("now"))
    .with_for_update(skip_locked=True, of=POOLS)
)
# Apart from the lock, so that it sees what the lock's last holder committed.
_COUNT_POOLS = sa.select(_pool.name, pools.IN_FLIGHT).select_from(POOLS)
_with_room = (
    sa.select(_pool.next_at, _wanted_at.label("wanted_at"))
    .where(sa.or_(_pool.concurrency.is_(None), _pool.concurrency > pools.IN_FLIGHT))
    .subquery()
    .c
)
_later = sa.case((_with_room.wanted_at < _with_room.next_at, _with_room.next_at), else_=_with_room.wanted_at)
_has_reader = sa.select(_is_ours).where(_c.uid == BRANCH_MESSAGES.c.instance_uid).scalar_subquery()
_DELIVERABLE = (
    sa.select(BRANCH_MESSAGES.c.instance_uid)
    .where(BRANCH_MESSAGES.c.is_parked == sa.literal_column("0"), _has_reader)
    .order_by(BRANCH_MESSAGES.c.seq)
)
RECIPIENTS = _DELIVERABLE.limit(sa.bindparam("most"))
_CLAIM = sa.select(INSTANCES).where(among(_c.uid, "uids")).with_for_update(skip_locked=True)
NEXT_TIMES = sa.select(
    _DELIVERABLE.limit(1).scalar_subquery(),
    _soonest(_c.due_at, _due_from),
    _soonest(_c.ready_at, _runnable, _c.pool.is_(None), _ready_from),
    sa.select(sa.func.min(_later)).scalar_subquery(),
    schedules.SOONEST.scalar_subquery(),
    _soonest(_c.ready_at, _fits, sa.literal_column(IS_SUSPECT)),
    sa.select(sa.func.min(GIVEN_UP.c.running_until))
    .where(given_up.IS_RUNNING, GIVEN_UP.c.pool.is_not(None))
    .scalar_subquery(),
)
_STATUSES = sa.select(_c.uid, _c.version, _c.lease_token, _c.awaited_until, _c.reason).where(among(_c.uid, "uids"))
_LOCK_STATUSES = _STATUSES.with_for_update(skip_locked=True)
# In the order of their uids, as every transaction that waits for several instances must.
_AWAIT_LOCKS = _STATUSES.order_by(_c.uid).with_for_update()
_RENEW = INSTANCES.update().where(among(_c.uid, "uids")).values(due_at=sa.bindparam("until"))


class Abilities(NamedTuple):
    """What a worker can take, and where in the queues it begins to look."""

    steps: Collection[str]
    unreadable: Collection[str]
    """Each is "process/revision"."""
    scheduled: Collection[str] = ()
    """The schedules whose ticks it starts. Each is "process/key"."""
    misfits: Collection[str] = ()
    """The signatures of the calls that do not fit its functions."""
    barred: Collection[str] = ()
    """The company that it cannot have just now."""
    tree: int | None = None
    """The uid of a root, if it works on that tree alone."""
    set_aside: Collection[int] = ()
    """The uids of the instances that it leaves alone for now."""
    due_from: Micros = FROM_THE_START
    ready_from: Micros = FROM_THE_START
    pooled_from: Micros = FROM_THE_START


class NextTimes(NamedTuple):
    """As things stand. Infinity is never."""

    due_at: float
    """A timer, a lapsed lease or a message."""
    ready_at: float
    pooled_at: float
    """An attempt in a pool that has room."""
    tick_at: float
    suspect_at: float
    """An attempt that must run apart, whether or not it could begin."""

    @property
    def soonest(self) -> float:
        return min(self.due_at, self.ready_at, self.pooled_at, self.tick_at)


class LeaseStatus(NamedTuple):
    """Enough of an instance to tell whether a worker's copy is still true."""

    uid: int
    version: int
    lease: str | None
    awaited_until: Micros | None
    reason: str | None

    def matches(self, snapshot: Snapshot) -> bool:
        return self.version == snapshot.version and self.awaited_until == snapshot.awaited_until


def lock_statuses(transaction: Transaction, uids: Collection[int]) -> dict[int, LeaseStatus]:
    """Leaves out those that another transaction has locked."""
    return {row[0]: LeaseStatus(*row) for row in transaction.fetch(_LOCK_STATUSES, uids=uids)} if uids else {}


def existing(transaction: Transaction, uids: Collection[int]) -> set[int]:
    return set(transaction.run(_STATUSES, uids=uids).scalars()) if uids else set()


def await_locks(transaction: Transaction, uids: Collection[int]) -> None:
    transaction.run(_AWAIT_LOCKS, uids=uids).all()


def renew_locked(transaction: Transaction, uids: Collection[int], until: Micros) -> None:
    """The caller has locked these and seen that the leases are its own."""
    if uids:
        transaction.change(_RENEW, uids=uids, until=until)


def claim(
    transaction: Transaction, queue: sa.Select[Any], abilities: Abilities, most: int, pool: str | None = None
) -> list[Snapshot]:
    """From one of the three `CLAIM_` queues. There are fewer if their values are large."""
    rows = transaction.fetch(queue, now=transaction.now, most=most, pool_name=pool, **abilities._asdict())
    return instances.load_first(transaction, rows, spare_values=queue is CLAIM_DUE)


def claim_recipients(transaction: Transaction, abilities: Abilities, most: int) -> list[Snapshot]:
    """Those to whom the oldest `most` messages are addressed."""
    uids = {uid for (uid,) in transaction.fetch(RECIPIENTS, most=most, **abilities._asdict())}
    return instances.load_first(
        transaction, transaction.fetch(_CLAIM, uids=uids) if uids else [], spare_values=True
    )


def lock_pools(transaction: Transaction, abilities: Abilities) -> list[pools.Locked]:
    """Those that an attempt waits for and whose rate allows one, unless another worker has them."""
    locked = transaction.fetch(_LOCK_POOLS, now=transaction.now, **abilities._asdict())
    in_flight = dict(transaction.fetch(_COUNT_POOLS, now=transaction.now)) if locked else {}
    return [pools.Locked(name, Allowance(*limits), at, in_flight[name]) for name, *limits, at in sorted(locked)]


def next_times(transaction: Transaction, abilities: Abilities) -> NextTimes:
    [(recipient, *times)] = transaction.fetch(NEXT_TIMES, now=transaction.now, **abilities._asdict())
    due_at, ready_at, pooled_at, tick_at, suspect_at, freed_at = (math.inf if at is None else at for at in times)
    due_at = due_at if recipient is None else min(due_at, transaction.now)
    return NextTimes(due_at, ready_at, min(pooled_at, freed_at), tick_at, suspect_at)
