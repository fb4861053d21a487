"""Keys, and the text that they make.

Sealed text is the mark, the id of its key, and in base64 a nonce and the output of AES-256-GCM. The uid of its
instance is the associated data, so it opens for no other.
"""

import base64
import hmac
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from itertools import count

import msgspec

from fsm_engine.errors import InvalidInput, StorageError
from fsm_engine.store.db.vault import MARK
from fsm_engine.support.unique import unique_bytes
from fsm_engine.values import Undecodable

KEY_BYTES = 32
PREFIX_LENGTH = 9
# One key may seal only 2**32 texts under random nonces of 12 bytes. A thirteenth chooses among 256 derived keys.
_NONCE_BYTES = 13
_COUNTED_BYTES = 6
_COUNTS = 256**_COUNTED_BYTES
_MAKE_ONE = "make one with `openssl rand -base64 32`"


class Key:
    def __init__(self, secret: bytes) -> None:
        try:
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM
        except ImportError as missing:
            raise StorageError(
                "keys need the `encryption` extra of fsm-engine, which brings cryptography"
            ) from missing
        self.id = hmac.digest(secret, b"id", "sha256").hex()[: PREFIX_LENGTH - len(MARK)]
        """It tells nothing of the key."""
        self.prefix = MARK + self.id
        self._cipher = cache(lambda number: AESGCM(hmac.digest(secret, b"seal %d" % number, "sha256")))
        self._unreadable = (InvalidTag, msgspec.ValidationError, ValueError, IndexError)

    def seal(self, text: str, owner: int) -> str:
        return self.sealer()(text, owner)

    def sealer(self) -> Callable[[str, int], str]:
        """For one batch. Its nonces count up from a random one, since making each would take longer than AES."""
        first = unique_bytes(_NONCE_BYTES)
        prefix, encrypt = self.prefix, self._cipher(first[0]).encrypt
        head, numbers = first[:-_COUNTED_BYTES], count(int.from_bytes(first[-_COUNTED_BYTES:]))

        def seal(text: str, owner: int) -> str:
            nonce = head + (next(numbers) % _COUNTS).to_bytes(_COUNTED_BYTES)
            return f"{prefix}{msgspec.to_builtins(nonce + encrypt(nonce[1:], text.encode(), b'%d' % owner))}"

        return seal

    def open(self, stored: str, owner: int) -> str:
        try:
            raw = msgspec.convert(stored[PREFIX_LENGTH:], bytes)
            return self._cipher(raw[0]).decrypt(raw[1:_NONCE_BYTES], raw[_NONCE_BYTES:], b"%d" % owner).decode()
        except self._unreadable:
            raise Undecodable("its encrypted text has been changed, or is another instance's") from None


def read_keys(given: object) -> list[Key]:
    """With None, those in the environment. No error quotes any part of one."""
    what = "FSM_ENCRYPTION_KEYS" if given is None else "keys"
    given = os.environ.get("FSM_ENCRYPTION_KEYS", "") if given is None else given
    if isinstance(given, str | bytes):
        given = re.findall(r"[^\s,]+", _as_text(given))
    # A set has no first.
    if not isinstance(given, Iterable) or isinstance(given, set | frozenset):
        raise InvalidInput(f"{what} must be a list, with the key that writes first")
    keys = [Key(_secret(each, f"{what}: key {number}")) for number, each in enumerate(given, 1)]
    return list({key.id: key for key in keys}.values())


def _as_text(given: str | bytes) -> str:
    return given.decode("latin-1") if isinstance(given, bytes) else given


def _secret(given: object, what: str) -> bytes:
    secret = None
    if isinstance(given, str | bytes):
        with suppress(ValueError):
            text = _as_text(given).strip().rstrip("=")
            secret = base64.b64decode(text + "=" * (-len(text) % 4), altchars=b"-_", validate=True)
    if secret is None:
        raise InvalidInput(f"{what} is not base64 text; {_MAKE_ONE}")
    if len(secret) != KEY_BYTES:
        raise InvalidInput(f"{what} has {len(secret)} bytes, and must have {KEY_BYTES}; {_MAKE_ONE}")
    return secret
