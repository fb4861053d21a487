"""A parent's record of its branches, and the frames that they inherit."""

from collections.abc import Collection, Sequence
from functools import cache
from typing import Any

import sqlalchemy as sa
from msgspec.structs import replace

from fsm_engine.machine.branches.tree import COUNTED, LIVE, BranchRow, BranchStatus
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.failures import Failure
from fsm_engine.store.db.database import Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import BRANCHES, FRAMES, VALUES, row_of
from fsm_engine.store.writes import codec
from fsm_engine.values import Value

_c = BRANCHES.c
_of_visit = _c.instance_uid == sa.bindparam("uid"), _c.visit == sa.bindparam("visit")
_AT = sa.select(BRANCHES).where(*_of_visit, among(_c.position, "positions"))
_output = sa.select(VALUES.c.value).where(VALUES.c.instance_uid == _c.branch_uid, VALUES.c.name == "output")
_OUTPUTS = sa.select(_c.position, _c.branch_uid, _output.scalar_subquery()).where(
    *_of_visit, sa.or_(_c.status == COUNTED.value, among(_c.position, "also"))
)


@cache
def _page(statuses: tuple[BranchStatus, ...]) -> sa.Executable:
    # A search for each status, so that none has to sort more than a page.
    after = sa.select(BRANCHES).where(*_of_visit, _c.position > sa.bindparam("after")).order_by(_c.position)
    pages = [after.where(_c.status == each.value).limit(sa.bindparam("most")).subquery() for each in statuses]
    return sa.union_all(*map(sa.select, pages))


def branch_rows(
    transaction: Transaction, uid: int, visit: int, statuses: tuple[BranchStatus, ...], after: int, most: int
) -> list[BranchRow]:
    rows = transaction.run(_page(statuses), uid=uid, visit=visit, after=after, most=most)
    return sorted((_branch_row(transaction, row) for row in rows), key=lambda row: row.position)[:most]


def branch_rows_at(transaction: Transaction, uid: int, visit: int, positions: Collection[int]) -> list[BranchRow]:
    rows = transaction.run(_AT, uid=uid, visit=visit, positions=positions)
    return [_branch_row(transaction, row) for row in rows]


def latest(transaction: Transaction, uid: int) -> tuple[int, dict[BranchStatus, int]]:
    visit = transaction.run(sa.select(sa.func.max(_c.visit)).where(_c.instance_uid == uid)).scalar() or 0
    counts = sa.select(_c.status, sa.func.count()).where(*_of_visit).group_by(_c.status)
    return visit, {BranchStatus(status): count for status, count in transaction.run(counts, uid=uid, visit=visit)}


def _branch_row(transaction: Transaction, row: sa.Row[Any]) -> BranchRow:
    failure = codec.load(Failure, transaction.text(row.failure, row.instance_uid)) if row.failure else None
    return BranchRow(row.position, row.branch_uid, row.branch_id, BranchStatus(row.status), failure)


def outputs(transaction: Transaction, uid: int, visit: int, also: Collection[int]) -> dict[int, Value]:
    rows = transaction.run(_OUTPUTS, uid=uid, visit=visit, also=also)
    return {position: None if text is None else transaction.value(text, branch) for position, branch, text in rows}


def frame(transaction: Transaction, uid: int, digest: str) -> str | None:
    query = sa.select(FRAMES.c.value).filter_by(instance_uid=uid, digest=transaction.vault.digest(digest))
    return next((transaction.text(stored, uid) for stored in transaction.run(query).scalars()), None)


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows, frames = [], []
    for decision in decisions:
        after, link = decision.after, decision.after.link
        if link and after.parent_uid and after.root_uid and decision.before.version == 0:
            rows.append(_row(after.parent_uid, link.visit, BranchRow(link.position, after.uid, after.id, LIVE)))
        rows += [_row(after.uid, visit, row) for (visit, _), row in decision.branch_rows.items()]
        for digest, (text, _) in decision.frames.items():
            frames.append({"instance_uid": after.uid, "digest": digest, "value": text})
    transaction.upsert(BRANCHES, rows)
    transaction.upsert(FRAMES, frames)


def _row(parent: int, visit: int, row: BranchRow) -> Row:
    # The branch's own log has the traceback.
    failure = row.failure and codec.dump(replace(row.failure, traceback=None))
    return row_of(
        BRANCHES, row, instance_uid=parent, visit=visit, branch_uid=row.uid, branch_id=row.id, failure=failure
    )
