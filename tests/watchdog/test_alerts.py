"""When each kind of alert opens, and when it ends."""

from datetime import timedelta

import pytest
import sqlalchemy as sa

from fsm_engine import InvalidInput, NotFound
from fsm_engine.store.writes import instances
from fsm_engine.testing import run_for
from tests.support.processes import Declined, Gate, Script, in_flight, launch, register, run, where

WAIT = {"wait": {"on": {"go": "done"}}}
WORK = {"work": {"run": "work", "next": "done"}}


def kinds(found):
    return [alert.kind for alert in found]


def opens_after(engine, clock, duration, *, with_worker=False):
    """The one alert that opens when `duration` has passed, and not a second sooner."""
    advance = (lambda length: run_for(engine, length)) if with_worker else clock.advance
    advance(duration - timedelta(seconds=1))
    assert engine.run_watchdog() == []
    advance(1)
    [alert] = engine.run_watchdog()
    assert engine.run_watchdog() == []
    assert alert in engine.alerts()
    return alert


def test_forgotten_instances_give_an_alert_each_and_one_message(engine, clock, messages):
    register(engine, WAIT)
    ids = [each.id for each in engine.start_many("p", [{}] * 3000)]
    clock.advance("24h")
    assert sorted(alert.instance_id for alert in engine.run_watchdog()) == sorted(ids)
    assert [(each.kind, each.process, each.state, each.count) for each in messages] == [
        ("paused", "p", "wait", 3000)
    ]
    assert (engine.run_watchdog(), len(messages), len(engine.alerts())) == ([], 1, 3000)
    assert [alert.instance_id for alert in engine.alerts(instance=ids[7])] == [ids[7]]


@pytest.mark.parametrize("how", [{"after": {"delay": "30d", "to": "done"}}, {"alert_after": "never"}])
def test_a_wait_that_is_meant_to_be_long_is_not_stuck(engine, clock, how):
    launch(engine, {"wait": {**WAIT["wait"], **how}})
    clock.advance("29d")
    assert engine.run_watchdog() == []


def test_a_wait_alerts_after_a_day_and_resolves_by_itself(engine, clock):
    started = launch(engine, {"first": {"on": {"open": "wait"}}, **WAIT})
    clock.advance("12h")
    engine.send("i", "go")
    alert = opens_after(engine, clock, timedelta(hours=12))
    assert (alert.kind, alert.instance_id, alert.state, alert.since) == (
        "paused",
        "i",
        "first",
        started.created_at,
    )
    assert (alert.message, alert.opened_at) == ("waiting for an event: open", clock.now())
    assert [each.id for each in engine.instances(alert="paused")] == ["i"]
    engine.fire("i", "open")
    engine.run_watchdog()
    assert (engine.alerts(), engine.instances(alert="paused").count()) == ([], 0)
    assert (
        engine.alerts(open=False)
        == engine.alerts(open=None)
        == [alert.model_copy(update={"resolved_at": clock.now()})]
    )


def test_a_hold_alerts_whatever_the_state_allows(engine, clock):
    launch(
        engine,
        {"wait": {"after": {"delay": "30d", "to": "done"}, "alert_after": "never"}},
        watchdog={"paused": "1h"},
    )
    clock.advance("5d")
    engine.pause("i")
    assert opens_after(engine, clock, timedelta(hours=1)).message == "held by an operator"


def test_alert_after_is_not_reset_by_a_move_to_the_same_state(engine, clock):
    launch(engine, {"poll": {"after": {"delay": "1h", "to": "poll"}, "on": {"go": "done"}, "alert_after": "3d"}})
    alert = opens_after(engine, clock, timedelta(days=3), with_worker=True)
    run_for(engine, "2h")
    assert (engine.run_watchdog(), engine.alerts()) == ([], [alert])


def test_an_error_alerts_after_two_hours_and_not_before(engine, clock):
    run(engine, WORK, {"work": Script(Declined("no funds"))})
    alert = opens_after(engine, clock, timedelta(hours=2))
    assert (alert.kind, alert.error, alert.message) == ("error", "Declined", "Declined: 'no funds'")
    engine.repair("i", input={"n": 1})
    assert (engine.run_watchdog(), engine.alerts()) == ([], [alert])


def test_each_episode_is_an_alert_of_its_own(engine, messages):
    run(engine, WORK, {"work": Script(Declined())}, watchdog={"error": 0})
    [first] = engine.run_watchdog()
    engine.acknowledge(first.id)
    engine.resume("i")
    engine.run_until_idle()
    [second] = engine.run_watchdog()
    assert (engine.alerts(), second.acknowledged_by) == ([second], None)
    assert [each.resolved for each in messages] == [False, False]


def test_an_unknown_outcome_and_a_failed_undo_alert_at_once(engine):
    states = {
        "a": {"run": "a", "undo": "undo", "next": "work"},
        "work": {**WORK["work"], "delivery": "at_most_once"},
    }
    run(engine, states, {"a": Script(), "work": Script(OSError()), "undo": Script(Declined())})
    assert [(each.kind, each.error) for each in engine.run_watchdog()] == [("error", "OutcomeUnknown")]
    engine.cancel("i")
    engine.run_until_idle()
    opened = engine.run_watchdog()
    assert sorted((each.kind, each.error) for each in opened) == [("error", "Declined"), ("unknown_outcome", None)]
    assert "the undo undo failed with Declined" in engine.alerts(kind="error")[0].message


def test_retrying_is_one_alert_however_many_attempts(engine, clock):
    work = Script(OSError())
    launch(engine, WORK, {"work": work}, defaults={"retry": {"attempts": "unlimited"}})
    alert = opens_after(engine, clock, timedelta(hours=1), with_worker=True)
    assert (alert.kind, alert.error) == ("retrying", "OSError")
    run_for(engine, "20m")
    assert engine.run_watchdog() == []
    message = f"work has had {work.count} attempts; the last error was OSError"
    assert engine.alerts() == [alert.model_copy(update={"message": message})]
    work.script = [None]
    run_for(engine, "10m")
    assert (engine.run_watchdog(), engine.alerts()) == ([], [])


def test_unclaimed_work_names_its_step(engine, clock):
    launch(engine, WORK, {"work": Script()})
    alert = opens_after(engine, clock, timedelta(minutes=10))
    assert (alert.kind, alert.message) == ("unclaimed", "no worker has taken the step work")
    engine.run_until_idle()
    assert (engine.run_watchdog(), engine.alerts()) == ([], [])


def test_a_timer_that_no_worker_fires_is_unclaimed(engine, clock):
    launch(engine, {"wait": {"after": {"delay": "1h", "to": "done"}}})
    assert opens_after(engine, clock, timedelta(minutes=70)).message == "no worker has fired its timer"


def test_a_lapsed_lease_is_unclaimed_until_a_heartbeat_comes(engine, make_engine, clock):
    gate = Gate()
    launch(engine, WORK, {"work": Script(gate)}, defaults={"timeout": "1d"})

    def lease_ends_in(seconds):
        with engine._database.write() as transaction:
            transaction.run(sa.text("UPDATE fsm_instances SET due_at = :at"), at=transaction.now + seconds * 10**6)

    with in_flight(engine, gate):
        later = make_engine(clock=type(clock)(clock.now() + timedelta(minutes=11)))
        assert "is gone" in later.run_watchdog()[0].message
        lease_ends_in(3600)
        assert (later.run_watchdog(), later.alerts()) == ([], [])


@pytest.mark.parametrize(
    ("options", "ending", "expected"),
    [
        ({"undo": "undo"}, "cancel", ["unknown_outcome"]),
        ({"undo": {"run": "undo", "even_if_failed": True}}, "cancel", []),
        ({"undo": {"run": "undo", "even_if_failed": True}}, "complete", ["unknown_outcome"]),
        ({"undo": {"run": "undo", "even_if_failed": True}}, "wait", []),
        ({}, "cancel", []),
    ],
)
def test_a_visit_left_in_doubt_alerts_if_nothing_undoes_it(engine, options, ending, expected):
    work = {"run": "work", "retry": False, "catch": {"any": "wait"}, "next": "wait", **options}
    run(engine, {"work": work, **WAIT}, {"work": Script(OSError()), "undo": Script()})
    if ending != "wait":
        engine.cancel("i") if ending == "cancel" else engine.fire("i", "go")
    engine.run_until_idle()
    assert kinds(engine.run_watchdog()) == expected


def test_only_acknowledging_closes_an_unknown_outcome(engine, clock, messages):
    work = Script(OSError())
    run(engine, {"work": {**WORK["work"], "undo": "work"}}, {"work": work})
    engine.cancel("i")
    assert (engine.prune(0), engine.alerts()) == (0, [])
    [alert] = engine.run_watchdog()
    assert (alert.state, work.keys[0] in alert.message) == ("work", True)
    clock.advance("1w")
    assert (engine.run_watchdog(), engine.alerts(), engine.prune(0)) == ([], [alert], 0)
    closed = engine.acknowledge(alert.id, actor="on call", note="refunded by hand")
    assert (closed.acknowledged_by, closed.note, closed.resolved_at) == (
        "on call",
        "refunded by hand",
        clock.now(),
    )
    assert engine.acknowledge(alert.id, actor="another") == closed
    assert (engine.run_watchdog(), engine.alerts(), engine.prune(0)) == ([], [], 1)


def test_never_turns_an_alert_off(engine, clock):
    run(engine, WORK, {"work": Script(Declined())}, watchdog={"error": "never"})
    clock.advance("52w")
    assert engine.run_watchdog() == []


def test_abandon_after_cancels_what_is_still_stuck(engine, clock):
    undo = Script()
    run(
        engine,
        {"wait": {**WAIT["wait"], "run": "work", "undo": "undo"}},
        {"work": Script(), "undo": undo},
        watchdog={"abandon_after": "7d"},
    )
    engine.start("p", id="saved")
    engine.run_until_idle()
    clock.advance("30d")
    assert len(engine.run_watchdog()) == 2
    clock.advance("6d23h")
    engine.run_watchdog()
    assert where(engine) == "paused/waiting wait"
    clock.advance("1h")
    engine.fire("saved", "go")
    engine.run_watchdog()
    engine.run_until_idle()
    assert (where(engine), where(engine, "saved"), undo.count, engine.alerts()) == (
        "cancelled wait",
        "completed done",
        1,
        [],
    )
    assert [record.instance_id for record in engine.audit(actor="watchdog", trigger="cancel")] == ["i"]


def test_health_needs_a_recent_pass_and_no_unacknowledged_alert(engine, clock):
    launch(engine, WAIT, watchdog={"paused": "1m"})
    assert (engine.health().ok, engine.health().last_pass_at) == (False, None)
    engine.run_watchdog()
    clock.advance("4m59s")
    assert engine.health().ok
    clock.advance(1)
    assert (engine.health().ok, engine.health().is_stale) == (False, True)
    [alert] = engine.run_watchdog()
    assert (engine.health().ok, engine.health().unacknowledged) == (False, 1)
    engine.acknowledge(alert.id)
    assert (engine.health().ok, len(engine.alerts())) == (True, 1)


def test_an_instance_whose_definition_is_gone_is_still_watched(make_engine, clock):
    launch(make_engine(), WAIT)
    engine = make_engine()
    with engine._database.write() as transaction:
        transaction.run(sa.text("DELETE FROM fsm_revisions"))
    clock.advance("1d")
    assert kinds(engine.run_watchdog()) == ["paused"]


def test_bad_arguments_are_refused(engine):
    with pytest.raises(InvalidInput, match="did you mean 'retrying'"):
        engine.alerts(kind="retry")
    with pytest.raises(NotFound, match="no alert 7"):
        engine.acknowledge(7)


def test_events_that_stay_in_the_visit_do_not_hide_unclaimed_work(engine, clock):
    launch(engine, {"work": {**WORK["work"], "on": {"poke": {}}}}, {"work": Script()})
    opened = []
    for _ in range(6):
        clock.advance("5m")
        engine.send("i", "poke")
        opened += engine.run_watchdog()
    assert (kinds(opened), engine.alerts()) == (["unclaimed"], opened)


def test_an_instance_that_stopped_for_a_caller_who_died_is_unclaimed(engine, clock):
    gate = Gate()
    launch(engine, WORK, {"work": Script(gate)})
    with in_flight(engine, gate), engine._database.write() as transaction:
        instances.mark_awaited(transaction, instances.lock_by_id(transaction, "i").uid, transaction.now + 1)
    clock.advance("11m")
    assert kinds(engine.run_watchdog()) == ["unclaimed"]


def test_an_alert_follows_its_instance_through_a_hold_and_a_repair(engine, clock, messages):
    launch(engine, {"first": {"on": {"open": "wait"}}, **WAIT})
    clock.advance("1d")
    [alert] = engine.run_watchdog()
    engine.pause("i")
    engine.repair("i", goto="wait")
    assert (engine.run_watchdog(), len(messages)) == ([], 1)
    assert [(each.id, each.state, each.message) for each in engine.alerts()] == [
        (alert.id, "wait", "held by an operator")
    ]


def test_a_bulk_command_by_alert_spares_what_has_recovered(engine):
    run(
        engine,
        {"work": {"run": "work", "next": "wait"}, **WAIT},
        {"work": Script(Declined(), 1)},
        watchdog={"error": 0},
    )
    engine.run_watchdog()
    engine.resume("i")
    assert engine.instances(alert="error").cancel().skipped == {"i": "it has recovered since its alert was opened"}


def test_an_older_watchdog_leaves_a_newer_revision_to_one_that_can_read_it(engine, make_engine, clock, caplog):
    launch(engine, {"wait": {"after": {"delay": "30d", "to": "done"}, "alert_after": "1h"}})
    with engine._database.write() as transaction:
        transaction.run(sa.text("""UPDATE fsm_revisions SET definition = '{"new_key": 1}'"""))
    clock.advance("1h")
    assert (make_engine().run_watchdog(), kinds(engine.run_watchdog())) == ([], ["paused"])
    assert "cannot watch the revisions p/1" in caplog.text


def test_a_damaged_instance_alerts_and_hides_no_other(make_engine, clock):
    engine = make_engine()
    launch(engine, WAIT)
    engine.start("p")
    with engine._database.write() as transaction:
        transaction.run(sa.text("UPDATE fsm_instances SET progress = :text WHERE id = 'i'"), text='{"moved":null}')
    clock.advance("1d")
    assert kinds(engine.run_watchdog()) == ["error", "paused"]
