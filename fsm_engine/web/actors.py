"""Who a command is recorded under, and with which roles.

Only where nobody signs in may a request say so itself. The browser then remembers what was typed.
"""

from collections.abc import Collection, Mapping
from urllib.parse import quote, unquote

from fastapi import Request

from fsm_engine.errors import InvalidInput
from fsm_engine.web.callers import Caller

COOKIES = {"actor": "fsm_actor", "roles": "fsm_roles"}
"""By the field that each remembers."""


def named(caller: Caller, actor: str | None, place: str) -> str | None:
    if caller.name and actor not in (None, caller.name):
        hint = "; use `note` instead" if place == "body" else ""
        raise InvalidInput(f"{place}.actor: the actor is {caller.name!r}, who is signed in{hint}")
    return caller.name or actor


def vouched(caller: Caller, roles: Collection[str] | None, place: str) -> Collection[str]:
    if caller.name and roles and {*roles} != caller.roles:
        raise InvalidInput(f"{place}: {caller.name!r} is signed in, and has only the roles that come with that")
    return caller.roles if caller.name else roles or ()


def of_form(caller: Caller, form: Mapping[str, str]) -> str | None:
    return caller.name or form.get("actor", "").strip() or None


def roles_of_form(caller: Caller, form: Mapping[str, str]) -> Collection[str]:
    """They are typed with commas between them."""
    return caller.roles if caller.name else [*filter(None, map(str.strip, form.get("roles", "").split(",")))]


def remembered(request: Request) -> dict[str, str]:
    """As a form would have them."""
    return {field: unquote(request.cookies.get(cookie, "")) for field, cookie in COOKIES.items()}


def as_cookie(form: Mapping[str, str], field: str) -> str:
    return quote(form.get(field, "").strip()[:255])
