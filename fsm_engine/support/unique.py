"""Bytes that nobody can guess, and that no other call gives in any process.

`secrets` would give up Python's lock to ask the system. A busy worker would then take it, and the start that needs
them would wait for a whole round.
"""

import itertools
import os
import secrets
import time
from hashlib import blake2b

_KEY = secrets.token_bytes(32)
_count = itertools.count()


def unique_bytes(size: int) -> bytes:
    # A forked or restored copy of this process has the same key and count, but another id or time.
    occasion = b"%d %d %d" % (next(_count), os.getpid(), time.time_ns())
    return blake2b(occasion, key=_KEY, digest_size=size).digest()
