"""The index of branches by address, and a sample of the branches that an event is not addressed to."""

from collections.abc import Collection, Sequence
from functools import cache

import sqlalchemy as sa

from fsm_engine.machine.branches.tree import BranchStatus, Search
from fsm_engine.machine.decision import Decision
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import BRANCH_ADDRESSES, BRANCH_MESSAGES, BRANCHES, INSTANCES

_a, _b, _i = BRANCH_ADDRESSES.c, BRANCHES.c, INSTANCES.c
_uid, _visit = sa.bindparam("uid", type_=sa.BigInteger), sa.bindparam("visit", type_=sa.BigInteger)
# A subquery and no join, so that no planner begins with the branches.
_its_status = sa.select(_b.status).where(
    _b.instance_uid == _a.instance_uid,
    _b.visit == _a.visit,
    _b.position == _a.position,
    _b.branch_id == _a.branch_id,
)
_is_at_rest = sa.and_(
    _i.reason == "waiting",
    _i.awaited_until.is_(None),
    sa.or_(_i.due_at.is_(None), sa.and_(_i.due_at > sa.bindparam("now"), _i.due_at > _i.updated_at)),
    sa.not_(among(_i.state, "restless")),
    sa.select(BRANCH_MESSAGES.c.seq)
    .where(BRANCH_MESSAGES.c.instance_uid == _i.uid)
    .limit(1)
    .scalar_subquery()
    .is_(None),
)
_resting_in = sa.select(sa.case((_is_at_rest, _i.state))).where(_i.uid == _b.branch_uid).scalar_subquery()
# No state has a slash in its name.
_likeness = sa.func.coalesce(_resting_in, "/" + sa.cast(_b.position, sa.Text)).label("likeness")
_others = (
    sa.select(_b.position, _likeness)
    .where(_b.instance_uid == _uid, _b.visit == _visit, among(_b.status, "statuses"))
    .where(sa.not_(among(_b.position, "asked")))
    .subquery()
)
_SAMPLE = sa.select(sa.func.min(_others.c.position)).group_by(_others.c.likeness)


@cache
def _at(count: int) -> sa.CompoundSelect[tuple[int]]:
    # A search for each address, so that none has to sort more than a page.
    after = sa.select(_a.position).where(
        _a.instance_uid == _uid, _a.visit == _visit, _a.position > sa.bindparam("after")
    )
    page = (
        after.where(among(_its_status.scalar_subquery(), "statuses"))
        .order_by(_a.position)
        .limit(sa.bindparam("most"))
    )
    pages = [page.where(_a.address == sa.bindparam(f"address{each}")).subquery() for each in range(count)]
    return sa.union_all(*map(sa.select, pages))


def positions_at(
    transaction: Transaction,
    uid: int,
    visit: int,
    statuses: Collection[BranchStatus],
    search: Search,
    after: int,
    most: int,
) -> list[int]:
    """The first `most`, in order."""
    addresses = {f"address{at}": transaction.vault.digest(each) for at, each in enumerate(search.addresses)}
    about = {"uid": uid, "visit": visit, "statuses": [*map(str, statuses)], "after": after, "most": most}
    found = transaction.fetch(_at(len(addresses)), **about, **addresses)
    return sorted({position for (position,) in found})[:most]


def sample(
    transaction: Transaction,
    uid: int,
    visit: int,
    statuses: Collection[BranchStatus],
    search: Search,
    asked: Collection[int],
) -> list[int]:
    """The positions not yet `asked`, but only the first of those that just wait in one state, with nothing due."""
    about = {"uid": uid, "visit": visit, "statuses": [*map(str, statuses)], "restless": search.restless}
    return [position for (position,) in transaction.fetch(_SAMPLE, now=transaction.now, asked=asked, **about)]


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows = [address._asdict() for decision in decisions for address in decision.addresses]
    transaction.upsert(BRANCH_ADDRESSES, rows)
