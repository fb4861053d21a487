"""Keeping Python's cycle collector out of work that builds many objects and drops none.

It would walk them all again and again, which is over a third of the time that a large definition takes to load.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_is_paused = False


@contextmanager
def collector_paused() -> Iterator[None]:
    """For pure work that ends soon, as the collector belongs to the whole program. One that is off stays off."""
    global _is_paused
    if not gc.isenabled():
        yield
        return
    gc.disable()
    _is_paused = True
    try:
        yield
    finally:
        _is_paused = False
        gc.enable()


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


if hasattr(os, "register_at_fork"):
    # The thread that paused it does not exist in the child.
    os.register_at_fork(after_in_child=_resume)
