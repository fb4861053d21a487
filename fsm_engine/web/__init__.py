"""The Monitor and the HTTP API. They need the extra `web`."""

from __future__ import annotations

from collections.abc import Iterable
from importlib.util import find_spec
from typing import TYPE_CHECKING

from fsm_engine.errors import FsmError
from fsm_engine.web.callers import Caller

if TYPE_CHECKING:
    from fastapi import FastAPI

    from fsm_engine.engine import Engine
    from fsm_engine.web.access import Authenticate

__all__ = ["Caller", "create_app"]

_EXTRA = ("fastapi", "itsdangerous", "jinja2", "pygraphviz", "uvicorn")


def create_app(
    engine: Engine, *, authenticate: Authenticate | None = None, allowed_hosts: Iterable[str] = ()
) -> FastAPI:
    """An ASGI app, to serve or to mount under any prefix. It runs no worker and no watchdog.

    `authenticate(request)`, plain or async, takes the place of $FSM_TOKENS. It returns a `Caller`, a name for
    one with every right, `(name, "read")` for one who may only read, or None.
    `allowed_hosts` adds to $FSM_ALLOWED_HOSTS.
    """
    require_the_extra()
    from fsm_engine.web.app import build

    return build(engine, authenticate, [allowed_hosts] if isinstance(allowed_hosts, str) else allowed_hosts)


def require_the_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise FsmError(f"the Monitor needs {', '.join(missing)}: pip install 'fsm-engine[web]'")
