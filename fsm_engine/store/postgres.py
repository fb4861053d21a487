"""PostgreSQL through psycopg 3. No transaction relies on session state, so a pooler may sit between.

Where there is none, our own connections prepare their statements, which is most of the cost of a small batch.
"""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from fsm_engine.clock import Clock, Micros
from fsm_engine.errors import StorageError
from fsm_engine.store.database import Database, Horizon, Row, Transaction

try:
    import psycopg

    from fsm_engine.store.pipeline import Pipeline
except ImportError as missing:
    raise StorageError("PostgreSQL needs the `postgres` extra of fsm-engine, which brings psycopg 3") from missing

_CHANNEL = "fsm_engine"
_PIPELINE = "fsm_pipeline"
_CONNECTION_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
    "client_encoding": "utf8",
}
# A json value is at most 1 GB, and the server needs several copies of it.
_MOST_CHARACTERS = 32_000_000

# now() would be frozen at the start of the transaction.
_NOW = "SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::bigint"
# A writer only ever follows indexes. Left to the statistics, a plan made for a small table would scan it once
# it had grown, and a bitmap scan would never mark the dead entries of a queue.
_BY_INDEX = ", ".join(
    f"set_config('{setting}', 'off', true)"
    for setting in ("enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit")
)
_OPEN_WRITER = f"{_NOW}, {_BY_INDEX}, set_config('idle_in_transaction_session_timeout', $1, true)"
_TIME = sa.text(_NOW)
_ROWS = sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON)
_SNAPSHOT = sa.text("SELECT pg_current_snapshot()::text")


class PostgresTransaction(Transaction):
    """Rows travel as one JSON document, so a batch is one statement."""

    dialect = sa.create_mock_engine("postgresql+psycopg://", print, paramstyle="numeric_dollar").dialect
    driver_error = psycopg.Error

    def __init__(self, connection: sa.Connection, clock: Clock | None, *, writes: bool) -> None:
        super().__init__(connection, clock)
        self._pipeline: Pipeline = connection.info[_PIPELINE]
        self._writes = writes
        self._time: Micros | None = None
        self._awaits_time = writes

    def begin(self, patience: float) -> None:
        if self._writes:
            self._execute("BEGIN ISOLATION LEVEL READ COMMITTED", ())
            self._execute(_OPEN_WRITER, [str(round(patience * 1000))])
        else:
            self._execute("BEGIN ISOLATION LEVEL REPEATABLE READ", ())

    def commit(self) -> None:
        if self.has_announced:
            self._execute(f"NOTIFY {_CHANNEL}", ())
        self._execute("COMMIT", ())
        self._pipeline.answers()

    @property
    def connection(self) -> sa.Connection:
        self._catch_up()
        return self._connection

    def _execute(self, sql: str, parameters: Sequence[Any]) -> None:
        # A reader's plans are made under other settings, so they are not kept.
        self._pipeline.send(sql, parameters, prepare=self._writes)

    def _rows(self, executed: None) -> list[Any]:
        return self._catch_up()[-1]

    def _catch_up(self) -> list[list[Any]]:
        answers = self._pipeline.answers()
        if self._awaits_time:
            self._time, self._awaits_time = answers[0][0][0], False
        return answers

    def _database_time(self) -> Micros:
        self._catch_up()
        return int(self._time or self.fetch(_TIME)[0][0])

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        for document in _documents(rows):
            self.change(_insert(table, tuple(rows[0])), rows=document)

    def insert_absent(self, table: sa.Table, rows: Sequence[Row], unique: str, generated: str) -> dict[Any, Any]:
        statement = _insert_absent(table, tuple(rows[0]), unique, generated)
        return dict(row for document in _documents(rows) for row in self.fetch(statement, rows=document))

    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        for document in _documents(rows):
            self.change(_upsert(table), rows=document)

    def update(self, table: sa.Table, rows: Sequence[Row], match: Mapping[str, str]) -> None:
        for document in _documents(rows):
            self.change(_update(table, tuple(rows[0]), tuple(match.items())), rows=document)

    def take_turn(self, role: str) -> None:
        key = int.from_bytes(f"fsm_{role}".encode()[:7])
        self.run(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(key, sa.BigInteger))))
        # The wait may have been long, and what the last turn wrote must not lie in the future.
        self._time = None

    def horizon(self, table: sa.Table) -> Horizon:
        _, end, pending = self.run(_SNAPSHOT).scalar_one().split(":")
        return Horizon(table.c.txid, int(end), [int(txid) for txid in pending.split(",") if txid])


def _documents(rows: Sequence[Row]) -> Iterator[str]:
    if rows:
        document = orjson.dumps(rows).decode()
        if len(document) <= _MOST_CHARACTERS or len(rows) == 1:
            yield document
        else:
            del document
            yield from _documents(rows[: len(rows) // 2])
            yield from _documents(rows[len(rows) // 2 :])


def _given(types: Mapping[str, sa.types.TypeEngine[Any]]) -> sa.TableValuedAlias:
    records = sa.func.json_to_recordset(_ROWS)
    columns = [sa.column(name, type) for name, type in types.items()]
    return records.table_valued(*columns).render_derived(name="given", with_types=True)


@cache
def _insert(table: sa.Table, fields: tuple[str, ...]) -> postgresql.Insert:
    types = {field: table.c[field].type for field in fields}
    return postgresql.insert(table).from_select(list(types), sa.select(_given(types)))


@cache
def _insert_absent(table: sa.Table, fields: tuple[str, ...], unique: str, generated: str) -> sa.ClauseElement:
    insert = _insert(table, fields).on_conflict_do_nothing(index_elements=[unique])
    return insert.returning(table.c[unique], table.c[generated])


@cache
def _upsert(table: sa.Table) -> sa.ClauseElement:
    insert = _insert(table, tuple(table.c.keys()))
    rest = {column.name: insert.excluded[column.name] for column in table.c if not column.primary_key}
    return insert.on_conflict_do_update(index_elements=table.primary_key, set_=rest)


@cache
def _update(table: sa.Table, fields: tuple[str, ...], match: tuple[tuple[str, str], ...]) -> sa.ClauseElement:
    finders = {field: column for column, field in match}
    given = _given({field: table.c[finders.get(field, field)].type for field in fields})
    update = table.update().where(*(table.c[column] == given.c[field] for column, field in match))
    update = update.values({field: given.c[field] for field in fields if field not in finders})
    # The commit is sent before the count is known, so the server must refuse it: by dividing by zero.
    is_whole = sa.func.count() == sa.func.json_array_length(_ROWS)
    return sa.select(sa.literal_column("1") // sa.cast(is_whole, sa.Integer)).select_from(
        update.returning(sa.null()).cte("changed")
    )


class Postgres(Database):
    driver_error = psycopg.Error

    def __init__(self, given: sa.URL | sa.Engine, clock: Clock | None) -> None:
        # The driver is kept from beginning transactions, which would cost each a round trip.
        if isinstance(given, sa.Engine):
            if given.driver != "psycopg":
                raise StorageError(f"this engine's driver is {given.driver}; use postgresql+psycopg://")
            engine: sa.Engine = given.execution_options(isolation_level="AUTOCOMMIT")
        else:
            url = given.set(drivername="postgresql+psycopg", query={**_CONNECTION_DEFAULTS, **given.query})
            options = {"prepare_threshold": None}
            engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", connect_args=options)
        super().__init__(engine, clock, is_ours=isinstance(given, sa.URL))

    @contextmanager
    def _begin(self, *, writes: bool, patience: float = 0) -> Iterator[Transaction]:
        with self._connect() as connection:
            transaction = PostgresTransaction(connection, self.clock, writes=writes)
            try:
                transaction.begin(patience)
                yield transaction
                transaction.commit()
            except BaseException:
                _roll_back(connection)
                raise

    def _connect(self) -> sa.Connection:
        """One that died in the pool, in a restart or an idle night, is passed over."""
        while True:
            connection = self.engine.connect()
            if _PIPELINE not in connection.info:
                driver: Any = connection.connection.driver_connection
                connection.info[_PIPELINE] = Pipeline(driver, may_prepare=self._is_ours)
            elif not connection.info[_PIPELINE].is_alive():
                connection.invalidate()
                connection.close()
                continue
            return connection

    def _is_collision(self, error: BaseException) -> bool:
        # The second is how `_update` says that it missed a row.
        return isinstance(error, psycopg.errors.DeadlockDetected | psycopg.errors.DivisionByZero)

    def listen(self, on_news: Callable[[], None], stopping: threading.Event) -> None:
        with self._own_errors(), self.engine.connect() as connection:
            driver: Any = connection.connection.driver_connection
            # A listening connection must not go back to the pool.
            connection.detach()
            try:
                driver.execute(f"LISTEN {_CHANNEL}")
                on_news()
                while not stopping.is_set():
                    for _ in driver.notifies(timeout=0.25, stop_after=1):
                        on_news()
            except psycopg.Error as error:
                raise StorageError(f"{self.name}: {error}") from error
            finally:
                connection.invalidate()


def _roll_back(connection: sa.Connection) -> None:
    """A connection in doubt is closed instead, and then the server rolls back."""
    if connection.invalidated:
        return
    pipeline: Pipeline = connection.info[_PIPELINE]
    try:
        if pipeline.is_sound:
            with suppress(psycopg.Error):
                pipeline.send("ROLLBACK")
                pipeline.answers()
    finally:
        if not pipeline.is_sound:
            connection.invalidate()
