"""OpenTelemetry spans. Until the host has set up an SDK, nothing here is even imported."""

from __future__ import annotations

import inspect
import sys
import traceback
from collections.abc import Awaitable, Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING, Any

from fsm_engine.support.masking import masked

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
    return _current(_begin(name, parent, attributes), ends=True) if is_on() else nullcontext()


def traced(call: Callable[[], Any], name: str, parent: str | None, **attributes: Any) -> Callable[[], Any]:
    """If `call` returns an awaitable, the span lasts until that is done."""

    async def await_in(span: Span, awaitable: Awaitable[Any]) -> Any:
        with _current(span, ends=True):
            return await awaitable

    def call_in_span() -> Any:
        span, value = _begin(name, parent, attributes), None
        try:
            with _current(span, ends=False):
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


@contextmanager
def _current(span: Span, *, ends: bool) -> Iterator[None]:
    import opentelemetry.trace as api

    # Left to itself, OpenTelemetry would record an exception with the credentials in its text.
    with api.use_span(span, end_on_exit=ends, record_exception=False, set_status_on_exception=False):
        try:
            yield
        except Exception as error:
            _record(span, error)
            raise


def _record(span: Span, error: Exception) -> None:
    import opentelemetry.trace as api

    kind, message, stacktrace = type(error), "", ""
    # An exception that cannot be printed must still be the one that is raised.
    with suppress(Exception):
        message = masked(str(error))
        stacktrace = masked("".join(traceback.format_exception(error)))
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    span.add_event(
        "exception", {"exception.type": name, "exception.message": message, "exception.stacktrace": stacktrace}
    )
    span.set_status(api.Status(api.StatusCode.ERROR, f"{kind.__name__}: {message}"))


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
