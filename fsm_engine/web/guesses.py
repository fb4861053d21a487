"""Slowing down those who guess at tokens.

A delay before each 401 would slow nobody: a guesser sends many at once, and takes silence for a no. So the
guesses of an address are answered in turn, the right one like the wrong ones, and with 429 while its queue is
full. What is no guess takes no turn. All of this runs on the event loop, so a wait holds no thread.
"""

import hashlib
import ipaddress
from time import monotonic

from anyio import sleep
from cachetools import LRUCache
from fastapi import HTTPException

from fsm_engine.web.tokens import Token

Address = ipaddress.IPv4Address | ipaddress.IPv6Address | None

_TURN_SECONDS, _FREE_TURNS, _LONGEST_WAIT_SECONDS = 0.25, 10, 10
_MOST_WAITING, _MOST_REMEMBERED = 1_000, 10_000
_BEYOND_GUESSING = 32


class Guesses:
    def __init__(self) -> None:
        self._busy_until = LRUCache[object, float](_MOST_REMEMBERED)
        # When each guess is answered. Apart, so that a flood of wrong ones cannot push out a right one.
        self._right = LRUCache[object, float](_MOST_REMEMBERED)
        self._wrong = LRUCache[object, float](_MOST_REMEMBERED)
        self._waiting = 0

    async def await_turn(self, address: Address, given: str, token: Token | None) -> None:
        """Call it before anything shows whether `given` stands for a token."""
        if token and len(token.secret) >= _BEYOND_GUESSING:
            return
        source = _source(address)
        answered_at = self._right if token else self._wrong
        guess = source, token or hashlib.sha256(given.encode(errors="replace")).digest()
        now = monotonic()
        turn = max(now, self._busy_until.get(source, now))
        # A repeat learns nothing new, so it shares the first one's turn, and a stale token holds up nobody.
        wait = answered_at.get(guess, turn - _FREE_TURNS * _TURN_SECONDS) - now
        if wait > _LONGEST_WAIT_SECONDS or (wait > 0 and self._waiting >= _MOST_WAITING):
            raise HTTPException(
                429,
                "too many wrong tokens have come from your address; try again in a few seconds",
                {"Retry-After": str(_LONGEST_WAIT_SECONDS)},
            )
        if guess not in answered_at:
            answered_at[guess], self._busy_until[source] = now + wait, turn + _TURN_SECONDS
        if wait > 0:
            self._waiting += 1
            try:
                await sleep(wait)
            finally:
                self._waiting -= 1


def _source(address: Address) -> object:
    """One IPv6 host has a whole /64 to choose from."""
    return address.packed[:8] if address else None
