"""A parent's record of its branches, and the frames that they inherit."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.branches.tree import COUNTED, LIVE, BranchRow, BranchStatus
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.instance import Decision
from fsm_engine.store.db.database import Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import BRANCHES, FRAMES, VALUES
from fsm_engine.store.writes.shapes import plain, restored
from fsm_engine.values import Value, decode, encode

_c = BRANCHES.c
_of_visit = _c.instance_uid == sa.bindparam("uid"), _c.visit == sa.bindparam("visit")
_AT = sa.select(BRANCHES).where(*_of_visit, among(_c.position, "positions"))
_output = sa.select(VALUES.c.value).where(VALUES.c.instance_uid == _c.branch_uid, VALUES.c.name == "output")
_OUTPUTS = sa.select(_c.position, _output.scalar_subquery()).where(
    *_of_visit, sa.or_(_c.standing == COUNTED.value, among(_c.position, "also"))
)
_FRAME = sa.select(FRAMES.c.value).where(
    FRAMES.c.instance_uid == sa.bindparam("uid"), FRAMES.c.digest == sa.bindparam("digest")
)


@cache
def _page(standings: tuple[BranchStatus, ...]) -> sa.Executable:
    # A search for each standing, so that none has to sort more than a page.
    after = sa.select(BRANCHES).where(*_of_visit, _c.position > sa.bindparam("after")).order_by(_c.position)
    pages = [after.where(_c.standing == each.value).limit(sa.bindparam("most")).subquery() for each in standings]
    return sa.union_all(*map(sa.select, pages))


def members(
    transaction: Transaction, uid: int, visit: int, standings: tuple[BranchStatus, ...], after: int, most: int
) -> list[BranchRow]:
    rows = transaction.run(_page(standings), uid=uid, visit=visit, after=after, most=most)
    return sorted(map(_member, rows), key=lambda member: member.position)[:most]


def members_at(transaction: Transaction, uid: int, visit: int, positions: Collection[int]) -> list[BranchRow]:
    return [_member(row) for row in transaction.run(_AT, uid=uid, visit=visit, positions=positions)]


def _member(row: sa.Row[Any]) -> BranchRow:
    failure = restored(Failure, decode(row.failure)) if row.failure else None
    return BranchRow(row.position, row.branch_uid, row.branch_id, BranchStatus(row.standing), failure)


def outputs(transaction: Transaction, uid: int, visit: int, also: Collection[int]) -> dict[int, Value]:
    rows = transaction.run(_OUTPUTS, uid=uid, visit=visit, also=also)
    return {position: None if text is None else decode(text) for position, text in rows}


def frame(transaction: Transaction, uid: int, digest: str) -> str | None:
    return transaction.run(_FRAME, uid=uid, digest=digest).scalar()


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows, frames = [], []
    for decision in decisions:
        after, kin = decision.after, decision.after.kin
        if kin and after.parent_uid and after.root_uid and decision.before.version == 0:
            rows.append(_row(after.parent_uid, kin.visit, BranchRow(kin.position, after.uid, after.id, LIVE)))
        rows += [_row(after.uid, visit, member) for (visit, _), member in decision.members.items()]
        for digest, (text, _) in decision.frames.items():
            frames.append({"instance_uid": after.uid, "digest": digest, "value": text})
    transaction.upsert(BRANCHES, rows)
    transaction.upsert(FRAMES, frames)


def _row(parent: int, visit: int, member: BranchRow) -> Row:
    return {
        "instance_uid": parent,
        "visit": visit,
        "position": member.position,
        "branch_uid": member.uid,
        "branch_id": member.id,
        "standing": member.standing.value,
        # The branch's own log has the traceback.
        "failure": member.failure and encode(plain(replace(member.failure, traceback=None))),
    }
