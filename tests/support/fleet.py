"""Real worker processes. Each reports every call of a step, as a line on a pipe that they all share."""

import itertools
import json
import logging
import os
import select
import signal
import subprocess
import sys
import threading
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

from fsm_engine import Engine, PermanentError
from tests.support.forks import LIBRARIES, Forked

ROOT = Path(__file__).parents[2]
_IMPORTED = (*LIBRARIES, "fsm_engine.engine", "fsm_engine.store.db.postgres.backend", "fsm_engine.worker.handle")
QUICK = {"lease": 1, "poll": 0.1}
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
        self.await_log(pid, "worker stopping")

    def await_log(self, pid, words):
        return next(line.decode() for line in self.workers[pid].stderr if words.encode() in line)

    def await_frozen(self, pid):
        while not all(") T " in each.read_text() for each in Path(f"/proc/{pid}/task").glob("*/stat")):
            self.listen(0.001)

    def work_until(self, is_over):
        """The pipe must be drained meanwhile, or the workers would come to wait for it."""
        while self.listen(0.05) or not is_over():
            assert all(worker.poll() is None for worker in self.workers.values())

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


class FastClock:
    """Every process that is given the same `origin` reads the same time. At a `speed` of 0 it stands still."""

    def __init__(self, origin, speed):
        self.origin, self.speed = origin, speed

    def now(self):
        return datetime.fromtimestamp(self.origin + (time.time() - self.origin) * self.speed, UTC)


def report(**call):
    os.write(1, json.dumps({"pid": os.getpid(), **call}).encode() + b"\n")


def work(url, hold_after=None, hold_key=None, definitions=(ORDER, TREE), clock=None, watches=False, **settings):
    """A step is held in flight after `hold_after` calls, or if its key ends in `hold_key`, until stdin closes.

    With `watches` it is a watchdog instead, and its sink reports and is held in the same way.
    """
    numbers, released = itertools.count(), threading.Event()
    threading.Thread(target=lambda: (os.read(0, 1), released.set()), daemon=True).start()

    def hold(key):
        if (hold_after is not None and next(numbers) >= hold_after) or (hold_key and key.endswith(hold_key)):
            released.wait()

    def act(ctx, fate=None):
        receipt = uuid.uuid4().hex
        report(id=ctx.instance_id, state=ctx.state, attempt=ctx.attempt, key=ctx.idempotency_key, receipt=receipt)
        hold(ctx.idempotency_key)
        if fate == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        elif fate == "hang":
            threading.Event().wait()
        elif fate == "linger":
            time.sleep(0.04)
            report(id=ctx.instance_id, has_left=receipt)
        elif fate == "fail":
            raise PermanentError("as it was told to")
        return receipt

    def sink(message):
        report(key=message.key, count=message.count)
        hold(message.key)

    # Only what the tests wait for, and that once: nobody drains the pipe.
    untold = {"worker started", "worker stopping", "the database failed", "answers again", "was given up"}

    def is_news(record):
        news = {words for words in untold if words in record.msg}
        untold.difference_update(news)
        return bool(news)

    logging.basicConfig(level=logging.INFO)
    logging.root.handlers[0].addFilter(is_news)
    with Engine(url, clock=clock and FastClock(*clock), notify=[sink] if watches else []) as engine:
        while watches:
            engine.run_watchdog()
            time.sleep(0.05)
        for definition in definitions:
            engine.register(definition, {"act": act})
        engine.worker(**settings).run()


if __name__ == "__main__":
    work(sys.argv[1], **json.loads(sys.argv[2]))
