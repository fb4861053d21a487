"""Who a form's command is recorded under. Where nobody signs in, the browser remembers what was typed."""

from collections.abc import Mapping
from urllib.parse import quote, unquote

from fastapi import Request

from fsm_engine.web.callers import Caller

COOKIE = "fsm_actor"


def of_form(caller: Caller, form: Mapping[str, str]) -> str | None:
    return caller.name or form.get("actor", "").strip() or None


def remembered(request: Request) -> str:
    return unquote(request.cookies.get(COOKIE, ""))


def as_cookie(form: Mapping[str, str]) -> str:
    return quote(form.get("actor", "").strip()[:255])
