"""Where notifications go: apprise URLs, callables, or the log."""

import asyncio
import hashlib
import inspect
import logging
import os
import re
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fsm_engine.errors import InvalidInput
from fsm_engine.models import Notification

log = logging.getLogger("fsm_engine.watchdog")

Destination = str | Callable[[Notification], object]

# These write whole URLs, or their paths, to the log, and a sink's URL is its secret.
_INDISCREET_PACKAGES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")
_is_handling_secret = ContextVar("fsm_is_handling_secret", default=False)

# A comma parts two URLs, but also two addresses within one.
_BETWEEN_URLS = re.compile(r"[\s,]*\s[\s,]*|[,;]+(?=\w+://)")
# Apprise would take the path, which is often the secret, for the host's name.
_HOSTLESS_WEBHOOK = re.compile(r"(json|form|xml)s?:///", re.IGNORECASE)
# Chat services find mentions even in plain text. Mail and bare webhooks do not, and get the text as it is.
_VERBATIM_SCHEMES = re.compile(r"(mailto|json|form|xml)s?://", re.IGNORECASE)
_MENTION = re.compile(r"(?<!\w)@|@(?=everyone|here)|<(?=[!#]|\w+:)")
_ZERO_WIDTH_SPACE = "\u200b"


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
        given = _BETWEEN_URLS.split((os.environ.get(where, "") if given is None else given).rstrip(","))
    destinations = [each for each in (given if isinstance(given, Iterable) else [given]) if each != ""]
    sinks, seen = [], Counter[str]()
    for position, destination in enumerate(destinations, 1):
        if isinstance(destination, str):
            identity, name = destination, f"sink {position} ({_scheme(destination)})"
            client = _apprise(destination, f"{where}: {name}")
            send = partial(_notify, client, is_verbatim=bool(_VERBATIM_SCHEMES.match(destination)))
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


def _apprise(url: str, name: str) -> Any:
    import apprise

    # With a timeout it would send from its thread pool, which outlives neither a fork nor the main thread.
    client = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
    # A parser's exception quotes the URL, so it must not even become the context of ours.
    with _discretion(), suppress(Exception):
        if url.strip().isprintable() and not _HOSTLESS_WEBHOOK.match(url) and client.add([url]):
            return client
    raise InvalidInput(
        f"{name} is not a URL that apprise can use: its scheme is unknown, or a part is missing or malformed."
        " Examples: slack://A/B/C, mailtos://user:password@example.com, jsons://example.com/hook"
    )


def _notify(client: Any, notification: Notification, *, is_verbatim: bool) -> None:
    text = notification.text if is_verbatim else _MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", notification.text)
    title, _, body = text.partition("\n")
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
    # Each by itself, because a logger's filter does not apply to those below it.
    for name, logger in logging.root.manager.loggerDict.copy().items():
        if isinstance(logger, logging.Logger) and name.partition(".")[0] in _INDISCREET_PACKAGES:
            logger.addFilter(_is_discreet)
    token = _is_handling_secret.set(True)
    try:
        yield
    finally:
        _is_handling_secret.reset(token)
