"""A pool's circuit breaker, as a table.

Theory of operation. Each call in the pool ends with a verdict on the service behind it. A closed breaker remembers
which instances have failed since the last good verdict, and opens when they are enough. An open one lets one probe
through at a time. When a probe succeeds, the breaker is recovering: it lets the backlog in by waves that double.

A probe may be an `at_most_once` step. If that ends in doubt, a person must find out what it did. So the breaker is
then halted: it is still open, but sends no more of those until the pool is resumed.
"""

import math
from dataclasses import dataclass
from typing import Literal

from msgspec import field

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.state_table import Case, StateTable, Stored, ____

_LONGEST_WAVE = SECOND
_WAVES = 12


@dataclass(frozen=True)
class Threshold:
    """The field names are stored."""

    failures: int
    probe: Micros


class Verdict(Stored):
    pool: str
    kind: Literal["up", "down", "doubt", "no answer"]
    """The last two are a probe's: an `at_most_once` step in doubt, and a lookup that found nothing."""
    at: Micros
    uid: int
    process: str
    state: str
    error: str = ""
    id: str = ""
    """The instance's, if it is in doubt."""


class Closed(Case, frozen=True):
    failed: tuple[int, ...] = ()


class Open(Case, frozen=True):
    cause: Verdict
    """The one that opened it."""
    probe_at: Micros
    probed: dict[str, str] = field(default_factory=dict)
    """The lanes that have sent probes, the latest last. Each has the tenant whose probe that was."""


class Halted(Case, frozen=True):
    cause: Verdict
    probe_at: Micros
    doubt: Verdict
    probed: dict[str, str] = field(default_factory=dict)


class Recovering(Case, frozen=True):
    since: Micros
    let_in: int = 0
    failed: tuple[int, ...] = ()


# fmt: off
Stage =          (Closed    | Open      | Halted    | Recovering)
STAGES = StateTable[Stage](Stage, {
    "succeed":   (Closed,     Recovering, Recovering, Recovering),
    "fail":      (Closed,     ____,       ____,       Recovering),
    "trip":      (Open,       ____,       ____,       Open),
    "probe":     (____,       Open,       Halted,     ____),
    "halt":      (____,       Halted,     Halted,     ____),
    "resume":    (____,       Open,       Open,       ____),
    "let in":    (____,       ____,       ____,       Recovering),
    "recovered": (____,       ____,       ____,       Closed),
})
# fmt: on

Down = Open | Halted


def after_verdict(stage: Stage, verdict: Verdict, threshold: Threshold) -> Stage:
    if verdict.kind == "up":
        since = {"since": verdict.at} if isinstance(stage, Down) else {}
        return STAGES.after(stage, "succeed", failed=(), **since)
    if isinstance(stage, Down):
        if verdict.kind == "doubt":
            return STAGES.after(stage, "halt", doubt=verdict)
        return STAGES.after(stage, "probe", probe_at=verdict.at) if verdict.kind == "no answer" else stage
    if verdict.kind == "no answer" or verdict.uid in stage.failed:
        return stage
    if len(stage.failed) + 1 < threshold.failures:
        return STAGES.after(stage, "fail", failed=(*stage.failed, verdict.uid))
    return STAGES.after(stage, "trip", cause=verdict, probe_at=verdict.at + threshold.probe)


def after_time(stage: Stage, threshold: Threshold, now: Micros) -> Stage:
    is_over = isinstance(stage, Recovering) and now >= stage.since + _WAVES * _wave(threshold)
    return STAGES.after(stage, "recovered") if is_over else stage


def after_beginning(stage: Stage, threshold: Threshold, now: Micros) -> Stage:
    if isinstance(stage, Down):
        return STAGES.after(stage, "probe", probe_at=now + threshold.probe)
    return STAGES.after(stage, "let in", let_in=stage.let_in + 1) if isinstance(stage, Recovering) else stage


def after_probe(stage: Down, lane: str, tenant: str) -> Stage:
    earlier = {name: each for name, each in stage.probed.items() if name != lane}
    return STAGES.after(stage, "probe", probed=earlier | {lane: tenant})


def room(stage: Stage, threshold: Threshold, now: Micros) -> float:
    """For how many calls."""
    if isinstance(stage, Recovering):
        return (2 << (max(now - stage.since, 0) // _wave(threshold))) - stage.let_in
    return int(now >= stage.probe_at) if isinstance(stage, Down) else math.inf


def opens_at(stage: Stage, threshold: Threshold) -> Micros:
    """When it next has room."""
    if isinstance(stage, Recovering):
        return stage.since + min(max(stage.let_in.bit_length() - 1, 0), _WAVES) * _wave(threshold)
    return stage.probe_at if isinstance(stage, Down) else 0


def _wave(threshold: Threshold) -> Micros:
    return min(threshold.probe, _LONGEST_WAVE)
