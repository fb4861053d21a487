"""PostgreSQL through psycopg 3, with or without a pooler in between."""

import asyncio
import math
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Clock
from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.store.db.backend import Backend
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.steps_transaction import Loan, TransactionEnded

try:
    import psycopg

    from fsm_engine.store.db.postgres import urls
    from fsm_engine.store.db.postgres.connections import Connections, not_utf8
    from fsm_engine.store.db.postgres.server_time import ServerTime
    from fsm_engine.store.db.postgres.sessions import USUAL_SETTINGS, has_pooler, opening
    from fsm_engine.store.db.postgres.silence import Silent, WaryConnection, hang_up
    from fsm_engine.store.db.postgres.spare_numbers import SpareNumbers
    from fsm_engine.store.db.postgres.statements import CHANNEL
    from fsm_engine.store.db.postgres.transactions import IDENTITY, OwnTransaction, PostgresGuest
except ImportError as missing:
    raise StorageError("PostgreSQL needs the `postgres` extra of fsm-engine, which brings psycopg 3") from missing

# Each holds a connection while its step runs, and the worker must still get one.
_MOST_LOANS = 8
_TRY_LISTENER_SECONDS = 30
# A worker looks no more often than this anyway, and what comes meanwhile is then read in one go.
_BETWEEN_NEWS_SECONDS = 0.005
_IDENTITY = sa.text(f"SELECT {IDENTITY}, CAST(pg_client_encoding() AS text)")
_SET_IDLE_TIMEOUT = sa.text("SELECT set_config('idle_in_transaction_session_timeout', :milliseconds, true)")
_SERIALIZATION_FAILURE, _DEADLOCK = "40001", "40P01"
# A failure to connect has no SQLSTATE, and a ping cannot tell these from a server that is only full.
_REFUSAL = re.compile(r'FATAL: +(?:(?:database|role) ".*" does not exist|password authentication failed)')


class Postgres(Backend):
    driver_error = psycopg.Error
    has_one_writer = False

    def __init__(self, given: str | sa.URL | sa.Engine, clock: Clock | None) -> None:
        # The driver is kept from beginning transactions, which would cost each a round trip.
        if isinstance(given, sa.Engine):
            urls.refuse_if_misread(given.url)
            if given.driver != "psycopg":
                raise StorageError(f"this engine's driver is {given.driver}; use postgresql+psycopg://")
            engine: sa.Engine = given.execution_options(isolation_level="AUTOCOMMIT")
        else:
            engine = sa.create_engine(
                urls.for_psycopg(given),
                isolation_level="AUTOCOMMIT",
                connect_args={"prepare_threshold": None},
                max_overflow=20,
                hide_parameters=True,
            )
            sa.event.listen(
                engine, "do_connect", lambda _, __, given, named: WaryConnection.connect(*given, **named)
            )
        hosts_size = isinstance(given, sa.Engine) and isinstance(engine.pool, sa.QueuePool) and engine.pool.size()
        self.most_loans = min(max(hosts_size - 2, 1), _MOST_LOANS) if hosts_size else _MOST_LOANS
        self._loans = threading.Semaphore(self.most_loans)
        self._identity: str | None = None
        self._time, self._spare_numbers = ServerTime(), SpareNumbers()
        super().__init__(engine, clock, is_ours=not isinstance(given, sa.Engine))
        self._connections = Connections(engine, self.name, is_ours=self._is_ours)

    @contextmanager
    def _begin(
        self, *, writes: bool, idle_timeout: float = 0, by_key: bool = False, lazily: bool = False
    ) -> Iterator[Transaction]:
        held = self._connections.take()
        try:
            begin = opening(held.session.is_ours, writes, idle_timeout, by_key)
            transaction = OwnTransaction(
                held, self.clock, self.vault, self._time, self._spare_numbers, begin, writes=writes, lazily=lazily
            )
            yield transaction
            transaction.commit()
            held.session.used_at = time.monotonic()
        except BaseException as error:
            _roll_back(held.connection)
            if isinstance(getattr(error, "orig", error), Silent):
                # The other connections most likely went the same way, and each would take as long.
                self._connections.close()
            raise
        finally:
            self._connections.give_back(held)

    def close(self) -> None:
        super().close()
        if self._is_ours:
            self._connections.close()

    def is_collision(self, error: BaseException) -> bool:
        return _code(error) == _DEADLOCK

    def asks_for_retry(self, error: BaseException) -> bool:
        return _code(error) in (_SERIALIZATION_FAILURE, _DEADLOCK)

    def is_outage(self, error: StorageError) -> bool:
        cause = getattr(error.__cause__, "orig", error.__cause__)
        return isinstance(cause, psycopg.OperationalError | sa.exc.TimeoutError) and not _REFUSAL.search(
            str(cause)
        )

    def listen(self, on_news: Callable[[], None], stopping: threading.Event) -> None:
        with self.own_errors(), self.engine.connect() as connection:
            driver: Any = connection.connection.driver_connection
            # A listening connection must not go back to the pool.
            connection.detach()
            try:
                # A pooler would leave one of its server connections listening, for whoever uses that next.
                if not has_pooler(driver):
                    _listen(driver, on_news, stopping)
            finally:
                connection.invalidate()
                driver.close()
        stopping.wait()

    def after_fork_in_child(self) -> None:
        super().after_fork_in_child()
        self._connections.leave_to_parent()
        self._spare_numbers = SpareNumbers()
        self._loans = threading.Semaphore(self.most_loans)

    @contextmanager
    def visit(self, connection: sa.Connection) -> Iterator[None]:
        driver: Any = connection.connection.dbapi_connection
        if getattr(driver, "autocommit", False):
            raise self.no_transaction()
        theirs, encoding = connection.execute(_IDENTITY).one()
        if encoding != "UTF8":
            raise InvalidInput(f"connection: {not_utf8(encoding)}")
        if theirs != self._identity:
            # It is the first time, or the server has been restarted.
            is_async = connection.dialect.is_async
            ours = driver.run_async(lambda _: asyncio.to_thread(self._identify)) if is_async else self._identify()
            if theirs != ours:
                raise self.not_this_database()
        yield

    def _identify(self) -> str | None:
        with self.read() as transaction:
            self._identity = str(transaction.run(_IDENTITY).scalar_one())
        return self._identity

    def as_guest(self, connection: sa.Connection) -> Transaction:
        return PostgresGuest(connection, self.clock, self.vault)

    @contextmanager
    def lend(self, idle_timeout: float) -> Iterator[Loan]:
        with ExitStack() as turn, ExitStack() as held:
            turn.enter_context(self._loans)
            with self.own_errors():
                pooled = self._connections.from_pool()
                connection = held.enter_context(pooled.connection)
                driver: Any = connection.connection.driver_connection
                _set_idle_timeout(connection.execution_options(isolation_level="READ COMMITTED"), idle_timeout)
                if pooled.session.is_ours:
                    connection.exec_driver_sql(USUAL_SETTINGS)
                loan = Loan(connection, partial(_cut, driver), turn.close)
            held.callback(_give_back, loan)
            yield loan

    @contextmanager
    def finish(self, loan: Loan, idle_timeout: float) -> Iterator[Transaction]:
        with super().finish(loan, idle_timeout) as transaction:
            _set_idle_timeout(loan.connection, idle_timeout)
            yield transaction


def _code(error: BaseException) -> str | None:
    # A caller's driver may be psycopg2, with `pgcode`.
    return getattr(error, "sqlstate", getattr(error, "pgcode", None))


def _listen(driver: psycopg.Connection[Any], on_news: Callable[[], None], stopping: threading.Event) -> None:
    driver.execute(f"LISTEN {CHANNEL}")
    on_news()
    tried_at = time.monotonic()
    while not stopping.is_set():
        if time.monotonic() > tried_at + _TRY_LISTENER_SECONDS:
            # Or a dead connection would look like one with no news.
            driver.execute("SELECT 1")
            tried_at = time.monotonic()
            on_news()
        if list(driver.notifies(timeout=0.25, stop_after=1)):
            on_news()
            time.sleep(_BETWEEN_NEWS_SECONDS)


def _set_idle_timeout(connection: sa.Connection, seconds: float) -> None:
    connection.execute(_SET_IDLE_TIMEOUT, {"milliseconds": str(min(math.ceil(seconds * 1000), 2**31 - 1))})


def _cut(driver: psycopg.Connection[Any], is_executing: bool) -> None:
    with suppress(psycopg.Error):
        if is_executing:
            driver.cancel_safe(timeout=5)
    hang_up(driver)


def _give_back(loan: Loan) -> None:
    loan.take_back()
    try:
        loan.require_intact()
        loan.connection.rollback()
    except (TransactionEnded, sa.exc.SQLAlchemyError):
        if not loan.connection.closed:
            loan.connection.invalidate()


def _roll_back(connection: sa.Connection) -> None:
    """A connection in doubt is closed instead, and then the server rolls back."""
    if connection.invalidated:
        return
    driver: Any = connection.connection.dbapi_connection
    status = psycopg.pq.TransactionStatus
    try:
        if driver.info.transaction_status in (status.INTRANS, status.INERROR):
            with suppress(psycopg.Error):
                driver.rollback()
    finally:
        if driver.info.transaction_status != status.IDLE:
            connection.invalidate()
