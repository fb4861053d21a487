"""The watchdog, its alerts, and the commands that its notifications give."""

import socket

import pytest

from fsm_engine import Engine
from fsm_engine.runtime.arguments import user_at_host
from fsm_engine.testing import FakeClock
from tests.support.processes import Declined, Script, register


def notification():
    sent = []
    with Engine(notify=[sent.append]) as engine:
        engine.run_watchdog()
    [stuck] = [each.text for each in sent if not each.resolved]
    return stuck


def test_the_commands_in_a_notification_work_as_written(fsm, paste, database, outage):
    outage(3)
    text = notification()
    assert "Open alerts\n  alert " in paste(text, "fsm show").out
    assert paste(text, "fsm ack").out == "acknowledged 3 alerts\n"
    assert paste(text, "fsm resume", answer="y\n").out == "resumed 3 of 3 instances\n"

    fsm("pause", "--all", "--yes")
    assert paste(notification(), "fsm resume", answer="y\n").out == "resumed 3 of 3 instances\n"


def test_from_a_missing_pass_to_recovery(fsm, database, outage):
    outage(2)
    assert "never run" in fsm("alerts", "--check", code=1).out
    assert "never run" in fsm("alerts").err
    first, second = (alert["id"] for alert in fsm("watchdog", "--once", "--json").json)
    assert fsm("watchdog", "--once").out == "opened 0 alerts\n"
    assert fsm("alerts", "--check", code=1).out == "2 unacknowledged alerts open; see: fsm alerts\n"

    assert "no alert 999" in fsm("ack", first, 999, code=1).err
    [alert] = fsm("ack", first, "--actor", "ops", "--note", "known", "--json").json
    assert (alert["acknowledged_by"], alert["note"]) == ("ops", f"known (run by the account {user_at_host()})")
    assert f"  fsm ack {second}\n" in fsm("alerts", "--process", "ship", "--kind", "error").out
    assert fsm("ack", "--all").out == "acknowledged 1 alert; 1 alert was already acknowledged by ops\n"
    assert fsm("alerts", "--check", "--json").json["ok"]

    fsm("cancel", "--alert", "error", "--yes")
    fsm("watchdog", "--once")
    assert fsm("alerts", "--json").json == []
    assert fsm("alerts", "--resolved").out.count("(resolved ") == 2


def test_a_stale_pass_fails_the_check(fsm):
    with Engine(clock=FakeClock("2001-01-01T00:00:00Z")) as engine:
        engine.run_watchdog()
    assert "stale, from 2001-01-01" in fsm("alerts", "--check", code=1).out


def test_acknowledging_more_than_one_batch_shows_progress(fsm, outage, monkeypatch):
    outage(5)
    fsm("watchdog", "--once")
    assert fsm("ack", "--all").err == ""
    monkeypatch.setattr("fsm_engine.cli.commands.watch._ALERTS_AT_ONCE", 2)
    taken_back, again = fsm("ack", "--all", "--take-back"), fsm("ack", "--all", "--json")
    assert taken_back.out == "took back the acknowledgement of 5 alerts\n"
    assert "5/5" in taken_back.err and "5/5" in again.err
    assert [bool(each["acknowledged_at"]) for each in again.json] == [True] * 5


def test_many_alerts_of_one_cause_take_a_few_lines(fsm, paste, outage):
    outage(120)
    assert "opened 120 alerts" in fsm("watchdog", "--once").out
    printed = fsm("alerts").out
    assert len(printed.splitlines()) == 9 and "fsm show S1" in printed and "and 115 more: 6-120" in printed
    assert len(fsm("alerts", "--json").json) == 120
    assert paste(printed, "fsm ack").out == "acknowledged 120 alerts\n"


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ("worker", 1),
        ("watchdog --once", 1),
        ("watchdog --notify nosuch://secret", 1),
        ("watchdog --notify nosuch://a nosuch://secret", 2),
        ("resume --all --yes", 0),
        ("run ticket", 0),
    ],
)
def test_a_bad_sink_stops_only_those_that_notify(fsm, project, outage, monkeypatch, arguments, code):
    outage(1)
    monkeypatch.setenv("FSM_NOTIFY", "nosuch://secret")
    ran = fsm(*arguments.split(), code=code)
    assert "secret" not in ran.out + ran.err


def test_one_pass_fails_if_its_sink_does(fsm, database, outage):
    outage(1)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        sink = f"json://127.0.0.1:{not_listening.getsockname()[1]}/secret"
        ran = fsm("watchdog", "--once", "--notify", sink, code=1)
    assert "1 message could not be delivered" in ran.err
    assert "secret" not in ran.out + ran.err
    without_a_sink = fsm("watchdog", "--once").err
    assert ("Stuck: 1 instance" in without_a_sink, "sent 1" in without_a_sink) == (True, False)
    assert "no notification sink is set" in without_a_sink


@pytest.mark.parametrize("source", ["alerts", "notification"])
def test_the_ack_of_one_cause_leaves_other_errors_in_that_state(fsm, paste, source):
    sent, states = [], {"work": {"run": "work", "retry": False, "next": "done"}}
    with Engine(notify=[sent.append]) as engine:
        register(engine, states, {"work": Script(KeyError(), Declined())}, watchdog={"error": "0s"})
        engine.start_many("p", [{}] * 7)
        engine.run_until_idle()
        engine.run_watchdog()
    [message] = [each.text for each in sent if each.error == "Declined"]
    text = fsm("alerts", "--error", "Declined").out if source == "alerts" else message
    assert paste(text, "fsm ack").out == "acknowledged 6 alerts\n"
    assert fsm("ack", "--error", "KeyError").out == "acknowledged 1 alert\n"


def test_prune_speaks_of_alerts_only_when_one_keeps_a_finished_instance(fsm, outage):
    outage(1)
    fsm("watchdog", "--once")
    assert fsm("prune", "--older-than", "0s", "--yes").err == ""
    fsm("cancel", "S1")
    assert "kept 1 finished instance" in fsm("prune", "--older-than", "0s", "--yes").err


def test_a_missed_tick_is_listed_and_acknowledged(fsm, paste, database):
    with Engine(clock=FakeClock("2001-01-01T00:00:00Z")) as engine:
        register(engine, {"begin": {"next": "done"}}, schedule="0 6 * * *")
        engine.run_until_idle()
    text = notification()
    assert "  alert 1  no worker has started the tick of '0 6 * * *' (UTC)\n" in fsm("alerts").out
    assert fsm("alerts", "--kind", "missed_tick", "--json").json[0]["instance_id"] is None
    fsm("alerts", "--check", code=1)
    assert paste(text, "fsm ack").out == "acknowledged 1 alert\n"
    fsm("alerts", "--check")
    fsm("verify")


def test_a_message_that_cannot_be_delivered_fails_the_check(fsm, database, outage):
    outage(1)
    with Engine(notify=lambda notification: 1 / 0) as engine:
        engine.run_watchdog()
    fsm("ack", "--all")
    assert fsm("alerts", "--check", code=1).out.startswith("1 message could not be delivered; ")
    assert fsm("alerts", "--check", "--json", code=1).json["undelivered"] == 1
    assert "1 message could not be delivered" in fsm("alerts").err
