"""Where notifications go: apprise URLs, callables, or the log."""

import asyncio
import hashlib
import inspect
import logging
import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fsm_engine.errors import InvalidInput
from fsm_engine.models import Notification
from fsm_engine.watchdog.services import Service

log = logging.getLogger("fsm_engine.watchdog")

Destination = str | Callable[[Notification], object]

# A comma parts two URLs, but also two addresses within one.
_BETWEEN_URLS = re.compile(r"[\s,]*\s[\s,]*|[,;]+(?=\w+://)")


@dataclass(frozen=True)
class Sink:
    key: str
    """The same in every process that has this sink, so that they share its deliveries."""
    name: str
    send: Callable[[Notification], object] = field(repr=False)


def _log(notification: Notification) -> None:
    log.log(logging.INFO if notification.resolved else logging.WARNING, "%s", notification.text)


LOG = Sink("log", "the log", _log)


def sinks_for(given: Destination | Iterable[Destination] | None) -> list[Sink]:
    """Raises InvalidInput, which names a bad URL by its position and never shows it."""
    where = "FSM_NOTIFY" if given is None else "notify"
    if given is None or isinstance(given, str):
        given = _BETWEEN_URLS.split((os.environ.get(where, "") if given is None else given).rstrip(","))
    destinations = [each for each in (given if isinstance(given, Iterable) else [given]) if each != ""]
    sinks, seen = [], Counter[str]()
    for position, destination in enumerate(destinations, 1):
        if isinstance(destination, str):
            identity, name = destination, f"sink {position} ({_scheme(destination)})"
            send: Callable[[Notification], object] = Service(destination, f"{where}: {name}").send
        elif callable(destination):
            function = destination.func if isinstance(destination, partial) else destination
            named: Any = function if hasattr(function, "__qualname__") else type(function)
            identity, name = f"{named.__module__}.{named.__qualname__}", f"sink {position} ({named.__qualname__})"
            send = partial(_call, destination)
        else:
            raise InvalidInput(f"{where}: sink {position} is neither an apprise URL nor a callable")
        seen[identity] += 1
        sinks.append(Sink(hashlib.sha256(f"{seen[identity]} {identity}".encode()).hexdigest(), name, send))
    return sinks or [LOG]


def _scheme(url: str) -> str:
    scheme = re.match(r"[A-Za-z][\w+.-]{0,20}://", url)
    return scheme[0] if scheme else "no scheme"


def _call(function: Callable[[Notification], object], notification: Notification) -> None:
    result = function(notification)
    if inspect.isawaitable(result):
        asyncio.run(_awaited(result))


async def _awaited(result: Awaitable[object]) -> None:
    await result
