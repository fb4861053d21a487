"""How long the attempts of one engine's workers took, and how many were retried. It is kept in memory."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field

from fsm_engine.machine.decision import Decision
from fsm_engine.machine.triggers import Ending
from fsm_engine.models import Trigger
from fsm_engine.support.forks import ForkAware
from fsm_engine.worker.attempts.jobs import Job

BOUNDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0, 30.0, 120.0, 600.0, float("inf"))
_OUTCOMES = {Ending.RETURNED: "returned", Ending.TIMED_OUT: "timed_out"}


@dataclass
class Durations:
    counts: list[int] = field(default_factory=lambda: [0] * len(BOUNDS))
    """Of those up to each bound, and above the one before."""
    seconds: float = 0


class Meter(ForkAware):
    def __init__(self) -> None:
        self.after_fork_in_child()
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._durations = defaultdict[tuple[str, str, str], Durations](Durations)
        self._retries = Counter[tuple[str, str]]()
        self._lock = threading.Lock()

    def note(self, settled: Sequence[Job], decisions: Sequence[Decision]) -> None:
        with self._lock:
            for job in settled:
                assert job.outcome is not None
                outcome, seconds = _OUTCOMES.get(job.outcome.ending, "failed"), job.ended_at - job.began_at
                durations = self._durations[job.call.process, job.call.policy.step, outcome]
                durations.counts[bisect_left(BOUNDS, seconds)] += 1
                durations.seconds += seconds
            for decision in decisions:
                for record in decision.records:
                    if "retry_at" in record.detail and record.trigger is Trigger.RETRY:
                        self._retries[decision.after.process, record.detail["step"]] += 1

    def durations(self) -> dict[tuple[str, str, str], Durations]:
        """By process, step and outcome."""
        with self._lock:
            return deepcopy(self._durations)

    def retries(self) -> dict[tuple[str, str], int]:
        with self._lock:
            return dict(self._retries)
