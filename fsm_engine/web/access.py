"""Who is let in: by the host they name, the page they come from, and who they are."""

import inspect
import ipaddress
import os
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Literal
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool

from fsm_engine.support import links
from fsm_engine.web import rights, tokens
from fsm_engine.web.callers import Caller, nameless
from fsm_engine.web.guesses import Address, Guesses
from fsm_engine.web.rights import Open

Identity = Caller | str | tuple[str, Literal["read"]] | None
Authenticate = Callable[[Request], Identity | Awaitable[Identity]]

_SEND_A_TOKEN = (
    "send a valid token as `Authorization: Bearer`; "
    f"from another machine, its secret must have {tokens.SHORTEST_SECRET} characters or more"
)
_READS = ("GET", "HEAD")
_OF_PROXIES = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")


class Authenticator:
    def __init__(self, authenticate: Authenticate | None, allowed_hosts: Iterable[str]) -> None:
        self._authenticate = authenticate
        self.tokens = [] if authenticate else tokens.from_environment()
        self._asks_who = bool(authenticate or self.tokens)
        self._public = urlsplit(links.public_url())
        listed = re.split(r"[,\s]+", os.environ.get("FSM_ALLOWED_HOSTS", ""))
        self._hosts = {_host_name(each) for each in ("localhost", self._public.netloc, *listed, *allowed_hosts)}
        self._hosts.discard("")
        if public := sorted(host for host in self._hosts if not _is_loopback(host)):
            tokens.refuse_short(self.tokens, public[0])
        self._guesses = Guesses()

    def check_host(self, request: Request) -> None:
        """Else a foreign site could point its own name at this address, and read the answers."""
        host = _host_name(request.headers.get("host", ""))
        own_address, _ = request.scope.get("server") or (None, None)
        address = _address(host)
        if not (
            {host, "*"} & {*self._hosts, own_address} or (address and (address.is_loopback or self._asks_who))
        ):
            raise HTTPException(
                400, f"the host {host!r:.100} is not allowed; name it in FSM_PUBLIC_URL or FSM_ALLOWED_HOSTS"
            )

    def check_site(self, request: Request) -> None:
        """A browser says where a request comes from, and a page cannot alter that."""
        if request.method in _READS:
            return
        headers = request.headers
        if "sec-fetch-site" in headers:
            is_ours = headers["sec-fetch-site"] == "same-origin"
        elif "origin" in headers:
            origin = headers["origin"].partition("://")[2].lower()
            is_ours = bool(origin) and origin in (headers["host"].lower(), self._public.netloc.lower())
        else:
            is_ours = tokens.COOKIE not in request.cookies or "authorization" in headers
        if not is_ours:
            raise HTTPException(403, "the request did not come from one of the Monitor's own pages")

    async def identify(self, request: Request) -> Caller:
        if self._authenticate:
            caller = await _ask(self._authenticate, request)
        elif self.tokens:
            token = await self._token_of(request)
            caller = token.caller if token else None
        elif _is_local(request):
            caller = nameless()
        else:
            raise HTTPException(403, "with no FSM_TOKENS set, only this machine is served, and through no proxy")
        if caller is None:
            how = _SEND_A_TOKEN if self.tokens else "sign in first"
            raise HTTPException(401, how, {"WWW-Authenticate": "Bearer"})
        return caller

    async def token_with(self, request: Request, secret: str) -> tokens.Token | None:
        return await self._answer(request, secret, tokens.with_secret(self.tokens, secret))

    async def _token_of(self, request: Request) -> tokens.Token | None:
        scheme, _, secret = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return await self.token_with(request, secret)
        # A cookie is a guess too, since anyone can sign one with a secret that they want to try.
        cookie = request.cookies.get(tokens.COOKIE, "")
        signer = next((token for token in self.tokens if token.has_signed(cookie)), None)
        return await self._answer(request, cookie, signer)

    async def _answer(self, request: Request, given: str, token: tokens.Token | None) -> tokens.Token | None:
        # In a host's server we never learn the address that it listens on, so each request is judged by itself.
        if token and token.is_short and not _is_local(request):
            token = None
        if given:
            await self._guesses.await_turn(_peer(request), given, token)
        return token

    def is_secure(self, request: Request) -> bool:
        """TLS may have ended at a proxy."""
        is_public = request.headers["host"].lower() == self._public.netloc.lower()
        return request.scope["scheme"] == "https" or (is_public and self._public.scheme == "https")


def authenticator_of(request: Request) -> Authenticator:
    authenticator: Authenticator = request.app.state.authenticator
    return authenticator


async def admit(request: Request) -> None:
    """It comes first on every route."""
    need, authenticator = rights.declared(request), authenticator_of(request)
    if need is not Open.TO_ALL:
        authenticator.check_host(request)
        authenticator.check_site(request)
    if not isinstance(need, Open):
        request.state.fsm_caller = await authenticator.identify(request)
        rights.require(request.state.fsm_caller, *need)


async def _ask(authenticate: Authenticate, request: Request) -> Caller | None:
    answer = await run_in_threadpool(authenticate, request)
    match await answer if inspect.isawaitable(answer) else answer:
        case None | False | "":
            return None
        case Caller() as caller:
            return caller
        case str(name):
            return Caller(name)
        case (str(name), "read"):
            return Caller(name, rights="read")
    raise TypeError("`authenticate` must return a Caller, a name, (name, 'read') or None")


def _is_local(request: Request) -> bool:
    """A peer with no IP address is on a Unix socket, or in this process."""
    peer = _peer(request)
    return (peer is None or peer.is_loopback) and not any(name in request.headers for name in _OF_PROXIES)


def _peer(request: Request) -> Address:
    return _address(request.client.host) if request.client else None


def _is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _host_name(netloc: str) -> str:
    return re.sub(r":\d*$", "", netloc.strip()).strip("[]").lower()


def _address(text: str) -> Address:
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
