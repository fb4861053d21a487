"""Short secrets and wrong tokens. The app is called in this process, as if from other addresses."""

import asyncio
from collections import Counter
from types import SimpleNamespace

import httpx
import pytest

from fsm_engine import InvalidInput
from fsm_engine.web import Caller, create_app, guesses
from fsm_engine.web.tokens import COOKIE, Token

SHORT, RIGHT, LONG = "s" * 15, "r" * 16, "l" * 32
GUESSER, OTHER = "192.0.2.1", "192.0.2.2"
AT_ONCE, QUEUED = 11, 40


def as_bearer(client, secret):
    return client.get("/api/v1/openapi.json", headers={"Authorization": f"Bearer {secret}"})


def in_the_form(client, secret):
    return client.post("/sign-in", data={"token": secret})


def as_a_cookie(client, secret):
    cookie = Token(Caller(secret[0]), secret).cookie()
    return client.get("/api/v1/openapi.json", headers={"Cookie": f"{COOKIE}={cookie}"})


each_way = pytest.mark.parametrize("way", [as_bearer, in_the_form, as_a_cookie])


@pytest.fixture
def time(monkeypatch):
    """It stands still, so all requests come at once. A wait is noted, and lasts until `is_over` is set."""
    time = SimpleNamespace(now=0.0, waits=[], begun=asyncio.Queue(), is_over=asyncio.Event())

    async def sleep(seconds):
        time.waits.append(seconds)
        time.begun.put_nowait(seconds)
        await time.is_over.wait()

    time.is_over.set()
    monkeypatch.setattr(guesses, "monotonic", lambda: time.now)
    monkeypatch.setattr(guesses, "sleep", sleep)
    return time


@pytest.fixture
def ask(embedded, time, monkeypatch):
    monkeypatch.setenv("FSM_TOKENS", f"s:{SHORT},r:{RIGHT},l:{LONG}")
    app = create_app(embedded)

    async def ask(secret, address=GUESSER, way=as_bearer, headers=None):
        transport = httpx.ASGITransport(app, client=(address, 1))
        async with httpx.AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as client:
            status = (await way(client, secret)).status_code
        return status if status >= 400 else "in"

    return ask


@pytest.fixture
def run():
    with asyncio.Runner() as runner:
        yield runner.run


async def flood(ask, count=60, **options):
    return Counter(await asyncio.gather(*(ask(f"wrong-{number}", **options) for number in range(count))))


@each_way
def test_a_short_secret_works_only_on_this_machine(run, ask, way):
    assert run(ask(SHORT, "127.0.0.1", way)) == "in"
    assert run(ask(SHORT, "127.0.0.1", way, {"X-Forwarded-For": OTHER})) == 401
    assert [run(ask(secret, OTHER, way)) for secret in (SHORT, RIGHT)] == [401, "in"]


@pytest.mark.parametrize(
    ("variable", "value"), [("FSM_PUBLIC_URL", "https://ops.example.com"), ("FSM_ALLOWED_HOSTS", "*")]
)
def test_an_app_with_a_public_name_refuses_a_short_secret(embedded, monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    monkeypatch.setenv("FSM_TOKENS", f"r:{RIGHT},s:{SHORT}")
    with pytest.raises(InvalidInput, match=r"entry 2: .* fewer than 16 characters") as refusal:
        create_app(embedded)
    assert SHORT not in str(refusal.value)


@each_way
def test_guesses_sent_at_once_are_answered_four_a_second(run, ask, time, way):
    assert run(flood(ask, way=way)) == {401: AT_ONCE + QUEUED, 429: 60 - AT_ONCE - QUEUED}
    assert time.waits == [turn / 4 for turn in range(1, QUEUED + 1)]
    # Neither the answer nor its time gives a right guess away.
    assert run(ask(RIGHT, way=way)) == 429
    time.now += 1
    assert (run(ask(RIGHT, way=way)), time.waits[-1]) == ("in", 9.25)


def test_a_guesser_who_waits_for_each_answer_keeps_nobody_out(run, ask, time):
    for number in range(60):
        assert run(ask(f"wrong-{number}")) == 401
        time.now = sum(time.waits)
    assert (run(ask(RIGHT)), time.waits[-1]) == ("in", 0.25)


def test_right_tokens_pass_while_guesses_wait(run, ask, time):
    async def meanwhile():
        assert await ask(RIGHT) == "in"
        time.is_over.clear()
        flooding = asyncio.create_task(flood(ask))
        # As many as the server has threads.
        for _ in range(QUEUED):
            await time.begun.get()
        answers = [await ask(RIGHT), await ask(RIGHT, way=as_a_cookie), await ask(LONG), await ask(RIGHT, OTHER)]
        time.is_over.set()
        await flooding
        return answers

    assert run(meanwhile()) == ["in"] * 4


def test_a_stale_token_is_one_guess_however_often_it_comes(run, ask, time):
    assert {run(ask("stale")) for _ in range(60)} == {401}
    assert (run(ask(RIGHT)), time.waits) == ("in", [])


@pytest.mark.parametrize(("secret", "answer"), [(RIGHT, "in"), ("stale", 401)])
def test_requests_with_one_token_share_one_turn_and_all_wait_for_it(run, ask, time, secret, answer):
    async def at_once():
        await flood(ask, AT_ONCE)
        time.is_over.clear()
        asking = asyncio.gather(*(ask(secret) for _ in range(60)))
        for _ in range(QUEUED):
            await time.begun.get()
        time.is_over.set()
        return await asking

    assert (run(at_once()), time.waits) == ([answer] * 60, [0.25] * 60)


def test_an_ipv6_network_is_one_address(run, ask):
    run(flood(ask, address="2001:db8::1"))
    assert [run(ask("new", address)) for address in ("2001:db8::2", "2001:db8:0:1::1")] == [429, 401]


def test_only_so_many_requests_wait(run, ask, time, monkeypatch):
    async def meanwhile():
        time.is_over.clear()
        flooding = asyncio.create_task(flood(ask, AT_ONCE + 1))
        await time.begun.get()
        answers = [await ask("new"), await ask(RIGHT, OTHER)]
        time.is_over.set()
        await flooding
        return [*answers, await ask("new")]

    monkeypatch.setattr(guesses, "_MOST_WAITING", 1)
    assert run(meanwhile()) == [429, "in", 401]
