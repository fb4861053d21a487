"""An outage alerts at once, and resuming does not put an alert off."""

from datetime import timedelta

import pytest

from fsm_engine.definition.schema import Definition, digest
from fsm_engine.store.alerts import alerts
from fsm_engine.testing import run_for
from tests.store.test_plans import check
from tests.support.processes import DONE, Declined, Script, launch, register, run
from tests.support.sql import execute, plan_of
from tests.watchdog.test_alerts import WORK, opens_after
from tests.watchdog.test_notifications import recover, told


class Frozen(Declined):
    pass


def fail(engine, count, error=Declined, **watchdog):
    register(engine, WORK, {"work": Script(error())}, watchdog=watchdog)
    started = engine.start_many("p", [{}] * count)
    engine.run_until_idle()
    return [each.id for each in started]


def alerted(engine):
    return sorted(alert.instance_id for alert in engine.run_watchdog())


def resume(engine, id="i"):
    engine.resume(id)
    engine.run_until_idle()


def test_with_the_defaults_an_outage_alerts_at_the_next_pass(engine, clock, messages):
    register(engine, WORK, {"work": Script(ConnectionError())})
    engine.start_many("p", [{}] * 50)
    run_for(engine, "20s")
    opened = engine.run_watchdog()
    assert (len(opened), told(messages), engine.health().ok) == (50, [(50, False)], False)
    for duration in "30s", "2h":
        clock.advance(duration)
        assert (engine.run_watchdog(), engine.alerts()) == ([], opened)
    recover(engine)
    engine.run_watchdog()
    assert (told(messages), engine.health().ok) == ([(50, False), (50, True)], True)


def test_only_errors_of_one_cause_add_up(engine):
    declined = fail(engine, 9)
    fail(engine, 9, Frozen)
    register(engine, {"other": WORK["work"]}, {"work": Script(Declined())})
    engine.start("p")
    engine.register(
        {"name": "q", "initial": "work", "states": {**WORK, "done": DONE}}, {"work": Script(Declined())}
    )
    engine.start("q")
    engine.run_until_idle()
    assert alerted(engine) == []
    declined += fail(engine, 1)
    assert alerted(engine) == sorted(declined)


def test_one_that_joins_alerts_at_once_while_the_surge_lasts(engine):
    ids = fail(engine, 3, surge=3)
    assert alerted(engine) == sorted(ids)
    joiner = fail(engine, 1, surge=3)
    assert alerted(engine) == joiner
    for id in ids:
        engine.cancel(id)
    fail(engine, 1, surge=3)
    engine.repair(*joiner, input={"n": 1})
    assert (alerted(engine), [alert.instance_id for alert in engine.alerts()]) == ([], joiner)


def test_all_revisions_count_and_each_instance_keeps_its_own_settings(engine, clock):
    patient, eager = fail(engine, 2, surge="never"), fail(engine, 1, surge=5)
    register(engine, WORK, {"work": Script(Declined())}, watchdog={"error": "never", "surge": 1})
    engine.start_many("p", [{}] * 2)
    engine.run_until_idle()
    assert alerted(engine) == eager
    clock.advance("2h")
    assert alerted(engine) == sorted(patient)


def test_branches_count(engine):
    each = {"for_each": [1, 2, 3], "do": {"run": "work"}, "next": "done"}
    run(engine, {"each": each}, {"work": Script(Declined())}, watchdog={"surge": 3})
    assert alerted(engine) == sorted(each.id for each in engine.instances(branches=True))


def test_an_alert_of_a_surge_outlasts_a_resume_that_fails_again(engine, clock, messages):
    first, second = fail(engine, 2, surge=2)
    engine.run_watchdog()
    engine.cancel(first)
    clock.advance("1m")
    resume(engine, second)
    assert (alerted(engine), messages[-1].resolved) == ([second], False)


BRANCHED = {"each": {"for_each": [1], "do": {"run": "work"}, "next": "done"}}


@pytest.mark.parametrize("states", [WORK, BRANCHED])
def test_a_resume_during_the_outage_is_no_recovery_until_the_step_succeeds(engine, messages, states):
    launch(engine, states, {"work": Script(ConnectionError())}, watchdog={"surge": 1})
    for _ in range(2):
        run_for(engine, "20s")
        engine.run_watchdog()
        resume(engine)
        engine.run_watchdog()
    assert {each.resolved for each in messages} == {False}
    engine.register(engine.definition("p"), {"work": Script()})
    run_for(engine, "20s")
    engine.run_watchdog()
    assert (messages[-1].text[:9], engine.alerts(), engine.prune(0)) == ("Recovered", [], 1)


def test_nor_is_that_of_an_undo(engine, messages):
    states = {"work": {"run": "work", "undo": "undo", "next": "wait"}, "wait": {"on": {"go": "done"}}}
    run(engine, states, {"work": Script(), "undo": Script(Declined(), ConnectionError(), None)})
    engine.cancel("i")
    engine.run_until_idle()
    engine.run_watchdog()
    resume(engine)
    engine.run_watchdog()
    assert told(messages) == [(1, False)]
    run_for(engine, "20s")
    engine.run_watchdog()
    assert told(messages) == [(1, False), (1, True)]


def test_a_recovery_waits_for_an_hour_at_most_and_not_for_a_visit_that_was_left(engine, clock, messages):
    left, retrying = fail(engine, 2, surge=2)
    engine.run_watchdog()
    for id in left, retrying:
        engine.resume(id)
    engine.run_watchdog()
    engine.cancel(left)
    for duration, ids in ("59m", [retrying]), ("1m", []):
        clock.advance(duration)
        engine.run_watchdog()
        assert [alert.instance_id for alert in engine.alerts() if alert.kind == "error"] == ids


@pytest.mark.usefixtures("no_autovacuum")
def test_finding_surges_reads_only_the_instances_in_error(engine):
    register(engine, {"wait": {"on": {"go": "done"}}})
    engine.start_many("p", [{}] * 2000)
    fail(engine, 10)
    if engine._database.engine.name != "sqlite":
        execute(engine, "ANALYZE")
    check(plan_of(engine, alerts.FAILURES, now=0), "fsm_instances_by_status")
    check(plan_of(engine, alerts.NOT_YET_DUE, now=0), "fsm_instances_by_status")


def test_a_definition_without_surge_keeps_its_digest():
    table = {"name": "p", "initial": "done", "states": {"done": DONE}, "watchdog": {"error": "1h"}}
    assert (
        digest(Definition.model_validate(table))
        == "72abf9fd85d83c8abf736500a7b8e3808a92f68743119349fb40b840d2e60a02"
    )


@pytest.mark.parametrize("states", [WORK, BRANCHED])
def test_a_resume_that_fails_the_same_way_does_not_restart_the_clock(engine, clock, states):
    began = run(engine, states, {"work": Script(Declined())}).updated_at
    for _ in range(3):
        clock.advance("30m")
        assert engine.run_watchdog() == []
        resume(engine)
    clock.advance("29m59s")
    assert engine.run_watchdog() == []
    clock.advance(1)
    assert [alert.since for alert in engine.run_watchdog()] == [began] * engine.instances(branches=True).count()


@pytest.mark.parametrize("script", [(Declined(), Frozen()), (Declined(), None, Declined())])
def test_another_error_or_another_visit_has_a_clock_of_its_own(engine, clock, script):
    run(engine, {"work": {"run": "work", "next": "work"}}, {"work": Script(*script)})
    clock.advance("1h")
    resume(engine)
    opens_after(engine, clock, timedelta(hours=2))


def test_nothing_is_stored_of_failures_until_there_is_one(engine):
    launch(engine, WORK, {"work": Script(Declined())})
    count = "SELECT count(*) FROM fsm_instances WHERE progress LIKE '%failing%'"
    assert execute(engine, count) == [(0,)]
    engine.run_until_idle()
    assert execute(engine, count) == [(1,)]


def test_a_bulk_command_by_alert_takes_those_of_a_surge(engine):
    fail(engine, 10)
    engine.run_watchdog()
    assert engine.instances(alert="error").resume().changed == 10
