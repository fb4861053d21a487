"""Where notifications go: apprise URLs, callables, or the log."""

import asyncio
import hashlib
import inspect
import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fsm_engine.errors import InvalidInput
from fsm_engine.models import Notification

log = logging.getLogger("fsm_engine.watchdog")

Destination = str | Callable[[Notification], object]

# These write whole URLs, or their paths, to the log, and a sink's URL is its secret.
_INDISCREET_LOGGERS = (
    "apprise",
    *(f"urllib3.{name}" for name in ("connection", "connectionpool", "poolmanager", "response", "util.retry")),
)
_is_handling_secret = ContextVar("fsm_is_handling_secret", default=False)


class Undelivered(Exception):
    """Its text is ours, and so safe to log."""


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
        # A comma parts two URLs, but also two addresses within one.
        given = re.split(r"[\s,]*\s[\s,]*|,(?=\w+://)", os.environ.get(where, "") if given is None else given)
    destinations = [each for each in (given if isinstance(given, Iterable) else [given]) if each != ""]
    sinks, seen = [], Counter[str]()
    for position, destination in enumerate(destinations, 1):
        if isinstance(destination, str):
            identity, name = destination, f"sink {position} ({_scheme(destination)})"
            send = partial(_notify, _apprise(destination, f"{where}: {name}"))
        elif callable(destination):
            named: Any = destination if hasattr(destination, "__qualname__") else type(destination)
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
    if inspect.iscoroutine(result):
        asyncio.run(result)


def _apprise(url: str, name: str) -> Any:
    import apprise

    client = apprise.Apprise()
    with _discretion():
        if not client.add([url]):
            raise InvalidInput(
                f"{name} is not a URL that apprise can use: its scheme is unknown, or a part is missing."
                " Examples: slack://A/B/C, mailtos://user:password@example.com, jsons://example.com/hook"
            )
    return client


def _notify(client: Any, notification: Notification) -> None:
    title, _, body = notification.text.partition("\n")
    with _discretion():
        # As plain text, so that apprise escapes it for a service that reads markup.
        result = client.notify(
            title=title,
            body=f"{body}\nKey: {notification.key}",
            notify_type="success" if notification.resolved else "failure",
            body_format="text",
        )
    if not result:
        raise Undelivered("it could not be reached, or refused the message")


def _is_discreet(record: logging.LogRecord) -> bool:
    return not _is_handling_secret.get()


@contextmanager
def _discretion() -> Iterator[None]:
    """Silences those loggers for this call alone, and not for the rest of the program."""
    for name in _INDISCREET_LOGGERS:
        logging.getLogger(name).addFilter(_is_discreet)
    token = _is_handling_secret.set(True)
    try:
        yield
    finally:
        _is_handling_secret.reset(token)
