"""The undos that are owed. They are numbered across instances, so a whole tree is undone newest first."""

from collections.abc import Sequence

import sqlalchemy as sa

from fsm_engine.machine.instance import Decision, OwedUndo
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import CHECKPOINTS, UNDOS
from fsm_engine.values import Value, decode, encode

_c, _checkpoint = UNDOS.c, CHECKPOINTS.c
_NEWEST = (
    sa.select(UNDOS, _checkpoint.args.label("recorded_args"), _checkpoint.result)
    .outerjoin(
        CHECKPOINTS,
        sa.and_(
            _checkpoint.instance_uid == _c.origin_uid, _checkpoint.visit == _c.visit, _checkpoint.kind == "run"
        ),
    )
    .where(_c.instance_uid == sa.bindparam("uid"), _c.is_urgent >= sa.bindparam("urgency"))
    .order_by(_c.seq.desc())
    .limit(1)
)
_PAY = UNDOS.delete().where(among(_c.seq, "seqs"))
_ADOPT = (
    UNDOS.update()
    .where(among(_c.instance_uid, "branches"))
    .values(instance_uid=sa.bindparam("uid"), is_urgent=sa.bindparam("urgency"))
)
_FORGIVE = UNDOS.delete().where(among(_c.instance_uid, "uids"), _c.is_urgent <= sa.bindparam("urgency"))


def newest(transaction: Transaction, uid: int, only_urgent: bool) -> OwedUndo | None:
    row = transaction.run(_NEWEST, uid=uid, urgency=int(only_urgent)).first()
    if row is None:
        return None
    return OwedUndo(
        row.visit,
        row.state,
        row.idempotency_key,
        decode(row.args or row.recorded_args),
        decode(row.result or "null"),
        is_checkpointed=row.args is None,
        seq=row.seq,
        origin=None if row.origin_uid == uid else row.origin_uid,
        is_urgent=bool(row.is_urgent),
    )


def own_states(transaction: Transaction, uid: int) -> list[str]:
    query = sa.select(_c.state).where(_c.instance_uid == uid, _c.origin_uid == uid).distinct()
    return sorted(transaction.run(query).scalars())


def all_owed(transaction: Transaction, uid: int) -> list[tuple[int, str, dict[str, Value]]]:
    """The origin, the state and the arguments of each."""
    rows = transaction.run(_NEWEST.limit(None), uid=uid, urgency=0)
    return [(row.origin_uid, row.state, decode(row.args or row.recorded_args)) for row in rows]


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    if paid := [each.undo_paid for each in decisions if each.undo_paid]:
        transaction.change(_PAY, seqs=paid)
    for decision in decisions:
        for urgency in set(decision.undos_adopted.values()):
            branches = [uid for uid, is_urgent in decision.undos_adopted.items() if is_urgent is urgency]
            transaction.change(_ADOPT, branches=branches, uid=decision.after.uid, urgency=int(urgency))
    for which, most_urgent in ("not urgent", 0), ("all", 1):
        if uids := [each.after.uid for each in decisions if each.undos_forgiven == which]:
            transaction.change(_FORGIVE, uids=uids, urgency=most_urgent)
    added = [
        {
            "instance_uid": decision.after.uid,
            "origin_uid": decision.after.uid,
            "is_urgent": 0,
            "visit": owed.visit,
            "state": owed.state,
            "idempotency_key": owed.key,
            "args": None if owed.is_checkpointed else encode(owed.args),
        }
        for decision in decisions
        for owed in decision.undos_added
    ]
    transaction.insert(UNDOS, added)
