"""A schedule whose tick no worker starts."""

from datetime import timedelta

import pytest

from fsm_engine.web import create_app
from tests.support.monitor import client_of
from tests.support.processes import DONE, register
from tests.support.sql import execute
from tests.watchdog.test_alerts import opens_after
from tests.watchdog.test_notifications import told

HOURLY = "0 * * * *"


def schedule(engine, lines=HOURLY, **top):
    register(engine, {"begin": {"next": "done"}, "done": DONE}, schedule=lines, **top)
    engine.run_until_idle()


def test_one_alert_opens_however_many_ticks_are_missed_and_a_worker_resolves_it(engine, clock, messages):
    schedule(engine, {"cron": HOURLY, "missed": "all"})
    tick = clock.now() + timedelta(hours=1)
    alert = opens_after(engine, clock, timedelta(minutes=70))
    assert (alert.kind, alert.instance_id, alert.state, alert.since) == ("missed_tick", None, "begin", tick)
    assert messages[0].text.splitlines() == [
        "Stuck: 1 schedule of 'p' overdue",
        "Since: 2030-01-01 01:00:00 UTC",
        "Why: no worker has started the tick of '0 * * * *' (UTC)",
        "Start a worker that has this definition: fsm worker",
        "To stop the reminders: fsm ack --process p --state begin --kind missed_tick",
    ]
    clock.advance("4h")
    assert (engine.run_watchdog(), engine.alerts(kind="missed_tick"), engine.health().ok) == ([], [alert], False)
    engine.run_until_idle()
    assert (engine.run_watchdog(), engine.alerts(), engine.instances().count()) == ([], [], 5)
    assert told(messages) == [(1, False), (1, False), (1, True)]
    assert (messages[-1].instance_ids, engine.health().ok) == ([], True)
    assert messages[-1].text.startswith("Recovered: 1 schedule of 'p' no longer overdue\n")


def test_acknowledging_only_silences_it(engine, clock, messages):
    schedule(engine)
    clock.advance("2h")
    [alert] = engine.run_watchdog()
    acknowledged = engine.acknowledge(alert.id)
    clock.advance("1d")
    assert (engine.run_watchdog(), engine.alerts(), len(messages)) == ([], [acknowledged], 1)
    assert (engine.health().ok, engine.stats().schedules[0].at) == (True, alert.since)

    engine.run_until_idle()
    clock.advance("2h")
    [again] = engine.run_watchdog()
    assert (engine.alerts(), again.acknowledged_at, told(messages)) == ([again], None, [(1, False)] * 2)


def test_ticks_that_wait_their_turn_are_not_missed(engine, clock):
    register(
        engine, {"wait": {"on": {"go": "done"}}}, schedule={"cron": HOURLY, "missed": "all", "overlap": "skip"}
    )
    engine.run_until_idle()
    clock.advance("5h5m")
    engine.run_until_idle()
    assert (engine.instances().count(), engine.run_watchdog()) == (1, [])


def test_a_schedule_that_is_rolled_back_misses_nothing(engine, clock):
    schedule(engine, [])
    schedule(engine)
    clock.advance("2h")
    assert len(engine.run_watchdog()) == 1
    schedule(engine, [])
    assert (engine.run_watchdog(), engine.alerts()) == ([], [])


def test_each_schedule_has_its_alert_until_it_is_gone(engine, make_engine, clock, messages):
    schedule(engine, [HOURLY, {"cron": HOURLY, "timezone": "Europe/Paris"}])
    clock.advance("2h")
    assert (len(make_engine().run_watchdog()), engine.run_watchdog()) == (2, [])
    schedule(engine, [])
    assert (engine.run_watchdog(), engine.alerts(), told(messages)) == ([], [], [(2, False), (2, True)])


@pytest.mark.parametrize(("unclaimed", "expected"), [("1d", 1), ("3d", 0), ("never", 0)])
def test_its_threshold_is_that_of_unclaimed_work(engine, clock, unclaimed, expected):
    schedule(engine, watchdog={"unclaimed": unclaimed})
    clock.advance("2d")
    assert len(engine.run_watchdog()) == expected


def test_a_schedule_whose_definition_is_gone_is_still_watched(engine, make_engine, clock):
    schedule(engine)
    execute(engine, "DELETE FROM fsm_revisions")
    clock.advance("2h")
    assert [alert.kind for alert in make_engine().run_watchdog()] == ["missed_tick"]


def test_an_older_watchdog_leaves_it_to_one_that_can_read_its_definition(engine, make_engine, clock):
    schedule(engine)
    execute(engine, """UPDATE fsm_revisions SET definition = '{"new_key": 1}'""")
    clock.advance("2h")
    older = make_engine()
    assert older.run_watchdog() == []
    opened = engine.run_watchdog()
    assert (len(opened), older.run_watchdog(), engine.alerts()) == (1, [], opened)


def test_it_holds_back_no_instance_from_retention_and_matches_none(engine, clock):
    schedule(engine)
    engine.start("p")
    clock.advance("2h")
    opened = engine.run_watchdog()
    assert (engine.instances(alert="missed_tick").count(), engine.prune(0), engine.alerts()) == (0, 1, opened)


def test_the_monitor_the_api_and_the_metrics_show_it(engine, clock):
    schedule(engine)
    clock.advance("2h")
    [alert] = engine.run_watchdog()
    with client_of(create_app(engine)) as client:
        for page in "/", "/alerts", "/alerts?process=p&state=begin&kind=missed_tick":
            assert "Tick missed" in (text := client.get(page).text)
            assert "no worker has started the tick" in text
        assert "/alerts?process=p&amp;state=begin&amp;kind=missed_tick" in client.get("/").text
        assert 'fsm_open_alerts{kind="missed_tick",process="p"} 1.0' in client.get("/metrics").text
        [shown] = client.get("/api/v1/alerts?kind=missed_tick").json()["items"]
        assert (shown["id"], shown["instance_id"]) == (alert.id, None)
        answer = client.post(f"/api/v1/alerts/{alert.id}/acknowledge", json={}).json()
        assert (bool(answer["acknowledged_at"]), answer["resolved_at"]) == (True, None)
