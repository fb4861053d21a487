"""OpenTelemetry spans. Until the host has set up an SDK, nothing here is even imported."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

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


def _current(span: Span, *, ends: bool) -> AbstractContextManager[object]:
    import opentelemetry.trace as api

    return api.use_span(span, end_on_exit=ends)


def _propagator() -> Any:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    return TraceContextTextMapPropagator()
