"""What the author of a step uses."""

import inspect
import logging
from collections.abc import Callable, MutableMapping
from datetime import UTC, datetime
from functools import cached_property, partial
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar, overload

from fsm_engine.durations import Duration, parse_duration, show_duration
from fsm_engine.values import Value, copy_value

if TYPE_CHECKING:
    from sqlalchemy import Connection

Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "__fsm_step__"
_TRANSACTIONAL = "transactional"


class PermanentError(Exception):
    """Raised by a step when the work did not happen and trying again cannot help."""


class RetryAfter(Exception):
    """Raised by a step to be called again after `delay`, without using up an attempt."""

    def __init__(self, delay: Duration) -> None:
        self.delay = parse_duration(delay)
        super().__init__(self.delay)

    def __str__(self) -> str:
        return f"asked to be called again in {show_duration(self.delay)}"


@overload
def step(function: Function, /) -> Function: ...
@overload
def step(*, transactional: bool = False) -> Callable[[Function], Function]: ...
def step(function: Function | None = None, /, *, transactional: bool = False) -> Any:
    """Mark a plain or async function as a step. It stays an ordinary function.

    What a `transactional` step writes through `ctx.connection` commits with its checkpoint: exactly once.
    """
    if function is None:
        return partial(step, transactional=transactional)
    if transactional and inspect.iscoroutinefunction(function):
        raise TypeError(f"the transactional step {function.__name__} cannot be async: `ctx.connection` blocks")
    setattr(function, _MARK, _TRANSACTIONAL if transactional else "plain")
    return function


def is_transactional(function: Callable[..., Any]) -> bool:
    marked = function.func if isinstance(function, partial) else function
    marks = [getattr(each, "__dict__", {}).get(_MARK) for each in (function, marked, type(marked).__call__)]
    return _TRANSACTIONAL in marks


def marked_steps(module: ModuleType) -> dict[str, Callable[..., Any]]:
    return {name: value for name, value in vars(module).items() if callable(value) and _is_marked(value)}


def _is_marked(function: object) -> bool:
    # Not getattr: a lazy proxy beside the steps would wake up, or answer to any name.
    return _MARK in getattr(function, "__dict__", ())


class _StepLog(logging.LoggerAdapter[logging.Logger]):
    def process(self, msg: Any, kwargs: MutableMapping[str, Any]) -> tuple[Any, MutableMapping[str, Any]]:
        kwargs["extra"] = {**(self.extra or {}), **(kwargs.get("extra") or {})}
        return msg, kwargs


class StepContext:
    """Given to a step's `ctx` parameter. In a unit test, build one with the fields that the step reads."""

    def __init__(
        self,
        *,
        instance_id: str = "test",
        state: str = "test",
        attempt: int = 1,
        idempotency_key: str = "test",
        input: dict[str, Value] | None = None,
        vars: dict[str, Value] | None = None,
        steps: dict[str, Value] | None = None,
        item: Value = None,
        index: int | None = None,
        result: Value = None,
        resources: Any = None,
        connection: "Connection | None" = None,
        now: datetime | None = None,
        progress: Value = None,
    ) -> None:
        self.instance_id = instance_id
        self.state = state
        self.attempt = attempt
        self.idempotency_key = idempotency_key
        self.index = index
        """In a branch of a `for_each`: the position of `item`, from 0."""
        self.resources = resources
        self.cancelled = False
        """True once the instance is cancelled, or the attempt timed out or was taken over."""
        self._input = input or {}
        self._vars = vars or {}
        self._steps = steps or {}
        self._item = item
        self._result = result
        self._progress = progress
        self._save: Callable[[Value], bool] = lambda _: True
        self._connection = connection
        self._read_clock: Callable[[], datetime] = lambda: now or datetime.now(UTC)

    @property
    def now(self) -> datetime:
        """The engine's time, in UTC: the database's, or that of a test's fake clock."""
        return self._read_clock()

    @property
    def connection(self) -> "Connection":
        """In a transactional step: a SQLAlchemy connection whose writes commit with the checkpoint."""
        if self._connection is None:
            raise AttributeError("`ctx.connection` is only for a step that is marked @step(transactional=True)")
        return self._connection

    def save_progress(self, value: Any) -> bool:
        """Store how far the step has come, in place of what it saved before. It is on disk when this returns.

        False if the attempt has timed out or was taken over. Then nothing is stored, and `cancelled` is true.
        """
        if is_stored := self._save(value):
            self.progress = value
        return is_stored

    # Each is copied on first use, so a step pays only for what it reads and can change nothing stored.

    @cached_property
    def input(self) -> dict[str, Value]:
        return {name: copy_value(value) for name, value in self._input.items()}

    @cached_property
    def vars(self) -> dict[str, Value]:
        return {name: copy_value(value) for name, value in self._vars.items()}

    @cached_property
    def steps(self) -> dict[str, Value]:
        return {name: copy_value(value) for name, value in self._steps.items()}

    @cached_property
    def item(self) -> Value:
        return copy_value(self._item)

    @cached_property
    def result(self) -> Value:
        """In an undo: what the step returned, or None if its outcome is not known."""
        return copy_value(self._result)

    @cached_property
    def progress(self) -> Value:
        """What this visit last saved, in this attempt or an earlier one. None if nothing."""
        return copy_value(self._progress)

    @cached_property
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        """A logger whose records carry `instance_id`, `state` and `attempt`."""
        extra = {"instance_id": self.instance_id, "state": self.state, "attempt": self.attempt}
        return _StepLog(logging.getLogger("fsm_engine.step"), extra)
