"""The `fsm` command as a real process."""

import subprocess
import sys
from contextlib import contextmanager

FSM = [sys.executable, "-m", "fsm_engine"]


@contextmanager
def running(*arguments):
    with subprocess.Popen(
        [*FSM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()
