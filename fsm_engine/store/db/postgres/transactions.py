"""Transactions on PostgreSQL: on the engine's own connections, and on those of others."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import orjson
import psycopg
import sqlalchemy as sa

from fsm_engine.clock import Clock, Micros
from fsm_engine.errors import StorageError
from fsm_engine.store.db.batches import Batch, Write
from fsm_engine.store.db.database import Collision, Fence, Horizon, Locked, Query, Row, Transaction
from fsm_engine.store.db.postgres import statements
from fsm_engine.store.db.postgres.connections import Held
from fsm_engine.store.db.postgres.server_time import ServerTime, moment
from fsm_engine.store.db.postgres.spare_numbers import SpareNumbers
from fsm_engine.store.db.postgres.statements import CHANNEL, NOW, Shape
from fsm_engine.store.db.vault import Vault

# A json value is at most 1 GB, and the server needs several copies of it.
_MOST_CHARACTERS = 32_000_000
_ANY_TIME = -(2**62)
# A copy of the database has the same name and the same table, but is on a server that was started at another time.
IDENTITY = (
    "concat_ws(' ', current_database(), to_regclass('fsm_instances')::oid,"
    " extract(epoch FROM pg_postmaster_start_time()))"
)
_REFUSE = (
    "CREATE OR REPLACE FUNCTION fsm_refuse() RETURNS trigger LANGUAGE plpgsql"
    " AS 'BEGIN RAISE EXCEPTION USING MESSAGE = TG_ARGV[0]; END'"
)
_NOTHING = Query(sa.text("SELECT WHERE false"), {})


class PostgresTransaction(Transaction):
    dialect = statements.DIALECT
    driver_error = psycopg.Error

    def _batches(self, table: sa.Table, rows: Sequence[Row]) -> Iterator[Batch]:
        document, fields = orjson.dumps(rows).decode(), tuple(rows[0])
        if len(document) <= _MOST_CHARACTERS or len(rows) == 1:
            yield fields, statements.rows(table, fields), [document]
        else:
            del document
            yield from self._batches(table, rows[: len(rows) // 2])
            yield from self._batches(table, rows[len(rows) // 2 :])

    def write_if_unchanged(self, table: sa.Table, expected: list[Row], writes: Sequence[Write]) -> set[int]:
        shapes, documents = _packed(self.vault, writes)
        if documents is None:
            self.begin()
            return super().write_if_unchanged(table, expected, writes)
        fields = tuple(expected[0]) if expected else tuple(table.primary_key.columns.keys())
        # A statement that commits by itself must do what the commit does for any other.
        notifies, keyring = (False, None) if self.has_begun else (self.has_announced, self.vault.version)
        sql = statements.write_if_unchanged(table, fields, shapes, notifies, keyring)
        return set(self._write_at_once(sql, [], [orjson.dumps(expected).decode(), *documents]))

    def _lock_unchanged(self, table: sa.Table, expected: list[Row]) -> set[int]:
        return self.write_if_unchanged(table, expected, ())

    def _write_at_once(self, sql: str, first: Sequence[Any], documents: Sequence[str]) -> Any:
        return self._query(sql, [*first, _ANY_TIME, *documents])[0][1]

    def _is_about_rows(self, error: Exception) -> bool:
        return isinstance(error, psycopg.IntegrityError | psycopg.DataError | psycopg.errors.ProgramLimitExceeded)

    def _database_time(self) -> Micros:
        return int(self._query(f"SELECT {NOW}", ())[0][0])

    def take_turn(self, role: str) -> None:
        key = int.from_bytes(f"fsm_{role}".encode()[:7])
        self.run(sa.select(sa.func.pg_advisory_xact_lock(sa.literal(key, sa.BigInteger))))

    def horizon(self, table: sa.Table, earlier: Horizon) -> Horizon:
        [(snapshot, is_standby, server, last)] = self._query(
            f"SELECT pg_current_snapshot()::text, pg_is_in_recovery(), {IDENTITY}, max(seq) FROM {table.name}", ()
        )
        if is_standby:
            raise StorageError("cannot follow on a standby, which does not tell of late commits; use the primary")
        _, first_unknown, listed = snapshot.split(":")
        end, pending = int(first_unknown), tuple(int(txid) for txid in listed.split(",") if txid)
        settled = earlier.settled
        if server != earlier.server:
            # A row that can be seen, although its transaction seems not to have ended, was copied or restored.
            is_foreign = sa.or_(table.c.txid >= end, table.c.txid.in_(pending))
            settled = max(
                settled, self.run(sa.select(sa.func.max(table.c.seq + 0)).where(is_foreign)).scalar() or 0
            )
        return Horizon(max(last or 0, earlier.last), settled, end, pending, server)

    def draw_numbers(self, table: sa.Table, count: int) -> list[int]:
        return [number for (number,) in self._query(_numbers(table), [count])]

    def last_number(self, table: sa.Table) -> int:
        [(sequence,)] = self._query(f"SELECT {_sequence(table)}", ())
        return int(self._query(f"SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM {sequence}", ())[0][0])

    def set_last_number(self, table: sa.Table, number: int) -> None:
        self._query(f"SELECT setval({_sequence(table)}, {max(number, 1)}, {number > 0})", ())

    def shut_out_others(self, tables: Sequence[sa.Table], *, readers_too: bool = False) -> None:
        names, mode = ", ".join(table.name for table in tables), "ACCESS" if readers_too else "SHARE ROW"
        # This holds up no reader or writer. It waits until the server ends an autovacuum that is in the way.
        self._execute("SET LOCAL lock_timeout TO '10s'", ())
        self._lock(f"LOCK TABLE {names} IN SHARE UPDATE EXCLUSIVE MODE")
        # Sooner than the server looks for a deadlock, which it might end at another's cost.
        self._execute("SET LOCAL lock_timeout TO '500ms'", ())
        self._lock(f"LOCK TABLE {names} IN {mode} EXCLUSIVE MODE")

    def _lock(self, sql: str) -> None:
        try:
            self._execute(sql, ())
        except psycopg.errors.LockNotAvailable:
            raise Locked from None

    def add_fence(self, fence: Fence, table: sa.Table, column: str = "", unless_it_begins: str = "") -> None:
        name = f"fsm_{fence.name}_{column}".rstrip("_")
        when = (
            f"INSERT OR UPDATE OF {column} ON {table.name} FOR EACH ROW"
            f" WHEN (ascii(NEW.{column}) <> {ord(unless_it_begins)})"
            if column
            else f"INSERT OR UPDATE OR DELETE OR TRUNCATE ON {table.name} FOR EACH STATEMENT"
        )
        self._execute(_REFUSE, ())
        self._lock(f"DROP TRIGGER IF EXISTS {name} ON {table.name}")
        self._execute(f"CREATE TRIGGER {name} BEFORE {when} EXECUTE FUNCTION fsm_refuse('{fence.message}')", ())

    def remove_fence(self, fence: Fence, table: sa.Table) -> None:
        self._lock(f"DROP TRIGGER IF EXISTS fsm_{fence.name} ON {table.name}")

    def refresh_statistics(self, table: sa.Table) -> None:
        self._execute(f"ANALYZE {table.name}", ())


class OwnTransaction(PostgresTransaction):
    """It begins with its first statement, which spares a lazy one the round trips of BEGIN and COMMIT."""

    def __init__(
        self,
        held: Held,
        clock: Clock | None,
        vault: Vault,
        server_time: ServerTime,
        spare_numbers: SpareNumbers,
        opening: str,
        *,
        writes: bool,
        lazily: bool,
    ) -> None:
        super().__init__(held.connection, clock, vault)
        self.has_begun = False
        self._cursor = held.session.cursor
        # A reader's plans are made under other settings, so they are not kept.
        self._prepares = writes and held.session.is_ours
        self._server_time = server_time
        self._spare_numbers, self._has_a_spare = spare_numbers, False
        self._opening = opening
        self._is_lazy = lazily
        self._began_at: Micros | None = None
        self._estimate = _ANY_TIME
        self._is_early = False

    def begin(self) -> None:
        if not self.has_begun:
            self.has_begun = True
            self._began_at = self._timed(f"{self._opening}; SELECT {NOW}")[0]

    def commit(self) -> None:
        # Not at BEGIN, which may come in the middle of a decision, where an error would count as the instance's.
        self._refuse_if_early()
        if self.has_begun:
            self._cursor.execute(f"NOTIFY {CHANNEL}; COMMIT" if self.has_announced else "COMMIT", prepare=False)

    @property
    def connection(self) -> sa.Connection:
        self.begin()
        return self._connection

    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        self.begin()
        return self._cursor.execute(sql, parameters, prepare=self._prepares)

    def fetch_unless_locked(self, constant: sa.ClauseElement, **parameters: Any) -> list[Any]:
        self.begin()
        self._cursor.execute("SAVEPOINT brief; SET LOCAL lock_timeout TO '5ms'", prepare=False)
        try:
            rows = self.fetch(constant, **parameters)
        except psycopg.errors.LockNotAvailable:
            self._cursor.execute("ROLLBACK TO brief; RELEASE brief", prepare=False)
            raise Locked from None
        self._cursor.execute("RELEASE brief; SET LOCAL lock_timeout TO DEFAULT", prepare=False)
        return rows

    def insert_owner(
        self, table: sa.Table, row: Row, writes: Sequence[Write], unless: Query | None = None
    ) -> int | None:
        shapes, documents = _packed(self.vault, writes)
        if documents is None:
            return super().insert_owner(table, row, writes, unless)
        obstacles, parameters = self._bound(*(unless or _NOTHING))
        if self._has_a_spare:
            parameters.append(row["uid"])
            newest = f"SELECT max(uid) FROM {table.name}"
            obstacles = f"SELECT WHERE EXISTS ({obstacles}) OR ({newest}) >= CAST(${len(parameters)} AS bigint)"
        notifies, keyring = (False, None) if self.has_begun else (self.has_announced, self.vault.version)
        sql = statements.insert_owner(table, tuple(row), shapes, notifies, keyring, obstacles, len(parameters))
        own = orjson.dumps(self.vault.sealed(table, [row]) if self.vault.encrypts else [row]).decode()
        uid: int | None = self._write_at_once(sql, parameters, [own, *documents])
        if uid is None and self._has_a_spare:
            self._spare_numbers.give_up()
        return uid

    def draw_owners_number(self, table: sa.Table) -> int:
        if self.has_begun or not self._is_lazy:
            return super().draw_owners_number(table)

        def draw(count: int) -> list[int]:
            # It needs no transaction.
            return [each for (each,) in self._cursor.execute(_numbers(table), [count], prepare=self._prepares)]

        number, self._has_a_spare = self._spare_numbers.take(draw)
        return number

    def _write_at_once(self, sql: str, first: Sequence[Any], documents: Sequence[str]) -> Any:
        if self.has_begun or not self._is_lazy:
            return super()._write_at_once(sql, first, documents)
        try:
            answer = self._timed(sql, [*first, self._estimate, *documents])[1]
        except psycopg.errors.SerializationFailure as error:
            # Only a BEGIN overrides the isolation level of a connection that is not ours.
            raise Collision("a row changed while the statement ran") from error
        self._refuse_if_early()
        return answer

    def _refuse_if_early(self) -> None:
        if self._is_early:
            raise Collision("the server's clock had not reached the time of the decision")

    def _timed(self, sql: str, parameters: Sequence[Any] | None = None) -> Any:
        """The row of its last query, which begins with the server's time."""
        asked_at = moment()
        self._cursor.execute(sql, parameters, prepare=self._prepares and bool(parameters))
        while not parameters and self._cursor.nextset():
            pass
        row = self._cursor.fetchone()
        if row[0] < self._estimate:
            self._is_early = True
            self._server_time.forget()
        self._server_time.note(row[0], asked_at)
        return row

    def _database_time(self) -> Micros:
        if self._is_lazy and not self.has_begun:
            self._estimate = self._server_time.estimate(moment()) or self._timed(f"SELECT {NOW}")[0]
            return self._estimate
        self.begin()
        return self._began_at or super()._database_time()

    def take_turn(self, role: str) -> None:
        super().take_turn(role)
        # The wait may have been long, and what the last turn wrote must not lie in the future.
        self._began_at = None


class PostgresGuest(PostgresTransaction):
    """It changes no setting, since the transaction is not its own. Only batches come to it as plain SQL."""

    is_guest = True

    def fetch(self, constant: Any, **parameters: Any) -> list[Any]:
        return [tuple(row) for row in self.run(constant, **parameters)]

    def change(self, constant: Any, **parameters: Any) -> None:
        self.run(constant, **parameters).close()

    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        return self.run(_with_names(sql), **{f"p{at}": each for at, each in enumerate(parameters, 1)})

    def announce(self) -> None:
        if not self.has_announced:
            self.connection.exec_driver_sql(f"NOTIFY {CHANNEL}")
        super().announce()


@cache
def _with_names(sql: str) -> sa.TextClause:
    return sa.text(re.sub(r"\$(\d+)", r":p\1", sql))


def _sequence(table: sa.Table) -> str:
    return f"pg_get_serial_sequence('{table.name}', '{table.primary_key.columns.keys()[0]}')"


@cache
def _numbers(table: sa.Table) -> str:
    return f"SELECT nextval({_sequence(table)}) FROM generate_series(1, CAST($1 AS integer))"


def _packed(vault: Vault, writes: Sequence[Write]) -> tuple[tuple[Shape, ...], list[str] | None]:
    """Their shapes, and their documents unless those are too large for one statement."""
    shapes, documents, room = list[Shape](), [], _MOST_CHARACTERS
    for write in writes:
        shapes.append((write.statement, write.table, tuple(write.rows[0])))
        rows = vault.sealed(write.table, write.rows) if vault.encrypts else write.rows
        documents.append(orjson.dumps(rows).decode())
        if (room := room - len(documents[-1])) < 0:
            return (), None
    return tuple(shapes), documents
