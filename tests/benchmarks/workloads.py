"""The work that both engines are given."""

import time
from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Workload:
    name: str
    instances: int
    steps: int
    targets: tuple[float, float]
    """Our rate over DBOS's, on SQLite and on PostgreSQL."""
    starts_at_once: bool = False
    sleep: float = 0
    at_a_time: int | None = None
    """For DBOS, which otherwise gets what is fastest for it. Our worker always has its default of 50."""

    @property
    def calls(self):
        return self.instances * self.steps

    @property
    def ceiling(self):
        """The most steps a second that sleeping allows."""
        return self.sleep and self.at_a_time / self.sleep


WORKLOADS = [
    Workload("1,000 x 5, start", 1_000, 5, (10, 3)),
    Workload("1,000 x 5, start_many", 1_000, 5, (15, 6), starts_at_once=True),
    Workload("1 x 200", 1, 200, (2, 1.2)),
    Workload("500 x 5 of 20 ms", 500, 5, (6, 2.5), starts_at_once=True, sleep=0.02, at_a_time=50),
]


class Steps:
    """The body of every step, in either engine."""

    def __init__(self, workload):
        self.workload = workload
        self.called = []

    def run(self, instance, step):
        self.called.append((instance, step))
        if self.workload.sleep:
            time.sleep(self.workload.sleep)

    def check_each_ran_once(self):
        assert list(Counter(self.called).values()) == [1] * self.workload.calls
