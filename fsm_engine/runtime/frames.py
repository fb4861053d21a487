"""The frames that were read last. Thousands of branches share one, and it never changes."""

import threading

from cachetools import LRUCache

from fsm_engine.errors import StorageError
from fsm_engine.limits import MIB
from fsm_engine.store.branches import branches
from fsm_engine.store.db.database import Transaction
from fsm_engine.values import Value, decode

_CHARACTERS = 32 * MIB
_OVERHEAD = 1_000


class Frames:
    def __init__(self) -> None:
        self._recent: LRUCache[str, tuple[Value, int]] = LRUCache(_CHARACTERS, getsizeof=lambda entry: entry[1])
        self._lock = threading.Lock()

    def read(self, transaction: Transaction, uid: int, digest: str) -> Value:
        with self._lock:
            entry = self._recent.get(digest)
        if entry is None:
            text = branches.frame(transaction, uid, digest)
            if text is None:
                raise StorageError("what a branch inherits from its parent is not stored")
            # However large, a frame leaves room for the others of its join.
            entry = decode(text), min(len(text) + _OVERHEAD, _CHARACTERS // 4)
            with self._lock:
                self._recent[digest] = entry
        return entry[0]
