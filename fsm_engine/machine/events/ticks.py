"""Which ticks of a schedule start an instance, however late a worker looks."""

import hashlib
from collections import Counter
from typing import NamedTuple

from fsm_engine.clock import SECOND, Micros, earliest, to_datetime, to_micros
from fsm_engine.definition.cron import tick_after
from fsm_engine.definition.schema import Definition, Schedule

_MINUTE = 60 * SECOND
# A worker that looks a moment late has missed nothing.
_MISSED_AFTER = _MINUTE
_MOST_AT_ONCE = 100


class Place(NamedTuple):
    """How far a schedule has got."""

    next_at: Micros | None
    """The oldest tick that no worker has seen."""
    owed_from: Micros | None = None
    owed_until: Micros | None = None
    """The ticks between these two were missed, and wait their turn. The second stays while the last runs."""


class Due(NamedTuple):
    ticks: list[Micros]
    place: Place
    has_overlapped: bool = False
    """A tick is dropped because of an unfinished instance."""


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


def first(definition: Definition, now: Micros) -> dict[str, Micros | None]:
    """By key, the first tick of each schedule that comes into force now."""
    return {key: after(schedule, now) for key, schedule in by_key(definition).items()}


def due(schedule: Schedule, place: Place, now: Micros, *, is_last_unfinished: bool) -> Due:
    if schedule.missed == "all" and schedule.overlap == "skip":
        return _in_turn(schedule, place, now, is_last_unfinished)
    oldest = earliest(place.owed_from, place.next_at)
    assert oldest is not None
    if schedule.missed == "all":
        ticks = _from(schedule, oldest, now, _MOST_AT_ONCE)
        return Due(ticks, Place(after(schedule, ticks[-1])))
    latest, place = _latest(schedule, oldest, now), Place(after(schedule, now))
    if schedule.missed == "skip" and now - latest >= _MISSED_AFTER:
        return Due([], place)
    overlaps = is_last_unfinished and schedule.overlap == "skip"
    return Due([] if overlaps else [latest], place, overlaps)


def _in_turn(schedule: Schedule, place: Place, now: Micros, is_last_unfinished: bool) -> Due:
    """Missed ticks run one at a time, and any that comes meanwhile joins them. Only then does one overlap."""
    next_at, owed_from, owed_until = place
    if next_at is not None and next_at <= now:
        is_catching_up = owed_from is not None or (owed_until is not None and is_last_unfinished)
        if now - next_at < _MISSED_AFTER and not is_catching_up:
            return Due([] if is_last_unfinished else [next_at], Place(after(schedule, now)), is_last_unfinished)
        next_at, owed_from, owed_until = after(schedule, now), earliest(owed_from, next_at), now
    if is_last_unfinished or owed_from is None or owed_until is None:
        return Due([], Place(next_at, owed_from, owed_until))
    following = after(schedule, owed_from)
    is_owed = following is not None and following <= owed_until
    return Due([owed_from], Place(next_at, following if is_owed else None, owed_until))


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
