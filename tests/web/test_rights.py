"""Every route, with every kind of token."""

import re

import fastapi.routing
import pytest
from fastapi import Request

from fsm_engine import Engine, admin
from fsm_engine.testing import FakeClock
from fsm_engine.web import Caller, create_app
from fsm_engine.web.given import TheEngine
from fsm_engine.web.rights import needs
from tests.web.pages import Page
from tests.web.two_teams import LISTS, NARROWED, PRIVATE, THEIRS, bearing, both_teams, given, served

API = "/api/v1"
# Any one of a route's words admits a caller. "shared" is `operate` with no `process=`.
ROUTES = {
    "anyone": "GET /static/{path}, GET /healthz, HEAD /healthz, GET /sign-in, POST /sign-in, POST /sign-out",
    "read start signal follow work role": "GET /api/v1/openapi.json",
    "read": """
        GET /early-events, GET /processes/{name}, GET /instances, GET /instances/{id}, GET /bulk/{command},
        GET /outcomes/{key}, GET /alerts, GET /audit, GET /audit.{format}, GET /workers, GET /feeds, GET /metrics,
        GET /api/v1/instances, GET /api/v1/instances/{id}, GET /api/v1/instances/{id}/history,
        GET /api/v1/instances/{id}/next-actions, GET /api/v1/audit, GET /api/v1/alerts, GET /api/v1/stats,
        GET /api/v1/workers, GET /api/v1/processes, GET /api/v1/processes/{name},
        GET /api/v1/processes/{name}/find, GET /api/v1/early-events, GET /api/v1/instances/{id}/refusals
    """,
    "role read+signal": """
        GET /inbox, POST /inbox, GET /inbox/{id}, POST /inbox/{id}, GET /api/v1/tasks, GET /api/v1/tasks/{id}
    """,
    "read role": "GET /",
    "read follow": "GET /api/v1/feeds",
    "follow": "POST /api/v1/feeds/{name}/poll, POST /api/v1/feeds/{name}/acknowledge",
    "start": "POST /api/v1/processes/{name}/instances",
    "signal": "POST /api/v1/instances/{id}/send, POST /api/v1/processes/{name}/send-to",
    "signal role": "POST /api/v1/instances/{id}/fire",
    "read+signal": "POST /instances/{id}",
    "work": """
        POST /api/v1/work/claim, POST /api/v1/work/heartbeat, POST /api/v1/work/complete, POST /api/v1/work/fail
    """,
    "operate": """
        POST /bulk/{command}, POST /alerts,
        POST /api/v1/instances/{id}/pause, POST /api/v1/instances/{id}/resume,
        POST /api/v1/instances/{id}/retry-now, POST /api/v1/instances/{id}/cancel,
        POST /api/v1/instances/{id}/repair, POST /api/v1/instances/{id}/change-revision,
        POST /api/v1/bulk/resume, POST /api/v1/bulk/pause, POST /api/v1/bulk/retry-now, POST /api/v1/bulk/cancel,
        POST /api/v1/bulk/change-revision, POST /api/v1/bulk/erase, POST /api/v1/instances/{id}/erase,
        GET /erase/{id}, POST /erase/{id}, GET /feeds/{name}/skip, GET /feeds/{name}/drop, POST /feeds,
        POST /api/v1/feeds/{name}/skip, POST /api/v1/feeds/{name}/drop,
        POST /api/v1/alerts/{id}/acknowledge, POST /api/v1/alerts/{id}/unacknowledge
    """,
    "shared": "POST /workers, POST /api/v1/pools/{name}/pause, POST /api/v1/pools/{name}/resume",
}
NEEDS = {route.strip(): need for need, routes in ROUTES.items() for route in routes.split(",")}
# Each gets past its route's own checks, and changes as little as it can.
BODIES = {
    "/api/v1/processes/{name}/instances": {"id": "order-waits", "input": given(PRIVATE)},
    "/api/v1/instances/{id}/fire": {"event": "poke", "key": "k"},
    "/api/v1/instances/{id}/send": {"event": "poke", "key": "k"},
    "/api/v1/processes/{name}/send-to": {"identifier": {"ref": "waits"}, "event": "poke", "key": "k"},
    "/api/v1/feeds/{name}/poll": {"process": "order", "trigger": "erase"},
    "/api/v1/feeds/{name}/acknowledge": {"token": "none"},
    "/api/v1/work/claim": {"steps": ["order/pack"], "lease": "1d"},
    **{f"/api/v1/work/{report}": {"token": "none"} for report in ("heartbeat", "complete", "fail")},
    **{
        f"/api/v1/bulk/{each}": {"all": True, "dry_run": True}
        for each in ("pause", "resume", "retry-now", "cancel", "erase")
    },
}
FORMS = {"/instances/{id}": {"command": "fire/poke"}, "/workers": {"resume": "stale gateway"}}


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    clock = FakeClock("2030-01-01T00:00:00Z")
    with Engine(f"sqlite:///{tmp_path_factory.mktemp('rights')}/fsm.db", clock=clock, notify=[]) as engine:
        both_teams(engine)
        with served(engine) as (app, client):
            yield engine, app, client


def routes_of(app):
    # Newer versions of FastAPI keep an included router whole.
    routes = getattr(fastapi.routing, "iter_route_contexts", iter)(app.routes)
    return {f"{method} {each.path_format}" for each in routes for method in getattr(each, "methods", 0) or ["GET"]}


def admits(need, listed):
    """`listed` is None for a stranger."""
    if need == "anyone" or listed is None:
        return need == "anyone"
    held = {part.partition("=")[0] for part in (listed or "operate+work").split("+")}
    if "operate" in held:
        held |= {"read", "start", "signal", "follow"} | (set() if "process" in held else {"shared"})
    return any({*way.split("+")} <= held for way in need.split())


def ask(client, route, listed, keys, process="order", alert=10**6):
    method, template = route.split()
    id = alert if "/alerts/" in route else f"{process}-waits"
    name = "gateway" if "/pools/" in route else process
    path = template.format(id=id, name=name, command="pause", key="0" * 32, format="csv", path="forms.js")
    sent = {"headers": {} if listed is None else bearing(listed)}
    if method == "POST" and path.startswith(API):
        # A stale version stops the commands that have no other body.
        stale = {"expected_version": 10**6} if "/instances/{id}" in route else {}
        sent["json"] = BODIES.get(template, stale)
    elif method == "POST":
        sent["data"] = {"key": f"{next(keys):032x}", **FORMS.get(template, {})}
        sent["params"] = {"seen": "1"} if template.endswith("/{id}") else None
    elif path.endswith("/find"):
        sent["params"] = {"ref": "waits"}
    return client.request(method, path, **sent)


def test_every_route_admits_just_the_tokens_that_it_should_and_tells_them_no_more(world):
    engine, app, client = world
    assert routes_of(app) == NEEDS.keys(), "say in ROUTES what each route needs"
    keys, wrong, marks = iter(range(10**6)), [], {}
    for route, need in NEEDS.items():
        for listed in None, "", *LISTS:
            response = ask(client, route, listed, keys)
            is_refused = response.status_code == (401 if listed is None else 403) and route != "POST /sign-in"
            # Such a caller was let in, and has no task there.
            is_refused &= not (route.endswith("/fire") and response.json().get("code") == "NotAllowed")
            if is_refused == admits(need, listed) or response.status_code == 500:
                wrong.append((route, listed, response.status_code))
            marks.setdefault(listed, {}).update(
                {(mark, route): 1 for mark in (THEIRS, PRIVATE) if mark in response.text}
            )
    assert wrong == []
    for listed, found in marks.items():
        may_read = admits("read", listed)
        allowed = {THEIRS} if may_read and "process=" not in listed else set()
        allowed |= {PRIVATE} if may_read else set()
        # A worker is given its step's arguments.
        found = [each for each in found if each != (PRIVATE, "POST /api/v1/work/claim")]
        assert {mark for mark, _ in found} == allowed, (listed, found)
    engine.resume_pool("gateway")


def test_every_route_answers_for_another_team_s_things_as_for_those_that_do_not_exist(world):
    engine, _, client = world
    [alert], keys = engine.alerts(instance=f"{THEIRS}-fails"), iter(range(10**6, 10**7))
    admin.feeds.ensure_own(engine, THEIRS, "never", process=THEIRS)
    before = engine.audit().count(), engine.alerts()
    for route in NEEDS:
        # The names of pools are shared, and a reader of a feed is told that its name is taken.
        if re.search("{(id|name)}", route) and not re.search("/pools/|/feeds/.*/(poll|acknowledge)", route):
            theirs, nobody_s = (
                ask(client, route, NARROWED, keys, *whose) for whose in ((THEIRS, alert.id), ("zzz", 987654))
            )
            text = nobody_s.text.replace("zzz", THEIRS).replace("987654", str(alert.id))
            assert (theirs.status_code, theirs.text) == (404, text), route
    assert (engine.audit().count(), engine.alerts()) == before
    engine.drop_feed(THEIRS)


def test_a_route_that_declares_nothing_is_refused_and_one_that_forgets_to_narrow_too(world, serve):
    engine, callers = world[0], {"boss": Caller("boss"), "clerk": Caller("clerk", roles="credit")}
    callers["shop"] = Caller("shop", rights="signal", processes="order")
    callers["viewer"] = Caller("viewer", rights="read")

    def who(request: Request):
        return callers[request.headers["user"]]

    app = create_app(engine, authenticate=who)

    @app.get("/forgotten")
    def forgotten():
        return "open"

    @app.get("/new")
    @needs("signal", "role")
    def new(engine: TheEngine):
        return len(engine.alerts())

    client = serve(app)
    answers = {
        path: [client.get(path, headers={"user": name}).status_code for name in callers]
        for path in ("/forgotten", "/new")
    }
    assert answers == {"/forgotten": [403] * 4, "/new": [200, 200, 403, 403]}
    with pytest.raises(ValueError, match="no right 'sing'"):
        needs("read+sing")


def test_a_start_in_the_middle_needs_operate(world):
    _, _, client = world
    for adopts in {"state": "order_wait"}, {"vars": {"kept": 1}}:
        body = {"id": f"adopted-{min(adopts)}", "input": given(PRIVATE), **adopts}
        refusal = client.post(f"{API}/processes/order/instances", json=body, headers=bearing("start"))
        assert (refusal.status_code, "needs `operate`" in refusal.text) == (403, True)
        assert (
            client.post(f"{API}/processes/order/instances", json=body, headers=bearing(NARROWED)).status_code
            == 201
        )


def test_a_caller_who_may_not_read_is_told_only_how_an_instance_stands(world):
    _, _, client = world

    def post(path, listed="start+signal+process=order", **body):
        return client.post(f"{API}/{path}", json=body, headers=bearing(listed))

    for way in "ends", "fails":
        told, whole = (
            post("processes/order/instances", listed, id=f"order-{way}", input=given(PRIVATE, way)).json()
            for listed in ("start", "")
        )
        assert told.keys() == whole.keys() and PRIVATE in str(whole) and PRIVATE not in str(told)
        assert (told["id"], told["status"], told["input"]) == (f"order-{way}", whole["status"], {})
    sent = [post("instances/order-waits/send", event="poke", key="twice") for _ in range(2)]
    assert [(each.json()["outcome"], PRIVATE in each.text) for each in sent] == [
        ("applied", False),
        ("duplicate", False),
    ]
    for event, data, status, source in (
        ("approve", None, 409, "input.secret"),
        ("price", {"sku": "a"}, 422, "input.prices"),
    ):
        refusal, whole = (
            post("instances/order-waits/fire", each, event=event, data=data) for each in ("signal", "")
        )
        assert (refusal.status_code, source in refusal.text, source in whole.text) == (status, False, True)
        assert event in refusal.json()["detail"] and PRIVATE not in refusal.text
    taken = post("processes/order/instances", id=f"{THEIRS}-waits", input=given(PRIVATE))
    assert (taken.status_code, taken.json()["detail"]) == (409, f"the id '{THEIRS}-waits' is taken")


@pytest.mark.parametrize("listed", ["read", "read+signal", NARROWED, "role=credit", "start"])
def test_the_monitor_offers_nothing_that_it_would_refuse(world, listed):
    _, _, client = world
    headers, links, buttons = bearing(listed), set(), set()
    for path in "/", "/instances", "/instances/order-waits", "/instances/order-fails", "/alerts", "/workers":
        response = client.get(path, headers=headers, follow_redirects=True)
        page = Page(response, 200 if admits("read role" if path == "/" else "read", listed) else 403)
        links.update(link.partition("#")[0] for link in page.links)
        named = (each for tag, each in page.elements if tag == "button" and "name" in each)
        buttons.update(
            each["value"].partition("/")[0] if each["name"] == "command" else each["name"] for each in named
        )
        assert "Sign out" in page.text and ("/bulk/" in page.html) <= admits("operate", listed)
    expected = {
        "read+signal": {"fire", "send"},
        NARROWED: {"fire", "send", "pause", "resume", "result", "repair", "cancel", "alert", "cause"},
    }
    assert buttons == expected.get(listed, set())
    # One of each kind, since many differ only in their queries.
    for link in {link.partition("?")[0]: link for link in sorted(links) if link}.values():
        assert client.get(link, headers=headers).status_code == 200, link


def test_the_buttons_for_events_do_not_open_the_others(world):
    engine, _, client = world
    headers = bearing("read+signal")
    page = Page(client.get("/instances/order-waits", headers=headers))
    [action] = [each["action"] for tag, each in page.elements if tag == "form" and "seen" in each["action"]]
    for command, status in ("cancel", 403), ("pause", 403), ("fire/poke", 303):
        form = {"key": page.values("key")[0], "command": command}
        assert client.post(action, data=form, headers=headers).status_code == status
    assert engine.history("order-waits")[-1].trigger == "event"


def test_a_role_alone_signs_in_and_out(world):
    _, _, client = world
    secret, own = bearing("role=credit")["Authorization"].split()[1], {"Sec-Fetch-Site": "same-origin"}
    for asked_for, given_page in ("/", "/inbox"), ("/audit", "/inbox"), ("/inbox/a", "/inbox/a"):
        response = client.post("/sign-in", data={"token": secret, "next": asked_for}, headers=own)
        assert (response.status_code, response.headers["location"]) == (303, given_page)
    assert "'ann' has role=credit" in Page(client.get("/audit"), 403).text
    client.post("/sign-out", headers=own)
    assert client.get("/audit").status_code == 401
