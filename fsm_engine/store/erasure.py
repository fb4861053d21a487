"""Taking the values of finished instances out of every table. `machine/commands/erase.py` says what stays."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import sqlalchemy as sa

from fsm_engine.machine.commands.erase import digest_of_event_key, key_that_stays, what_stays_of
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.indexing import digest_of
from fsm_engine.machine.instance import Snapshot
from fsm_engine.models import ERASED, Notification, Trigger
from fsm_engine.store import tables as t
from fsm_engine.store.alerts import stamps
from fsm_engine.store.budget import each_row
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import FINDS, Row, Write
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.events import early_events
from fsm_engine.store.feeds import members
from fsm_engine.store.queues import pools
from fsm_engine.store.writes import receipts
from fsm_engine.store.writes.codec import UNREADABLE
from fsm_engine.store.writes.given_up import IS_RUNNING
from fsm_engine.store.writes.instances import bare_snapshot
from fsm_engine.values import encode

_DELETED = (
    *(t.VALUES, t.LABELS, t.ARGUMENTS, t.PROGRESS, t.MAILBOX, t.TASKS),
    *(t.FRAMES, t.BRANCH_ADDRESSES, t.BRANCH_MESSAGES),
)
_REPLACED: dict[sa.Table, Row] = {
    t.CHECKPOINTS: {"result": "null", "read_as": None},
    t.DEBTS: {"result": None},
    t.BRANCHES: {"failure": None},
    t.ALERTS: {"message": ERASED, "note": None},
    t.REFUSALS: {"reason": ERASED},
}
_WITH_WHAT_IS_KEPT = {t.VALUES, t.LABELS}
_OF_A_RECORD = ["trigger", "detail", "note"]
_IDEMPOTENCY_KEYS = (t.CHECKPOINTS.c.idempotency_key, t.DEBTS.c.idempotency_key, t.GIVEN_UP.c.key)
_ROWS_AT_ONCE = 1_000
_UIDS_AT_ONCE = 500

_i = t.INSTANCES.c
_DESCENDANTS = sa.select(t.INSTANCES).where(_i.root_uid == sa.bindparam("uid")).order_by(_i.uid)
_OPEN_ALERT = sa.select(t.ALERTS.c.id, t.ALERTS.c.kind).where(
    among(t.ALERTS.c.instance_uid, "uids"), t.ALERTS.c.resolved_at.is_(None)
)
_OVERDUE = sa.select(t.GIVEN_UP.c.step).where(among(t.GIVEN_UP.c.instance_uid, "uids"), IS_RUNNING)
_DUE = sa.select(_i.uid).where(_i.erase_at <= sa.bindparam("now"))


def descendants(transaction: Transaction, root: int, *, locks: bool) -> list[Snapshot]:
    """Bare."""
    rows = transaction.run(_DESCENDANTS.with_for_update() if locks else _DESCENDANTS, uid=root)
    return [bare_snapshot(transaction, row) for row in rows]


def obstacle(transaction: Transaction, uids: Collection[int]) -> str | None:
    """Why a person may still need the values of a tree that has finished."""
    for id, kind in transaction.fetch(_OPEN_ALERT, uids=uids):
        return f"its alert {id} ({kind}) is open; see to that, and acknowledge it"
    for (step,) in transaction.fetch(_OVERDUE, uids=uids, now=transaction.now):
        return f"an attempt at {step} is still running, and may yet raise an alert"
    return None


def due(transaction: Transaction, process: str | None) -> list[int]:
    """The roots that are past their `erase.after`."""
    query = _DUE.where(_i.process + "" == process) if process else _DUE
    return sorted(transaction.run(query, now=transaction.now).scalars())


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    """Whole trees. What stays of their values and labels is written after this."""
    erased = {each.before.uid: each.before for each in decisions if each.erases}
    if not erased:
        return
    uids, nonces = sorted(erased), {each.nonce for each in erased.values()}
    _forget_lapsed_events(transaction, erased.values())
    members.add(transaction, uids)
    for table in _DELETED:
        transaction.run(table.delete().where(among(table.c.instance_uid, "uids")), uids=uids)
    for table, values in _REPLACED.items():
        _rewrite(transaction, table, uids, [], partial(_same_for_all, values))
    for column in _IDEMPOTENCY_KEYS:
        _erase_keys(transaction, column, uids, nonces)
    _rewrite(transaction, t.AUDIT, uids, _OF_A_RECORD, lambda row: _record(transaction, row))
    _digest_event_keys(transaction, erased)
    _erase_receipts(transaction, erased)
    _erase_quotes(transaction, {each.id for each in erased.values()})
    pools.forget_tenants(transaction, _with_no_other_work(transaction, erased))
    transaction.run(t.FEEDS.update().where(t.FEEDS.c.error.is_not(None)).values(error=None))
    stamps.note_erasure(transaction)


def tables_with_values(transaction: Transaction, uids: list[int]) -> dict[int, set[str]]:
    """By the uid of an erased instance, the tables in which it has values that an erasure always removes."""
    found = defaultdict[int, set[str]](set)
    if not uids:
        return found
    for table in set(_DELETED) - _WITH_WHAT_IS_KEPT:
        owners = sa.select(table.c.instance_uid).where(among(table.c.instance_uid, "uids")).distinct()
        for uid in transaction.run(owners, uids=uids).scalars():
            found[uid].add(table.name)
    # An alert may open after the erasure.
    for table in _REPLACED.keys() - {t.ALERTS}:
        blank = _REPLACED[table]
        for row in _rows_of(transaction, table, uids, list(blank)):
            if {name: transaction.words(getattr(row, name), row[0]) for name in blank} != blank:
                found[row[0]].add(table.name)
    for row in _rows_of(transaction, t.AUDIT, uids, _OF_A_RECORD):
        if _record(transaction, row):
            found[row[0]].add(t.AUDIT.name)
    return found


def _rewrite(
    transaction: Transaction,
    table: sa.Table,
    uids: list[int],
    read: list[str],
    change: Callable[[Any], Row | None],
) -> None:
    """`change` is given each row's key and the columns to `read`. It returns the new values, or None."""
    key = _key_of(table)
    changed = (
        {FINDS + name: getattr(row, name) for name in key} | values
        for row in _rows_of(transaction, table, uids, read)
        if (values := change(row))
    )
    while rows := list(islice(changed, _ROWS_AT_ONCE)):
        transaction.write(Write(batches.update, table, rows))


def _key_of(table: sa.Table) -> list[str]:
    """The columns of an index that begins with the instance, or each batch would walk through the whole table."""
    owner = table.c.get("origin_uid", table.c.instance_uid)
    own_key = {t.AUDIT: ["version"], t.DEBTS: ["visit"]}.get(table) or table.primary_key.columns.keys()
    return list(dict.fromkeys([owner.name, *own_key]))


def _rows_of(transaction: Transaction, table: sa.Table, uids: list[int], read: list[str]) -> Iterator[Any]:
    key = _key_of(table)
    query = sa.select(*(table.c[name] for name in (*key, *read))).where(among(table.c[key[0]], "uids"))
    # A few at a time, since the query for each page of rows goes through all the uids that it is given.
    for first in range(0, len(uids), _UIDS_AT_ONCE):
        yield from each_row(transaction, query, texts=read, key=key, uids=uids[first : first + _UIDS_AT_ONCE])


def _same_for_all(values: Row, row: sa.Row[Any]) -> Row:
    return values


def _erase_keys(transaction: Transaction, column: sa.Column[str], uids: list[int], nonces: set[str]) -> None:
    def change(row: sa.Row[Any]) -> Row | None:
        key = transaction.words(row[-1], row[0])
        return {column.name: left} if (left := key_that_stays(key, nonces)) != key else None

    _rewrite(transaction, column.table, uids, [column.name], change)


def _record(transaction: Transaction, row: sa.Row[Any]) -> Row | None:
    if row.trigger == Trigger.ERASE.value:
        return None
    try:
        detail = transaction.value(row.detail, row.instance_uid)
        left = what_stays_of(detail, row.note is not None)
    except (*UNREADABLE, AttributeError, TypeError):
        detail, left = None, {"erased": True}
    return None if left == detail and row.note is None else {"detail": encode(left), "note": None}


def _digest_event_keys(transaction: Transaction, erased: dict[int, Snapshot]) -> None:
    c, uids = t.EVENT_KEYS.c, [uid for uid, each in erased.items() if each.progress.erased_at is None]
    if not transaction.vault.encrypts:
        old = transaction.run(t.EVENT_KEYS.delete().where(among(c.instance_uid, "uids")).returning(*c), uids=uids)
        new = [
            row._asdict() | {"key": digest_of_event_key(erased[row.instance_uid], row.key)} for row in old.all()
        ]
        transaction.insert(t.EVENT_KEYS, new)


def _forget_lapsed_events(transaction: Transaction, erased: Iterable[Snapshot]) -> None:
    """Those that were sent to their identifiers too early, once a person has seen to them."""
    digests = [digest_of(each.process, *pair) for each in erased for pair in each.identifiers.items()]
    if digests:
        c = t.EARLY_EVENTS.c
        ids = early_events.to_forget(transaction.now + 1).where(among(c.digest, "digests")).correlate(None)
        transaction.run(
            t.EARLY_EVENTS.delete().where(c.id.in_(ids)), digests=[*map(transaction.vault.digest, digests)]
        )


def _erase_receipts(transaction: Transaction, erased: dict[int, Snapshot]) -> None:
    """They stay, so that their forms are not carried out again."""
    c, uids, rows = t.RECEIPTS.c, list(erased), []
    reached = sa.select(t.RECEIPT_ITEMS.c.key).where(among(t.RECEIPT_ITEMS.c.instance_uid, "uids"))
    query = sa.union(
        *(sa.select(c.key, c.body).where(each) for each in (among(c.instance_id, "ids"), c.key.in_(reached)))
    )
    for key, stored in transaction.run(query, uids=uids, ids=[each.id for each in erased.values()]).all():
        body = ""
        with suppress(ValueError):
            body = transaction.text(stored, 0)
        rows.append({"where_key": key, "digest": "", "body": receipts.erased(body)})
    transaction.write(Write(batches.update, t.RECEIPTS, rows))
    _rewrite(transaction, t.RECEIPT_ITEMS, uids, ["refusal"], lambda row: row.refusal and {"refusal": ERASED})


def _erase_quotes(transaction: Transaction, ids: set[str]) -> None:
    """A message in the outbox quotes the alert of the first instance that it names."""
    c, rows = t.NOTIFICATIONS.c, []
    for id, stored in each_row(transaction, sa.select(c.id, c.body), texts=["body"], key=["id"]):
        with suppress(ValueError):
            message = Notification.model_validate_json(transaction.text(stored, 0))
            if not ids.isdisjoint(message.instance_ids[:1]):
                text = re.sub("(?m)^Why: .*", f"Why: {ERASED}", message.text)
                rows.append({"where_id": id, "body": message.model_copy(update={"text": text}).model_dump_json()})
    transaction.write(Write(batches.update, t.NOTIFICATIONS, rows))


def _with_no_other_work(transaction: Transaction, erased: dict[int, Snapshot]) -> list[str]:
    """Of their tenants, those that no pool has to pace any more."""
    tenants = sorted({each.tenant_key for each in erased.values() if each.tenant_key})
    in_pools = sa.select(_i.tenant).where(_i.pool.is_not(None), among(_i.tenant + "", "tenants")).distinct()
    busy = set(transaction.run(in_pools, tenants=tenants).scalars()) if tenants else set()
    return [tenant for tenant in tenants if tenant not in busy]
