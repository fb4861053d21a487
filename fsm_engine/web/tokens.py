"""The callers that $FSM_TOKENS names, and the cookies that stand for them. No message quotes a secret."""

import hashlib
import hmac
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field

from itsdangerous import URLSafeTimedSerializer
from itsdangerous.exc import BadData

from fsm_engine.errors import InvalidInput
from fsm_engine.support.text import is_printable, valid_name
from fsm_engine.web.callers import RIGHTS, Caller, valid_step

COOKIE, COOKIE_SECONDS = "fsm_monitor", 7 * 86_400
SHORTEST_SECRET = 16
_ENTRY = re.compile(r"(?P<name>[^:]{1,255}?)\s*:\s*(?P<secret>[!-9;-~]+)\s*(:(?P<list>[^:]*))?")
_KEYWORDS = {"role": "roles", "process": "processes", "step": "steps"}
_RUNS_ON = re.compile(rf"\b({'|'.join(_KEYWORDS)})\s*=", re.IGNORECASE)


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
        try:
            token = _token(entry)
            if with_secret(tokens, token.secret):
                raise InvalidInput("an earlier entry has the same secret")
        except InvalidInput as error:
            raise InvalidInput(f"FSM_TOKENS, entry {number}: {error}") from None
        tokens.append(token)
    return tokens


def _token(entry: str) -> Token:
    parts = _ENTRY.fullmatch(entry)
    # With its name or its secret forgotten, an entry would give every right to a secret such as "read".
    if not (parts and is_printable(parts["name"])) or any(map(_meaning, re.split("[+;|&/]", parts["secret"]))):
        raise InvalidInput(
            "write name:secret, or name:secret:list with a list such as read or start+signal+process=order, and "
            "commas between entries; a secret is ASCII, with no space, colon or comma"
        )
    listed = {} if parts["list"] is None else _listed(parts["list"])
    return Token(Caller(parts["name"], **listed), parts["secret"])


def _listed(text: str) -> dict[str, list[str]]:
    """The arguments of `Caller`. A part is named by its number, since it may be a misplaced secret."""
    if not text.strip():
        raise InvalidInput("its list is empty; name a right or a role, or drop the last colon to give every right")
    listed: dict[str, list[str]] = {}
    for number, part in enumerate(text.split("+"), 1):
        if (meaning := _meaning(part)) is None:
            known = ", ".join([*RIGHTS, *(f"{keyword}=NAME" for keyword in _KEYWORDS)])
            raise InvalidInput(f"part {number} of its list is none of: {known}")
        if not _is_valid(*meaning):
            raise InvalidInput(f"part {number} of its list needs a valid name after its =")
        listed.setdefault(meaning[0], []).append(meaning[1])
    return listed


def _meaning(part: str) -> tuple[str, str] | None:
    """The argument of `Caller` that it belongs to, and its value."""
    word, equals, name = part.partition("=")
    word = word.strip().lower()
    if equals:
        return (_KEYWORDS[word], name.strip()) if word in _KEYWORDS else None
    return ("rights", word) if word in RIGHTS else None


def _is_valid(argument: str, name: str) -> bool:
    with suppress(ValueError):
        checked = (
            valid_name(name) if argument == "processes" else valid_step(name) if argument == "steps" else name
        )
        # After a forgotten +, a narrowing would pass for the rest of a name.
        return bool(checked) and is_printable(checked) and not _RUNS_ON.search(checked)
    return False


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
