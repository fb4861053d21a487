"""PostgreSQL through psycopg 3. No transaction relies on session state, so a pooler may sit between.

Only where there is none are statements prepared, which spares the server most of its work on small batches.
"""

import json
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from fsm_engine.clock import Clock, Micros
from fsm_engine.errors import StorageError
from fsm_engine.store.database import Database, Horizon, Row, Transaction

try:
    import psycopg
except ImportError as missing:
    raise StorageError("PostgreSQL needs the `postgres` extra of fsm-engine, which brings psycopg 3") from missing

_CHANNEL = "fsm_engine"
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
_BEGIN_READING = f"BEGIN ISOLATION LEVEL REPEATABLE READ; {_NOW}, pg_backend_pid()"
_BEGIN_WRITING = (
    f"BEGIN ISOLATION LEVEL READ COMMITTED; {_NOW}, pg_backend_pid(), {_BY_INDEX},"
    " set_config('idle_in_transaction_session_timeout', '{milliseconds}', true)"
)
_SNAPSHOT = sa.text("SELECT pg_current_snapshot()::text")
_ONLY_WHEN_ASKED = 2**62


class PostgresTransaction(Transaction):
    """Rows travel as one JSON document, so a batch is one statement and one round trip."""

    dialect = sa.make_url("postgresql+psycopg://").get_dialect()(paramstyle="pyformat")  # type: ignore[call-arg]
    driver_error = psycopg.Error

    def begin(self, *, writes: bool, patience: float) -> None:
        self._cursor = self.driver.cursor(row_factory=psycopg.rows.tuple_row)
        opening = _BEGIN_WRITING.format(milliseconds=round(patience * 1000)) if writes else _BEGIN_READING
        self._cursor.execute(opening, prepare=False).nextset()
        self._time, server_process, *_ = self._cursor.fetchone()
        # A pooler answers for many processes, so the one that it names at connection time is made up.
        self._prepares = writes and server_process == self.driver.info.backend_pid

    def commit(self) -> None:
        self._cursor.execute(f"NOTIFY {_CHANNEL}; COMMIT" if self.has_announced else "COMMIT", prepare=False)

    def _execute(self, sql: str, parameters: Any) -> Any:
        return self._cursor.execute(sql, parameters, prepare=self._prepares)

    def _database_time(self) -> Micros:
        return int(self._time or self._execute(_NOW, None).fetchone()[0])

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        for document in _documents(rows):
            self.change(_insert(table, tuple(rows[0])), rows=document)

    def insert_absent(self, table: sa.Table, rows: Sequence[Row], unique: str, generated: str) -> dict[Any, Any]:
        statement = _insert_absent(table, tuple(rows[0]), unique, generated)
        return dict(row for document in _documents(rows) for row in self.fetch(statement, rows=document))

    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        for document in _documents(rows):
            self.change(_upsert(table), rows=document)

    def update(self, table: sa.Table, rows: Sequence[Row], match: Mapping[str, str]) -> int:
        if not rows:
            return 0
        statement = _update(table, tuple(rows[0]), tuple(match.items()))
        return sum(self.change(statement, rows=document) for document in _documents(rows))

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
        document = json.dumps(rows, ensure_ascii=False, check_circular=False)
        if len(document) <= _MOST_CHARACTERS or len(rows) == 1:
            yield document
        else:
            del document
            yield from _documents(rows[: len(rows) // 2])
            yield from _documents(rows[len(rows) // 2 :])


def _given(types: Mapping[str, sa.types.TypeEngine[Any]]) -> sa.TableValuedAlias:
    records = sa.func.json_to_recordset(sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON))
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
    return update.values({field: given.c[field] for field in fields if field not in finders})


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
            options = {"prepare_threshold": _ONLY_WHEN_ASKED}
            engine = sa.create_engine(url, isolation_level="AUTOCOMMIT", connect_args=options)
        super().__init__(engine, clock, is_ours=isinstance(given, sa.URL))

    @contextmanager
    def _begin(self, *, writes: bool, patience: float = 0) -> Iterator[Transaction]:
        while True:
            with self.engine.connect() as connection:
                transaction, was_used = PostgresTransaction(connection, self.clock), "fsm_used" in connection.info
                connection.info["fsm_used"], has_begun = True, False
                try:
                    transaction.begin(writes=writes, patience=patience)
                    has_begun = True
                    yield transaction
                    return transaction.commit()
                except BaseException:
                    with suppress(psycopg.Error):
                        transaction.driver.rollback()
                    if transaction.driver.closed:
                        connection.invalidate()
                    # One that died in the pool, in a restart or an idle night, is no error.
                    if has_begun or not (was_used and connection.invalidated):
                        raise

    def _is_collision(self, error: BaseException) -> bool:
        return isinstance(error, psycopg.errors.DeadlockDetected)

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
