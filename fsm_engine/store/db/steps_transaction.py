"""A transaction that is lent to a step. The step cannot end it, and any thread can take it back."""

import re
import threading
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from fsm_engine.steps import PermanentError

_ENDS_IT = re.compile(r"\s*(commit|end|abort|rollback(?!(\s+\w+)?\s+to\b))\b", re.IGNORECASE)
_MEDDLED = (
    "a transactional step or handler must not commit, roll back or close its connection, so its writes are rolled"
    " back: the engine commits them with its own; to take some back, use begin_nested()"
)


class TransactionEnded(PermanentError):
    """The step's writes were rolled back."""


class Loan:
    def __init__(
        self, connection: sa.Connection, cut: Callable[[bool], None], release: Callable[[], None]
    ) -> None:
        """`cut` rolls back from another thread, and is told whether a statement is running.

        `release` lets the next step borrow, since one that is given up may go on for ever.
        """
        self.connection = connection
        self.why_ended: str | None = None
        self._cut = cut
        self._release = release
        self._is_executing = False
        self._is_out = True
        self._lock = threading.Lock()
        # A Session that is bound to a connection in a transaction leaves the commit to its owner.
        if not connection.in_transaction():
            connection.begin()
        sa.event.listen(connection, "before_cursor_execute", self._before_statement)
        sa.event.listen(connection, "after_cursor_execute", self._after_statement)
        sa.event.listen(connection, "commit", self._refuse_to_commit)
        sa.event.listen(connection, "rollback", self._note_rollback)

    def require_intact(self) -> None:
        if self.why_ended:
            raise TransactionEnded(self.why_ended)

    def revoke(self) -> None:
        """It may have to wait for the database."""
        with self._lock:
            if self._is_out:
                is_open, self._is_out = self.why_ended is None, False
                self.why_ended = "the attempt was given up, and its writes are rolled back"
                # Otherwise the step may have closed it, and another thread may be using it by now.
                if is_open:
                    self._cut(self._is_executing)
                self._release()

    def take_back(self) -> None:
        with self._lock:
            self._is_out = False

    def _before_statement(self, connection: sa.Connection, cursor: Any, statement: str, *_: Any) -> None:
        # SQLite itself rolls back after some errors, and would then commit each statement on its own.
        if _ENDS_IT.match(statement) or not getattr(
            connection.connection.driver_connection, "in_transaction", True
        ):
            self.why_ended = self.why_ended or _MEDDLED
        self._is_executing = True
        if self.why_ended:
            self._is_executing = False
        self.require_intact()

    def _after_statement(self, *_: Any) -> None:
        self._is_executing = False

    def _refuse_to_commit(self, connection: sa.Connection) -> None:
        self._note_rollback(connection)
        if self.why_ended:
            # After a commit that raised, SQLAlchemy would give the connection back to the pool as it is.
            connection.dialect.do_rollback(connection.connection)
        self.require_intact()

    def _note_rollback(self, connection: sa.Connection) -> None:
        with self._lock:
            if self._is_out:
                self.why_ended = _MEDDLED
