"""Living through `os.fork`, as under a pre-fork server: a child shares no connection, lock or token.

Ctrl-C can strike between any two lines of Python. So the one lock here is taken and released only by `with`, or by
the interpreter itself, and nothing else says that a fork is under way.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakSet

_LONGEST_WAIT_SECONDS = 5
# Unlike a plain lock, this refuses the release that follows a wait which Ctrl-C has cut short.
_forking = threading.RLock()


class ForkAware:
    def __init__(self) -> None:
        with _forking:
            _living.add(self)

    def before_fork(self) -> None:
        pass

    def after_fork_in_child(self) -> None:
        pass


class Gate:
    """For something that must be out of use during a fork."""

    def __init__(self) -> None:
        self._users: set[object] = set()

    @contextmanager
    def use(self) -> Iterator[None]:
        user = object()
        try:
            with _forking:
                self._users.add(user)
            yield
        finally:
            self._users.discard(user)

    @property
    def is_shut(self) -> bool:
        """Not for the main thread."""
        if is_free := _forking.acquire(blocking=False):
            _forking.release()
        return not is_free

    def await_users(self) -> bool:
        """Before a fork. Whether all of them left in time."""
        give_up_at = time.monotonic() + _LONGEST_WAIT_SECONDS
        while self._users and time.monotonic() < give_up_at:
            time.sleep(0.001)
        return not self._users


_living: WeakSet[ForkAware] = WeakSet()


def _before() -> None:
    for each in list(_living):
        each.before_fork()


def _in_child() -> None:
    for each in list(_living):
        each.after_fork_in_child()


if hasattr(os, "register_at_fork"):
    # Those that come before a fork are called in reverse order.
    os.register_at_fork(before=_before, after_in_child=_in_child)
    os.register_at_fork(before=_forking.acquire, after_in_parent=_forking.release, after_in_child=_forking.release)
