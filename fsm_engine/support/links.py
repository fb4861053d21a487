"""Addresses of the Monitor's pages, for its own links and for notifications."""

import os
from urllib.parse import quote, urlencode

from fsm_engine.models import ABOUT_NO_INSTANCE, ABOUT_THE_PAST, AlertKind

DOTS_MARK = "\t"
"""A browser would take the name `.` or `..` for a move in the path, so it gets this ending, which no name has."""
TOP = "/"
"""As a `path`: a process's own table, and no branch of it."""
NO_ERROR = "-"
"""As an `error`: the alerts that have no error type."""


def public_url() -> str:
    return os.environ.get("FSM_PUBLIC_URL", "").strip().rstrip("/")


def with_query(path: str, /, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def instance(id: str) -> str:
    return f"/instances/{_segment(id)}"


def task(instance_id: str) -> str:
    return f"/inbox/{_segment(instance_id)}"


def process(name: str) -> str:
    return f"/processes/{_segment(name)}"


def pool(name: str) -> str:
    return f"/workers#{pool_anchor(name)}"


def pool_anchor(name: str) -> str:
    return f"pool-{quote(name, safe='')}"


def erasure(instance_id: str) -> str:
    return f"/erase/{_segment(instance_id)}"


def feed(name: str) -> str:
    return f"/feeds#{feed_anchor(name)}"


def feed_anchor(name: str) -> str:
    return f"feed-{quote(name, safe='')}"


def feed_command(name: str, command: str) -> str:
    return f"/feeds/{_segment(name)}/{command}"


def cause(process: str, state: str, kind: str, error: str | None) -> str:
    """The instances that are stuck for one cause."""
    if kind == AlertKind.FEED_BEHIND:
        return "/feeds"
    if kind in (*ABOUT_THE_PAST, *ABOUT_NO_INSTANCE):
        # They have moved on from that state, have ended, or were never started.
        return alerts(process, state, kind, error)
    return with_query("/instances", process=process, state=state, stuck=kind, error=error)


def alerts(process: str, state: str, kind: str, error: str | None) -> str:
    """The open alerts of one cause."""
    none = NO_ERROR if kind in (AlertKind.ERROR, AlertKind.RETRYING) else None
    return with_query("/alerts", process=process, state=state, kind=kind, error=error or none)


def _segment(name: str) -> str:
    return quote(name + DOTS_MARK if name in (".", "..") else name, safe="")
