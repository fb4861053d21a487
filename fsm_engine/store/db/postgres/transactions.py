"""Statements and batches of rows, as PostgreSQL takes them."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import orjson
import psycopg
import sqlalchemy as sa

from fsm_engine.clock import Clock, Micros
from fsm_engine.errors import StorageError
from fsm_engine.store.db.batches import FINDS, Batch
from fsm_engine.store.db.database import Horizon, Row, Transaction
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
_DOCUMENT = "CAST(CAST($1 AS text) AS json)"
_SNAPSHOT = sa.text("SELECT pg_current_snapshot()::text, pg_is_in_recovery()")


class PostgresTransaction(Transaction):
    """Rows travel as one JSON document, so a batch is one statement."""

    dialect = sa.create_mock_engine("postgresql+psycopg://", print, paramstyle="numeric_dollar").dialect
    driver_error = psycopg.Error

    def _batches(self, table: sa.Table, rows: Sequence[Row]) -> Iterator[Batch]:
        if not rows:
            return
        document, fields = orjson.dumps(rows).decode(), tuple(rows[0])
        if len(document) <= _MOST_CHARACTERS or len(rows) == 1:
            yield Batch(fields, _records(table, fields), [document], len(rows))
        else:
            del document
            yield from self._batches(table, rows[: len(rows) // 2])
            yield from self._batches(table, rows[len(rows) // 2 :])

    def _update_all(self, sql: str, parameters: Sequence[Any], size: int) -> None:
        # The commit is sent before the count is known, so the server must refuse it: by dividing by zero.
        is_whole = f"CAST(count(*) = json_array_length({_DOCUMENT}) AS integer)"
        self._execute(f"WITH changed AS ({sql} RETURNING NULL) SELECT 1 / {is_whole} FROM changed", parameters)

    def take_turn(self, role: str) -> None:
        key = int.from_bytes(f"fsm_{role}".encode()[:7])
        self.run(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(key, sa.BigInteger))))

    def horizon(self, table: sa.Table) -> Horizon:
        snapshot, is_standby = self.run(_SNAPSHOT).one()
        if is_standby:
            raise StorageError("cannot follow on a standby, which does not tell of late commits; use the primary")
        _, end, pending = snapshot.split(":")
        # Not the snapshot's own end: after a crash, the server gives out again the ids that left nothing on disk.
        last = self.run(sa.select(sa.func.max(table.c.txid)).where(table.c.txid < int(end))).scalar() or 0
        return Horizon(table.c.txid, last + 1, [int(txid) for txid in pending.split(",") if txid])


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

    def _query(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        self._execute(sql, parameters)
        return self._catch_up()[-1]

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
    """It changes no setting, since the transaction is not its own. Only batches come to it as plain SQL."""

    def fetch(self, constant: Any, **parameters: Any) -> list[Any]:
        return [tuple(row) for row in self.run(constant, **parameters)]

    def change(self, constant: Any, **parameters: Any) -> None:
        self.run(constant, **parameters).close()

    def _execute(self, sql: str, parameters: Sequence[Any]) -> None:
        self.change(sa.text(sql.replace("$1", ":rows")), rows=parameters[0])

    def _query(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        return self.fetch(sa.text(sql.replace("$1", ":rows")), rows=parameters[0])

    def announce(self) -> None:
        if not self.has_announced:
            self.connection.exec_driver_sql(f"NOTIFY {CHANNEL}")
        super().announce()

    def _database_time(self) -> Micros:
        return int(self.run(_TIME).scalar_one())


@cache
def _records(table: sa.Table, fields: tuple[str, ...]) -> str:
    types = [table.c[field.removeprefix(FINDS)].type.compile(PostgresTransaction.dialect) for field in fields]
    declared = ", ".join(f'"{field}" {type}' for field, type in zip(fields, types, strict=True))
    columns = ", ".join(f"records.{field} AS column{at}" for at, field in enumerate(fields, 1))
    return f"SELECT {columns} FROM json_to_recordset({_DOCUMENT}) AS records ({declared})"
