"""Serving the app from a thread, which leaves the main one and its signals to the worker or the watchdog."""

import ipaddress
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import quote, unquote, urlsplit

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

from fsm_engine.errors import InvalidInput
from fsm_engine.support import links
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


def under_public_prefix(app: ASGIApp) -> ASGIApp:
    """That of $FSM_PUBLIC_URL. A proxy may pass it on or strip it, so a path is served with it and without."""
    prefix = unquote(urlsplit(links.public_url()).path)

    async def prefixed(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            path, raw = scope["path"], scope["raw_path"]
            if path == prefix:
                path, raw = f"{path}/", raw + b"/"
            elif not path.startswith(f"{prefix}/"):
                path, raw = prefix + path, quote(prefix).encode() + raw
            scope = {**scope, "root_path": prefix, "path": path, "raw_path": raw}
        await app(scope, receive, send)

    return prefixed if prefix else app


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
