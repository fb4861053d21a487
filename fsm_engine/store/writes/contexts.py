"""Reading the values of instances: their input, variables and so on, and the latest result of each state."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

import orjson
import sqlalchemy as sa

from fsm_engine.limits import BATCH_BYTES
from fsm_engine.machine.instance import Snapshot
from fsm_engine.store.budget import first_rows, reads_on_demand
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import CHECKPOINTS, INSTANCES, VALUES
from fsm_engine.store.writes import list_pieces
from fsm_engine.store.writes.codec import UNREADABLE
from fsm_engine.values import decode, size_in

_v, _k = VALUES.c, CHECKPOINTS.c
_SIZE_OF_NO_INPUT = size_in("{}")
_MOST_AT_ONCE = 500

# A part is a uid, the version of a checkpoint or else 0, a name and a text.
_PARTS = sa.union_all(
    sa.select(_v.instance_uid, sa.literal_column("0"), _v.name, _v.value).where(among(_v.instance_uid, "uids")),
    sa.select(_k.instance_uid, _k.version, _k.read_as, _k.result).where(
        among(_k.instance_uid, "uids"), _k.read_as.is_not(None)
    ),
)
# CROSS JOIN fixes the order of SQLite's loops. So the parts come instance by instance without a sort, which would
# read them all.
_PARTS_IN_TURN = sa.text(
    """
    SELECT wanted.value, coalesce(k.version, 0), coalesce(v.name, k.read_as), coalesce(v.value, k.result)
    FROM json_each(:uids) AS wanted
    CROSS JOIN (SELECT 0 AS is_result UNION ALL SELECT 1)
    LEFT JOIN fsm_values AS v ON v.instance_uid = CASE WHEN NOT is_result THEN wanted.value END
    LEFT JOIN fsm_checkpoints AS k
        ON k.instance_uid = CASE WHEN is_result THEN wanted.value END AND k.read_as IS NOT NULL
    WHERE v.name IS NOT NULL OR k.read_as IS NOT NULL
    """
)
# The texts that are past the budget are NULL.
_PARTS_WITHIN_BUDGET = sa.text(
    """
    SELECT wanted.uid, part.version, part.name,
        CASE WHEN coalesce(sum(octet_length(part.text)) OVER earlier, 0) < :budget THEN part.text END
    FROM unnest(CAST(:uids AS bigint[])) WITH ORDINALITY AS wanted (uid, place), LATERAL (
        SELECT 0, name, value FROM fsm_values WHERE instance_uid = wanted.uid
        UNION ALL
        SELECT version, read_as, result FROM fsm_checkpoints
        WHERE instance_uid = wanted.uid AND read_as IS NOT NULL
    ) AS part (version, name, text)
    WINDOW earlier AS (ORDER BY wanted.place RANGE BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
    ORDER BY wanted.place
    """
)


def fill(transaction: Transaction, snapshots: Sequence[Snapshot]) -> None:
    """Gives bare snapshots their values, however large."""
    if snapshots:
        _give(transaction, snapshots, transaction.fetch(_PARTS, uids=[each.uid for each in snapshots]))


def fill_first(
    transaction: Transaction, snapshots: Sequence[Snapshot], budget: int = BATCH_BYTES
) -> list[Snapshot]:
    """Gives bare snapshots their values in turn, up to the one that uses up `budget`, and returns those.

    It takes one statement, and leaves the rest bare and their values unread.
    """
    if len(snapshots) <= 1:
        fill(transaction, snapshots)
        return list(snapshots)
    uids = [each.uid for each in snapshots]
    if reads_on_demand(transaction):
        with transaction.run(_PARTS_IN_TURN, uids=orjson.dumps(uids).decode()) as rows:
            parts, first_left = _within(budget, rows)
    else:
        parts, first_left = _within(budget, transaction.fetch(_PARTS_WITHIN_BUDGET, uids=uids, budget=budget))
    filled = list(snapshots if first_left is None else snapshots[: uids.index(first_left)])
    _give(transaction, filled, parts)
    return filled


def filled_in_turn(transaction: Transaction, snapshots: Iterable[Snapshot]) -> Iterator[Snapshot]:
    """All of them, but read a batch at a time, since their values together may not fit in memory."""
    left = deque(snapshots)
    while count := len(fill_first(transaction, list(islice(left, _MOST_AT_ONCE)))):
        for _ in range(count):
            yield left.popleft()


def fill_first_with(
    transaction: Transaction, snapshots: Sequence[Snapshot], names: Sequence[str]
) -> list[Snapshot]:
    """As `fill_first`, with only the values of these names. The snapshots are sorted by uid, either way.

    What it returns is for reading, and not for deciding on.
    """
    uid, is_descending = INSTANCES.c.uid, snapshots[0].uid > snapshots[-1].uid
    texts = [sa.select(_v.value).where(_v.instance_uid == uid, _v.name == name).label(name) for name in names]
    query = sa.select(uid, *texts).where(among(uid, "uids")).order_by(uid.desc() if is_descending else uid)
    uids = [each.uid for each in snapshots]
    rows, _ = first_rows(
        transaction, query, len(uids), texts=names, key=["uid"], descending=is_descending, uids=uids
    )
    filled = list(snapshots[: len(rows)])
    parts = [(row.uid, 0, name, text) for row in rows for name in names if (text := getattr(row, name))]
    _give(transaction, filled, parts)
    return filled


def _within(budget: int, rows: Iterable[Sequence[Any]]) -> tuple[list[Sequence[Any]], int | None]:
    """The parts of the instances that fit, and the uid of the first that does not."""
    parts, last = list[Sequence[Any]](), None
    for part in rows:
        uid, _, _, text = part
        if uid != last and (budget <= 0 or text is None):
            return parts, uid
        parts.append(part)
        budget, last = budget - len(text), uid
    return parts, None


def _give(transaction: Transaction, snapshots: Sequence[Snapshot], parts: Iterable[Sequence[Any]]) -> None:
    by_uid = {each.uid: each for each in snapshots}
    for snapshot in snapshots:
        snapshot.is_bare, snapshot.sizes = False, {"input": _SIZE_OF_NO_INPUT, "steps": 0}
    pieces: dict[int, list[tuple[str, str]]] = {}
    for uid, version, name, text in sorted(parts, key=lambda part: part[1]):
        if not version and name.startswith(list_pieces.PREFIX):
            pieces.setdefault(uid, []).append((name, text))
            continue
        snapshot, part = by_uid[uid], f"steps/{name}" if version else name
        try:
            value = decode(text := transaction.text(text, uid))
        except UNREADABLE:
            snapshot.damage = f"its stored {part} cannot be read"
            continue
        if version:
            snapshot.steps[name] = value
            snapshot.sizes["steps"] += size_in(text)
        else:
            setattr(snapshot, name, value)
            if name in ("input", "vars"):
                snapshot.sizes[name] = size_in(text)
    for uid, texts in pieces.items():
        list_pieces.put_back(transaction, by_uid[uid], texts)
