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


def test_missed_ticks_that_must_not_overlap_run_in_turn(engine, clock):
    register(engine, WAITS, schedule={"cron": "@daily", "missed": "all", "overlap": "skip"})
    clock.advance("5d1h")
    for day in range(2, 7):
        engine.run_until_idle()
        [running] = engine.instances(finished=False)
        assert running.labels["tick"] == f"2030-01-0{day}T00:00:00Z"
        engine.fire(running.id, "go")
    run_for(engine, "1d")
    assert ticks(engine) == [f"01-0{day}T00:00" for day in range(2, 8)]


def test_one_call_catches_up_in_turn(engine, clock):
    unfinished = []
    work = Script(lambda ctx: unfinished.append(engine.instances(finished=False).count()))
    schedule = {"cron": "@daily", "missed": "all", "overlap": "skip"}
    register(engine, {"a": {"run": "work", "next": "done"}}, {"work": work}, schedule=schedule)
    clock.advance("5d")
    engine.run_until_idle()
    assert unfinished == [1] * 5


def test_a_tick_that_comes_while_it_catches_up_joins_the_queue_and_a_later_one_overlaps(engine, clock):
    def finish_and_work(duration):
        [running] = engine.instances(finished=False)
        engine.fire(running.id, "go")
        run_for(engine, duration)

    register(engine, WAITS, schedule={"cron": "@hourly", "missed": "all", "overlap": "skip"})
    run_for(engine, "1h")
    clock.advance("2h30m")
    run_for(engine, "1h")
    for duration in 0, 0, "1h", 0, "2h", "1h":
        finish_and_work(duration)
    assert ticks(engine) == [f"01-01T0{hour}:00" for hour in (1, 2, 3, 4, 5, 6, 8)]


def test_ticks_that_wait_their_turn_outlast_a_change_of_policy(engine, clock):
    register(engine, WAITS, schedule={"cron": "@hourly", "missed": "all", "overlap": "skip"})
    clock.advance("3h30m")
    engine.run_until_idle()
    register(engine, WAITS, schedule={"cron": "@hourly", "missed": "all"})
    run_for(engine, "31m")
    assert ticks(engine) == [f"01-01T0{hour}:00" for hour in (1, 2, 3, 4)]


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


def test_the_error_of_such_a_tick_quotes_no_value(engine):
    register(
        engine,
        AT_ONCE,
        input={"n": "int"},
        schedule={
            "cron": "@hourly",
            "input": {"n": '=f"card{now.year}" if now.year == 2030 and now.hour == 1 else 1'},
        },
    )
    run_for(engine, "1h")
    [failed] = engine.instances()
    assert ("input.n" in failed.error.message, "card2030" in failed.error.message) == (True, False)


def test_a_running_worker_hears_of_a_new_schedule(engine, clock):
    with engine.worker(poll=0.02):
        engine.register(Definition(name="p", initial="only", states=AT_ONCE, schedule=Schedule(cron="@daily")))
        clock.advance("1d")
        assert next(engine.audit().follow()).actor == "schedule"
