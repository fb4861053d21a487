"""A search by expression reads only so much for one request, and never passes for complete."""

import pytest

from fsm_engine import admin
from fsm_engine.queries.scanning import Effort
from tests.web.claims import define, start
from tests.web.pages import Page, opened

LARGE = {"where": "input.amount > 100"}


@pytest.fixture(autouse=True)
def claims(engine):
    define(engine)
    for number in range(8):
        start(engine, f"c{number}", amount=500 if number in (0, 7) else 5)


@pytest.fixture
def three_at_a_time(monkeypatch):
    monkeypatch.setattr(admin.selections, "FOR_A_REQUEST", Effort(instances=3))


def test_a_search_is_listed_without_polling_and_commanded_in_bulk(engine, client):
    page = Page(client.get("/instances", params=LARGE))
    assert "2 instances" in page.text and "At least" not in page.text and "data-live" not in page.html
    assert "Paused 2 instances" in opened(client, page.link("/bulk/pause")).send(client).text
    assert [each.id for each in engine.instances(reason="operator")] == ["c0", "c7"]
    assert client.post("/api/v1/bulk/resume", json={"where": "instance_id == 'c7'"}).json()["changed"] == 1
    for mistake in "input.amount >", "amount > 1", "input.amount + 'a'":
        assert Page(client.get("/instances", params={"where": mistake}), 422).faults == ["where"]
        assert client.get("/api/v1/instances", params={"where": mistake}).status_code == 422


def test_a_search_that_stops_says_so_and_can_go_on(client, three_at_a_time):
    cursor, answers = None, []
    for _ in range(3):
        page = client.get("/api/v1/instances", params=LARGE | {"cursor": cursor}).json()
        cursor = page["next_cursor"]
        answers.append(([each["id"] for each in page["items"]], page["stopped_after"]))
    assert (answers, cursor) == ([(["c0"], 3), ([], 3), (["c7"], None)], None)

    first = Page(client.get("/instances", params=LARGE))
    second = opened(client, first.link("cursor"))
    last = opened(client, second.link("cursor"))
    assert "stopped after reading 3 instances" in first.text and "At least 1 instance" in first.text
    assert "Search on" in second.text and "No instance matches" not in second.text
    assert "stopped" not in last.text and "2 instances" in last.text and "c0" in last.text
    preview = Page(client.get(first.link("/bulk/cancel")), 422)
    assert "the search stopped" in preview.text and not preview.values("previewed") and preview.link("where=")
