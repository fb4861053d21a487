"""Handing records to whoever reads stdout, one at a time."""

import errno
import os
import select
import stat
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")

_FIRST_NAP_SECONDS, _LONGEST_NAP_SECONDS = 0.000_02, 0.05


def each_once_read(items: Iterable[Item]) -> Iterator[Item]:
    """Asks for the next only when what was printed has left this process, and on Linux its pipe too.

    A pipe holds hundreds of records, and they would be lost with a reader that ends.
    """
    pipe = _pipe_of_stdout()
    for item in items:
        yield item
        sys.stdout.flush()
        if pipe is not None:
            _wait_until_empty(pipe)


def _pipe_of_stdout() -> int | None:
    with suppress(OSError, ValueError):
        if stat.S_ISFIFO(os.fstat(descriptor := sys.stdout.fileno()).st_mode):
            return descriptor
    return None


def _wait_until_empty(pipe: int) -> None:
    if sys.platform == "linux":
        from fcntl import ioctl
        from termios import FIONREAD

        errors, nap = select.poll(), _FIRST_NAP_SECONDS
        errors.register(pipe, select.POLLERR)
        while True:
            # In this order, since a reader may take the last record and end at once.
            is_closed = bool(errors.poll(0))
            if not any(ioctl(pipe, FIONREAD, bytes(4))):
                return
            if is_closed:
                raise BrokenPipeError(errno.EPIPE, os.strerror(errno.EPIPE))
            time.sleep(nap)
            nap = min(2 * nap, _LONGEST_NAP_SECONDS)
