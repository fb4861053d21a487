"""Which messages are written, and how they reach a sink."""

import asyncio
import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fsm_engine import PermanentError
from fsm_engine.web import create_app
from fsm_engine.worker import periodic
from tests.support.monitor import client_of
from tests.support.processes import PATIENCE, Declined, Script, launch, register, run
from tests.support.sql import execute

WORK = {"work": {"run": "work", "next": "done"}}


def fail(engine, count, error=None):
    register(engine, WORK, {"work": Script(error or Declined("no funds"))}, watchdog={"error": 0})
    started = engine.start_many("p", [{}] * count)
    engine.run_until_idle()
    return [each.id for each in started]


def recover(engine):
    engine.register(engine.definition("p"), {"work": Script()})
    engine.instances(status="error").resume()
    engine.run_until_idle()


def told(messages):
    return [(each.count, each.resolved) for each in messages]


def test_a_message_says_what_since_when_why_and_what_to_do(engine, messages):
    [id] = fail(engine, 1)
    engine.run_watchdog()
    [message] = messages
    assert message.instance_ids == [id]
    assert message.text.splitlines() == [
        "Stuck: 1 instance of 'p' in error (Declined) at 'work'",
        "Since: 2030-01-01 00:00:00 UTC",
        "Why: Declined: 'no funds'",
        f"Which: '{id}'",
        f"Look: fsm show {id}",
        "Once the cause is gone: fsm resume --process p --state work --status error --error Declined",
        "To stop the reminders: fsm ack --process p --state work --kind error --error Declined",
    ]


def test_each_cause_has_a_message_of_its_own(engine, messages):
    class Frozen(Declined):
        pass

    fail(engine, 3)
    fail(engine, 2, Frozen("line\nbreak \x1b[31m"))
    engine.run_watchdog()
    assert [(each.error, each.count) for each in messages] == [("Declined", 3), ("Frozen", 2)]
    assert messages[1].text.splitlines()[2] == r"Why: Frozen: 'line\nbreak \x1b[31m'"


def test_a_message_is_repeated_until_it_is_acknowledged_and_recovery_is_announced(engine, clock, messages):
    fail(engine, 2)
    first, second = engine.run_watchdog()
    for duration in ("3h59m", "1m"):
        assert len(messages) == 1
        clock.advance(duration)
        engine.run_watchdog()
    for alert in (first, second):
        engine.acknowledge(alert.id)
        clock.advance("4h")
        engine.run_watchdog()
    recover(engine)
    for _ in range(2):
        engine.run_watchdog()
        clock.advance("1d")
    assert told(messages) == [(2, False), (2, False), (1, False), (2, True)]
    assert len({each.key for each in messages}) == 4
    assert messages[-1].text.startswith("Recovered: 2 instances of 'p' no longer in error")


def test_a_trickle_of_one_cause_is_not_a_message_each_pass(engine, clock, messages):
    for _ in range(11):
        fail(engine, 1)
        engine.run_watchdog()
        clock.advance("1m")
    assert told(messages) == [(1, False), (11, False)]


def test_a_failing_sink_gets_every_message_later_in_order_under_the_same_key(make_engine, clock):
    steady, tried, is_down = [], [], [True]

    def flaky(notification):
        tried.append(notification)
        if is_down[0]:
            raise OSError("down")

    engine = make_engine(notify=[flaky, steady.append])
    fail(engine, 1)
    engine.run_watchdog()
    recover(engine)
    clock.advance("2d")
    engine.run_watchdog()
    is_down[0] = False
    for _ in range(2):
        make_engine(notify=[flaky, steady.append]).run_watchdog()
    alert, recovery = steady
    assert tried == [alert, alert, alert, recovery]


def test_a_watchdog_with_no_sink_logs_and_takes_no_message_from_one_that_has(
    engine, make_engine, messages, caplog
):
    fail(engine, 1)
    with caplog.at_level(logging.WARNING, "fsm_engine.watchdog"):
        assert len(make_engine().run_watchdog()) == 1
    assert (engine.run_watchdog(), caplog.messages[-1]) == ([], messages[0].text)


def test_several_watchdogs_open_each_alert_once_and_send_one_message(engine, make_engine, messages):
    fail(engine, 1200)
    watchdogs = [make_engine(notify=[messages.append]) for _ in range(3)]
    with ThreadPoolExecutor(3) as pool:
        opened = [
            alert.instance_id for found in pool.map(lambda each: each.run_watchdog(), watchdogs) for alert in found
        ]
    assert (len(opened), len(set(opened)), told(messages)) == (1200, 1200, [(1200, False)])


@pytest.fixture
def hanging():
    """A sink whose first delivery does not return until the test is over."""

    def sink(notification):
        sink.keys.append(notification.key)
        if not sink.reached.is_set():
            sink.reached.set()
            sink.released.wait(PATIENCE)

    sink.keys, sink.reached, sink.released = [], threading.Event(), threading.Event()
    yield sink
    sink.released.set()


def test_a_slow_sink_delays_no_work_no_pass_and_no_other_sink(make_engine, clock, hanging, monkeypatch):
    monkeypatch.setattr(periodic, "WATCHDOG_SECONDS", 0.05)
    heard = threading.Semaphore(0)
    engine = make_engine(notify=[hanging, lambda notification: heard.release()])
    fail(engine, 1)
    with engine.worker():
        assert hanging.reached.wait(PATIENCE) and heard.acquire(timeout=PATIENCE)
        assert engine.wait(engine.start("p").id, PATIENCE).status == "error"
        clock.advance("10m")
        assert heard.acquire(timeout=PATIENCE)
        hanging.released.set()


def test_a_message_is_delivered_again_if_its_watchdog_never_confirms_it(make_engine, clock, hanging):
    stuck, other = make_engine(notify=[hanging]), make_engine(notify=[hanging])
    fail(stuck, 1)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(stuck.run_watchdog)
        assert hanging.reached.wait(PATIENCE)
        other.run_watchdog()
        assert len(hanging.keys) == 1
        clock.advance("2m")
        other.run_watchdog()
        hanging.released.set()
    assert hanging.keys == hanging.keys[:1] * 2


def test_a_worker_says_so_when_it_has_no_sink_and_run_until_idle_runs_no_pass(make_engine, caplog):
    engine = make_engine()
    launch(engine, WORK, {"work": Script()})
    engine.run_until_idle()
    assert (engine.health().last_pass_at, caplog.messages) == (None, [])
    with engine.worker():
        pass
    assert "alerts are only logged" in caplog.text


def test_instances_that_come_and_go_are_not_a_message_each_pass(engine, clock, messages):
    ids = fail(engine, 1)
    for _ in range(20):
        ids += fail(engine, 1)
        engine.run_watchdog()
        engine.cancel(ids.pop(0))
        clock.advance("30s")
    assert told(messages) == [(2, False), (1, True)]
    engine.cancel(ids.pop())
    engine.run_watchdog()
    fail(engine, 1)
    engine.run_watchdog()
    assert told(messages[2:]) == [(1, True), (1, False)]


@pytest.mark.parametrize(("then", "between"), [(Declined(), []), (PermanentError(), ["Not all recovered"])])
def test_a_resume_that_fails_again_is_not_called_a_recovery(engine, clock, messages, then, between):
    launch(engine, WORK, {"work": Script(Declined(), then)})
    for _ in range(2):
        engine.instances(status="error").resume()
        engine.run_until_idle()
        engine.run_watchdog()
        clock.advance("2h")
        engine.run_watchdog()
    assert [each.text.partition(":")[0] for each in messages] == ["Stuck", *between, "Stuck"]


def test_a_cause_is_closed_however_old_its_last_message_is(engine, clock, messages):
    states = {"work": {**WORK["work"], "undo": "work"}}
    launch(engine, states, {"work": Script(OSError())}, watchdog={"repeat": "never"})
    engine.run_until_idle()
    engine.cancel("i")
    engine.run_until_idle()
    [alert] = engine.run_watchdog()
    clock.advance("8d")
    engine.run_watchdog()
    engine.acknowledge(alert.id)
    for _ in range(2):
        engine.run_watchdog()
        clock.advance("8d")
    assert [(each.resolved, each.still_open) for each in messages] == [(False, 1), (True, 0)]
    assert execute(engine, "SELECT id FROM fsm_notifications UNION SELECT 1 FROM fsm_deliveries") == []


def test_an_instance_is_not_pruned_before_its_recovery_is_announced(engine, clock, messages):
    ids = fail(engine, 3)
    engine.run_watchdog()
    for id in ids[:2]:
        engine.cancel(id)
        engine.run_watchdog()
    assert engine.prune(0) == 1
    clock.advance("10m")
    engine.run_watchdog()
    assert (messages[-1].instance_ids, engine.prune(0)) == ([ids[1]], 1)


def test_a_message_that_is_always_refused_is_overtaken_by_the_next_on_its_cause(make_engine, clock, caplog):
    taken = []

    def choosy(notification):
        if notification.count == 2:
            raise ValueError
        taken.append(notification)

    engine = make_engine(notify=choosy)
    first, _ = fail(engine, 2)
    engine.run_watchdog()
    engine.cancel(first)
    for _ in range(3):
        engine.run_watchdog()
    # That some have recovered does not say that the rest are stuck.
    assert (told(taken), engine.health().undelivered) == ([(1, True)], 1)
    clock.advance("4h")
    for _ in range(2):
        engine.run_watchdog()
    assert (told(taken), engine.health().undelivered) == ([(1, True), (1, False)], 0)
    assert caplog.text.count("is dropped") == 1


def test_a_sink_that_was_down_for_many_passes_loses_nothing(make_engine):
    taken, is_down = [], [True]

    def flaky(notification):
        if is_down[0]:
            raise asyncio.CancelledError
        taken.append(notification)

    engine = make_engine(notify=flaky)
    fail(engine, 1)
    engine.run_watchdog()
    recover(engine)
    for _ in range(8):
        engine.run_watchdog()
    assert (engine.health().ok, make_engine().health().undelivered) == (False, 2)
    is_down[0] = False
    engine.run_watchdog()
    assert (told(taken), engine.health().ok) == ([(1, False), (1, True)], True)


def test_health_forgets_a_sink_that_no_watchdog_has_any_more(engine, make_engine, clock):
    fail(engine, 1)
    [alert] = make_engine(notify=lambda notification: 1 / 0).run_watchdog()
    engine.acknowledge(alert.id)
    engine.run_watchdog()
    assert not engine.health().ok
    with client_of(create_app(engine)) as client:
        assert all("1 message could not be delivered" in client.get(page).text for page in ("/", "/alerts"))
    clock.advance("5m")
    engine.run_watchdog()
    assert engine.health().ok


def test_health_notices_a_sink_that_never_answers(make_engine, clock, hanging):
    engine = make_engine(notify=[hanging])
    fail(engine, 1)
    engine._watchdog.run_in_background(threading.Event())
    assert (hanging.reached.wait(PATIENCE), engine.health().undelivered) == (True, 0)
    clock.advance("5m")
    engine._watchdog.run_in_background(threading.Event())
    assert engine.health().undelivered == 1
    hanging.released.set()
    engine.run_watchdog()
    assert engine.health().undelivered == 0


@pytest.mark.parametrize("is_in_the_outbox", [False, True])
def test_an_error_that_was_stored_with_its_credentials_is_sent_without_them(make_engine, engine, is_in_the_outbox):
    def sink(notification):
        assert is_up
        sent.append(notification.text)

    sent, is_up, watching = [], False, make_engine(notify=[sink])
    work = Script(Declined("503 from PLACE"))
    run(engine, {"a": {"run": "work", "next": "done"}}, {"work": work}, watchdog={"error": "0s"})
    if is_in_the_outbox:
        watching.run_watchdog()
    for table, column in ("fsm_instances", "progress"), ("fsm_alerts", "message"), ("fsm_notifications", "body"):
        execute(engine, f"UPDATE {table} SET {column} = replace({column}, 'PLACE', 'https://svc:hunter2@host/v1')")
    is_up = True
    watching.run_watchdog()
    assert "Why: Declined: '503 from https://***@host/v1'" in sent[0].splitlines()
