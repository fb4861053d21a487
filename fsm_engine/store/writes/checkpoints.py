"""Finished steps."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import to_datetime
from fsm_engine.machine.instance import Decision
from fsm_engine.models import Checkpoint
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import CHECKPOINTS
from fsm_engine.values import Value, decode, encode

_c = CHECKPOINTS.c
_LONGEST_SHOWN = 4_000
_SUPERSEDE = (
    CHECKPOINTS.update()
    .where(_c.instance_uid == sa.bindparam("uid"), _c.read_as == sa.bindparam("name"))
    .values(read_as=None)
)
_OF_INSTANCES = sa.select(CHECKPOINTS).where(among(_c.instance_uid, "uids")).order_by(_c.version)


def insert(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows, superseded = [], []
    for decision in decisions:
        for finished in decision.checkpoints:
            work = finished.work
            if finished.supersedes:
                superseded.append({"uid": decision.after.uid, "name": work.state})
            # A loop over empty lists can finish one state many times in a decision.
            is_replaced = any(
                each.work.state == work.state and each.supersedes and each.version > finished.version
                for each in decision.checkpoints
            )
            rows.append(
                {
                    "instance_uid": decision.after.uid,
                    "visit": work.visit,
                    "kind": work.kind,
                    "version": finished.version,
                    "read_as": work.state if work.kind == "run" and not is_replaced else None,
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
        found[row.instance_uid].append(_shown(row, decode))
    return found


def latest(transaction: Transaction, uid: int, skipped: int, most: int) -> list[Checkpoint]:
    """Newest first. Arguments or a result that are long come as the start of their text."""
    cut = [sa.func.substr(each, 1, _LONGEST_SHOWN + 1).label(each.name) for each in (_c.args, _c.result)]
    query = sa.select(*(column for column in _c if column.name not in ("args", "result")), *cut)
    query = query.where(_c.instance_uid == uid).order_by(_c.version.desc()).offset(skipped).limit(most)
    return [_shown(row, _whole_or_start) for row in transaction.run(query)]


def _whole_or_start(text: str) -> Value:
    return decode(text) if len(text) <= _LONGEST_SHOWN else {"too long to show": f"{text}..."}


def _shown(row: sa.Row[Any], read: Callable[[str], Value]) -> Checkpoint:
    return Checkpoint(
        state=row.state,
        visit=row.visit,
        kind=row.kind,
        step=row.step,
        args=read(row.args),
        result=read(row.result),
        attempt=row.attempt,
        idempotency_key=row.idempotency_key,
        started_at=to_datetime(row.started_at),
        finished_at=to_datetime(row.finished_at),
    )


def results_between(transaction: Transaction, uid: int, first: int, last: int) -> dict[str, Value]:
    """The latest of each state, among those of these versions."""
    then = (_c.instance_uid == uid, _c.kind == "run")
    latest = sa.select(sa.func.max(_c.visit)).where(*then, _c.version.between(first, last)).group_by(_c.state)
    rows = transaction.run(sa.select(_c.state, _c.result).where(*then, _c.visit.in_(latest)).order_by(_c.visit))
    return {state: decode(result) for state, result in rows}
