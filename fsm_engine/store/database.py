"""What the two databases have in common: transactions, their time, and their errors."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, NamedTuple, TypeVar

import sqlalchemy as sa

from fsm_engine.clock import Clock, Micros, to_micros
from fsm_engine.errors import StorageError

Row = dict[str, Any]
Answer = TypeVar("Answer")

_MOST_COLLISIONS = 10


class Collision(StorageError):
    """The transaction lost a race and was rolled back, so it is safe to run again."""


@dataclass(frozen=True)
class Horizon:
    """A row is committed if its `column` is below `end` and not among `pending`."""

    column: sa.Column[Any]
    end: int
    pending: Sequence[int] = ()

    def behind(self) -> sa.ColumnElement[bool]:
        # The sum keeps the planner off this column's index, which would match nearly every row.
        return sa.and_(self.column + 0 < self.end, self.column.not_in(self.pending))

    def beyond(self) -> sa.ColumnElement[bool]:
        later = self.column >= self.end
        return sa.or_(later, self.column.in_(self.pending)) if self.pending else later


class Compiled(NamedTuple):
    sql: str
    constants: dict[str, Any]
    converters: dict[str, Callable[[Any], Any]]


@cache
def compiled(statement: sa.ClauseElement, dialect: sa.Dialect) -> Compiled:
    done: Any = statement.compile(dialect=dialect)
    converters = {name: bind.type.bind_processor(dialect) for bind, name in done.bind_names.items()}
    return Compiled(str(done), done.params, {name: each for name, each in converters.items() if each})


class Transaction(ABC):
    """Core runs what is built on the spot. What every step needs goes straight to the driver, which takes a
    fraction of the time: `fetch` and `change` for constant statements, and the four ways to write rows.
    """

    dialect: sa.Dialect
    driver_error: type[Exception]

    def __init__(self, connection: sa.Connection, clock: Clock | None) -> None:
        self.connection = connection
        self.driver: Any = connection.connection.driver_connection
        self._clock = clock
        self.has_announced = False

    @cached_property
    def now(self) -> Micros:
        """Read once, on first use."""
        return to_micros(self._clock.now()) if self._clock else self._database_time()

    def run(self, statement: sa.Executable, **parameters: Any) -> sa.CursorResult[*tuple[Any, ...]]:
        return self.connection.execute(statement, parameters)

    def fetch(self, constant: sa.ClauseElement, **parameters: Any) -> list[Any]:
        """Plain tuples."""
        return list(self._execute_constant(constant, parameters).fetchall())

    def change(self, constant: sa.ClauseElement, **parameters: Any) -> int:
        """Returns how many rows it changed."""
        return int(self._execute_constant(constant, parameters).rowcount)

    def _execute_constant(self, statement: sa.ClauseElement, parameters: dict[str, Any]) -> Any:
        sql, constants, converters = compiled(statement, self.dialect)
        parameters = constants | parameters
        for name, convert in converters.items():
            parameters[name] = convert(parameters[name])
        return self._execute(sql, parameters)

    def announce(self) -> None:
        """Once this commits, tell the workers that there is something new to look at."""
        self.has_announced = True

    def is_own_error(self, error: Exception) -> bool:
        """Whether the database failed, and not the code that uses it."""
        return isinstance(error, sa.exc.SQLAlchemyError | self.driver_error)

    @abstractmethod
    def _execute(self, sql: str, parameters: Any) -> Any:
        """Returns the driver's cursor."""

    @abstractmethod
    def _database_time(self) -> Micros: ...

    @abstractmethod
    def insert(self, table: sa.Table, rows: Sequence[Row]) -> None:
        """Every row has the same fields, in the same order."""

    @abstractmethod
    def insert_absent(self, table: sa.Table, rows: Sequence[Row], unique: str, generated: str) -> dict[Any, Any]:
        """Insert, in order, the rows whose `unique` value is new. Maps each such value to its `generated` one."""

    @abstractmethod
    def upsert(self, table: sa.Table, rows: Sequence[Row]) -> None: ...

    @abstractmethod
    def update(self, table: sa.Table, rows: Sequence[Row], match: Mapping[str, str]) -> int:
        """`match` maps the columns that find a row to the fields that hold their values. Returns the count."""

    @abstractmethod
    def take_turn(self, role: Literal["registrar", "watchdog"]) -> None:
        """Until this transaction ends, any other in the same role waits."""

    @abstractmethod
    def horizon(self, table: sa.Table) -> Horizon:
        """Which rows of `table`, which has `seq` and `txid`, this reader can see."""


class Database(ABC):
    driver_error: type[Exception]

    def __init__(self, engine: sa.Engine, clock: Clock | None, *, is_ours: bool) -> None:
        self.engine = engine
        self.clock = clock
        self.name = engine.url.set(query={}).render_as_string(hide_password=True)
        self._is_ours = is_ours
        self._subscribers: list[Callable[[], None]] = []

    @abstractmethod
    def _begin(self, *, writes: bool, patience: float = 0) -> AbstractContextManager[Transaction]: ...

    @abstractmethod
    def listen(self, on_news: Callable[[], None], stopping: threading.Event) -> None:
        """Call `on_news` when another process may have announced. A hint: polling is the guarantee."""

    def _is_collision(self, error: BaseException) -> bool:
        return False

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        """Every query sees the same moment."""
        with self._own_errors(), self._begin(writes=False) as transaction:
            yield transaction

    @contextmanager
    def write(self, patience: float = 60) -> Iterator[Transaction]:
        """On disk when the block ends; rolled back if it raises.

        If this process says nothing for `patience` seconds, a server releases the transaction's locks.
        """
        with self._own_errors(), self._begin(writes=True, patience=patience) as transaction:
            yield transaction
        if transaction.has_announced:
            for subscriber in self._subscribers:
                subscriber()

    def write_until_through(self, work: Callable[[Transaction], Answer]) -> Answer:
        for _ in range(_MOST_COLLISIONS):
            try:
                with self.write() as transaction:
                    return work(transaction)
            except Collision:
                continue
        raise StorageError(f"{self.name}: the transaction lost {_MOST_COLLISIONS} races in a row")

    @contextmanager
    def subscription(self, on_news: Callable[[], None]) -> Iterator[None]:
        """Call `on_news` after each announcement made through this object."""
        self._subscribers.append(on_news)
        try:
            yield
        finally:
            self._subscribers.remove(on_news)

    def close(self) -> None:
        if self._is_ours:
            self.engine.dispose()

    @contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (sa.exc.SQLAlchemyError, self.driver_error) as error:
            # The driver's own words: SQLAlchemy's add the statement's parameters, which are users' data.
            original = getattr(error, "orig", None) or error
            cause = str(original).strip().partition("\n")[0]
            raise (Collision if self._is_collision(original) else StorageError)(f"{self.name}: {cause}") from error
