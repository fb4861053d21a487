"""Real worker processes. Each reports every call of a step, as a line on a pipe that they all share."""

import itertools
import json
import logging
import os
import select
import subprocess
import sys
import threading
import uuid
from pathlib import Path
from types import SimpleNamespace

from fsm_engine import Engine
from tests.support.forks import LIBRARIES, Forked

ROOT = Path(__file__).parents[2]
_IMPORTED = (*LIBRARIES, "fsm_engine.engine", "fsm_engine.store.postgres", "fsm_engine.worker.handle")
STEPS = ("charge", "reserve", "invoice", "email")
ORDER = {
    "name": "order",
    "initial": STEPS[0],
    "states": {
        **{
            state: {"run": "act", "undo": "act", "next": following}
            for state, following in itertools.pairwise([*STEPS, "done"])
        },
        "done": {"end": "completed"},
    },
}
_ACT = {"run": "act", "undo": "act"}
_RACE = {"parallel": {"quick": _ACT, "also": _ACT, "slow": {"call": "order"}}, "join": "any"}
TREE = {
    "name": "tree",
    "initial": "before",
    "states": {
        "before": {**_ACT, "next": "rows"},
        "rows": {
            "for_each": [0, 1, 2, 3],
            "max_parallel": 3,
            "join": 3,
            "do": {"parallel": {"race": _RACE, "pair": {"for_each": [0, 1], "do": _ACT}}},
            "next": [{"when": "input.is_wanted", "to": "done"}, {"to": "unwanted"}],
        },
        "done": {"end": "completed"},
        "unwanted": {"end": "cancelled"},
    },
}


class Fleet:
    """A context manager that leaves no worker behind."""

    def __init__(self, url):
        self.url = url
        self.workers = {}
        self.calls = []
        self._reading, self._writing = os.pipe()
        self._partial_line = b""

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for pid in list(self.workers):
            self.kill(pid)
        os.close(self._reading)
        os.close(self._writing)

    def spawn(self, **settings):
        command = [sys.executable, "-m", __name__, self.url, json.dumps(settings)]
        worker = Forked(
            command,
            imported=_IMPORTED,
            stdin=subprocess.PIPE,
            stdout=self._writing,
            stderr=subprocess.PIPE,
            cwd=ROOT,
        )
        self.workers[worker.pid] = worker
        return worker

    def kill(self, pid):
        with self.workers.pop(pid) as worker:
            worker.kill()

    def release(self, pid):
        """Let the steps that this worker holds in flight end."""
        self.workers[pid].stdin.close()

    def await_stopping(self, pid):
        assert any(b"worker stopping" in line for line in self.workers[pid].stderr)

    def listen(self, timeout):
        """The calls that were reported since last time, waiting up to `timeout` for the first."""
        if not select.select([self._reading], [], [], timeout)[0]:
            return []
        *lines, self._partial_line = (self._partial_line + os.read(self._reading, 1 << 20)).split(b"\n")
        calls = [SimpleNamespace(**json.loads(line)) for line in lines]
        self.calls += calls
        return calls

    def next_call(self):
        [call] = self.listen(60)
        return call


def work(url, hold_after=None, hold_key=None, **settings):
    """A step is held in flight after `hold_after` calls, or if its key ends in `hold_key`, until stdin closes."""
    numbers, released = itertools.count(), threading.Event()
    threading.Thread(target=lambda: (os.read(0, 1), released.set()), daemon=True).start()

    def act(ctx):
        call = {"pid": os.getpid(), "id": ctx.instance_id, "state": ctx.state, "attempt": ctx.attempt}
        call |= {"key": ctx.idempotency_key, "receipt": uuid.uuid4().hex}
        os.write(1, json.dumps(call).encode() + b"\n")
        if (hold_after is not None and next(numbers) >= hold_after) or (
            hold_key and call["key"].endswith(hold_key)
        ):
            released.wait()
        return call["receipt"]

    # Only what the tests wait for: nobody drains the pipe.
    logging.basicConfig(level=logging.INFO)
    logging.root.handlers[0].addFilter(lambda record: "worker stopping" in record.msg)
    with Engine(url) as engine:
        for definition in ORDER, TREE:
            engine.register(definition, {"act": act})
        engine.worker(**settings).run()


if __name__ == "__main__":
    work(sys.argv[1], **json.loads(sys.argv[2]))
