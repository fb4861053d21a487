"""Messages between parents and branches: written in the sender's commit, and deleted in the reader's."""

from collections.abc import Collection, Sequence
from typing import Literal

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.branches.tree import Body, BranchMessage, Growth, Order, Report, Taken
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.failures import Notice
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import BRANCH_MESSAGES
from fsm_engine.store.writes import codec

_c = BRANCH_MESSAGES.c
_KINDS: dict[str, type[Body]] = {
    "order": Order,
    "report": Report,
    "taken": Taken,
    "growth": Growth,
    "notice": Notice,
}
_NAMES = {kind: name for name, kind in _KINDS.items()}
_ADDRESSED_TO = (
    sa.select(_c.instance_uid, _c.seq, _c.sender_uid, _c.kind, _c.body)
    .where(among(_c.instance_uid, "uids"))
    .order_by(_c.seq)
    .limit(sa.bindparam("most"))
)
_DELETE = BRANCH_MESSAGES.delete().where(among(_c.seq, "seqs"))
_PARK = BRANCH_MESSAGES.update().where(among(_c.instance_uid, "uids")).values(is_parked=1)


def addressed_to(transaction: Transaction, uids: Collection[int], most: int) -> dict[int, list[BranchMessage]]:
    """The oldest, by recipient. The caller has locked the recipients."""
    found: dict[int, list[BranchMessage]] = {uid: [] for uid in uids}
    for uid, seq, sender, kind, body in transaction.fetch(_ADDRESSED_TO, uids=uids, most=most):
        found[uid].append(BranchMessage(seq, sender, _body(transaction, uid, kind, body)))
    return found


def _body(transaction: Transaction, uid: int, kind: str, stored: str) -> Body | Literal["newer"] | None:
    try:
        return codec.load(_KINDS[kind], transaction.text(stored, uid))
    except codec.WrittenByNewer:
        return "newer"
    except (KeyError, *codec.UNREADABLE):
        return None


def waiting_since(transaction: Transaction, moment: Micros) -> list[int]:
    """The instances that have had messages for so long."""
    query = sa.select(_c.instance_uid).where(_c.sent_at <= moment, _c.is_parked == 0).distinct()
    return list(transaction.run(query).scalars())


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    if read := [seq for decision in decisions for seq in decision.messages_read]:
        transaction.change(_DELETE, seqs=read)
    if parked := [decision.after.uid for decision in decisions if decision.parks_messages]:
        transaction.run(_PARK, uids=parked)
    rows = [
        {
            "instance_uid": recipient,
            "sender_uid": decision.after.uid,
            "sent_at": decision.after.updated_at,
            "is_parked": 0,
            "kind": _NAMES[type(body)],
            "body": codec.dump(body),
        }
        for decision in decisions
        for recipient, body in decision.messages
    ]
    transaction.insert(BRANCH_MESSAGES, rows)
