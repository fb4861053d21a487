"""SIGTERM and Ctrl-C while a worker runs."""

import _thread
import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from types import FrameType

_STOPPING = (signal.SIGTERM, signal.SIGINT)
_workers: set[object] = set()
_this_thread = threading.local()


def is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def stop_on_signal(stop: Callable[[], None]) -> Iterator[list[int]]:
    """The first signal calls `stop` and is added to the list. A second has its usual effect."""
    caught: list[int] = []
    if not is_main_thread():
        yield caught
        return

    def restore() -> None:
        for number, handler in previous.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def handle(number: int, frame: FrameType | None) -> None:
        caught.append(number)
        restore()
        stop()

    previous = {number: signal.getsignal(number) for number in _STOPPING}
    for number in previous:
        signal.signal(number, handle)
    try:
        yield caught
    finally:
        restore()


@contextmanager
def sigterm_put_off(stop: Callable[[], None], stopped: Future[None]) -> Iterator[None]:
    """If SIGTERM would end the process at once, it first calls `stop`, and ends it when `stopped` is done."""
    if not is_main_thread() or signal.getsignal(signal.SIGTERM) is not signal.SIG_DFL:
        yield
        return

    def handle(number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop()
        stopped.add_done_callback(lambda _: signal.raise_signal(number))

    signal.signal(signal.SIGTERM, handle)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def interrupt_main_thread() -> None:
    """As Ctrl-C would, which every server takes as a request to shut down."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        # As in a program that a script has started in the background.
        os.kill(os.getpid(), signal.SIGTERM)
    elif hasattr(signal, "pthread_kill"):
        # Only a real signal ends a sleep, or a wait for a lock.
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)
    else:
        _thread.interrupt_main()


@contextmanager
def children_stoppable() -> Iterator[None]:
    """Meanwhile, a forked child does not inherit the worker's or its host's way of putting off a signal."""
    _workers.add(worker := object())
    try:
        yield
    finally:
        _workers.discard(worker)


def _before_fork() -> None:
    # A signal that reached the child before its handlers were reset would be lost.
    _this_thread.mask = signal.pthread_sigmask(signal.SIG_BLOCK, _STOPPING) if _workers else None


def _after_fork() -> None:
    if (mask := getattr(_this_thread, "mask", None)) is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _after_fork_in_child() -> None:
    if _workers:
        _workers.clear()
        if callable(signal.getsignal(signal.SIGTERM)):
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if callable(signal.getsignal(signal.SIGINT)):
            signal.signal(signal.SIGINT, signal.default_int_handler)
        # Through this, the parent's event loop would take the child's signals for its own.
        signal.set_wakeup_fd(-1)
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
