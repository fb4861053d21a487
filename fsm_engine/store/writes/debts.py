"""The undos that are owed or paid. They are numbered across instances, so a whole tree is undone newest first."""

from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.errors import StorageError
from fsm_engine.machine.decision import Debt, Decision
from fsm_engine.machine.steps.attempts import Effect
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import DEBTS
from fsm_engine.values import encode

_c = DEBTS.c
_is_unpaid = sa.or_(_c.status == "owed", _c.status == "urgent")
_DEBTS = sa.select(DEBTS)
_UNPAID = _DEBTS.where(among(_c.instance_uid, "uids"), _is_unpaid)
# A search for each status, so that neither has to sort.
_newest = [
    sa.select(sa.func.max(_c.seq))
    .where(_c.instance_uid == sa.bindparam("uid"), _c.status == status)
    .correlate(None)
    .scalar_subquery()
    for status in ("urgent", "owed")
]
_NEWEST_URGENT = _DEBTS.where(_c.seq == _newest[0])
_NEWEST = _DEBTS.where(_c.seq.in_(_newest)).order_by(_c.seq.desc())
_OF_VISIT = _DEBTS.where(_c.origin_uid == sa.bindparam("origin"), _c.visit == sa.bindparam("number"))
_DOUBTFUL = _UNPAID.where(_c.effect != int(Effect.RECORDED))
_REMOVE = DEBTS.delete().where(among(_c.seq, "seqs"))
_of_branches = DEBTS.update().where(among(_c.instance_uid, "branches"), _is_unpaid)
_ADOPT = _of_branches.values(instance_uid=sa.bindparam("uid"), status=sa.bindparam("new_status"))
_FORGIVEN = {"not urgent": ["owed"], "all": ["owed", "urgent"]}


def newest(transaction: Transaction, uid: int, only_urgent: bool) -> Debt:
    for row in transaction.fetch(_NEWEST_URGENT if only_urgent else _NEWEST, uid=uid):
        return _debt(transaction, row)
    raise StorageError("an undo that is owed is not stored")


def of_visit(transaction: Transaction, origin: int, visit: int) -> Debt | None:
    return next(
        (_debt(transaction, row) for row in transaction.fetch(_OF_VISIT, origin=origin, number=visit)), None
    )


def unpaid(transaction: Transaction, holders: Sequence[int], only_doubtful: bool = False) -> list[Debt]:
    rows = transaction.fetch(_DOUBTFUL if only_doubtful else _UNPAID, uids=holders)
    return [_debt(transaction, row) for row in rows]


def _debt(transaction: Transaction, row: Sequence[Any]) -> Debt:
    """It has the table's columns, in their order."""
    seq, holder, origin, visit, state, key, effect, status, result = row
    key, found = transaction.text(key, origin), result and transaction.value(result, origin)
    return Debt(origin, visit, state, key, Effect(effect), status, found, seq, holder)


def amend(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    if removed := [seq for each in decisions for seq in each.debts_removed]:
        transaction.change(_REMOVE, seqs=removed)
    for decision in decisions:
        for urgency in set(decision.adopted.values()):
            branches = [uid for uid, is_urgent in decision.adopted.items() if is_urgent is urgency]
            status = "urgent" if urgency else "owed"
            transaction.change(_ADOPT, branches=branches, uid=decision.after.uid, new_status=status)


def writes(decisions: Sequence[Decision]) -> list[Write]:
    forgiven, added = list[Row](), list[Row]()
    for decision in decisions:
        uid = decision.after.uid
        for status in _FORGIVEN[decision.debts_forgiven] if decision.debts_forgiven else ():
            forgiven.append({"where_instance_uid": uid, "where_status": status})
        for debt in decision.debts_added:
            added.append(_row(uid, debt))
    return [Write(batches.delete, DEBTS, forgiven), Write(batches.insert, DEBTS, added)]


def _row(uid: int, debt: Debt) -> Row:
    return {
        "instance_uid": uid,
        "origin_uid": debt.origin,
        "visit": debt.visit,
        "state": debt.state,
        "idempotency_key": debt.key,
        "effect": int(debt.effect),
        "status": debt.status,
        "result": None if debt.result is None else encode(debt.result),
    }
