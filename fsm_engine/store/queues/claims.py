"""A worker's queries: claiming timers and messages, and keeping its leases. `lanes.py` has those for attempts."""

from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.instance import Snapshot
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import BRANCH_MESSAGES, INSTANCES
from fsm_engine.store.writes import codec, instances

_c = INSTANCES.c
_root = sa.func.coalesce(_c.root_uid, _c.uid)
_is_in_reach = sa.func.coalesce(sa.bindparam("tree", None, sa.BigInteger), _root) == _root

IS_NOT_PASSED_OVER = sa.and_(
    sa.not_(among(_c.process + "/" + sa.cast(_c.revision, sa.Text), "unreadable")),
    sa.not_(among(_c.uid, "set_aside")),
)
IS_READABLE = sa.and_(_c.format <= codec.FORMAT, IS_NOT_PASSED_OVER)
IS_OURS = sa.and_(IS_READABLE, _is_in_reach)
_is_minded = sa.or_(sa.bindparam("minds_all", True, sa.Boolean), among(_c.process + "", "minds"))

FROM_THE_START, TO_THE_END = -(2**62), 2**62
# Each look begins at the worker's bookmark, whose value is this unless one is given.
_due = sa.select(_c.due_at).where(_c.due_at >= sa.bindparam("due_from", FROM_THE_START), IS_OURS, _is_minded)
FIRST_DUE = _due.where(_c.due_at <= sa.bindparam("due_by", TO_THE_END)).order_by(_c.due_at).limit(1)
CLAIM_DUE = (
    _due.with_only_columns(INSTANCES)
    .where(_c.due_at <= sa.bindparam("now"))
    .order_by(_c.due_at)
    .limit(sa.bindparam("most"))
    .with_for_update(skip_locked=True)
)
"""Those with a timer that is due or a lease that has lapsed."""
_has_reader = sa.select(sa.and_(IS_OURS, _is_minded)).where(_c.uid == BRANCH_MESSAGES.c.instance_uid)
DELIVERABLE = (
    sa.select(BRANCH_MESSAGES.c.instance_uid)
    .where(BRANCH_MESSAGES.c.is_parked == sa.literal_column("0"), _has_reader.scalar_subquery())
    .order_by(BRANCH_MESSAGES.c.seq)
)
RECIPIENTS = DELIVERABLE.limit(sa.bindparam("most"))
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
    processes: Collection[str] = ()
    """Those that it has functions for."""
    external: Collection[str] = ()
    """The external steps that it takes, which are among `steps` too."""
    minds_all: bool = True
    minds: Collection[str] = ()
    """Unless it minds all, the processes whose timers and messages it sees to."""
    due_from: Micros = FROM_THE_START
    due_by: Micros = TO_THE_END
    ready_from: Micros = FROM_THE_START
    """In any lane. Each may have a later bookmark of its own."""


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


def claim_due(transaction: Transaction, abilities: Abilities, most: int) -> list[Snapshot]:
    """There are fewer if their values are large."""
    rows = transaction.fetch(CLAIM_DUE, now=transaction.now, most=most, **abilities._asdict())
    return instances.load_first(transaction, rows, spare_values=True)


def claim_recipients(transaction: Transaction, abilities: Abilities, most: int) -> list[Snapshot]:
    """Those to whom the oldest `most` messages are addressed."""
    uids = {uid for (uid,) in transaction.fetch(RECIPIENTS, most=most, **abilities._asdict())}
    return instances.load_first(
        transaction, transaction.fetch(instances.LOCK_UNLESS_BUSY, uids=uids) if uids else [], spare_values=True
    )
