"""The servers that commands start: the Monitor, and a worker's metrics."""

from __future__ import annotations

import logging
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from fsm_engine.cli.output import say
from fsm_engine.errors import InvalidInput
from fsm_engine.support.text import did_you_mean

if TYPE_CHECKING:
    from fsm_engine.engine import Engine
    from fsm_engine.web.callers import Caller

log = logging.getLogger("fsm_engine")

LOOPBACK, DEFAULT_PORT = "127.0.0.1", 8000
Port = Annotated[
    int, typer.Option("--port", metavar="PORT", min=0, max=65535, help="The Monitor's. 0 takes a free one.")
]


def listening(host: str, port: int) -> socket.socket:
    from fsm_engine.web import require_the_extra

    require_the_extra()
    from fsm_engine.web.server import listen

    return listen(host, port)


def run_monitor(
    engine: Engine,
    listener: socket.socket,
    host: str,
    *,
    with_worker: bool,
    when_up: Callable[[str], object] = lambda url: None,
) -> None:
    """Until SIGTERM or Ctrl-C."""
    from fsm_engine import admin
    from fsm_engine.web import create_app
    from fsm_engine.web.server import serving, under_public_prefix

    app = create_app(engine, allowed_hosts=[host])
    for token in app.state.authenticator.tokens:
        _warn_of_unknown_processes(engine, token.caller)
    with serving(under_public_prefix(app), listener) as url:
        say(f"The Monitor is at {url}; Ctrl-C stops it.")
        when_up(url)
        try:
            if with_worker:
                engine.worker().run()
            else:
                admin.running.serve_until_signalled(engine)
        finally:
            # Or the claims that wait would hold up the server's end.
            app.state.long_polls.is_closing = True


def _warn_of_unknown_processes(engine: Engine, caller: Caller) -> None:
    if not caller.processes:
        return
    known = engine.processes()
    for name in sorted(caller.processes - {*known}):
        hint = did_you_mean(name, known)
        log.warning("the token of %r names the process %r, which is not stored yet%s", caller.name, name, hint)


@contextmanager
def serving_metrics(engine: Engine, host: str, port: int) -> Iterator[None]:
    from prometheus_client import start_http_server

    from fsm_engine.metrics import registry_of

    try:
        server, _ = start_http_server(port, host, registry_of(engine))
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"cannot serve metrics on {host!r}, port {port}: {error}") from None
    log.info("serving /metrics on %s, port %d", host, server.server_port)
    with server:
        try:
            yield
        finally:
            server.shutdown()
