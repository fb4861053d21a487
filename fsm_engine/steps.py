"""What the author of a step uses."""

import logging
from collections.abc import Callable, MutableMapping
from functools import cached_property
from types import ModuleType
from typing import Any, TypeVar, overload

from fsm_engine.durations import Duration, parse_duration, show_duration
from fsm_engine.values import Value, copy_value

Function = TypeVar("Function", bound=Callable[..., Any])

_MARK = "__fsm_step__"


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
def step() -> Callable[[Function], Function]: ...
def step(function: Function | None = None, /) -> Any:
    """Mark a plain or async function as a step. It stays an ordinary function."""
    if function is None:
        return step
    setattr(function, _MARK, True)
    return function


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
    def log(self) -> logging.LoggerAdapter[logging.Logger]:
        """A logger whose records carry `instance_id`, `state` and `attempt`."""
        extra = {"instance_id": self.instance_id, "state": self.state, "attempt": self.attempt}
        return _StepLog(logging.getLogger("fsm_engine.step"), extra)
