"""Stand-ins for steps."""

import threading
from collections.abc import Callable
from copy import copy
from typing import Any

from fsm_engine import harness
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.engine import Engine
from fsm_engine.errors import NotFound
from fsm_engine.steps import StepContext
from fsm_engine.support.text import did_you_mean, listing


class Stub:
    """A step that takes any arguments, and has one of `outcomes` for each call. The last is repeated.

    An exception or its class is raised, a function is called with the context, and anything else is returned.
    """

    def __init__(self, *outcomes: Any) -> None:
        self._outcomes = outcomes or (None,)
        self._calls: list[tuple[dict[str, Any], StepContext]] = []
        self._lock = threading.Lock()

    @property
    def calls(self) -> list[dict[str, Any]]:
        """The arguments of each."""
        return [args for args, _ in self._calls]

    @property
    def contexts(self) -> list[StepContext]:
        return [ctx for _, ctx in self._calls]

    def __call__(self, /, ctx: StepContext, **args: Any) -> Any:
        with self._lock:
            outcome = self._outcomes[min(len(self._calls), len(self._outcomes) - 1)]
            self._calls.append((args, ctx))
        if isinstance(outcome, type) and issubclass(outcome, BaseException):
            raise outcome
        if isinstance(outcome, BaseException):
            # Or its traceback would grow with each call.
            raise outcome.with_traceback(None)
        return outcome(ctx) if callable(outcome) else outcome


def stub(engine: Engine, step: str | Callable[..., Any], /, *outcomes: Any, process: str | None = None) -> Stub:
    """Put a Stub in the place of a step that is loaded, in every process that has one of that name, or in one.

    The arguments are still checked against the real step's signature. An external step has none, and its
    stub runs in this engine's workers.
    """
    step = step if isinstance(step, str) else step.__name__
    stand_in = Stub(*outcomes)
    external = harness.named_steps(engine, external=True) - harness.named_steps(engine, external=False)
    unsigned = {key: StepFunction(key.partition("/")[2], stand_in) for key in external}
    functions = {**harness.step_functions(engine), **unsigned}
    loaded = {key: each for key, each in functions.items() if process in (None, key.partition("/")[0])}
    replaced = {key: copy(each) for key, each in loaded.items() if each.name == step}
    if not replaced:
        names = sorted({each.name for each in loaded.values()})
        hint = did_you_mean(step, names) or f"; the steps that are loaded are: {listing(names)}"
        raise NotFound(f"there is no step {step!r} to stand in for{hint}")
    for each in replaced.values():
        each.function, each.takes_context, each.is_async = stand_in, True, False
    harness.replace_step_functions(engine, replaced)
    return stand_in
