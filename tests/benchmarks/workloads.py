"""The work that every engine is given, and the targets."""

import threading
import time
from collections import Counter
from dataclasses import dataclass, field
from functools import wraps

from tests.benchmarks import orders


@dataclass(frozen=True)
class Workload:
    key: str = field(compare=False)
    name: str = field(compare=False)
    instances: int
    steps: int
    targets: dict[tuple[str, str], float] = field(default_factory=dict, compare=False)
    """The least that our rate may be over a peer's, by database and peer. Without one, it is just to be ahead."""
    starts_at_once: bool = False
    one_by_one: bool = False
    """Each instance starts only when the one before has completed."""
    sleep: float = 0
    at_a_time: int | None = None
    """For the peers, which otherwise get what is fastest for them. Our worker always has its default of 50."""
    realistic: bool = False

    @property
    def calls(self):
        return self.instances * self.steps

    @property
    def ceiling(self):
        """The most steps a second that sleeping allows."""
        return self.sleep and self.at_a_time / self.sleep


def over(dbos_on_sqlite, dbos_on_postgres, absurd):
    return {
        ("SQLite", "DBOS"): dbos_on_sqlite,
        ("PostgreSQL", "DBOS"): dbos_on_postgres,
        ("PostgreSQL", "Absurd"): absurd,
    }


NO_OP = Workload("start", "5 no-op steps, a `start` each", 1_000, 5, over(8, 4, 2.5))
WORKLOADS = [
    NO_OP,
    Workload("many", "5 no-op steps, `start_many`", 1_000, 5, over(14, 6.5, 4), starts_at_once=True),
    Workload("lone", "A lone instance of 200 steps", 8, 200, over(2.5, 1.5, 1.3), one_by_one=True),
    Workload("sleep", "5 steps of 20 ms, 50 at a time", 500, 5, starts_at_once=True, sleep=0.02, at_a_time=50),
    Workload("order", "A 2 KB order in 5 steps, a `start` each", 1_000, len(orders.STEPS), realistic=True),
]
LEAST_OF_THE_CEILING = 0.75
LEAST_OF_THE_NO_OP_RATIO = 0.6
"""Of the ratio that `NO_OP` has in the same run, for the realistic workload."""
LONGEST_SECONDS = 120


class Work:
    """One run of a workload, in any engine: the inputs, the steps, and a record of their calls."""

    def __init__(self, workload):
        self.workload = workload
        self.called = []
        self._awaited, self._reached = workload.calls, threading.Event()
        numbers = range(workload.instances)
        if workload.realistic:
            self.inputs = [orders.order(number) for number in numbers]
            self.steps = {name: self._noting(step) for name, step in (orders.STEPS | orders.UNDOS).items()}
        else:
            self.inputs, self.steps = list(numbers), {"step": lambda instance, step: self.note(instance, step)}

    def note(self, instance, step):
        """The whole body of a step that is not realistic."""
        self.called.append((instance, step))
        if self.workload.sleep:
            time.sleep(self.workload.sleep)
        if len(self.called) >= self._awaited:
            self._reached.set()

    def wait_for(self, calls):
        self._reached.clear()
        self._awaited = calls
        assert len(self.called) >= calls or self._reached.wait(LONGEST_SECONDS)

    def _noting(self, step):
        @wraps(step)
        def noted(order_id, *arguments, **named):
            self.note(order_id, step.__name__)
            return step(order_id, *arguments, **named)

        return noted

    def as_code(self, input, run):
        """One instance, for the peers. `run(name, *arguments)` makes a durable step."""
        if self.workload.realistic:
            return orders.fulfil(input, run)
        for number in range(self.workload.steps):
            run("step", input, number)

    def check(self, outputs):
        """Each step ran once, and `outputs`, those of the completed instances, are what plain calls give."""
        assert list(Counter(self.called).values()) == [1] * self.workload.calls
        assert len(outputs) == self.workload.instances
        if self.workload.realistic:
            plain = [orders.fulfil(each, lambda name, *given: orders.STEPS[name](*given)) for each in self.inputs]
            assert sorted(outputs) == sorted(plain)
