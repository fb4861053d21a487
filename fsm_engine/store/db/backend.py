"""A database that the engine has connections of its own to."""

import threading
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from datetime import timedelta
from urllib.parse import unquote

import sqlalchemy as sa

from fsm_engine.clock import Clock, Micros
from fsm_engine.errors import InvalidInput
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.db.steps_transaction import Loan
from fsm_engine.support.forks import ForkAware


class Backend(Database, ForkAware):
    has_one_writer: bool
    most_loans = 1

    def __init__(self, engine: sa.Engine, clock: Clock | None, *, is_ours: bool) -> None:
        # Any other option may be a secret.
        url = engine.url.difference_update_query(engine.url.query.keys() - {"host", "port"})
        Database.__init__(self, unquote(url.render_as_string(hide_password=True)), clock)
        self.engine = engine
        self._is_ours = is_ours
        ForkAware.__init__(self)

    @property
    def place(self) -> str:
        """Where a person would find it."""
        return self.name

    def close(self) -> None:
        self.is_closed = True
        if self._is_ours:
            self.engine.dispose()

    @contextmanager
    def closed_on_error(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.close()
            raise

    def after_fork_in_child(self) -> None:
        self._subscribers = []

    def rebuild(self) -> None:
        """If the database is a file, leave in it nothing of what has been deleted or overwritten."""

    # For workers

    @abstractmethod
    def listen(self, on_news: Callable[[], None], stopping: threading.Event) -> None:
        """Call `on_news` when another process may have announced. A hint: polling is the guarantee."""

    @contextmanager
    def subscription(self, on_news: Callable[[], None]) -> Iterator[None]:
        """Call `on_news` after each announcement made through this object."""
        subscribers = self._subscribers
        subscribers.append(on_news)
        try:
            yield
        finally:
            subscribers.remove(on_news)

    def after_callers(self) -> AbstractContextManager[object]:
        """Around a worker's write, which may wait a moment, so that those of this process's callers go first."""
        return nullcontext()

    # For the transactions of others

    @abstractmethod
    def visit(self, connection: sa.Connection) -> AbstractContextManager[None]:
        """Around the use of a caller's connection. Refuses it unless it is to this database, in a transaction."""

    @abstractmethod
    def as_guest(self, connection: sa.Connection) -> Transaction:
        """It goes through SQLAlchemy, so any driver will do, an async one too."""

    @abstractmethod
    def asks_for_retry(self, error: BaseException) -> bool:
        """Whether the driver says that the whole transaction has lost a race, and should be run again."""

    def not_this_database(self) -> InvalidInput:
        return InvalidInput(f"connection: it is to another database than the engine's, {self.name}")

    @staticmethod
    def no_transaction() -> InvalidInput:
        return InvalidInput("connection: it is in autocommit mode, so there is no transaction to join")

    def longest_loan(self, wanted: timedelta, lease: Micros) -> timedelta:
        """While the only writer is lent, no lease can be renewed. So the loan may last a sixth of one."""
        return min(wanted, timedelta(microseconds=lease // 6)) if self.has_one_writer else wanted

    @abstractmethod
    def lend(self, idle_timeout: float) -> AbstractContextManager[Loan]:
        """Rolled back when the block ends, unless it was finished. The block's own errors come out as they are."""

    @contextmanager
    def finish(self, loan: Loan, idle_timeout: float) -> Iterator[Transaction]:
        """What the block writes commits with what the borrower wrote."""
        with self.own_errors(), untranslated(loan.connection):
            yield (transaction := self.as_guest(loan.connection))
            transaction.vault.before_commit(transaction)
            loan.connection.commit()


@contextmanager
def untranslated(connection: sa.Connection) -> Iterator[None]:
    """The application's `schema_translate_map` is for its own tables."""
    if not (theirs := connection.get_execution_options().get("schema_translate_map")):
        yield
        return
    connection.execution_options(schema_translate_map=None)
    try:
        yield
    finally:
        connection.execution_options(schema_translate_map=theirs)
