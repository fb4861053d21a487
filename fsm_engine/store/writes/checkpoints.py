"""Finished steps, and the arguments of every visit."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.decision import Decision, Finished
from fsm_engine.machine.reader import Provenance
from fsm_engine.models import Checkpoint, model_of
from fsm_engine.store.budget import each_row
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import ARGUMENTS, AUDIT, CHECKPOINTS, DEBTS, GIVEN_UP
from fsm_engine.values import Value, decode, encode

_c, _a = CHECKPOINTS.c, ARGUMENTS.c
_LONGEST_SHOWN, _ALL = 4_000, 2**30
_uid, _number = sa.bindparam("uid", type_=sa.BigInteger), sa.bindparam("number", type_=sa.BigInteger)
_is_of_visit = sa.and_(_c.instance_uid == _uid, _c.visit == _number, _c.kind == "run")
_is_read_as = sa.and_(_c.instance_uid == _uid, _c.read_as == sa.bindparam("name"))
_its_arguments = sa.select(_a.args).where(_a.instance_uid == _c.instance_uid, _a.visit == _c.visit)
_args = _its_arguments.scalar_subquery().label("args")
_CORRECT = CHECKPOINTS.update().where(_is_of_visit).values(result=sa.bindparam("text"))
_OF_INSTANCE = sa.select(CHECKPOINTS, _args).where(_c.instance_uid == _uid).order_by(_c.version)
_OF_INSTANCES = sa.select(CHECKPOINTS, _args).where(among(_c.instance_uid, "uids"))
_ARGUMENTS = sa.select(_a.args).where(_a.instance_uid == _uid, _a.visit == _number)
_found = sa.select(DEBTS.c.result).where(DEBTS.c.origin_uid == _uid, DEBTS.c.visit == _number)
_RESULT = sa.select(_c.result).where(_is_of_visit).union_all(_found)
_WITH_RECORD = sa.select(_c.visit, AUDIT.c.detail).where(
    AUDIT.c.instance_uid == _c.instance_uid, AUDIT.c.version == _c.version
)


def writes(decisions: Sequence[Decision]) -> list[Write]:
    rows, superseded, arguments = [], list[Row](), []
    for decision in decisions:
        uid = decision.after.uid
        for visit, args in decision.arguments.items():
            if args:
                arguments.append({"instance_uid": uid, "visit": visit, "args": encode(args)})
        # A loop over empty lists can finish one state many times in a decision.
        latest: dict[str | None, Row] = {}
        for finished in decision.checkpoints:
            if earlier := latest.get(name := finished.read_as):
                earlier["read_as"] = None
            elif finished.supersedes:
                superseded.append({"where_instance_uid": uid, "where_read_as": name, "read_as": None})
            latest[name] = _row(uid, finished)
            rows.append(latest[name])
    return [
        Write(batches.update, CHECKPOINTS, superseded),
        Write(batches.insert, CHECKPOINTS, rows),
        Write(batches.insert, ARGUMENTS, arguments),
    ]


def _row(uid: int, finished: Finished) -> Row:
    work = finished.work
    return {
        "instance_uid": uid,
        "visit": work.visit,
        "kind": work.kind,
        "version": finished.version,
        "read_as": finished.read_as,
        "state": work.state,
        "step": finished.step,
        "attempt": work.attempt,
        "idempotency_key": work.key,
        "started_at": work.began_at,
        "finished_at": finished.finished_at,
        "result": finished.text,
    }


def amend(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    for decision in decisions:
        if decision.renamed:
            _rename(transaction, decision.after.uid, decision.renamed)
        for visit, corrected in decision.corrections.items():
            uid = decision.after.uid
            transaction.run(_CORRECT, uid=uid, number=visit, text=transaction.vault.seal(encode(corrected), uid))


def _rename(transaction: Transaction, uid: int, names: Mapping[str, str]) -> None:
    """Wherever a visit's row names its state."""
    for table, owner in (DEBTS, "origin_uid"), (GIVEN_UP, "instance_uid"):
        state = sa.case(dict(names), value=table.c.state, else_=table.c.state)
        transaction.run(table.update().where(table.c[owner] == uid).values(state=state))
    latest = _c.instance_uid == uid, _c.read_as.is_not(None)
    found = transaction.run(sa.select(_c.read_as, _c.visit).where(*latest).order_by(_c.visit))
    visits = {names.get(name, name): visit for name, visit in found}
    # In two goes, or two states that swap their names would meet in the unique index.
    transaction.run(CHECKPOINTS.update().where(*latest).values(read_as=None))
    of_run = {"where_instance_uid": uid, "where_kind": "run"}
    transaction.update(CHECKPOINTS, [of_run | {"where_visit": at, "read_as": name} for name, at in visits.items()])


def arguments(transaction: Transaction, uid: int, visit: int) -> dict[str, Value]:
    rows = transaction.fetch(_ARGUMENTS, uid=uid, number=visit)
    return next((transaction.value(text, uid) for (text,) in rows), {})


def result(transaction: Transaction, uid: int, visit: int) -> Value:
    """From its checkpoint, or else what a lookup found after its branch had ended."""
    rows = transaction.fetch(_RESULT, uid=uid, number=visit)
    return next((transaction.value(text, uid) for (text,) in rows if text), None)


def provenance(transaction: Transaction, uid: int, visit_or_state: int | str) -> Provenance | None:
    query = _WITH_RECORD.where(_is_of_visit if isinstance(visit_or_state, int) else _is_read_as)
    row = transaction.run(query, uid=uid, number=visit_or_state, name=visit_or_state).first()
    if row is None:
        return None
    detail = transaction.value(row.detail, uid)
    by_lookup = "found_by_lookup" in detail and "attempts_in_doubt" not in detail
    return Provenance(row.visit, "by_hand" in detail, by_lookup)


def of_instance(transaction: Transaction, uid: int) -> list[Checkpoint]:
    """Oldest first."""
    return [shown(transaction, row) for row in transaction.run(_OF_INSTANCE, uid=uid)]


def rows_of(transaction: Transaction, uids: Collection[int]) -> Iterator[sa.Row[Any]]:
    """By uid."""
    key = ["instance_uid", "visit", "kind"]
    return each_row(transaction, _OF_INSTANCES, texts=["args", "result"], key=key, uids=uids)


def latest(transaction: Transaction, uid: int, skipped: int, most: int) -> list[Checkpoint]:
    """Newest first. Arguments or a result that are long come as the start of their text."""
    # What is sealed opens only whole.
    read = _LONGEST_SHOWN + 1 if not transaction.vault.encrypts else _ALL
    cut = [sa.func.substr(each, 1, read).label(each.name) for each in (_args, _c.result)]
    query = sa.select(*(column for column in _c if column.name != "result"), *cut)
    query = query.where(_c.instance_uid == uid).order_by(_c.version.desc()).offset(skipped).limit(most)
    return [shown(transaction, row, _whole_or_start) for row in transaction.run(query)]


def _whole_or_start(text: str) -> Value:
    return (
        decode(text) if len(text) <= _LONGEST_SHOWN else {"too long to show": f"{text[: _LONGEST_SHOWN + 1]}..."}
    )


def shown(transaction: Transaction, row: sa.Row[Any], read: Callable[[str], Value] = decode) -> Checkpoint:
    uid = row.instance_uid
    values = {
        "visit": abs(row.visit),
        "args": read(transaction.text(row.args, uid)) if row.args else {},
        "result": read(transaction.text(row.result, uid)),
        "idempotency_key": transaction.text(row.idempotency_key, uid),
    }
    return model_of(Checkpoint, row._asdict() | values)


def results_between(transaction: Transaction, uid: int, first: int, last: int) -> dict[str, tuple[int, Value]]:
    """The latest visit of each state and its result, among the checkpoints of these versions."""
    then = (_c.instance_uid == uid, _c.kind == "run")
    latest = sa.select(sa.func.max(_c.visit)).where(*then, _c.version.between(first, last)).group_by(_c.state)
    query = sa.select(_c.state, _c.visit, _c.result).where(*then, _c.visit.in_(latest)).order_by(_c.version)
    return {state: (visit, transaction.value(result, uid)) for state, visit, result in transaction.run(query)}
