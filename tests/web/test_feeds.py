"""Feeds over HTTP, and in the Monitor."""

from concurrent.futures import ThreadPoolExecutor
from queue import Queue

import pytest

from fsm_engine import admin
from fsm_engine.support import links
from fsm_engine.web import Caller, create_app
from tests.support.processes import PATIENCE, launch, register
from tests.web.pages import HOSTILE, Page, opened

FEEDS = "/api/v1/feeds"
WAITS = {"wait": {"on": {"go": "done"}}}
NAME = HOSTILE.replace("/", "")
CALLERS = {
    "boss": Caller("boss"),
    "team": Caller("team", rights="operate", processes="p"),
    "nobody": Caller("nobody", rights="follow", processes=[]),
    "viewer": Caller("viewer", rights="read"),
}


@pytest.fixture
def people(embedded, serve):
    """A client that is "boss" unless the header `user` says otherwise."""
    return serve(create_app(embedded, authenticate=lambda request: CALLERS[request.headers.get("user", "boss")]))


def poll(client, name="f", **body):
    """The ids of its records, and its token."""
    response = client.post(f"{FEEDS}/{name}/poll", json=body)
    assert response.status_code == 200, response.text
    return [each["instance_id"] for each in response.json()["records"]], response.json()["token"]


def acknowledge(client, token, name="f"):
    return client.post(f"{FEEDS}/{name}/acknowledge", json={"token": token}).status_code


def confirm(client, question, status=303):
    fields = {
        name: value for name in ("key", "instance", "version", "skip", "drop") for value in question.values(name)
    }
    response = client.post("/feeds", data=fields)
    return opened(client, response.headers["location"]) if status == 303 else Page(response, status)


def test_records_are_given_again_until_they_are_acknowledged(engine, clock, client):
    register(engine, WAITS)
    for id, actor in zip("abcd", ["ann", "ann", "bo", "ann"], strict=True):
        engine.start("p", id=id, actor=actor, labels={"team": "red"})
    terms = {"actor": "ann", "trigger": "start", "labels": {"team": "red"}, "size": 2, "lease": "10s"}

    ids, lapsed = poll(client, **terms)
    assert ids == ["a", "b"] and poll(client, **terms) == ([], None)
    [feed] = client.get(FEEDS).json()["items"]
    assert (feed["lag"], feed["reader"], feed["filters"]["actor"]) == (3, "HTTP reader", "ann")

    clock.advance("10s")
    ids, token = poll(client, **terms)
    assert ids == ["a", "b"]
    assert [acknowledge(client, each) for each in (lapsed, token, token)] == [409, 200, 200]
    ids, token = poll(client, **terms)
    assert (ids, acknowledge(client, token), poll(client, **terms)) == (["d"], 200, ([], None))


def test_a_poll_is_refused_with_other_filters_or_with_an_end(embedded, clock, people):
    launch(embedded, WAITS)
    clock.advance("1h")
    embedded.start("p", id="late")
    assert poll(people, since="1m", trigger="start")[0] == ["late"]
    for body, why in [
        ({"trigger": "event"}, "differ in: trigger"),
        ({"limit": 1}, "unknown name 'limit'"),
        ({"wait": "2m"}, "wait: it must be"),
        ({"alert_after": "soon"}, "alert_after"),
    ]:
        refusal = people.post(f"{FEEDS}/f/poll", json={"trigger": "start", **body})
        assert (refusal.status_code, why in refusal.json()["detail"]) == (422, True), refusal.text


def test_a_misspelt_name_makes_no_feed(embedded, people):
    def refusal(user="boss", **body):
        response = people.post(f"{FEEDS}/f/poll", json=body, headers={"user": user})
        return response.status_code, response.json().get("detail", "").rpartition("did you mean ")[2]

    register(embedded, WAITS)
    register(embedded, {"review": {"on": {"approved": "done"}}}, name="order", labels={"email": "=input.email"})
    assert refusal(process="ordre") == (404, "'order'?")
    assert refusal(from_state="reveiw") == refusal(to_state="reveiw") == (404, "'review'?")
    assert refusal(event="approve") == (404, "'approved'?")
    assert refusal(labels={"emial": "x"}) == (404, "'email'?")
    assert people.post("/api/v1/bulk/erase", json={"labels": {"emial": "x"}}).status_code == 404
    assert embedded.feeds() == []
    assert poll(people, "early", process="order", event="approved", labels={"shop": "1"}) == ([], None)
    # No hint tells of another team's names.
    assert refusal("team", event="approve") == (200, "")


def test_a_waiting_poll_is_answered_when_a_record_comes_or_its_feed_is_dropped(embedded, people, monkeypatch):
    looks, look = Queue(), admin.feeds.poll

    def noted(engine, feed, *rest):
        found = look(engine, feed, *rest)
        looks.put(feed.name)
        return found

    monkeypatch.setattr(admin.feeds, "poll", noted)
    register(embedded, WAITS)
    with ThreadPoolExecutor(2) as pool:
        starts = pool.submit(poll, people, "starts", trigger="start", wait="60s")
        events = pool.submit(people.post, f"{FEEDS}/events/poll", json={"trigger": "event", "wait": "60s"})
        waiting = set()
        while len(waiting) < 2:
            waiting.add(looks.get(timeout=PATIENCE))
        embedded.start("p", id="i")
        assert starts.result(PATIENCE)[0] == ["i"]
        assert people.post(f"{FEEDS}/events/drop").status_code == 200
        assert events.result(PATIENCE).status_code == 404
    assert poll(people, "events", trigger="event", wait="10ms") == ([], None)


def test_a_skip_takes_the_record_from_its_reader(embedded, people):
    launch(embedded, WAITS)
    embedded.start("p", id="j")
    _, token = poll(people, trigger="start")
    answers = [people.post(f"{FEEDS}/f/skip", json={"expected": [id, 1]}) for id in "jii"]
    assert [each.status_code for each in answers] == [409, 200, 409]
    assert answers[1].json() == {"instance_id": "i", "version": 1}
    assert (acknowledge(people, token), poll(people, trigger="start")[0]) == (409, ["j"])


def test_a_narrowed_caller_has_only_the_feeds_of_its_processes(embedded, people):
    def post(path, user="team", **body):
        response = people.post(f"{FEEDS}/{path}", json=body, headers={"user": user})
        return response.status_code, response.json().get("detail")

    launch(embedded, WAITS)
    register(embedded, WAITS, name="other")
    embedded.start("other", id="theirs")
    poll(people, "everything"), poll(people, "others", process="other"), poll(people, "shared", process="p")
    people.headers["user"] = "team"

    assert poll(people, "own", trigger="start")[0] == ["i"] and post("shared/poll", process="p")[0] == 200
    assert [each["name"] for each in people.get(FEEDS).json()["items"]] == ["own", "shared"]
    for name in "everything", "others":
        assert post(f"{name}/poll") == post(f"{name}/poll", process="p") == (409, f"the name '{name}' is taken")
        for misspelt in name, name[:-1]:
            assert post(f"{misspelt}/skip") == post(f"{misspelt}/drop") == (404, f"there is no feed '{misspelt}'")
    assert post("others/poll", process="other") == post("new/poll", process="unknown")
    assert [post("new/poll", process="other")[0], post("new/poll", "nobody")[0]] == [403, 403]
    assert post("own/poll")[0] == 422 and post("own/drop")[0] == 200
    assert [each.name for each in embedded.feeds()] == ["everything", "others", "shared"]


def test_the_monitor_shows_a_failing_feed_and_skips_the_very_record_that_it_showed(embedded, clock, people):
    def handler(record):
        raise ValueError(HOSTILE)

    launch(embedded, WAITS)
    embedded.start("p", id="j")
    embedded.subscribe(NAME, handler, process="p", trigger="start")
    embedded.run_until_idle()
    clock.advance("5m")

    page, viewed = opened(people, "/feeds"), Page(people.get("/feeds", headers={"user": "viewer"}))
    for text in "process: p", "2 records 5m", "failed once on version 1 of i", f"ValueError: {HOSTILE}":
        assert text in page.text and text in viewed.text
    assert "<img src=x" not in page.html and not [each for each in viewed.links if each.startswith("/feeds/")]
    assert "started in wait" in opened(people, page.link("/instances/i")).text
    scraped = people.get("/metrics").text.splitlines()
    assert [each.split()[-1] for each in scraped if each.startswith("fsm_feed_lag_")] == ["2.0", "300.0"]

    first, second = (opened(people, page.link("/skip")) for _ in range(2))
    assert "has skipped version 1 of i" in confirm(people, first).text
    assert "has skipped version 1 of i" in confirm(people, first).text
    assert "is version 1 of 'j'" in confirm(people, second, 409).text
    assert "has moved on" in opened(people, page.link("/skip")).text and embedded.feeds()[0].lag == 1

    assert f"Dropped the feed {NAME}" in confirm(people, opened(people, page.link("/drop"))).text
    assert embedded.feeds() == []


def test_the_alerts_of_feeds_are_shown_and_acknowledged(engine, clock, client):
    launch(engine, WAITS, keep_for="1h")
    engine.fire("i", "go")
    poll(client, "search")
    clock.advance("9d")
    assert engine.prune() == 1
    engine.start("p", id="j")
    clock.advance("15m")
    engine.run_watchdog()

    overview, alerts = opened(client, "/"), opened(client, "/alerts")
    assert "Feed behind the feed 'search' has no reader" in overview.text
    assert "Feed missed records after seven days" in overview.text
    assert "the feed search" in opened(client, overview.link("kind=feed_gap")).text
    assert links.feed("search") in alerts.links and "/processes/" not in alerts.links
    assert 'fsm_open_alerts{kind="feed_gap",process=""} 1.0' in client.get("/metrics").text
    for number, cause in enumerate(alerts.values("cause")):
        response = client.post("/alerts", data={"key": str(number) * 32, "cause": cause})
        assert "Acknowledged 1 alert." in opened(client, response.headers["location"]).text
    assert [(each.kind, bool(each.acknowledged_at)) for each in engine.alerts()] == [("feed_behind", True)]
