"""The `fsm` command as a real process."""

import subprocess
import sys
from contextlib import contextmanager

from tests.support.forks import Forked

FSM = [sys.executable, "-m", "fsm_engine"]


@contextmanager
def running(*arguments):
    # Only the libraries are loaded, so a command must still import all that it needs of fsm_engine.
    with Forked([*FSM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()
