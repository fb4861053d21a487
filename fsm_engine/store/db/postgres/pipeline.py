"""Sending statements to PostgreSQL without waiting for each answer, so that a transaction takes two round trips.

psycopg's own pipeline will not do. The server counts a session as idle only after a sync, and psycopg cannot send
one without waiting. So a process that froze between two statements would hold its locks for ever.
"""

from collections.abc import Sequence
from typing import Any

import psycopg
from psycopg import generators
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import DiagnosticField, ExecStatus
from psycopg.pq.abc import PGresult

# Small statements leave together. This is well below the 8 kB at which libpq would send some without a sync.
_MOST_UNSENT = 4_000


class Pipeline:
    """It lasts as long as its connection."""

    def __init__(self, driver: psycopg.Connection[Any], *, may_prepare: bool) -> None:
        self._driver = driver
        self._wire = driver.pgconn
        self._adapter = Transformer(driver)
        self._may_prepare = may_prepare and not has_pooler(driver)
        self._names: dict[str, bytes] = {}
        self._unanswered = 0
        self._unsent = 0
        self.is_sound = True
        """False after an error or an interruption, when nobody knows what was sent or prepared."""

    def is_alive(self) -> bool:
        """Without a round trip: a server that ends a session says why, and then closes the socket."""
        try:
            self._wire.consume_input()
            self._wire.consume_input()
        except psycopg.OperationalError:
            return False
        return True

    def send(self, sql: str, parameters: Sequence[Any] = (), *, prepare: bool = False) -> None:
        values = self._adapter.dump_sequence(parameters, [PyFormat.TEXT] * len(parameters))
        self.is_sound = False
        self._wire.enter_pipeline_mode()
        if prepare and self._may_prepare:
            self._wire.send_query_prepared(self._names.get(sql) or self._prepare(sql), values)
        else:
            self._wire.send_query_params(sql.encode(), values)
        self._unsent += len(sql) + sum(map(len, filter(None, values)))
        if self._unsent > _MOST_UNSENT:
            self._sync()
        self.is_sound = True

    def _sync(self) -> None:
        self._unanswered, self._unsent = self._unanswered + 1, 0
        self._wire.pipeline_sync()
        self._driver.wait(generators.send(self._wire))

    def _prepare(self, sql: str) -> bytes:
        name = self._names[sql] = b"fsm_%d" % len(self._names)
        self._wire.send_prepare(name, sql.encode())
        return name

    def answers(self) -> list[list[Any]]:
        """Waits for all that was sent. Returns the rows of each query, or raises the first error."""
        if not (self._unsent or self._unanswered):
            return []
        self.is_sound = False
        if self._unsent:
            self._sync()
        results: list[PGresult] = []
        while self._unanswered:
            arrived = self._driver.wait(generators.fetch_many(self._wire))
            if not arrived:
                raise psycopg.OperationalError("the connection is lost")
            self._unanswered -= arrived[-1].status == ExecStatus.PIPELINE_SYNC
            results += arrived
        if failed := next((each for each in results if each.status == ExecStatus.FATAL_ERROR), None):
            raise _error(failed)
        self._wire.exit_pipeline_mode()
        self.is_sound = True
        return [self._rows(each) for each in results if each.status == ExecStatus.TUPLES_OK]

    def _rows(self, result: PGresult) -> list[Any]:
        self._adapter.set_pgresult(result)
        return self._adapter.load_rows(0, result.ntuples, tuple)


def has_pooler(driver: psycopg.Connection[Any]) -> bool:
    """A pooler stands for many server processes, so the one that it names on connecting is made up."""
    return driver.execute("SELECT pg_backend_pid()").fetchone() != (driver.info.backend_pid,)


def _error(result: PGresult) -> psycopg.Error:
    code = (result.error_field(DiagnosticField.SQLSTATE) or b"").decode()
    try:
        kind = psycopg.errors.lookup(code)
    except KeyError:
        kind = psycopg.OperationalError
    return kind(result.get_error_message())
