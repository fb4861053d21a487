"""Finished steps, and the undos that are owed for them."""

from collections.abc import Collection, Sequence

import sqlalchemy as sa

from fsm_engine.clock import to_datetime
from fsm_engine.machine.snapshot import Decision, OwedUndo
from fsm_engine.models import Checkpoint
from fsm_engine.store.database import Transaction
from fsm_engine.store.portable import among
from fsm_engine.store.tables import CHECKPOINTS, UNDOS
from fsm_engine.values import Value, decode, encode

_c = CHECKPOINTS.c
_SUPERSEDE = (
    CHECKPOINTS.update()
    .where(_c.instance_uid == sa.bindparam("uid"), _c.state == sa.bindparam("name"))
    .where(_c.is_latest == sa.literal_column("1"))
    .values(is_latest=0)
)
_OF_INSTANCES = sa.select(CHECKPOINTS).where(among(_c.instance_uid, "uids")).order_by(_c.version)
_NEWEST_UNDO = (
    sa.select(UNDOS, _c.args.label("recorded_args"), _c.result)
    .outerjoin(
        CHECKPOINTS, sa.and_(_c.instance_uid == UNDOS.c.instance_uid, _c.visit == UNDOS.c.visit, _c.kind == "run")
    )
    .where(UNDOS.c.instance_uid == sa.bindparam("uid"))
    .order_by(UNDOS.c.visit.desc())
    .limit(1)
)
_DROP_UNDOS = UNDOS.delete().where(
    UNDOS.c.instance_uid == sa.bindparam("uid"), UNDOS.c.visit >= sa.bindparam("first")
)


def insert(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows, superseded = [], []
    for decision in decisions:
        if finished := decision.checkpoint:
            work = finished.work
            if finished.supersedes:
                superseded.append({"uid": decision.after.uid, "name": work.state})
            rows.append(
                {
                    "instance_uid": decision.after.uid,
                    "visit": work.visit,
                    "kind": work.kind,
                    "version": next(each.version for each in decision.records if "checkpoint" in each.detail),
                    "is_latest": int(work.kind == "run"),
                    "state": work.state,
                    "step": finished.step,
                    "attempt": work.attempt,
                    "idempotency_key": work.key,
                    "started_at": work.began_at,
                    "finished_at": finished.at,
                    "args": encode(work.args),
                    "result": encode(finished.result),
                }
            )
    if superseded:
        transaction.connection.execute(_SUPERSEDE, superseded)
    transaction.insert(CHECKPOINTS, rows)


def of_instances(transaction: Transaction, uids: Collection[int]) -> dict[int, list[Checkpoint]]:
    """Oldest first."""
    found: dict[int, list[Checkpoint]] = {uid: [] for uid in uids}
    for row in transaction.run(_OF_INSTANCES, uids=uids):
        found[row.instance_uid].append(
            Checkpoint(
                state=row.state,
                visit=row.visit,
                kind=row.kind,
                step=row.step,
                args=decode(row.args),
                result=decode(row.result),
                attempt=row.attempt,
                idempotency_key=row.idempotency_key,
                started_at=to_datetime(row.started_at),
                finished_at=to_datetime(row.finished_at),
            )
        )
    return found


def write_undos(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    gone = [
        {"uid": each.after.uid, "first": each.undos_gone_from}
        for each in decisions
        if each.undos_gone_from is not None
    ]
    if gone:
        transaction.connection.execute(_DROP_UNDOS, gone)
    added = [
        {
            "instance_uid": decision.after.uid,
            "visit": owed.visit,
            "state": owed.state,
            "idempotency_key": owed.key,
            "args": None if owed.is_checkpointed else encode(owed.args),
        }
        for decision in decisions
        for owed in decision.undos_added
    ]
    transaction.insert(UNDOS, added)


def newest_undo(transaction: Transaction, uid: int) -> OwedUndo | None:
    row = transaction.run(_NEWEST_UNDO, uid=uid).first()
    if row is None:
        return None
    args, result = decode(row.args or row.recorded_args), decode(row.result or "null")
    return OwedUndo(row.visit, row.state, row.idempotency_key, args, result, is_checkpointed=row.args is None)


def results_at(transaction: Transaction, uid: int, version: int) -> dict[str, Value]:
    """`steps` as it was at that version."""
    then = (_c.instance_uid == uid, _c.kind == "run")
    latest = sa.select(sa.func.max(_c.visit)).where(*then, _c.version <= version).group_by(_c.state)
    rows = transaction.run(sa.select(_c.state, _c.result).where(*then, _c.visit.in_(latest)).order_by(_c.visit))
    return {state: decode(result) for state, result in rows}
