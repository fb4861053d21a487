"""SQLite: a file in WAL mode, with one writer at a time."""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import SECOND, Clock
from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.sqlite import files
from fsm_engine.store.db.sqlite.rebuilding import vacuum
from fsm_engine.store.db.sqlite.transactions import SqliteGuest, SqliteTransaction
from fsm_engine.store.db.steps_transaction import Loan
from fsm_engine.store.tables import STAMPS
from fsm_engine.support.forks import Gate
from fsm_engine.support.polling import polls

IN_MEMORY = "memory"
_OLDEST_VERSION = (3, 35, 5)
_BUSY_SECONDS = 60
_LISTEN_SECONDS = 0.06
_GIVE_WAY_SECONDS = 0.01
_READERS_MILLISECONDS, _LONGEST_WAIT_FOR_READERS = 250, 15 * SECOND


class Sqlite(Backend):
    driver_error = sqlite3.Error
    has_one_writer = True

    def __init__(self, given: sa.URL | sa.Engine, clock: Clock | None, *, may_create: bool) -> None:
        if sqlite3.sqlite_version_info < _OLDEST_VERSION:
            raise StorageError(f"SQLite 3.35.5 or newer is needed, and this Python has {sqlite3.sqlite_version}")
        url = given if isinstance(given, sa.URL) else given.url
        if url.host:
            raise ValueError("a SQLite URL has three slashes before its path")
        self._file = files.named_by(url)
        self._is_in_memory = self._file is None
        if self._file and not files.is_uri(url):
            # Absolute, so that later connections open the same file wherever the process has moved.
            url = url.set(database=str(self._file))
        if isinstance(given, sa.Engine):
            if self._is_in_memory and isinstance(given.pool, sa.SingletonThreadPool):
                raise StorageError("this engine gives each thread its own in-memory database; use StaticPool")
            engine = given
        else:
            pool = {"poolclass": sa.StaticPool} if self._is_in_memory else {"max_overflow": -1}
            options = {"check_same_thread": False, "isolation_level": None, "cached_statements": 256}
            # An application's URL may name an async driver.
            url = url.set(drivername="sqlite") if url.drivername.endswith("+aiosqlite") else url
            engine = sa.create_engine(url, connect_args=options, hide_parameters=True, **pool)
        if self._file:
            files.ensure_exists(self._file, may_create=may_create and url.query.get("mode") not in ("ro", "rw"))
        self._kept: list[sa.Connection] = []
        """The last writer's connection. It has the pages in its cache, which any other would have to read anew."""
        self._make_locks()
        self._was_in_use_at_fork = self._is_spoilt = False
        super().__init__(engine, clock, is_ours=engine is not given)

    @property
    def place(self) -> str:
        return str(self._file or IN_MEMORY)

    def _make_locks(self) -> None:
        # Threads queue here, which is fairer and quicker than SQLite's sleeping and trying again.
        self._writer = threading.RLock()
        self._lender = threading.Lock()
        self._in_use = Gate()
        self._this_thread = threading.local()

    def _connect(self) -> sa.Connection:
        if self._is_spoilt:
            raise StorageError(
                f"{self.name}: this process was forked during a transaction, so it cannot use SQLite"
            )
        connection = self.engine.connect()
        try:
            driver: Any = connection.connection.driver_connection
            if "fsm_prepared" not in connection.info:
                _prepare(driver)
                connection.info["fsm_prepared"] = True
            if not self._is_ours:
                connection.begin()
                # The host's engine may have begun one of its own kind.
                driver.rollback()
        except BaseException:
            connection.close()
            raise
        return connection

    @contextmanager
    def _begin(self, *, writes: bool, **_: Any) -> Iterator[Transaction]:
        if writes and getattr(self._this_thread, "has_a_loan", False):
            raise InvalidInput(
                "a transactional step or handler holds SQLite's only writer, so pass the connection that it was "
                "given, as in connection=ctx.connection"
            )
        turn = self._writer if writes or self._is_in_memory else nullcontext()
        with turn, self._in_use.use():
            keeps = writes and self._is_ours and not self.is_closed
            connection = self._kept.pop() if keeps and self._kept else self._connect()
            try:
                if not self._is_ours:
                    # The application's map is for its own tables.
                    connection.execution_options(schema_translate_map=None)
                transaction = SqliteTransaction(connection, self.clock, self.vault)
                try:
                    # A writer takes the lock first: one that read before it wrote could be refused halfway.
                    transaction.driver.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                    yield transaction
                    transaction.driver.commit()
                except BaseException:
                    keeps = False
                    # SQLAlchemy closes a connection whose statement was interrupted, as by Ctrl-C.
                    if not connection.invalidated:
                        transaction.driver.rollback()
                    raise
            finally:
                if keeps:
                    self._kept.append(connection)
                else:
                    connection.close()

    def _release_kept(self) -> None:
        while self._kept:
            self._kept.pop().close()

    @contextmanager
    def after_callers(self) -> Iterator[None]:
        # Were it to take turns with a busy caller, each would pay for a sync after every few rows.
        queues_at = time.monotonic() + _GIVE_WAY_SECONDS
        while not self._writer.acquire(blocking=time.monotonic() > queues_at):
            time.sleep(_GIVE_WAY_SECONDS / 10)
        try:
            yield
        finally:
            self._writer.release()

    def close(self) -> None:
        # An in-memory database has one connection, which must not be closed under another thread.
        with self._writer:
            self._release_kept()
            super().close()

    def rebuild(self) -> None:
        # `secure_delete` is not enough: a page that has been split keeps copies of rows in its unused space.
        if self._is_in_memory:
            return
        with self.own_errors(), self._in_use.use(), self._connect() as connection:
            driver: Any = connection.connection.driver_connection
            with self._writer:
                vacuum(driver)
            # While it waits for the readers, no writer can go on.
            driver.execute(f"PRAGMA busy_timeout = {_READERS_MILLISECONDS}")
            try:
                for _ in polls(_LONGEST_WAIT_FOR_READERS):
                    if not driver.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                        return
            finally:
                driver.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
        raise StorageError(f"{self.name}: an open transaction still reads the old contents of the file")

    def listen(self, on_news: Callable[[], None], stopping: threading.Event) -> None:
        if self._is_in_memory:
            stopping.wait()
            return
        with self.own_errors(), self._in_use.use(), self._connect() as connection:
            driver: Any = connection.connection.driver_connection
            seen = None
            while not (stopping.wait(_LISTEN_SECONDS) or self._in_use.is_shut):
                # It changes whenever another connection commits.
                version = driver.execute("PRAGMA data_version").fetchall()
                if version != seen:
                    seen = version
                    on_news()

    def before_fork(self) -> None:
        # SQLite remembers, for the whole process, the file locks of its open connections. A child has none of
        # those locks, yet would believe it had, even on a new connection, and could then lose what it writes.
        self._was_in_use_at_fork = not self._in_use.await_users()
        self._release_kept()
        if not self._is_in_memory:
            self.engine.dispose()

    def after_fork_in_child(self) -> None:
        super().after_fork_in_child()
        self._make_locks()
        self._is_spoilt |= self._was_in_use_at_fork

    @contextmanager
    def visit(self, connection: sa.Connection) -> Iterator[None]:
        if not self._is_this_database(connection):
            raise self.not_this_database()
        driver: Any = connection.connection.driver_connection
        if driver.in_transaction:
            # It takes the write lock, if the caller has not, while waiting for it is still allowed.
            connection.execute(STAMPS.delete().where(sa.false()))
            yield
            return
        if driver.isolation_level is None or getattr(driver, "autocommit", None) is True:
            raise self.no_transaction()
        # The driver begins only before a write. The release of a savepoint outside a transaction would commit.
        connection.exec_driver_sql("BEGIN IMMEDIATE")
        try:
            yield
        except Exception:
            # The caller has written nothing, and a refusal should not leave it holding the only writer.
            with suppress(sa.exc.SQLAlchemyError):
                connection.exec_driver_sql("ROLLBACK")
            raise

    def _is_this_database(self, connection: sa.Connection) -> bool:
        if connection.engine.pool is self.engine.pool:
            return True
        ours, theirs = self._file, connection.exec_driver_sql("PRAGMA database_list").all()[0].file
        return bool(ours and theirs and ours.exists() and Path(theirs).exists() and ours.samefile(theirs))

    def asks_for_retry(self, error: BaseException) -> bool:
        # As when it has read, and another has written since.
        return _is_busy(error)

    def as_guest(self, connection: sa.Connection) -> Transaction:
        return SqliteGuest(connection, self.clock, self.vault)

    @contextmanager
    def lend(self, idle_timeout: float) -> Iterator[Loan]:
        with ExitStack() as turn, ExitStack() as held:
            turn.enter_context(self._writer if self._is_in_memory else self._lender)
            with self.own_errors(), self._writer:
                held.enter_context(self._in_use.use())
                connection = held.enter_context(self._connect())
                driver: Any = connection.connection.driver_connection
                held.callback(_give_back, connection, driver)
                driver.execute("BEGIN IMMEDIATE")
                if self._is_in_memory:
                    # There is one connection, which only the step's own thread can give back.
                    loan = Loan(connection, lambda _: None, lambda: None)
                else:
                    loan = Loan(connection, partial(_roll_back_for_good, driver), turn.close)
                    # Should the step close it once it is revoked, the pool must not hand it on as read-only.
                    sa.event.listen(connection, "rollback", lambda _: _give_back(connection, driver))
            held.callback(loan.take_back)
            held.callback(setattr, self._this_thread, "has_a_loan", False)
            self._this_thread.has_a_loan = True
            yield loan


def _roll_back_for_good(driver: sqlite3.Connection, is_executing: bool) -> None:
    if is_executing:
        driver.interrupt()
    for _ in range(_BUSY_SECONDS * 100):
        # The interruption also strikes these, until the step's statement has ended.
        with suppress(sqlite3.OperationalError):
            # Or a write that is just setting out would commit on its own.
            driver.execute("PRAGMA query_only = ON")
            return driver.rollback()
        time.sleep(0.01)


def _give_back(connection: sa.Connection, driver: sqlite3.Connection) -> None:
    if not (connection.closed or connection.invalidated):
        driver.rollback()
        driver.execute("PRAGMA query_only = OFF")


def _is_busy(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY


def _prepare(driver: sqlite3.Connection) -> None:
    driver.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    give_up_at = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            driver.execute("PRAGMA journal_mode = WAL").close()
            break
        except sqlite3.OperationalError as error:
            # Switching to WAL does not honour the busy timeout.
            if not _is_busy(error) or time.monotonic() > give_up_at:
                raise
            time.sleep(0.01)
    driver.execute("PRAGMA synchronous = FULL")
    # On macOS a plain sync leaves the data in the drive's cache. Elsewhere this changes nothing.
    driver.execute("PRAGMA fullfsync = ON")
