import asyncio

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from fsm_engine import InvalidInput
from fsm_engine.web import create_app
from fsm_engine.web.server import listen
from tests.support.processes import launch, where

PAUSE = "/api/v1/instances/i/pause"
FORM, BUTTON = "/instances/i?seen=1.0", {"command": "pause", "key": "0" * 32}
GUARDED = [
    "/",
    "/instances",
    "/instances/i",
    "/processes/p",
    "/alerts",
    "/workers",
    "/audit",
    "/audit.csv",
    "/bulk/pause",
    "/metrics",
]
GUARDED += [f"/api/v1/{path}" for path in ("instances", "instances/i", "audit", "stats", "openapi.json")]
UNTOUCHED = "paused/waiting review"


@pytest.fixture
def engine(embedded):
    launch(embedded, {"review": {"on": {"approve": "done"}}})
    return embedded


@pytest.fixture
def guarded(engine, serve, monkeypatch):
    monkeypatch.setenv("FSM_TOKENS", "oncall:s3cret, ci:s3cret2:read,")
    return serve(create_app(engine))


def bearer(secret):
    return {"Authorization": f"Bearer {secret}"}


def own_origin(client):
    return {"Origin": str(client.base_url).rstrip("/")}


def test_nothing_is_shown_or_done_without_a_valid_token(engine, guarded):
    for headers in {}, bearer("wrong"), bearer("oncall"), bearer("s3cret2:read"), {"Cookie": "fsm_monitor=oncall"}:
        for path in GUARDED:
            response = guarded.get(
                path, headers=headers, params={"token": "s3cret"} if path == "/metrics" else None
            )
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path
            assert "review" not in response.text
        assert guarded.post(PAUSE, headers=headers | own_origin(guarded)).status_code == 401
    assert where(engine) == UNTOUCHED
    assert [guarded.get(path, headers=bearer("s3cret")).status_code for path in GUARDED] == [200] * len(GUARDED)


def test_the_token_s_name_is_the_actor(engine, guarded):
    assert guarded.post(PAUSE, json={"actor": "boss"}, headers=bearer("s3cret")).status_code == 422
    assert guarded.post(PAUSE, headers=bearer("s3cret")).status_code == 200
    guarded.post(
        "/instances/i?seen=2.0",
        data=BUTTON | {"command": "resume", "actor": "boss"},
        headers=bearer("s3cret"),
    )
    assert [record.actor for record in engine.history("i")[1:]] == ["oncall"] * 2


def test_a_read_only_token_is_given_no_button_and_no_command(engine, guarded):
    guarded.headers.update(bearer("s3cret2"))
    assert [guarded.get(path).status_code for path in GUARDED] == [200] * len(GUARDED)
    assert 'name="command"' not in guarded.get("/instances/i").text
    for path in PAUSE, FORM, "/bulk/pause", "/alerts", "/api/v1/bulk/pause":
        assert guarded.post(path, data=BUTTON).status_code == 403
    assert where(engine) == UNTOUCHED


def test_a_cookie_hides_its_token_and_ends_with_it(engine, guarded, serve, monkeypatch):
    assert guarded.post("/sign-in", data={"token": "wrong"}).status_code == 401
    response = guarded.post("/sign-in", data={"token": " s3cret\n", "next": "/instances?status=paused"})
    cookie = response.headers["set-cookie"]

    assert response.headers["location"] == "/instances?status=paused"
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and "s3cret" not in cookie
    assert guarded.get("/").status_code == 200
    for tokens, status in ("oncall:s3cret", 200), ("oncall:another", 401), ("other:s3cret", 401):
        monkeypatch.setenv("FSM_TOKENS", tokens)
        assert serve(create_app(engine)).get("/", headers={"Cookie": cookie.split(";")[0]}).status_code == status
    guarded.post("/sign-out", headers=own_origin(guarded))
    assert guarded.get("/").status_code == 401


def test_signing_in_never_leads_to_another_site(guarded):
    for next in "//example.com", "/\\example.com", "https://example.com", "/\t/example.com", "/x\r\nA: b":
        response = guarded.post("/sign-in", data={"token": "s3cret", "next": next}, headers=own_origin(guarded))
        assert response.headers["location"] == "/"


@pytest.mark.parametrize("who", ["client", "guarded"])
def test_another_site_can_give_no_command(engine, request, who):
    client = request.getfixturevalue(who)
    client.post("/sign-in", data={"token": "s3cret"})
    foreign = [{"Origin": origin} for origin in ("https://example.com", "null", "http://127.0.0.1:1")]
    foreign += [{"Sec-Fetch-Site": site, **own_origin(client)} for site in ("cross-site", "same-site")]
    for headers in [*foreign, *([{}] if who == "guarded" else [])]:
        for path in PAUSE, FORM, "/sign-in":
            assert client.post(path, data=BUTTON, headers=headers).status_code == 403
    assert where(engine) == UNTOUCHED
    assert client.post(FORM, data=BUTTON, headers=own_origin(client)).status_code == 303


def test_a_foreign_host_is_refused(engine, serve, monkeypatch):
    monkeypatch.setenv("FSM_PUBLIC_URL", "https://Ops.example.com/fsm/")
    monkeypatch.setenv("FSM_ALLOWED_HOSTS", "a.example.com, b.example.com:8000")
    client = serve(create_app(engine, allowed_hosts=["c.example.com"]))

    def statuses(*hosts):
        return {
            client.get(path, headers={"Host": host}).status_code
            for host in hosts
            for path in ("/", "/api/v1/stats")
        }

    assert statuses(
        "localhost:1", "[::1]:1", "OPS.example.com", "a.example.com", "b.example.com", "c.example.com"
    ) == {200}
    assert statuses("example.com", "localhost.example.com", "127.0.0.1.example.com", "*", "192.0.2.1") == {400}


def test_with_no_tokens_only_this_machine_is_served(engine, client):
    async def from_afar():
        transport = httpx.ASGITransport(create_app(engine), client=("192.0.2.1", 1))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as afar:
            return await afar.get("/")

    assert asyncio.run(from_afar()).status_code == 403
    assert client.get("/", headers={"X-Forwarded-For": "127.0.0.1"}).status_code == 403
    with pytest.raises(InvalidInput, match="FSM_TOKENS"):
        listen("0.0.0.0", 0)


@pytest.mark.parametrize(
    "tokens", ["s3cret", "a:", ":s3cret", "a:s3cret:raed", "s3cret:READ", "a:s3cret b:x", "a:s3cret,b:s3cret"]
)
def test_bad_tokens_are_refused_and_not_quoted(engine, monkeypatch, tokens):
    monkeypatch.setenv("FSM_TOKENS", tokens)
    with pytest.raises(InvalidInput, match=r"FSM_TOKENS, entry \d") as refusal:
        create_app(engine)
    assert "s3cret" not in str(refusal.value)


def test_every_response_carries_a_strict_policy(guarded):
    for path in "/", "/sign-in", "/nothing", "/api/v1/stats", "/static/forms.js", "/healthz":
        policy = guarded.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy


@pytest.mark.parametrize("is_async", [False, True])
def test_a_host_application_mounts_it_with_its_own_authentication(engine, serve, is_async):
    def who(request):
        if request.headers.get("user") == "lapsed":
            raise HTTPException(303, headers={"Location": "/login"})
        return {"admin": "admin", "guest": ("guest", "read")}.get(request.headers.get("user"))

    async def who_later(request):
        return who(request)

    host = FastAPI()
    host.mount("/ops/the fsm", create_app(engine, authenticate=who_later if is_async else who))
    client, root = serve(host), "/ops/the%20fsm"

    assert client.get(f"{root}/").status_code == 401
    assert client.get(f"{root}/", headers={"user": "lapsed"}).headers["location"] == "/login"
    assert client.post(root + PAUSE, headers={"user": "guest"}).status_code == 403
    client.headers["user"] = "admin"
    page = client.get(f"{root}/instances/i").text
    assert page.count('href="/') == page.count(f'href="{root}/') > 5
    assert client.get(f"{root}/static/monitor.css").status_code == 200
    assert client.get(f"{root}/api/v1/openapi.json").json()["servers"] == [{"url": root}]
    assert client.get(f"{root}/api/v1/instances/x").headers["content-type"] == "application/problem+json"
    assert client.post(root + FORM, data=BUTTON).headers["location"] == f"{root}/instances/i?done={BUTTON['key']}"
    assert engine.history("i")[-1].actor == "admin"
