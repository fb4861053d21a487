"""Statements and batches of rows, as PostgreSQL takes them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

import orjson
import psycopg
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql

from fsm_engine.clock import Clock, Micros
from fsm_engine.store.db.database import Horizon, Row, Transaction, compiled
from fsm_engine.store.db.postgres.pipeline import Pipeline

CHANNEL = "fsm_engine"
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
_OPEN_WRITER = (
    f"{_NOW}, {_BY_INDEX}, set_config('idle_in_transaction_session_timeout', $1, true),"
    " set_config('plan_cache_mode', $2, true)"
)
_TIME = sa.text(_NOW)
_ROWS = sa.cast(sa.bindparam("rows", type_=sa.Text), sa.JSON)
_SNAPSHOT = sa.text("SELECT pg_current_snapshot()::text")


class PostgresTransaction(Transaction):
    """Rows travel as one JSON document, so a batch is one statement."""

    dialect = sa.create_mock_engine("postgresql+psycopg://", print, paramstyle="numeric_dollar").dialect
    driver_error = psycopg.Error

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

    def horizon(self, table: sa.Table) -> Horizon:
        _, end, pending = self.run(_SNAPSHOT).scalar_one().split(":")
        return Horizon(table.c.txid, int(end), [int(txid) for txid in pending.split(",") if txid])


class Pipelined(PostgresTransaction):
    """On a connection of the engine's own."""

    def __init__(
        self, connection: sa.Connection, pipeline: Pipeline, clock: Clock | None, *, writes: bool
    ) -> None:
        super().__init__(connection, clock)
        self._pipeline = pipeline
        self._writes = writes
        self._time: Micros | None = None
        self._awaits_time = writes

    def begin(self, idle_timeout: float, by_key: bool) -> None:
        if self._writes:
            self._execute("BEGIN ISOLATION LEVEL READ COMMITTED", ())
            # Left to itself, the server plans a statement with a LIMIT or a list anew each time, at half its cost.
            self._execute(
                _OPEN_WRITER, [str(round(idle_timeout * 1000)), "force_generic_plan" if by_key else "auto"]
            )
        else:
            self._execute("BEGIN ISOLATION LEVEL REPEATABLE READ", ())

    def commit(self) -> None:
        if self.has_announced:
            self._execute(f"NOTIFY {CHANNEL}", ())
        self._execute("COMMIT", ())
        self._pipeline.answers()

    @property
    def connection(self) -> sa.Connection:
        self._catch_up()
        return self._connection

    def _execute(self, sql: str, parameters: Sequence[Any]) -> None:
        # A reader's plans are made under other settings, so they are not kept.
        self._pipeline.send(sql, parameters, prepare=self._writes)

    def fetch(self, constant: sa.ClauseElement, **parameters: Any) -> list[Any]:
        return self.fetch_each([constant], **parameters)[0]

    def change(self, constant: sa.ClauseElement, **parameters: Any) -> None:
        statement = compiled(constant, self.dialect)
        self._execute(statement.sql, statement.values(parameters))

    def fetch_each(self, constants: Sequence[sa.ClauseElement], **parameters: Any) -> list[list[Any]]:
        for constant in constants:
            self.change(constant, **parameters)
        return self._catch_up()[-len(constants) :]

    def _catch_up(self) -> list[list[Any]]:
        answers = self._pipeline.answers()
        if self._awaits_time:
            self._time, self._awaits_time = answers[0][0][0], False
        return answers

    def _database_time(self) -> Micros:
        self._catch_up()
        return int(self._time or self.fetch(_TIME)[0][0])

    def take_turn(self, role: str) -> None:
        super().take_turn(role)
        # The wait may have been long, and what the last turn wrote must not lie in the future.
        self._time = None


class PostgresGuest(PostgresTransaction):
    """It changes no setting, since the transaction is not its own."""

    def fetch(self, constant: Any, **parameters: Any) -> list[Any]:
        return [tuple(row) for row in self.run(constant, **parameters)]

    def change(self, constant: Any, **parameters: Any) -> None:
        self.run(constant, **parameters).close()

    def announce(self) -> None:
        if not self.has_announced:
            self.connection.exec_driver_sql(f"NOTIFY {CHANNEL}")
        super().announce()

    def _database_time(self) -> Micros:
        return int(self.run(_TIME).scalar_one())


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
