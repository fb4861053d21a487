"""OpenTelemetry spans. Until the host has set up an SDK, nothing here is even imported."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from fsm_engine.errors import InvalidInput
from fsm_engine.support.masking import masked_head, masked_traceback

if TYPE_CHECKING:
    from opentelemetry.trace import Span


def is_on() -> bool:
    if "opentelemetry.trace" not in sys.modules:
        return False
    import opentelemetry.trace as api

    return type(api.get_tracer_provider()) not in (api.ProxyTracerProvider, api.NoOpTracerProvider)


def present() -> str | None:
    """The current span, as a W3C `traceparent`."""
    if not is_on():
        return None
    carrier: dict[str, str] = {}
    _propagator().inject(carrier)
    return carrier.get("traceparent")


def span(name: str, parent: str | None, **attributes: Any) -> AbstractContextManager[object]:
    """Under `parent`, with a link to the current span; or with no `parent`, under the current span."""
    return _Current(_begin(name, parent, attributes), ends=True) if is_on() else nullcontext()


def traced(call: Callable[[], Any], name: str, parent: str | None, **attributes: Any) -> Callable[[], Any]:
    """If `call` returns an awaitable, the span lasts until that is done."""

    async def await_in(span: Span, awaitable: Awaitable[Any]) -> Any:
        with _Current(span, ends=True):
            return await awaitable

    def call_in_span() -> Any:
        span, value = _begin(name, parent, attributes), None
        try:
            with _Current(span, ends=False):
                value = call()
        finally:
            if not inspect.isawaitable(value):
                span.end()
        return await_in(span, value) if inspect.isawaitable(value) else value

    return call_in_span


def _begin(name: str, parent: str | None, attributes: dict[str, Any]) -> Span:
    import opentelemetry.trace as api

    caller = api.get_current_span().get_span_context()
    return api.get_tracer("fsm_engine").start_span(
        name,
        context=_propagator().extract({"traceparent": parent}) if parent else None,
        links=[api.Link(caller)] if parent and caller.is_valid else None,
        attributes={f"fsm.{key}": value for key, value in attributes.items()},
    )


class _Current:
    """Not a generator: `contextmanager` sets an attribute on what passes through, which a frozen error refuses."""

    def __init__(self, span: Span, *, ends: bool) -> None:
        import opentelemetry.trace as api

        self._span, self._using = span, api.use_span(span, end_on_exit=ends)

    def __enter__(self) -> None:
        self._using.__enter__()

    def __exit__(self, kind: type[BaseException] | None, error: Any, frames: object) -> None:
        if kind and issubclass(kind, Exception):
            _record(self._span, error)
        # Given the exception, OpenTelemetry would record it with the credentials in its text.
        self._using.__exit__(None, None, None)


def _record(span: Span, error: Exception) -> None:
    import opentelemetry.trace as api

    kind, message, stacktrace = type(error), "", ""
    # An exception that cannot be printed must still be the one that is raised.
    with suppress(Exception):
        # That one quotes the value, for the caller who gave it.
        if not isinstance(error, InvalidInput):
            message = masked_head(str(error))
            stacktrace = masked_traceback(error)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    span.add_event(
        "exception", {"exception.type": name, "exception.message": message, "exception.stacktrace": stacktrace}
    )
    span.set_status(api.Status(api.StatusCode.ERROR, f"{kind.__name__}: {message}"))


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
