"""Calls that set out at the same moment."""

import threading
from concurrent.futures import ThreadPoolExecutor

from fsm_engine import FsmError
from tests.support.processes import PATIENCE


def race(calls):
    """Each call's result, or the error it raised."""
    line = threading.Barrier(len(calls))

    def at_once(call):
        line.wait(PATIENCE)
        try:
            return call()
        except FsmError as error:
            return error

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(at_once, calls))
