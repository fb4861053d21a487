"""Counts and timings of many instances, for the overview, the workers' page and the metrics."""

from fsm_engine.engine import Engine
from fsm_engine.narrowed import opened
from fsm_engine.queries import narrowing
from fsm_engine.queries.overview import Capacity, Overview, Recent
from fsm_engine.store.reads import causes
from fsm_engine.store.reads.causes import Cause as Cause
from fsm_engine.worker.meter import Durations


def overview(engine: Engine) -> Overview:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return Overview(engine._catalog, transaction, within)


def recent_endings(engine: Engine) -> Recent:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return Recent(transaction, within)


def alert_causes(engine: Engine) -> list[Cause]:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return causes.of_alerts(transaction, {"processes": within})


def troubles(engine: Engine) -> list[Cause]:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return causes.of_trouble(transaction, within)


def capacity(engine: Engine) -> Capacity:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return Capacity(engine._catalog, transaction, within)


def step_durations(engine: Engine) -> dict[tuple[str, str, str], Durations]:
    """Of the attempts that this engine's workers made, by process, step and outcome."""
    engine, within = opened(engine)
    return {key: each for key, each in engine._meter.durations().items() if narrowing.covers(within, key[0])}


def step_retries(engine: Engine) -> dict[tuple[str, str], int]:
    """How many retries this engine's workers set, by process and step."""
    engine, within = opened(engine)
    return {key: each for key, each in engine._meter.retries().items() if narrowing.covers(within, key[0])}
