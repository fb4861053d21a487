"""Work on a thread of its own."""

import threading
from collections.abc import Callable
from concurrent.futures import Future


def in_a_thread(work: Callable[[], None], future: Future[None], name: str = "fsm-worker") -> Future[None]:
    """Not a pool's: those hold up the exit of the process."""
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
            future.set_result(None)
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future
