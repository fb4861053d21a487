"""A worker process that says so and stalls once a service has taken a given call, for a test to kill.

Arguments: the database URL, the definition, the time, the operation, and which of its calls (from 1).
"""

import os
import sys

from definitions._ledger import Ledger
from fsm_engine import Engine
from fsm_engine.testing import FakeClock


def main(url, definition, now, operation, number):
    def stall(call):
        if call.operation == operation and len(Ledger().calls(operation)) == int(number):
            print("stalled", flush=True)
            sys.stdin.read()  # Returns only if the test has gone without killing this process.
            os._exit(1)

    with Engine(url, clock=FakeClock(now), resources={"before_reply": stall}) as engine:
        engine.load(definition)
        engine.run_until_idle()


if __name__ == "__main__":
    main(*sys.argv[1:])
