"""What the two databases have in common: transactions, their time, and their errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar, cast

import sqlalchemy as sa
from msgspec import Struct
from msgspec.structs import replace

from fsm_engine.clock import SECOND, Clock, Micros, to_micros
from fsm_engine.errors import StorageError
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Row as Row
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.vault import Vault
from fsm_engine.support.polling import polls
from fsm_engine.values import Undecodable, Value, decode

Answer = TypeVar("Answer")
Words = TypeVar("Words", bound=str | None)
Lock = Literal["none", "unless busy", "wait"]

# Each is another's progress. Four callers of one busy identifier now and then lose ten in a row.
_MOST_COLLISIONS = 100
_IDLE_SECONDS = 60
_LONGEST_WAIT_FOR_OTHERS = 60 * SECOND


class Collision(StorageError):
    """The transaction lost a race and was rolled back, so it is safe to run again."""


class Locked(Exception):
    """Another transaction has what a statement needs. This one is unharmed."""


class Horizon(Struct, frozen=True, array_like=True):
    """Which rows of a table with `seq` and `txid` had been committed at some moment. It is stored with each feed.

    It is those up to `last`. On PostgreSQL rows are not numbered in the order of their commits, so it is without
    those whose transaction was among `pending`, or came at or after `end`. That does not go for the rows up to
    `settled`, whose transactions were another server's.
    """

    last: int = 0
    settled: int = 0
    end: int = 0
    pending: tuple[int, ...] = ()
    server: str = ""


class Fence(NamedTuple):
    name: str
    message: str
    """It goes into SQL as it is."""


class Query(NamedTuple):
    constant: sa.ClauseElement
    parameters: Mapping[str, Any]


@cache
def _compiled(statement: sa.ClauseElement, dialect: sa.Dialect) -> tuple[str, list[tuple[str, Any, Any]]]:
    """Its text and, for each parameter in order, its name, its default and what prepares it for the driver."""
    done: Any = statement.compile(dialect=dialect)
    binds = [(name, done.binds[name]) for name in done.positiontup]
    return str(done), [(name, bind.value, bind.type.bind_processor(dialect)) for name, bind in binds]


class Transaction(ABC):
    """`run` is for any statement. The other ways go straight to the driver, which takes a fraction of the time,
    and are for what every step needs.
    """

    dialect: sa.Dialect
    driver_error: type[Exception]
    is_guest = False
    has_begun = True
    """False while one that was opened `lazily` has had no need to begin."""

    def __init__(self, connection: sa.Connection, clock: Clock | None, vault: Vault) -> None:
        self.vault = vault
        """The batches of rows that it writes all pass through this. Any other statement must ask it."""
        self._connection = connection
        self._clock = clock
        self._now: Micros | None = None
        self.has_announced = False

    @property
    def connection(self) -> sa.Connection:
        return self._connection

    @property
    def now(self) -> Micros:
        """Read once, on first use."""
        # Not `cached_property`: in Python 3.11 every thread's would wait while one waits for its server.
        if self._now is None:
            self._now = to_micros(self._clock.now()) if self._clock else self._database_time()
        return self._now

    def begin(self) -> None:  # noqa: B027
        """From here on, all that it writes waits for the commit."""

    def run(self, statement: sa.Executable, **parameters: Any) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def count(self, query: sa.Select[Any]) -> int:
        return int(self.run(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one())

    def fetch(self, constant: sa.ClauseElement, **parameters: Any) -> list[Any]:
        """The rows, as plain tuples, of a query that was built once."""
        return self._query(*self._bound(constant, parameters))

    def text(self, stored: str, owner: int) -> str:
        """Of sealed JSON or printable text. `owner` is the uid of its instance, or 0. Raises Undecodable."""
        return self.vault.open(self, stored, owner)

    def value(self, stored: str, owner: int) -> Value:
        return decode(self.vault.open(self, stored, owner))

    def words(self, stored: Words, owner: int | None) -> Words:
        """From a sealed column of free text."""
        if stored is None or not self.vault.encrypts:
            return stored
        try:
            return cast(Words, self.vault.open(self, stored, owner or 0))
        except Undecodable:
            return cast(Words, "(damaged)")

    def fetch_unless_locked(self, constant: sa.ClauseElement, **parameters: Any) -> list[Any]:
        """For a statement that cannot skip what is locked. It raises Locked, and does not wait for long."""
        return self.fetch(constant, **parameters)

    def change(self, constant: sa.ClauseElement, **parameters: Any) -> None:
        self._execute(*self._bound(constant, parameters))

    def _bound(self, constant: sa.ClauseElement, given: Mapping[str, Any]) -> tuple[str, list[Any]]:
        sql, places = _compiled(constant, self.dialect)
        return sql, [
            prepare(given.get(name, default)) if prepare else given.get(name, default)
            for name, default, prepare in places
        ]

    def write(self, write: Write) -> int:
        """Returns how many rows it changed."""
        statement, table, rows = write.statement, write.table, write.rows
        changed = 0
        for fields, source, parameters in self._batches(table, self.vault.sealed(table, rows)) if rows else ():
            changed += self._execute(self._worded(statement(table, fields, source)), parameters).rowcount
        return changed

    @staticmethod
    def _worded(write: str) -> str:
        return write

    def insert(self, table: sa.Table, rows: list[Row]) -> None:
        self.write(Write(batches.insert, table, rows))

    def upsert(self, table: sa.Table, rows: list[Row]) -> None:
        self.write(Write(batches.upsert, table, rows))

    def update(self, table: sa.Table, rows: list[Row]) -> None:
        """Fields such as `where_uid` find each row. Collision if one is not found."""
        if self.write(Write(batches.update, table, rows)) < len(rows):
            raise Collision("a row changed after it was read")

    def insert_absent(self, table: sa.Table, rows: list[Row], unique: str, generated: str) -> dict[Any, Any]:
        """Insert, in order, the rows whose `unique` value is new. Maps each such value to its `generated` one."""
        found: dict[Any, Any] = {}
        if_absent = f" ON CONFLICT ({unique}) DO NOTHING RETURNING {unique}, {generated}"
        for fields, source, parameters in self._batches(table, self.vault.sealed(table, rows)) if rows else ():
            found.update(self._query(batches.insert(table, fields, source) + if_absent, parameters))
        return found

    def write_if_unchanged(self, table: sa.Table, expected: list[Row], writes: Sequence[Write]) -> set[int]:
        """Each of `expected` has a key of `table`, and then what some columns should still hold.

        Returns the keys of the rows that differ or that others have locked, and writes nothing of theirs.
        """
        missed = self._lock_unchanged(table, expected) if expected else set()
        for write in writes:
            self.write(_without(write, missed) if missed else write)
        return missed

    def insert_owner(
        self, table: sa.Table, row: Row, writes: Sequence[Write], unless: Query | None = None
    ) -> int | None:
        """Insert a row with a new `id`, and rows that belong to it. Returns the `uid` that it was given.

        It writes nothing if the `id` is taken, or if `unless` finds anything.
        """
        if unless and self.fetch(unless.constant, **unless.parameters):
            return None
        uid: int | None = self.insert_absent(table, [row], "id", "uid").get(row["id"])
        for write in writes if uid else ():
            for each in write.rows:
                each[next(iter(each))] = uid
            self.write(write)
        return uid

    def announce(self) -> None:
        """Once this commits, tell the workers that there is something new to look at."""
        self.has_announced = True

    def is_own_error(self, error: Exception) -> bool:
        """Whether the database failed, and not the code that uses it."""
        return isinstance(error, sa.exc.SQLAlchemyError | self.driver_error)

    def rejection(self, error: Exception) -> StorageError | None:
        """For an error of its own. None unless the database turned down these very rows, as for a constraint."""
        original = _from_the_driver(error)
        return StorageError(_first_line(original)) if self._is_about_rows(original) else None

    @abstractmethod
    def _is_about_rows(self, error: Exception) -> bool: ...

    @abstractmethod
    def _database_time(self) -> Micros: ...

    @abstractmethod
    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any:
        """Returns a cursor."""

    def _query(self, sql: str, parameters: Sequence[Any]) -> list[Any]:
        rows: list[Any] = self._execute(sql, parameters).fetchall()
        return rows

    @abstractmethod
    def _batches(self, table: sa.Table, rows: Sequence[Row]) -> Iterator[batches.Batch]: ...

    @abstractmethod
    def _lock_unchanged(self, table: sa.Table, expected: list[Row]) -> set[int]:
        """Returns the keys of the others."""

    @abstractmethod
    def take_turn(self, role: Literal["registrar", "watchdog", "prover"]) -> None:
        """Until this transaction ends, any other in the same role waits."""

    @abstractmethod
    def horizon(self, table: sa.Table, earlier: Horizon) -> Horizon:
        """Which rows this reader can see."""

    @abstractmethod
    def draw_numbers(self, table: sa.Table, count: int) -> list[int]:
        """For rows that this transaction is about to insert, and that must know their keys."""

    def draw_owners_number(self, table: sa.Table) -> int:
        """Likewise for `insert_owner`, which must come next."""
        return self.draw_numbers(table, 1)[0]

    @abstractmethod
    def last_number(self, table: sa.Table) -> int:
        """The highest key that the table has given out, even if that row is gone."""

    @abstractmethod
    def set_last_number(self, table: sa.Table, number: int) -> None: ...

    @abstractmethod
    def shut_out_others(self, tables: Sequence[sa.Table], *, readers_too: bool = False) -> None:
        """Wait for the transactions that have written to these, and hold up any others until this one ends.

        Raises Locked after a moment, so that those who queue behind it can go on.
        """

    @abstractmethod
    def add_fence(self, fence: Fence, table: sa.Table, column: str = "", unless_it_begins: str = "") -> None:
        """A trigger that refuses every write to the table, or with `column`, some values of that."""

    @abstractmethod
    def remove_fence(self, fence: Fence, table: sa.Table) -> None:
        """After `shut_out_others`. It may have to wait for readers too, and raises Locked likewise."""

    def refresh_statistics(self, table: sa.Table) -> None:  # noqa: B027
        """After it has been filled."""


def _without(write: Write, owners: set[int]) -> Write:
    return replace(write, rows=[row for row in write.rows if next(iter(row.values())) not in owners])


class Database(ABC):
    """Where transactions come from."""

    driver_error: type[Exception]
    is_closed = False

    def __init__(self, name: str, clock: Clock | None) -> None:
        self.name = name
        self.clock = clock
        self.vault = Vault()
        """For the transactions that begin from now on."""
        self._subscribers: list[Callable[[], None]] = []

    @abstractmethod
    def _begin(
        self, *, writes: bool, idle_timeout: float = 0, by_key: bool = False, lazily: bool = False
    ) -> AbstractContextManager[Transaction]: ...

    def is_collision(self, error: BaseException) -> bool:
        return False

    def is_outage(self, error: StorageError) -> bool:
        """Whether the server is away or overloaded, so that the same call may succeed later."""
        return False

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Every query sees the same moment."""
        with self.own_errors(), self._begin(writes=False) as transaction:
            yield transaction

    @contextmanager
    def write(
        self, idle_timeout: float = _IDLE_SECONDS, *, by_key: bool = False, lazily: bool = False
    ) -> Iterator[Transaction]:
        """On disk when the block ends; rolled back if it raises.

        If this process says nothing for `idle_timeout` seconds, a server releases the transaction's locks.
        `by_key` says that it searches for nothing, so the best plan of a statement is the same for all values.
        With `lazily`, a `write_if_unchanged` or an `insert_owner` that comes first must also come last: a server
        then gets that one statement, which commits by itself. It raises Collision if `now` was a bad estimate.
        """
        begin = self._begin(writes=True, idle_timeout=idle_timeout, by_key=by_key, lazily=lazily)
        try:
            with begin as transaction:
                # The keys are checked first, so that a rotation fails no write. A lazy one is made to be repeated.
                checks_last = lazily and not transaction.has_begun
                if not checks_last:
                    transaction.vault = transaction.vault.for_writing(transaction)
                yield transaction
                if checks_last and transaction.has_begun:
                    transaction.vault.before_commit(transaction)
        except (sa.exc.SQLAlchemyError, self.driver_error) as error:
            raise self._own_error(error) from error
        if transaction.has_announced:
            for subscriber in self._subscribers:
                subscriber()

    def retry_until_done(
        self, work: Callable[[Transaction], Answer], *, by_key: bool = True, idle_timeout: float = _IDLE_SECONDS
    ) -> Answer:
        for _ in range(_MOST_COLLISIONS):
            try:
                with self.write(idle_timeout, by_key=by_key) as transaction:
                    return work(transaction)
            except Collision as collision:
                last = collision
        raise StorageError(f"{self.name}: the transaction lost {_MOST_COLLISIONS} races in a row") from last

    def retry_until_unlocked(
        self, work: Callable[[Transaction], Answer], idle_timeout: float = _IDLE_SECONDS
    ) -> Answer:
        """For work that calls `shut_out_others`."""
        for _ in polls(_LONGEST_WAIT_FOR_OTHERS):
            with suppress(Locked):
                return self.retry_until_done(work, by_key=False, idle_timeout=idle_timeout)
        raise StorageError(f"{self.name}: another transaction has been open for a minute; end it, and try again")

    def may_pass(self, error: Exception) -> bool:
        """Whether the database caused it, and not damage to what is stored."""
        return isinstance(error.__cause__, Collision | sa.exc.SQLAlchemyError | self.driver_error)

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, self.driver_error) as error:
            raise self._own_error(error) from error

    def _own_error(self, error: Exception) -> StorageError:
        original = _from_the_driver(error)
        kind = Collision if self.is_collision(original) else StorageError
        return kind(f"{self.name}: {_first_line(original)}")


def _from_the_driver(error: Exception) -> Exception:
    """SQLAlchemy's wrapper adds the statement's parameters, which are users' data."""
    return getattr(error, "orig", None) or error


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
