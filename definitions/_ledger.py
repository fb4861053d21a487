"""The books of the stand-in services: every call they received, and every effect it had.

It is a SQLite file of its own, apart from the engine's database, as a real service's books would be.
So it outlives a killed worker, and can show whether anything was done twice.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

PATH_VARIABLE = "FSM_EXAMPLE_LEDGER"

_SCHEMA = """
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS calls (id INTEGER PRIMARY KEY, operation, subject, key, outcome);
CREATE TABLE IF NOT EXISTS effects (id INTEGER PRIMARY KEY, operation, subject, key, details);
CREATE TABLE IF NOT EXISTS faults (id INTEGER PRIMARY KEY, operation, subject, fault);
CREATE INDEX IF NOT EXISTS effects_by_key ON effects (operation, key);
"""
_MATCHING = "WHERE (:operation IS NULL OR operation = :operation) AND (:subject IS NULL OR subject = :subject)"


class Unavailable(Exception):
    """The service is down, and says that it did nothing."""


class Refused(Exception):
    """The service did nothing, and would refuse again."""


class Fault(StrEnum):
    UNAVAILABLE = "unavailable"
    REFUSED = "refused"
    REPLY_LOST = "reply lost"
    """The work is done, but the caller gets a TimeoutError and cannot tell."""


class Call(NamedTuple):
    operation: str
    subject: str
    key: str | None
    outcome: str
    """`done`, `replayed` (the key was known, so nothing was done again), or a Fault."""


class Effect(NamedTuple):
    id: int
    operation: str
    subject: str
    key: str | None
    details: dict[str, str]


class Ledger:
    """Safe to share between threads and processes. The file is created on first use."""

    def __init__(self, path: Path | None = None, *, before_reply: Callable[[Call], None] | None = None) -> None:
        """`before_reply` runs once a call is on the books: the worst moment for the caller to die."""
        beside_the_definitions = Path(__file__).resolve().parents[1] / "ledger.db"
        self.path = path or Path(os.environ.get(PATH_VARIABLE) or beside_the_definitions)
        self._before_reply = before_reply

    def fail(self, operation: str, subject: str, fault: str = Fault.UNAVAILABLE, *, times: int = 1) -> None:
        """Make the next calls of `operation` about `subject` fail, in whichever process they are made."""
        with self._transaction() as books:
            books.executemany(
                "INSERT INTO faults VALUES (NULL, ?, ?, ?)", [(operation, subject, Fault(fault))] * times
            )

    def restore(self, operation: str) -> None:
        """Drop the failures that were still to come."""
        with self._transaction() as books:
            books.execute("DELETE FROM faults WHERE operation = ?", (operation,))

    def serve(self, operation: str, subject: str, key: str | None, *, honour_key: bool, **details: str) -> int:
        """Take one call, and return the id of its effect. A key that is honoured has one effect at most."""
        with self._transaction() as books:
            fault = _take_fault(books, operation, subject)
            effect = earlier = _effect_with_key(books, operation, key) if honour_key else None
            if earlier is None and fault in (None, Fault.REPLY_LOST):
                row = (operation, subject, key, json.dumps(details))
                effect = books.execute("INSERT INTO effects VALUES (NULL, ?, ?, ?, ?)", row).lastrowid
            call = Call(operation, subject, key, fault or ("replayed" if earlier else "done"))
            books.execute("INSERT INTO calls VALUES (NULL, ?, ?, ?, ?)", call)
        if self._before_reply:
            self._before_reply(call)
        if fault is Fault.UNAVAILABLE:
            raise Unavailable(f"the {operation} service is down")
        if fault is Fault.REFUSED:
            raise Refused(f"the {operation} for {subject} was refused")
        if fault is Fault.REPLY_LOST:
            raise TimeoutError(f"the {operation} service did not reply")
        assert effect is not None
        return effect

    def search(self, operation: str, subject: str, key: str) -> int | None:
        """The id of the effect that was filed under `key`, if there is one."""
        with self._transaction() as books:
            books.execute("INSERT INTO calls VALUES (NULL, ?, ?, ?, 'done')", (f"find {operation}", subject, key))
            return _effect_with_key(books, operation, key)

    def calls(self, operation: str | None = None, subject: str | None = None) -> list[Call]:
        """What was asked, oldest first."""
        return [Call(*row[1:]) for row in self._rows("calls", operation, subject)]

    def effects(self, operation: str | None = None, subject: str | None = None) -> list[Effect]:
        """What really happened, oldest first."""
        rows = self._rows("effects", operation, subject)
        return [Effect._make([*columns, json.loads(details)]) for *columns, details in rows]

    def _rows(self, table: str, operation: str | None, subject: str | None) -> list[Any]:
        with self._transaction() as books:
            query = f"SELECT * FROM {table} {_MATCHING} ORDER BY id"
            return books.execute(query, {"operation": operation, "subject": subject}).fetchall()

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as books:
            books.executescript(_SCHEMA)
            yield books
            books.execute("COMMIT")


def _take_fault(books: sqlite3.Connection, operation: str, subject: str) -> Fault | None:
    query = "SELECT id, fault FROM faults WHERE operation = ? AND subject = ? ORDER BY id"
    if row := books.execute(query, (operation, subject)).fetchone():
        books.execute("DELETE FROM faults WHERE id = ?", (row[0],))
        return Fault(row[1])
    return None


def _effect_with_key(books: sqlite3.Connection, operation: str, key: str | None) -> int | None:
    row = books.execute("SELECT id FROM effects WHERE operation = ? AND key = ?", (operation, key)).fetchone()
    return row[0] if row else None
