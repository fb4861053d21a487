"""Pausing and resuming pools, in the Monitor and through the API, and where a held one is seen."""

import pytest

from fsm_engine.support import links
from fsm_engine.web import create_app
from tests.cli.held_pools import halt_the_breaker, open_the_breaker, pooled, use
from tests.support.processes import where
from tests.web.pages import HOSTILE, Page, opened, shown
from tests.web.test_api import API, refused

POOL = links.pool("gateway")


def buttons(page):
    """Those that can be pressed, by their labels."""
    found = (each for tag, each in page.elements if tag == "button" and each.get("name") in ("pause", "resume"))
    return {each["aria-label"]: {each["name"]: each["value"]} for each in found if "disabled" not in each}


def press(client, page, label, status=303, **fields):
    [key] = page.values("key")
    response = client.post("/workers", data={"key": key, **buttons(page)[label], **fields})
    assert response.status_code == status, response.text
    return opened(client, response.headers["location"]) if status == 303 else Page(response, status)


def held(client):
    lines = client.get("/metrics").text.splitlines()
    return [line.split('"')[3] for line in lines if line.startswith("fsm_pool_held{") and line.endswith(" 1.0")]


def test_a_pause_is_seen_from_the_overview_and_from_the_instance_that_waits(engine, client):
    pooled(engine)
    engine.start("p", id="i")
    first = opened(client, "/workers")
    assert "5 places" in first.text and [*buttons(first)] == ["Pause gateway"]
    paused = press(client, first, "Pause gateway", actor="ann", note="upgrade")
    assert "Paused the pool gateway." in paused.text and "Paused by ann, now: upgrade" in paused.text
    for page in opened(client, "/"), shown(client):
        assert "ann paused the pool" in page.text and POOL in page.links and "nothing is stuck" not in page.text
    assert (held(client), [*buttons(paused)]) == (["paused"], ["Resume gateway"])

    assert "Resumed by bob" in press(client, paused, "Resume gateway", actor="bob").text
    assert "nothing is stuck" in opened(client, "/").text
    # The first form again, as after a reload.
    press(client, first, "Pause gateway", actor="ann", note="upgrade")
    assert "had been sent before" in press(client, first, "Pause gateway", note="other").text
    engine.run_until_idle()
    assert (where(engine), use(engine).changed_by, held(client)) == ("completed done", "bob", [])


def test_an_outage_leads_from_the_overview_and_its_alert_to_the_pool(engine, clock, client):
    open_the_breaker(engine, clock)
    assert "The pool gateway is down, with 2 waiting." in opened(client, "/").text
    assert POOL in shown(client, "a").links and held(client) == ["down"]
    engine.run_watchdog()
    overview, alerts, workers = (opened(client, path) for path in ("/", "/alerts", "/workers"))
    assert "Pool down (OSError)" in overview.text and overview.links.count(POOL) == 2
    assert "2 instances" in opened(client, overview.link("pool=gateway")).text
    assert "the pool gateway Pool down" in alerts.text and POOL in alerts.links
    assert POOL.partition("#")[2] in [each.get("id") for _, each in workers.elements]
    client.post("/alerts", data={"key": alerts.values("key")[0], "cause": alerts.values("cause")[0]})
    assert engine.alerts()[0].acknowledged_at

    assert "stays open until a probe succeeds" in press(client, workers, "Resume gateway").text
    engine.run_until_idle()
    assert "recovering" in opened(client, "/workers").text


def test_a_resume_ends_no_pause_that_its_page_did_not_show(engine, clock, client):
    pooled(engine)
    engine.pause_pool("gateway", actor="ann")
    old, older = opened(client, "/workers"), opened(client, "/workers")
    engine.resume_pool("gateway")
    assert "nothing changed" in press(client, older, "Resume gateway").text
    clock.advance("1m")
    engine.pause_pool("gateway", actor="bob")
    refusal = press(client, old, "Resume gateway", 409, note="mine")
    assert "has changed while you were looking. bob paused" in refusal.text and "mine" in refusal.text
    assert use(engine).paused
    press(client, refusal, "Resume gateway")
    assert not use(engine).paused


def test_a_halt_is_lifted_only_by_the_button_that_names_the_risk(engine, clock, client):
    charge = halt_the_breaker(engine, clock)
    page, risky = opened(client, "/workers"), "Resume gateway, and send another"
    assert [*buttons(page)] == [risky, "Pause gateway"]
    for each in page, opened(client, "/"):
        assert links.instance("probe") in each.links
    # As the page was while the breaker was only open.
    press_before = {"key": "0" * 32, "resume": "0/0/0 gateway"}
    assert "A probe ended in doubt" in Page(client.post("/workers", data=press_before), 409).text
    press(client, page, risky)
    engine.run_until_idle()
    assert (where(engine, "next"), charge.count) == ("completed done", 4)


@pytest.mark.parametrize(
    ("form", "status", "faults"),
    [
        ({}, 422, []),
        ({"pause": "gateway", "resume": "gateway"}, 422, []),
        ({"pause": "nowhere"}, 404, []),
        ({"resume": "gateway"}, 422, []),
        ({"pause": "gateway", "actor": "a" * 5_000}, 422, ["actor"]),
    ],
)
def test_a_bad_form_changes_nothing(embedded, serve_engine, form, status, faults):
    pooled(embedded)
    assert Page(serve_engine(embedded).post("/workers", data={"key": "0" * 32, **form}), status).faults == faults
    assert use(embedded).changed_at is None


def test_a_reader_has_no_buttons_and_a_writer_is_named_by_the_token(embedded, serve, monkeypatch):
    monkeypatch.setenv("FSM_TOKENS", "oncall:w,grafana:r:read")
    pooled(embedded)
    client = serve(create_app(embedded))
    client.headers["Authorization"] = "Bearer r"
    page = opened(client, "/workers")
    assert not (page.values("pause") or page.values("resume") or page.values("note"))
    for path in "/workers", f"{API}/pools/gateway/pause", f"{API}/pools/gateway/resume":
        assert client.post(path, data={"key": "0" * 32, "pause": "gateway"}).status_code == 403
    client.headers["Authorization"] = "Bearer w"
    press(client, opened(client, "/workers"), "Pause gateway", actor="someone else")
    assert use(embedded).changed_by == "oncall"


def test_names_and_notes_stay_text(embedded, clock, serve_engine):
    open_the_breaker(embedded, clock, pool=HOSTILE)
    embedded.run_watchdog()
    client = serve_engine(embedded)
    paused = press(client, opened(client, "/workers"), f"Pause {HOSTILE}", actor=HOSTILE, note=HOSTILE)
    for page in paused, opened(client, "/"), opened(client, "/alerts"), shown(client, "a"):
        assert HOSTILE in page.text and "<img src=x" not in page.html
    press(client, paused, f"Resume {HOSTILE}")
    assert not use(embedded).paused


def test_the_api_pauses_and_resumes(engine, client):
    charge = pooled(engine)
    engine.start("p", id="i")
    paused = client.post(f"{API}/pools/gateway/pause", json={"actor": "ann", "note": "upgrade"}).json()
    assert [paused[key] for key in ("paused", "changed_by", "note", "waiting")] == [True, "ann", "upgrade", 1]
    assert client.post(f"{API}/pools/gateway/pause", json={"actor": "bob"}).json() == paused
    assert client.get(f"{API}/stats").json()["pools"] == [paused]
    for command in "pause", "resume":
        assert "did you mean 'gateway'" in refused(client.post(f"{API}/pools/gatway/{command}"), 404, "NotFound")
    engine.run_until_idle()
    assert charge.count == 0
    assert client.post(f"{API}/pools/gateway/resume").json()["paused"] is False
    engine.run_until_idle()
    assert where(engine) == "completed done"
