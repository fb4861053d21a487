"""What the two databases have in common: transactions, their time, and their errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar

import sqlalchemy as sa

from fsm_engine.clock import Clock, Micros, to_micros
from fsm_engine.errors import StorageError
from fsm_engine.store.db import batches

Row = dict[str, Any]
Answer = TypeVar("Answer")

_MOST_COLLISIONS = 10


class Collision(StorageError):
    """The transaction lost a race and was rolled back, so it is safe to run again."""


class Horizon(NamedTuple):
    """A row is committed if its `column` is below `end` and not among `pending`."""

    column: sa.Column[Any]
    end: int
    pending: Sequence[int] = ()


@cache
def _compiled(statement: sa.ClauseElement, dialect: sa.Dialect) -> tuple[str, list[tuple[str, Any, Any]]]:
    """Its text and, for each parameter in order, its name, its default and what prepares it for the driver."""
    done: Any = statement.compile(dialect=dialect)
    binds = [(name, done.binds[name]) for name in done.positiontup]
    return str(done), [(name, bind.value, bind.type.bind_processor(dialect)) for name, bind in binds]


class Transaction(ABC):
    """`run` is for any statement. The other ways go straight to the driver, which takes a fraction of the time,
    and are for what every step needs. A write may be sent without waiting, so its error may come at the commit.
    """

    dialect: sa.Dialect
    driver_error: type[Exception]

    def __init__(self, connection: sa.Connection, clock: Clock | None) -> None:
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

    def run(self, statement: sa.Executable, **parameters: Any) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def count(self, query: sa.Select[Any]) -> int:
        return int(self.run(sa.select(sa.func.count()).select_from(query.subquery())).scalar_one())

    def fetch(self, constant: sa.ClauseElement, **parameters: Any) -> list[Any]:
        """The rows, as plain tuples, of a query that was built once."""
        return self._query(*self._bound(constant, parameters))

    def fetch_each(self, constants: Sequence[sa.ClauseElement], **parameters: Any) -> list[list[Any]]:
        """One after the other, in one round trip if the database can."""
        return [self.fetch(constant, **parameters) for constant in constants]

    def change(self, constant: sa.ClauseElement, **parameters: Any) -> None:
        self._execute(*self._bound(constant, parameters))

    def _bound(self, constant: sa.ClauseElement, given: Mapping[str, Any]) -> tuple[str, list[Any]]:
        sql, places = _compiled(constant, self.dialect)
        return sql, [
            prepare(given.get(name, default)) if prepare else given.get(name, default)
            for name, default, prepare in places
        ]

    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Every row has the same fields, in the same order."""
        for fields, source, parameters, _ in self._batches(table, rows):
            self._execute(batches.insert(table, fields, source), parameters)

    def insert_absent(self, table: sa.Table, rows: Sequence[Row], unique: str, generated: str) -> dict[Any, Any]:
        """Insert, in order, the rows whose `unique` value is new. Maps each such value to its `generated` one."""
        found: dict[Any, Any] = {}
        if_absent = f" ON CONFLICT ({unique}) DO NOTHING RETURNING {unique}, {generated}"
        for fields, source, parameters, _ in self._batches(table, rows):
            found.update(self._query(batches.insert(table, fields, source) + if_absent, parameters))
        return found

    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        for fields, source, parameters, _ in self._batches(table, rows):
            self._execute(batches.upsert(table, fields, source), parameters)

    def update(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Fields such as `where_uid` find each row. Collision if one is not found."""
        for fields, source, parameters, size in self._batches(table, rows):
            self._update_all(batches.update(table, fields, source), parameters, size)

    def announce(self) -> None:
        """Once this commits, tell the workers that there is something new to look at."""
        self.has_announced = True

    def is_own_error(self, error: Exception) -> bool:
        """Whether the database failed, and not the code that uses it."""
        return isinstance(error, sa.exc.SQLAlchemyError | self.driver_error)

    @abstractmethod
    def _database_time(self) -> Micros: ...

    @abstractmethod
    def _execute(self, sql: str, parameters: Sequence[Any]) -> Any: ...

    @abstractmethod
    def _query(self, sql: str, parameters: Sequence[Any]) -> list[Any]: ...

    @abstractmethod
    def _batches(self, table: sa.Table, rows: Sequence[Row]) -> Iterator[batches.Batch]: ...

    @abstractmethod
    def _update_all(self, sql: str, parameters: Sequence[Any], size: int) -> None: ...

    @abstractmethod
    def take_turn(self, role: Literal["registrar", "watchdog"]) -> None:
        """Until this transaction ends, any other in the same role waits."""

    @abstractmethod
    def horizon(self, table: sa.Table) -> Horizon:
        """Which rows of `table`, which has `seq` and `txid`, this reader can see."""


class Database(ABC):
    """Where transactions come from."""

    driver_error: type[Exception]

    def __init__(self, name: str, clock: Clock | None) -> None:
        self.name = name
        self.clock = clock
        self._subscribers: list[Callable[[], None]] = []

    @abstractmethod
    def _begin(
        self, *, writes: bool, idle_timeout: float = 0, by_key: bool = False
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
    def write(self, idle_timeout: float = 60, *, by_key: bool = False) -> Iterator[Transaction]:
        """On disk when the block ends; rolled back if it raises.

        If this process says nothing for `idle_timeout` seconds, a server releases the transaction's locks.
        `by_key` says that it searches for nothing, so the best plan of a statement is the same for all values.
        """
        with self.own_errors(), self._begin(writes=True, idle_timeout=idle_timeout, by_key=by_key) as transaction:
            yield transaction
        if transaction.has_announced:
            for subscriber in self._subscribers:
                subscriber()

    def retry_until_done(self, work: Callable[[Transaction], Answer], *, by_key: bool = True) -> Answer:
        for _ in range(_MOST_COLLISIONS):
            try:
                with self.write(by_key=by_key) as transaction:
                    return work(transaction)
            except Collision as collision:
                last = collision
        raise StorageError(f"{self.name}: the transaction lost {_MOST_COLLISIONS} races in a row") from last

    def may_pass(self, error: Exception) -> bool:
        """Whether the database caused it, and not damage to what is stored."""
        return isinstance(error.__cause__, Collision | sa.exc.SQLAlchemyError | self.driver_error)

    @contextmanager
    def own_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, self.driver_error) as error:
            # The driver's own words: SQLAlchemy's add the statement's parameters, which are users' data.
            original = getattr(error, "orig", None) or error
            cause = str(original).strip().partition("\n")[0]
            raise (Collision if self.is_collision(original) else StorageError)(f"{self.name}: {cause}") from error
