"""The callers that $FSM_TOKENS names, and the cookies that stand for them. No message quotes a secret."""

import hashlib
import hmac
import os
import re
from dataclasses import dataclass, field

from itsdangerous import URLSafeTimedSerializer
from itsdangerous.exc import BadData

from fsm_engine.errors import InvalidInput
from fsm_engine.support.text import is_printable

COOKIE, COOKIE_SECONDS = "fsm_monitor", 7 * 86_400
SHORTEST_SECRET = 16
_ENTRY = re.compile(r"(?P<name>[^:]{1,255}?)\s*:\s*(?P<secret>[!-9;-~]+)\s*(?P<read>:\s*read)?", re.IGNORECASE)


@dataclass(frozen=True)
class Caller:
    name: str | None
    """None where nobody has to say who they are."""
    may_write: bool = True


@dataclass(frozen=True)
class Token:
    caller: Caller
    secret: str = field(repr=False)

    @property
    def is_short(self) -> bool:
        """Then it is good on this machine only."""
        return len(self.secret) < SHORTEST_SECRET

    def cookie(self) -> str:
        return self._signer.dumps(self.caller.name)

    def has_signed(self, cookie: str) -> bool:
        try:
            return bool(self._signer.loads(cookie, max_age=COOKIE_SECONDS) == self.caller.name)
        except BadData:
            return False

    @property
    def _signer(self) -> URLSafeTimedSerializer:
        """Keyed by the secret, so that every server accepts the cookie until the token is withdrawn."""
        return URLSafeTimedSerializer(self.secret, COOKIE, signer_kwargs={"digest_method": hashlib.sha256})


def from_environment() -> list[Token]:
    entries = [entry.strip() for entry in re.split("[,\n]", os.environ.get("FSM_TOKENS", "")) if entry.strip()]
    tokens: list[Token] = []
    for number, entry in enumerate(entries, 1):
        parts = _ENTRY.fullmatch(entry)
        # With its name or its secret forgotten, an entry would give every right to the secret "read".
        if not (parts and is_printable(parts["name"])) or parts["secret"].lower() == "read":
            raise InvalidInput(
                f"FSM_TOKENS, entry {number}: write name:secret or name:secret:read, with commas between "
                "entries; a secret is ASCII, with no space, colon or comma"
            )
        if with_secret(tokens, parts["secret"]):
            raise InvalidInput(f"FSM_TOKENS, entry {number}: an earlier entry has the same secret")
        tokens.append(Token(Caller(parts["name"], may_write=not parts["read"]), parts["secret"]))
    return tokens


def refuse_short(tokens: list[Token], host: str) -> None:
    """`host` is how other machines reach the server."""
    for number, token in enumerate(tokens, 1):
        if token.is_short:
            raise InvalidInput(
                f"FSM_TOKENS, entry {number}: anyone who can reach {host} could guess a secret of fewer than "
                f"{SHORTEST_SECRET} characters; make one with `openssl rand -hex 24`"
            )


def with_secret(tokens: list[Token], secret: str) -> Token | None:
    given = secret.strip().encode(errors="replace")
    return next((token for token in tokens if hmac.compare_digest(token.secret.encode(), given)), None)
