"""Counting Python calls, which tell what code costs without a clock."""

import sys
import threading
from collections import Counter
from contextlib import contextmanager


@contextmanager
def counted_calls():
    """By function, in this thread and in those that start meanwhile."""
    calls = Counter()

    def note(frame, event, argument):
        if event == "call":
            calls[frame.f_code] += 1

    threading.setprofile(note)
    sys.setprofile(note)
    try:
        yield calls
    finally:
        sys.setprofile(None)
        threading.setprofile(None)
