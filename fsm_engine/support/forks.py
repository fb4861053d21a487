"""Living through `os.fork`, as under a pre-fork server: a child shares no connection, lock or token."""

import os
import threading
from weakref import WeakSet

_LONGEST_WAIT_SECONDS = 5


class ForkAware:
    def __init__(self) -> None:
        with _lock:
            _living.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork_in_parent(self) -> None:
        pass

    def after_fork_in_child(self) -> None:
        pass


class Gate:
    """A context manager around each use of something that must be out of use during a fork."""

    def __init__(self) -> None:
        self.is_shut = False
        self._users = 0
        self._changed = threading.Condition(threading.Lock())

    def __enter__(self) -> None:
        with self._changed:
            while self.is_shut:
                self._changed.wait()
            self._users += 1

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._users -= 1
            if self.is_shut:
                self._changed.notify_all()

    def shut(self) -> bool:
        """Whether all users left in time."""
        with self._changed:
            self.is_shut = True
            return self._changed.wait_for(lambda: not self._users, _LONGEST_WAIT_SECONDS)

    def open(self) -> None:
        with self._changed:
            self.is_shut = False
            self._changed.notify_all()


_living: WeakSet[ForkAware] = WeakSet()
_forking: list[ForkAware] = []
_lock = threading.Lock()


def _before() -> None:
    _lock.acquire()
    _forking.extend(_living)
    for each in _forking:
        each.before_fork()


def _after(*, in_child: bool) -> None:
    forked = _forking[:]
    _forking.clear()
    try:
        for each in forked:
            (each.after_fork_in_child if in_child else each.after_fork_in_parent)()
    finally:
        _lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before,
        after_in_parent=lambda: _after(in_child=False),
        after_in_child=lambda: _after(in_child=True),
    )
