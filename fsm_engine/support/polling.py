"""Looking again and again until a time limit."""

import math
import time
from collections.abc import Iterator

from fsm_engine.clock import SECOND, Micros


def pauses(timeout: Micros | None) -> Iterator[tuple[float, bool]]:
    """The seconds before each look, none at first and then more and more, and whether it is the last."""
    give_up_at = math.inf if timeout is None else time.monotonic() + timeout / SECOND
    pause = 0.0
    while (left := max(give_up_at - time.monotonic(), 0)) > pause:
        yield pause, False
        pause = min(pause * 1.5, 0.1) or 0.002
    yield left, True


def polls(timeout: Micros | None) -> Iterator[bool]:
    """Sleeps those pauses."""
    for pause, is_last in pauses(timeout):
        if pause:
            time.sleep(pause)
        yield is_last
