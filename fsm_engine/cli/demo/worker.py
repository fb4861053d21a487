"""A worker process of the demo: the handle that the demo holds, and the program at the other end."""

import logging
import os
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any, Self

from fsm_engine.cli.demo.folder import DemoFolder
from fsm_engine.engine import Engine
from fsm_engine.errors import FsmError

LEASE_SECONDS = 2
PATIENCE_SECONDS = 60
_STALLED = "stalled after the charge\n"


class DemoFailed(FsmError):
    """The demo did not show what it set out to."""


class WorkerProcess:
    """Never outlives its `with` block."""

    def __init__(self, folder: DemoFolder, *, stalls_on: str = "") -> None:
        """It stalls once the gateway has charged the order `stalls_on`, before the step can return."""
        self._log = folder.log
        with folder.log.open("a") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, folder.path.absolute(), stalls_on],
                # So that it imports this very copy of the package, and nothing from the user's folder.
                cwd=Path(__file__).parents[3],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Ctrl-C reaches only the demo, which then ends its workers.
                start_new_session=True,
            )
        self.pid = self._process.pid

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._process:
            self._process.kill()

    def wait_until_stalled(self) -> None:
        assert self._process.stdout is not None
        giving_up = threading.Timer(PATIENCE_SECONDS, self._process.kill)
        giving_up.daemon = True
        giving_up.start()
        try:
            if self._process.stdout.readline() != _STALLED:
                raise self.failure("never reached the gateway")
        finally:
            giving_up.cancel()

    def kill(self) -> int:
        """Sends SIGKILL, and returns the exit status."""
        self._process.kill()
        return self._process.wait()

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise self.failure("did not stop on SIGTERM") from None

    def check_alive(self) -> None:
        if self._process.poll() is not None:
            raise self.failure(f"ended by itself, with status {self._process.returncode}")

    def failure(self, what: str) -> DemoFailed:
        return DemoFailed(f"the worker with pid {self.pid} {what}; see {self._log}")


def _exit_with_the_demo() -> None:
    # The pipe closes however the demo ends, even if it is killed itself.
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def _work(folder: DemoFolder, stalls_on: str) -> None:
    def stall(call: Any) -> None:
        if (call.operation, call.subject) == ("charge", stalls_on):
            print(_STALLED, end="", flush=True)
            threading.Event().wait()

    threading.Thread(target=_exit_with_the_demo, daemon=True).start()
    logging.basicConfig(format="%(asctime)s pid %(process)d %(levelname)s %(message)s")
    logging.getLogger("fsm_engine").setLevel(logging.INFO)
    # No sinks, whatever FSM_NOTIFY says: a demo must not page anyone.
    with Engine(folder.url, resources={"ledger": folder.ledger, "before_reply": stall}, notify=[]) as engine:
        engine.load(folder.definitions / "checkout.yaml")
        engine.worker(lease=LEASE_SECONDS, poll=0.2).run()


if __name__ == "__main__":
    _work(DemoFolder(Path(sys.argv[1])), stalls_on=sys.argv[2])
