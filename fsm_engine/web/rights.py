"""What each route asks of its caller. A route that does not say is refused to everyone."""

from collections.abc import Callable
from enum import Enum, auto
from typing import Any, TypeVar

from fastapi import HTTPException, Request

from fsm_engine.web.callers import RIGHTS, Caller

Route = TypeVar("Route", bound=Callable[..., Any])

_ROLE = "role"


class Open(Enum):
    """The routes that ask nobody who they are."""

    TO_ALL = auto()
    """Under any host name too."""
    TO_STRANGERS = auto()


_DECLARED: dict[object, Open | tuple[str, ...]] = {}


def needs(first: str, *others: str) -> Callable[[Route], Route]:
    """Any one of them will do. Each is a right, "role" for any role at all, or several of those joined by +."""
    if unknown := {word for each in (first, *others) for word in each.split("+")} - {*RIGHTS, _ROLE}:
        raise ValueError(f"there is no right {min(unknown)!r}")
    return _declaring((first, *others))


def is_open(to: Open) -> Callable[[Route], Route]:
    return _declaring(to)


def _declaring(need: Open | tuple[str, ...]) -> Callable[[Route], Route]:
    def declare(route: Route) -> Route:
        if route in _DECLARED:
            raise ValueError(f"{route.__name__} has already said what it needs")
        _DECLARED[route] = need
        return route

    return declare


def declared(request: Request) -> Open | tuple[str, ...]:
    if (need := _DECLARED.get(request.scope["endpoint"])) is None:
        raise HTTPException(403, "this route has not declared the right that it needs")
    return need


def require(caller: Caller, *ways: str, to: str = "this") -> None:
    """As `needs`, for what depends on a request's body."""
    held = caller.rights | ({_ROLE} if caller.roles else set())
    if not any({*way.split("+")} <= held for way in ways):
        wanted = " or ".join("a role" if way == _ROLE else f"`{way}`" for way in ways)
        raise HTTPException(403, f"{to} needs {wanted}, and {caller.name!r} has {in_words(caller)}")


def has_only_the_inbox(caller: Caller) -> bool:
    """Of the Monitor's pages."""
    return bool(caller.roles) and not caller.may("read")


def in_words(caller: Caller) -> str:
    """As a token's list would have it."""
    named = {"role": caller.roles, "process": caller.processes, "step": caller.steps}
    rights = caller.rights & {"work", "operate"} if caller.may("operate") else caller.rights
    parts = [right for right in RIGHTS if right in rights]
    parts += [f"{keyword}={name}" for keyword, names in named.items() for name in sorted(names or ())]
    return "+".join(parts) or "no right"
