"""Addresses of the Monitor's pages, for its own links and for notifications."""

import os
from urllib.parse import quote, urlencode

from fsm_engine.models import ABOUT_EFFECTS, AlertKind

DOTS_MARK = "\t"
"""A browser would take the name `.` or `..` for a move in the path, so it gets this ending, which no name has."""


def public_url() -> str:
    return os.environ.get("FSM_PUBLIC_URL", "").strip().rstrip("/")


def with_query(path: str, /, **parameters: object) -> str:
    given = {name: value for name, value in parameters.items() if value not in (None, "", [])}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def instance(id: str) -> str:
    return f"/instances/{_segment(id)}"


def process(name: str) -> str:
    return f"/processes/{_segment(name)}"


def cause(process: str, state: str, kind: str, error: str | None) -> str:
    """The instances that have an open alert of one cause."""
    if kind in (*ABOUT_EFFECTS, AlertKind.MISSED_TICK):
        # They have moved on from that state, have ended, or were never started.
        return with_query("/alerts", process=process, state=state, kind=kind)
    return with_query(
        "/instances", process=process, state=state, alert=kind, error=error if kind == "error" else None
    )


def _segment(name: str) -> str:
    return quote(name + DOTS_MARK if name in (".", "..") else name, safe="")
