"""Sending to the service behind an apprise URL, in a form that it will take."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any

from fsm_engine.errors import InvalidInput
from fsm_engine.models import Notification
from fsm_engine.watchdog import wording
from fsm_engine.watchdog.incidents import Incidents, is_pager

# These write whole URLs, or their paths, to the log, and a sink's URL is its secret.
_INDISCREET_PACKAGES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")
_is_handling_secret = ContextVar("fsm_is_handling_secret", default=False)

# Apprise would take the path, which is often the secret, for the host's name.
_HOSTLESS_WEBHOOK = re.compile(r"(json|form|xml)s?:///", re.IGNORECASE)
# Chat services find mentions even in plain text. Mail and bare webhooks do not, and get the text as it is.
_VERBATIM_SCHEMES = re.compile(r"(mailto|json|form|xml)s?://", re.IGNORECASE)
# Every tag, and every `@` but that of a mail address.
_MENTION = re.compile(r"<(?=\S)|(?<![a-z0-9])@|@(?=everyone|here|room)|@(?![a-z][\w-]*\.\w)", re.IGNORECASE)
_ZERO_WIDTH_SPACE = "\u200b"


class Undelivered(Exception):
    """Its text is ours, and so safe to log."""


class Service:
    def __init__(self, url: str, name: str) -> None:
        from apprise import OverflowMode

        self._client = _client(url, name)
        self._plugin = plugin = self._client[0]
        self._is_verbatim = bool(_VERBATIM_SCHEMES.match(url))
        self._incidents = Incidents(plugin) if is_pager(plugin, url) else None
        self._splits = plugin.overflow_mode == OverflowMode.SPLIT
        if not self._splits:
            # For the title, and for what markup adds to a body that did fit.
            plugin.overflow_mode = OverflowMode.TRUNCATE

    def send(self, notification: Notification) -> None:
        with _discretion():
            if not self._is_taken(notification):
                raise Undelivered("it could not be reached, or refused the message")

    def _is_taken(self, notification: Notification) -> bool:
        if self._incidents:
            if notification.resolved and notification.still_open:
                # It must neither close the incident nor page anyone.
                return True
            self._incidents.turn_to(notification)
            if notification.resolved and self._incidents.has_aliases:
                return self._incidents.close_by_alias(notification.text)
        title, body = self._title_and_body(notification)
        outcome = "success" if notification.resolved else "failure"
        # As plain text, so that apprise escapes it for a service that reads markup.
        return bool(self._client.notify(title=title, body=body, notify_type=outcome, body_format="text"))

    def _title_and_body(self, notification: Notification) -> tuple[str, str]:
        text, plugin = f"{notification.text}\nKey: {notification.key}", self._plugin
        title, *lines = (text if self._is_verbatim else _MENTION.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)).split(
            "\n"
        )
        shares_its_limit = plugin.title_maxlen <= 0 or plugin.overflow_amalgamate_title
        room = plugin.body_maxlen - (len(f"{title}\r\n") if shares_its_limit else 0)
        return title, "\n".join(lines if self._splits else wording.fitted(lines, room))


def _client(url: str, name: str) -> Any:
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
