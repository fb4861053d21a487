from datetime import UTC, datetime

import pytest

from fsm_engine import Definition, InvalidTransition, Schedule
from fsm_engine.testing import FakeClock, run_for
from tests.support.processes import DONE, Script, register

AT_ONCE = {"only": DONE}
WAITS = {"waiting": {"on": {"go": "done"}}}


def ticks(engine):
    return [each.labels["tick"][5:16] for each in engine.instances()]


def test_each_tick_starts_one_instance_and_they_count_from_the_first_registration(engine, clock):
    work = Script()
    clock.advance("30m")
    schedule = {"cron": "@hourly", "input": {"hour": "=now.hour"}}
    register(engine, {"a": {"run": "work", "next": "done"}}, {"work": work}, schedule=schedule)
    run_for(engine, "3h")

    assert ticks(engine) == ["01-01T01:00", "01-01T02:00", "01-01T03:00"]
    assert [ctx.input for ctx in work.calls] == [{"hour": 1}, {"hour": 2}, {"hour": 3}]
    first = next(iter(engine.instances()))
    assert (first.created_at, engine.history(first.id)[0].actor) == (
        datetime(2030, 1, 1, 1, tzinfo=UTC),
        "schedule",
    )
    [upcoming] = engine.stats().schedules
    assert (upcoming.process, upcoming.cron, upcoming.at.hour) == ("p", "0 * * * *", 4)


@pytest.mark.parametrize(
    ("missed", "outage", "hours"),
    [
        ("all", "3h30m", [1, 2, 3]),
        ("latest", "3h30m", [3]),
        ("skip", "3h30m", []),
        ("skip", "3h59s", [3]),
    ],
)
def test_missed_ticks(engine, make_engine, clock, missed, outage, hours):
    top = {"schedule": {"cron": "0 * * * *", "missed": missed, "input": {"hour": "=now.hour"}}}
    register(engine, AT_ONCE, **top)
    clock.advance(outage)
    restarted = make_engine()
    register(restarted, AT_ONCE, **top)
    run_for(restarted, "1h")
    assert [each.input["hour"] for each in engine.instances()] == [*hours, 4]


def test_a_long_outage(engine, clock):
    register(engine, AT_ONCE, schedule=["* * * * *", {"cron": "0 0 * * *", "missed": "all"}])
    clock.advance("250d90s")
    engine.run_until_idle()
    assert engine.instances(labels={"schedule": "0 0 * * *"}).count() == 250
    [latest] = engine.instances(labels={"schedule": "* * * * *"})
    assert latest.labels["tick"] == "2030-09-08T00:01:00Z"


def test_overlap_skip_waits_for_the_last_instance_to_finish(engine):
    register(engine, WAITS, schedule={"cron": "0 * * * *", "overlap": "skip"})
    run_for(engine, "3h30m")
    [first] = engine.instances()
    engine.fire(first.id, "go")
    run_for(engine, "2h")
    assert ticks(engine) == ["01-01T01:00", "01-01T04:00"]


def test_an_instance_that_ends_at_the_tick_does_not_overlap_it(engine):
    register(
        engine, {"a": {"after": {"delay": "1h", "to": "done"}}}, schedule={"cron": "@hourly", "overlap": "skip"}
    )
    run_for(engine, "3h")
    assert len(ticks(engine)) == 3


def test_a_worker_that_first_looks_in_the_repeated_hour_does_not_repeat_the_tick(make_engine):
    clock = FakeClock("2030-11-03T01:00:00-04:00")
    engine = make_engine(clock=clock)
    register(engine, AT_ONCE, schedule={"cron": "30 1 * * *", "timezone": "America/New_York"})
    clock.advance("75m")
    run_for(engine, "3h")
    assert ticks(engine) == ["11-03T05:30"]


def test_the_schedules_registered_last_are_in_force_and_a_deploy_loses_no_tick(engine, make_engine, clock):
    register(engine, AT_ONCE)
    register(engine, AT_ONCE, schedule="@hourly")
    clock.advance("61m")
    register(make_engine(), AT_ONCE, schedule={"cron": "0 * * * *", "input": {"new": True}})
    engine.run_until_idle()
    assert [(each.revision, each.input) for each in engine.instances()] == [(3, {"new": True})]

    assert register(engine, AT_ONCE) == 1
    run_for(engine, "5h")
    assert (len(ticks(engine)), engine.stats().schedules) == (1, [])


def test_a_tick_whose_input_fails_starts_in_error_and_the_schedule_goes_on(engine):
    schedule = {"cron": "@hourly", "input": {"share": "=6 // (now.hour - 1)"}}
    register(engine, AT_ONCE, input={"share": "int"}, schedule=schedule)
    run_for(engine, "2h")
    failed, fine = engine.instances()
    assert (failed.error.type, fine.status) == ("ExpressionError", "completed")
    with pytest.raises(InvalidTransition, match="`repair` that first"):
        engine.resume(failed.id)
    engine.repair(failed.id, input={"share": 0})
    assert engine.resume(failed.id).status == "completed"


def test_a_running_worker_hears_of_a_new_schedule(engine, clock):
    with engine.worker(poll=0.02):
        engine.register(Definition(name="p", initial="only", states=AT_ONCE, schedule=Schedule(cron="@daily")))
        clock.advance("1d")
        assert next(engine.audit().follow()).actor == "schedule"
