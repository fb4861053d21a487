"""Chat and paging services. Every request, whatever its host, goes to a server that the test starts."""

import json
import re
from urllib.parse import urlsplit

import pytest
import requests

from fsm_engine import Engine
from tests.support.processes import Declined, Script, register, run
from tests.watchdog.test_alerts import WORK
from tests.watchdog.test_notifications import fail, recover
from tests.watchdog.test_sinks import alarmed, key_in

PAGERDUTY = "pagerduty://routing@apikey"
OPSGENIE = "opsgenie://apikey"
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ"
DISCORD = f"discord://{'1' * 24}/{'t' * 64}"
TEAMS = "workflows://teams.invalid/workflow/signature"


@pytest.fixture(autouse=True)
def _only_to_the_mock(web, monkeypatch):
    send = requests.adapters.HTTPAdapter.send

    def to_the_mock(adapter, request, **options):
        request.url = urlsplit(request.url)._replace(scheme="http", netloc=web.address).geturl()
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(requests.adapters.HTTPAdapter, "send", to_the_mock)
    monkeypatch.setattr("apprise.URLBase.throttle", lambda *args, **kwargs: None)
    web.reply = b'{"requestId": "r"}'


@pytest.fixture
def embedded(tmp_path, clock):
    """Makes engines, for the tests that the database has no part in."""
    return lambda notify: Engine(f"sqlite:///{tmp_path / 'fsm.db'}", clock=clock, notify=notify)


def events(web):
    """What PagerDuty was told, with its incidents numbered."""
    keys = list(dict.fromkeys(body["dedup_key"] for body in web.bodies))
    return [(body["event_action"], keys.index(body["dedup_key"])) for body in web.bodies]


def texts(payload):
    if isinstance(payload, dict | list):
        return "\n".join(map(texts, payload.values() if isinstance(payload, dict) else payload))
    return str(payload)


def fail_at_length(engine):
    register(engine, WORK, {"work": Script(Declined("why " * 200))}, watchdog={"error": 0})
    engine.start_many("p", [{}] * 6, ids=[f"{number}{'x' * 150}" for number in range(6)])
    engine.run_until_idle()
    engine.run_watchdog()


def test_a_long_message_fits_pagerduty_and_keeps_its_commands_and_its_key(embedded, web, messages):
    with embedded([PAGERDUTY, messages.append]) as engine:
        fail_at_length(engine)

    [summary] = [body["payload"]["summary"] for body in web.bodies]
    assert len(summary) <= 1024 < len(messages[0].text)
    assert set(messages[0].text.splitlines()[-3:]) < set(summary.splitlines())
    assert (key_in(summary), "Why: Declined: 'why why" in summary) == (messages[0].key, True)


def test_a_shorter_limit_cuts_no_command_and_the_title_fits_too(embedded, web, messages):
    with embedded(["splunk://routing@apikey", messages.append]) as engine:
        register(engine, {"s" * 80: WORK["work"]}, {"work": Script(Declined("why " * 200))}, watchdog={"error": 0})
        engine.start("p")
        engine.run_until_idle()
        engine.run_watchdog()

    [body], [message] = web.bodies, messages
    assert (len(body["entity_display_name"]), len(body["state_message"]) <= 400) == (60, True)
    assert {line for line in body["state_message"].splitlines() if "fsm " in line} <= set(
        message.text.splitlines()
    )
    assert key_in(body["state_message"]) == message.key


def test_a_url_may_ask_for_a_long_message_to_be_split(embedded, web):
    with embedded("splunk://routing@apikey?overflow=split") as engine:
        fail_at_length(engine)

    assert "".join(body["state_message"] for body in web.bodies).count("x" * 150) == 6


def test_a_cause_is_one_incident_until_its_last_alert_resolves(make_engine, web, clock):
    engine = make_engine(notify=PAGERDUTY)
    first, _ = fail(engine, 2)
    fail(engine, 1, type("Frozen", (Declined,), {})())
    engine.run_watchdog()
    engine.cancel(first)
    engine.run_watchdog()
    assert events(web) == [("trigger", 0), ("trigger", 1)]
    clock.advance("4h")
    engine.run_watchdog()
    recover(engine)
    make_engine(notify=PAGERDUTY).run_watchdog()
    assert events(web)[2:] == [("trigger", 0), ("trigger", 1), ("resolve", 0), ("resolve", 1)]


def test_an_incident_closes_though_its_last_alert_was_never_told_of(make_engine, web):
    engine = make_engine(notify=PAGERDUTY)
    ids = []
    for _ in range(2):
        ids += fail(engine, 1)
        engine.run_watchdog()
    for id in ids:
        assert events(web) == [("trigger", 0)]
        engine.cancel(id)
        engine.run_watchdog()
    engine.run_watchdog()
    assert events(web) == [("trigger", 0), ("resolve", 0)]


def test_acknowledging_closes_the_incident_of_an_effect_but_not_that_of_an_error(make_engine, web):
    engine = make_engine(notify=PAGERDUTY)
    run(engine, {"work": {**WORK["work"], "undo": "work"}}, {"work": Script(OSError())})
    engine.cancel("i")
    fail(engine, 1)
    for alert in engine.run_watchdog():
        engine.acknowledge(alert.id)
    engine.run_watchdog()
    assert "unknown outcome" in web.bodies[1]["payload"]["summary"]
    assert events(web) == [("trigger", 0), ("trigger", 1), ("resolve", 1)]


def test_an_alert_that_changes_its_cause_always_has_an_incident_and_leaves_none_behind(make_engine, web, clock):
    engine = make_engine(notify=PAGERDUTY)
    [id] = fail(engine, 1)
    engine.run_watchdog()
    engine.repair(id, goto="done")
    engine.run_watchdog()
    assert events(web) == [("trigger", 0)]
    clock.advance("4h")
    engine.run_watchdog()
    assert events(web) == [("trigger", 0), ("trigger", 1), ("resolve", 0)]


@pytest.mark.parametrize(
    ("sink", "alerts"), [(OPSGENIE, "/v2/alerts"), ("jira://apikey", "/jsm/ops/integration/v2/alerts")]
)
def test_opsgenie_is_closed_by_its_alias_even_after_a_restart(embedded, web, clock, sink, alerts):
    sink += "/@ann/@bob?alias=live/eu"
    with embedded(sink) as engine:
        alarmed(engine)
        clock.advance("4h")
        engine.run_watchdog()
    web.statuses = [503]
    with embedded(sink) as engine:
        engine.cancel("i")
        for _ in range(3):
            engine.run_watchdog()

    alert, reminder, _, _ = web.bodies
    assert (alert["alias"], len(alert["responders"])) == (reminder["alias"], 2)
    closing = f"{alerts}/live%2Feu-{alert['alias'].removeprefix('live/eu-')}/close?identifierType=alias"
    assert web.paths == [alerts, alerts, closing, closing]
    assert {headers["Authorization"] for headers in web.headers} == {"GenieKey apikey"}


@pytest.mark.parametrize(
    ("sink", "closing"),
    [
        ("splunk://routing@apikey", "RECOVERY"),
        ("pagertree://int_integration", "resolve"),
        ("signl4://secret", "resolved"),
        ("goalerts://goalert.invalid/01234567-89ab-cdef-0123-456789abcdef", "close"),
        ("ilert://il1api0123456789abcdef", "RESOLVE"),
        ("incidentio://token/01GW2G3V0S59R238FAHPDS1R66", "resolved"),
        ("squadcast://0123456789abcdef", "resolve"),
        ("firehydrant://0123456789abcdef", "CLOSED"),
        ("opsimates://apikey@opsimate.invalid", "resolved"),
    ],
)
def test_other_paging_services_close_the_incident_that_they_opened(embedded, web, sink, closing):
    with embedded(sink) as engine:
        alarmed(engine).cancel("i")
        engine.run_watchdog()

    [opened], [closed] = (re.findall(r"-[0-9a-f]{32}\b", json.dumps(body)) for body in web.bodies)
    assert (opened, [closing in body.values() for body in web.bodies]) == (closed, [False, True])


def test_a_url_with_an_action_of_its_own_is_left_to_apprise(embedded, web):
    with embedded(f"{PAGERDUTY}?action=trigger") as engine:
        alarmed(engine).cancel("i")
        engine.run_watchdog()

    assert [(body["event_action"], body.get("dedup_key")) for body in web.bodies] == [("trigger", None)] * 2


@pytest.mark.parametrize(
    "sink",
    [
        *(f"{chat}?format={format}" for chat in (SLACK, DISCORD, TEAMS) for format in ("text", "markdown")),
        f"{SLACK}?blocks=yes",
        "gchat://workspace/key/token",
        "feishu://token",
    ],
)
def test_users_text_mentions_nobody(embedded, web, sink):
    message = "<!channel> &lt;!here&gt; <@U1> <@&22> x@333 x@everyone.com x_@channel"
    message += " <at>ann</at> <users/all> <at id=all>"
    web.reply = b"ok"
    with embedded(sink) as engine:
        alarmed(engine, "@all", message)

    [body] = web.bodies
    sent = texts(body).replace("\\", "")
    assert ("channel" in sent, "mention" in json.dumps(body)) == (True, False)
    assert re.findall(r"<(?:!|@|at|users)|@[\w&]", sent) == []
