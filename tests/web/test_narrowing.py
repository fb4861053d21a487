"""What `process=` leaves of lists, counts, trees, pools and receipts."""

import re

import pytest

from fsm_engine import Engine
from fsm_engine.support import links
from fsm_engine.web import Caller, create_app
from tests.cli.held_pools import GATEWAY, halt_the_breaker
from tests.support.processes import DONE, Script, where
from tests.web.pages import Page, opened, shown
from tests.web.two_teams import (
    NARROWED,
    PRIVATE,
    THEIRS,
    bearing,
    both_teams,
    given,
    populate,
    served,
)

API = "/api/v1"
FULL = bearing("")
LISTS_AND_COUNTS = [
    *("/", "/metrics", "/alerts", "/workers", "/audit", "/audit.csv", "/audit.jsonl", "/processes/order"),
    *("/instances", "/instances?status=error", "/instances?state=done", "/instances?since=1d&limit=3"),
    *("/instances?pool=gateway", "/instances?alert=error", "/instances?ended_since=1d", "/bulk/cancel"),
    *(f"/instances?{each}={THEIRS}" for each in ("process", "tenant", "label=team")),
    *(f"/instances?q={THEIRS}-waits", f"/instances?state={THEIRS}_wait", f"/instances?process={THEIRS}y"),
    *(f"/{page}?instance={THEIRS}-fails" for page in ("alerts", "audit", "api/v1/alerts", "api/v1/audit")),
    *(f"{API}/{each}" for each in ("instances?size=2", "audit?size=3&newest_first=true", "alerts", "workers")),
    *(f"{API}/{each}" for each in ("stats", "stats?whole_history=true", f"stats?process={THEIRS}", "processes")),
    *(f"{API}/{each}" for each in ("tasks", f"tasks?process={THEIRS}", "early-events", "early-events?size=1")),
    *("/inbox", "/feeds", f"{API}/feeds", "/early-events", f"/early-events?process={THEIRS}"),
    *(f"{page}?where=input.way=='waits'" for page in ("/instances", "/bulk/cancel", f"{API}/instances")),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Engine(f"sqlite:///{tmp_path_factory.mktemp('idle')}/fsm.db", notify=[]) as idle, served(idle) as both:
        yield both


@pytest.fixture
def narrowed(server):
    """Gives the client of an operator of "order"."""

    def serve(engine):
        app, client = server
        app.state.engine = engine
        client.headers.update(bearing(NARROWED))
        return client

    return serve


def test_nothing_that_another_team_does_changes_a_list_or_a_count(engine, narrowed):
    def answers():
        # The keys of forms are random, and all alerts are numbered together.
        found = {path: client.get(path) for path in LISTS_AND_COUNTS}
        assert {each.status_code for each in found.values()} <= {200, 404, 422}
        return {path: re.sub(r'[0-9a-f]{32}"|seen=[\d.]+', "", each.text) for path, each in found.items()}

    client = narrowed(engine)
    populate(engine, "order", PRIVATE)
    alone = answers()

    populate(engine, THEIRS, THEIRS)
    engine.start(THEIRS, given(THEIRS), id=f"{THEIRS}-queued")
    engine.subscribe(THEIRS, print, alert_after="0s")
    engine.run_watchdog()
    assert engine.alerts(kind="feed_behind") and engine.alerts(process=THEIRS) and engine.alerts(process="order")
    for path, text in answers().items():
        assert text == alone[path], path


def test_a_command_in_bulk_reaches_only_the_caller_s_processes(embedded, narrowed):
    both_teams(embedded)
    client, theirs = narrowed(embedded), embedded.audit(process=THEIRS).count()
    for body in {"process": THEIRS}, {"state": f"{THEIRS}_wait"}:
        assert client.post(f"{API}/bulk/pause", json=body).status_code == 404
    # A form that someone who sees everything has filled.
    whole = Page(client.get("/bulk/pause", headers=FULL))
    outcome = whole.send(client)
    assert THEIRS not in outcome.html and where(embedded, "order-waits") == "paused/operator order_wait"

    def moved(process):
        form = {"key": "1" * 32, "previewed": "1.1", "process": process}
        return Page(client.post("/bulk/change-revision?to=7", data=form), 404).text.replace(process, "")

    assert moved(THEIRS) == moved("zzz")
    assert client.post(f"{API}/bulk/cancel", json={"all": True}).json()["matched"] == 5
    assert embedded.audit(process=THEIRS).count() == theirs


def test_a_receipt_is_shown_only_to_those_who_may_see_all_that_its_sender_could(embedded, narrowed):
    both_teams(embedded)
    client = narrowed(embedded)
    for headers, status in ({}, 200), (FULL, 404):
        preview = Page(client.get("/bulk/pause", headers=headers))
        [key], [previewed] = preview.values("key"), preview.values("previewed")
        client.post("/bulk/pause", data={"key": key, "previewed": previewed}, headers=headers)
        assert [client.get(f"/outcomes/{key}", headers=each).status_code for each in ({}, FULL)] == [status, 200]
    assert [THEIRS in client.get(f"/instances?changed_by={key}", headers=each).text for each in ({}, FULL)] == [
        False,
        True,
    ]

    [alert] = embedded.alerts(instance=f"{THEIRS}-fails")
    client.post("/alerts", data={"key": "1" * 32, "alert": alert.id})
    assert not embedded.alerts(instance=f"{THEIRS}-fails")[0].acknowledged_at
    client.post("/alerts", data={"key": "2" * 32, "alert": alert.id}, headers=FULL)
    pages = [Page(client.get(f"/alerts?done={'2' * 32}", headers=each)) for each in ({}, FULL)]
    assert ["Acknowledged 1" in each.text for each in pages] == [False, True]
    for number, form in enumerate([{"take_back_all": "2" * 32}, {"take_back": f"{alert.id} ann"}], 3):
        assert client.post("/alerts", data={"key": str(number) * 32, **form}).status_code in (404, 422)
    assert embedded.alerts(instance=f"{THEIRS}-fails")[0].acknowledged_by == "ann"


def tree(engine, parent, child):
    """The instance "top" has called a child, which waits. Returns the child's id."""
    waits = {"wait": {"on": {"go": "done", "poke": {"set": {"n": 1}}}}, "done": DONE}
    engine.register({"name": child, "initial": "wait", "vars": {"n": 0, "own": f"{child}-data"}, "states": waits})
    calls = {"calls": {"call": child, "next": "done"}, "done": DONE}
    engine.register({"name": parent, "initial": "calls", "vars": {"own": f"{parent}-data"}, "states": calls})
    engine.start(parent, id="top")
    engine.run_until_idle()
    return next(iter(engine.instances(parent="top"))).id


def test_a_child_of_another_process_is_out_of_sight_and_still_belongs_to_its_parent(engine, narrowed):
    client, child = narrowed(engine), tree(engine, "order", THEIRS)
    page = shown(client, "top")
    engine.pause(child, actor="their-operator")
    engine.resume(child, actor="their-operator")
    changed = page.refreshed(client)
    assert "It has changed" in changed.text and links.instance(child) not in changed.links
    assert "their-operator" not in changed.html and f"{THEIRS}-data" not in changed.html
    for path in "instances?parent=top", f"audit?instance={child}":
        assert [bool(client.get(f"{API}/{path}", headers=each).json()["items"]) for each in ({}, FULL)] == [
            False,
            True,
        ]
    assert client.post(f"{API}{links.instance(child)}/fire", json={"event": "go"}).status_code == 404

    forwarded = client.post(f"{API}/instances/top/fire", json={"event": "poke"})
    assert (forwarded.json()["id"], THEIRS in forwarded.text, engine.get(child).vars["n"]) == ("top", False, 1)
    client.post(f"{API}/instances/top/cancel")
    engine.run_until_idle()
    assert engine.get(child).status == "cancelled"


def test_a_parent_of_another_process_is_named_and_no_more(engine, narrowed):
    client, child = narrowed(engine), tree(engine, THEIRS, "order")
    engine.pause("top")
    engine.run_until_idle()
    page, whole = shown(client, child), Page(client.get(links.instance(child), headers=FULL))
    assert "started by top" in page.text and "its ancestor top" in page.text and THEIRS not in page.html
    assert (page.links.count("/instances/top"), whole.links.count("/instances/top")) == (0, 2)
    listed = [client.get(f"{API}/instances?{query}").json()["items"] for query in ("parent=top", "branches=true")]
    assert [[each["id"] for each in items] for items in listed] == [[], [child]]


def test_a_shared_pool_shows_its_state_and_nothing_of_who_else_uses_it(embedded, clock, narrowed):
    halt_the_breaker(embedded, clock)
    pay = {"run": "charge", "pool": "gateway", "delivery": "at_most_once", "next": "done"}
    definition = {"name": "order", "initial": "pay", "states": {"pay": pay, "done": DONE}}
    embedded.register({**definition, "pools": {"gateway": GATEWAY}}, {"charge": Script()})
    embedded.start("order", id="i")
    embedded.run_watchdog()
    client = narrowed(embedded)

    for path in "/", "/workers", "/instances/i", f"{API}/instances/i/next-actions":
        own, whole = (client.get(path, headers=each).text.replace("&#39;", "'") for each in ({}, FULL))
        assert "A probe ended in doubt" in own and not re.search("'probe'|/probe|None", own) and "'probe'" in whole
    [pool] = client.get(f"{API}/stats").json()["pools"]
    assert (pool["breaker"], pool["waiting"], pool["probe_in_doubt"]) == ("halted", 1, None)
    assert embedded.stats().pools[0].waiting == 2


def test_the_alert_of_a_pool_is_for_those_who_see_every_process(embedded, clock, serve):
    halt_the_breaker(embedded, clock)
    clock.advance("5s")
    embedded.run_watchdog()
    [alert] = embedded.alerts(kind="pool_down")
    callers = {
        "p": Caller("ann", rights="operate", processes=alert.process),
        "none": Caller("bob", rights="read", processes=[]),
    }
    client = serve(create_app(embedded, authenticate=lambda request: callers[request.headers.get("user", "p")]))
    assert "Pool down" not in opened(client, "/alerts").text
    assert client.post(f"{API}/alerts/{alert.id}/acknowledge").status_code == 404
    assert [bool(client.get(f"{API}/instances", headers={"user": each}).json()["items"]) for each in callers] == [
        True,
        False,
    ]
    scraped = [client.get("/metrics", headers={"user": each}).text for each in callers]
    assert ["fsm_oldest_due_seconds 0.0" in each for each in scraped] == [False, True]
