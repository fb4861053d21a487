"""Serving the app from a thread, which leaves the main one and its signals to the worker or the watchdog."""

import ipaddress
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from fsm_engine.errors import InvalidInput
from fsm_engine.web import tokens

_GRACE_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    named = tokens.from_environment()
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        if not ipaddress.ip_address(address[0]).is_loopback:
            tokens.refuse_short(named, host)
            if not named:
                raise InvalidInput(
                    f"with no FSM_TOKENS set, anyone who can reach {host} could command every instance; "
                    "set FSM_TOKENS=name:secret, or serve on 127.0.0.1"
                )
        listener = socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        raise InvalidInput(f"cannot listen on {host!r}, port {port}: {error}") from None
    # Connections inherit this. Without it, a body waits for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(app: ASGIApp, listener: socket.socket) -> Iterator[str]:
    """Gives the URL."""
    # No access log: someone will put a token in a URL by mistake.
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="fsm-monitor", daemon=True)
    host, port = listener.getsockname()[:2]
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        server.should_exit = True
        thread.join()
