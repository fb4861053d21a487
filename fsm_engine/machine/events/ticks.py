"""Which ticks of a schedule start an instance, however late a worker looks."""

import hashlib
from collections import Counter
from typing import NamedTuple

from fsm_engine.clock import SECOND, Micros, to_datetime, to_micros
from fsm_engine.definition.cron import tick_after
from fsm_engine.definition.schema import Definition, Schedule

_MINUTE = 60 * SECOND
# A worker that looks a moment late has missed nothing.
_MISSED_AFTER = _MINUTE
_MOST_AT_ONCE = 100


class Due(NamedTuple):
    ticks: list[Micros]
    next_at: Micros | None
    overlapped: int = 0
    """How many more would have started, but for an unfinished instance."""


def by_key(definition: Definition) -> dict[str, Schedule]:
    """A key outlives a revision, so a deploy neither loses nor doubles a tick of a line that stays."""
    seen, keyed = Counter[str](), {}
    for schedule in definition.schedule:
        when = f"{schedule.cron} {schedule.timezone}"
        seen[when] += 1
        keyed[hashlib.sha256(f"{when} {seen[when]}".encode()).hexdigest()[:8]] = schedule
    return keyed


def instance_id(process: str, key: str, tick: Micros) -> str:
    return f"{process}-{to_datetime(tick):%Y%m%dT%H%MZ}-{key}"


def after(schedule: Schedule, moment: Micros) -> Micros | None:
    tick = tick_after(schedule.cron, schedule.timezone, to_datetime(moment))
    return to_micros(tick) if tick else None


def due(schedule: Schedule, first: Micros, now: Micros, *, is_last_unfinished: bool) -> Due:
    """`first` is the oldest tick that has not been seen to."""
    if schedule.missed == "all":
        ticks = _from(schedule, first, now, _MOST_AT_ONCE)
        next_at = after(schedule, ticks[-1])
    else:
        ticks, next_at = [_latest(schedule, first, now)], after(schedule, now)
        if schedule.missed == "skip" and now - ticks[0] >= _MISSED_AFTER:
            ticks = []
    if schedule.overlap == "allow":
        return Due(ticks, next_at)
    starting = [] if is_last_unfinished else ticks[:1]
    return Due(starting, after(schedule, now), len(ticks) - len(starting))


def _from(schedule: Schedule, first: Micros | None, now: Micros, most: int | None) -> list[Micros]:
    ticks: list[Micros] = []
    while first is not None and first <= now and len(ticks) != most:
        ticks.append(first)
        first = after(schedule, first)
    return ticks


def _latest(schedule: Schedule, first: Micros, now: Micros) -> Micros:
    """By halving, so that an outage of years costs little more than one of minutes."""
    latest, none_after = first, now
    while none_after - latest > _MINUTE:
        middle = (latest + none_after) // 2
        tick = after(schedule, middle)
        latest, none_after = (tick, none_after) if tick is not None and tick <= now else (latest, middle)
    return _from(schedule, latest, now, None)[-1]
