"""Ticks, timers and revisions."""

import itertools
import time
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from fsm_engine import Engine
from fsm_engine.testing import FakeClock, run_for
from tests.support.processes import DONE, Script, launch, register, triggers, where

AT_ONCE = {"only": DONE}


@pytest.fixture
def clock():
    return FakeClock("2030-01-01T00:00:00Z")


def test_09_with_only_the_new_revision_deployed_an_instance_goes_on_or_an_alert_names_the_step(
    engine, make_engine
):
    old = {"a": {"on": {"kept": "b", "gone": "c"}}, "b": {"run": "kept", "next": "done"}}
    register(engine, {**old, "c": {"run": "gone", "next": "done"}}, {"kept": Script(), "gone": Script()})
    deployed = make_engine()
    for id in "kept", "gone":
        engine.start("p", id=id)
    register(deployed, {"b": old["b"]}, {"kept": Script()})
    for id in "kept", "gone":
        deployed.fire(id, id)
    run_for(deployed, "11m")
    assert (deployed.get("kept").status, deployed.get("kept").revision) == ("completed", 1)
    assert [each.message for each in deployed.run_watchdog()] == ["no worker has taken the step gone"]


def test_16_four_workers_pass_a_timer_and_a_tick_on_time_and_after_an_outage(engine, fleet, clock):
    states = {"a": {"after": {"delay": "5m", "to": "done"}}}
    register(engine, states, schedule={"cron": "*/5 * * * *", "missed": "all"})
    definitions = [engine.definition("p").model_dump(mode="json")]
    engine.start("p", id="i")
    for outage, ticks, timers in ("5m", 1, 1), ("20h", 241, 2):
        clock.advance(outage)
        for _ in range(4):
            fleet.spawn(definitions=definitions, clock=[clock.now().timestamp(), 0], poll=0.01)
        for pid in fleet.workers:
            fleet.await_log(pid, "worker started")
        fleet.work_until(
            lambda: (
                engine.stats().schedules[0].at > clock.now()
                and not any(each.wake_at <= clock.now() for each in engine.instances(finished=False))
            )
        )
        for pid, worker in list(fleet.workers.items()):
            worker.terminate()
            assert worker.wait() == 0
            fleet.kill(pid)
        started = [each.labels["tick"] for each in engine.instances() if each.labels]
        assert (len(started), len(set(started)), engine.audit(trigger="timer").count()) == (ticks, ticks, timers)
    assert triggers(engine) == "start timer"


@pytest.mark.parametrize(
    ("zone", "start"),
    [
        ("America/New_York", "2030-03-09T12:00:00-05:00"),
        ("America/New_York", "2030-11-02T12:00:00-04:00"),
        # Here it is midnight that is skipped.
        ("America/Santiago", "2030-09-07T12:00:00-04:00"),
    ],
)
def test_17_both_clock_changes(make_engine, zone, start):
    engine, daily = make_engine(clock=FakeClock(start)), ["30 2 * * *", "30 1 * * *", "0 0 * * *"]
    register(engine, AT_ONCE, schedule=[{"cron": cron, "timezone": zone} for cron in ["*/30 * * * *", *daily]])
    run_for(engine, "2d")

    def times(cron):
        return [each.created_at for each in engine.instances(labels={"schedule": cron})]

    halves = times("*/30 * * * *")
    assert (len(halves), {b - a for a, b in itertools.pairwise(halves)}) == (96, {timedelta(minutes=30)})
    first = datetime.fromisoformat(start).date()
    for cron in daily:
        days = [(each.astimezone(ZoneInfo(zone)).date() - first).days for each in times(cron)]
        assert days == [1, 2], cron


def test_a_host_whose_clock_is_ahead_fires_nothing_early(on_postgres, monkeypatch):
    """SQLite has only the one host."""
    ahead = time.time() + 86_400
    monkeypatch.setattr(time, "time", lambda: ahead)
    monkeypatch.setattr(time, "time_ns", lambda: int(ahead * 1e9))
    with Engine(on_postgres) as engine:
        started = launch(engine, {"a": {"after": {"delay": "1h", "to": "done"}}})
        engine.run_until_idle()
        assert (engine.get("i"), ahead - started.created_at.timestamp() > 86_000) == (started, True)


def test_19_a_waiting_instance_whose_change_of_revision_is_refused_goes_on_as_before(engine):
    before = launch(engine, {"a": {"on": {"go": "done"}, "after": {"delay": "9d"}}}, deadline="3d")
    register(engine, {"a": {"on": {"go": "done"}}}, deadline="1d")
    assert engine.instances().change_revision().changed == 0
    run_for(engine, "2d23h59m59s")
    assert engine.get("i") == before
    run_for(engine, "1s")
    assert where(engine) == "cancelled a"
