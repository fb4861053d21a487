"""Filters as people type them, paging, and the exports."""

import csv
import re
from html import unescape

import pytest

from fsm_engine.web import create_app
from fsm_engine.web.server import under_public_prefix
from tests.effects.bank import WAIT
from tests.support.processes import launch, register
from tests.web.pages import Page, opened


def ids_on(page):
    return re.findall(r'<th scope="row"><a class="name" href="/instances/([^"]*)"', page.html)


def turn(client, page, way):
    return opened(client, unescape(re.search(rf'rel="{way}" href="([^"#]*)', page.html)[1]))


@pytest.fixture
def shops(engine, clock):
    register(engine, WAIT, watchdog={"paused": 0})
    engine.start("p", id="old", labels={"shop": "cafe\u0301", "tier": "1"})
    clock.advance("25h")
    engine.start("p", id="new", labels={"shop": "café", "tier": "2"})
    engine.start("p", id="other", labels={"shop": "bar", "tier": "2"})
    engine.run_watchdog()


@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ("label=shop=café", ["new", "old"]),
        ("label=shop=cafe\u0301", ["new", "old"]),
        ("label=shop=bar%20&label=&label=%20", ["other"]),
        ("label=shop=café&q=shop=bar", ["other"]),
        ("label=shop=café&q=tier=2", ["new"]),
        ("process=p%20&state=%20wait&since=Today", ["other", "new"]),
        ("since=yesterday&until=today", ["old"]),
    ],
)
def test_a_search_takes_text_as_it_is_pasted_or_typed(shops, client, query, ids):
    assert ids_on(opened(client, f"/instances?{query}")) == ids


def test_the_other_lists_take_pasted_text_too(shops, client):
    for path in "/alerts?instance=old%20", "/audit?instance=%20old&until=today":
        assert ids_on(opened(client, path)) == ["old"]


def test_a_tag_keeps_the_other_filters(shops, client):
    assert ids_on(opened(client, opened(client, "/instances?since=today").link("shop%3Dcaf"))) == ["new"]


@pytest.mark.parametrize(
    ("path", "field", "status"),
    [
        ("/alerts?kind=eror", "kind", 422),
        ("/alerts?instance=nobody", "instance", 422),
        ("/alerts?state=a/b", "state", 422),
        ("/alerts?state=wiat", "state", 200),
        ("/instances?revision=two", "revision", 422),
        ("/instances?older_than=soon", "older_than", 422),
        ("/instances?label=shop", "label", 422),
        ("/instances?process=q", "process", 200),
        ("/audit?to_state=wiat", "to_state", 200),
        ("/audit?until=1/2/2030", "until", 422),
    ],
)
def test_a_mistyped_filter_is_marked_in_its_form(embedded, serve_engine, path, field, status):
    launch(embedded, WAIT)
    assert Page(serve_engine(embedded).get(path), status).faults == [field]


@pytest.mark.parametrize("path", ["/instances", "/instances?limit=120", "/alerts", "/audit"])
def test_a_list_says_where_it_is_and_turns_back(engine, client, path):
    register(engine, WAIT, watchdog={"paused": 0})
    engine.start_many("p", [{}] * 120)
    engine.run_watchdog()
    pages = [opened(client, path)]
    for way in "next", "next", "prev", "prev":
        pages.append(turn(client, pages[-1], way))
    assert [re.search(r"\d+ to \d+", each.text)[0] for each in pages] == [
        *("1 to 50", "51 to 100", "101 to 120", "51 to 100", "1 to 50")
    ]
    assert list(map(ids_on, pages)) == list(map(ids_on, pages[::-1])) and "Previous" not in pages[-1].text


def test_the_export_has_a_byte_order_mark_and_the_rows_of_its_page(shops, client):
    page = opened(client, "/audit?limit=2")
    text = client.get(page.link(".csv")).content.decode()
    assert text.startswith("\ufeffinstance_id")
    assert [row[0] for row in csv.reader(text.splitlines()[1:])] == ids_on(page) == ["old", "new"]


def test_a_long_note_is_there_whole(engine, client):
    note = "\n".join(f"line {number} {'x' * 40}" for number in range(40)) + " " + "y" * 900 + " the end"
    launch(engine, WAIT, watchdog={"paused": 0})
    engine.acknowledge(engine.run_watchdog()[0].id, note=note)
    engine.pause("i", note=note)
    for path in "/alerts", "/audit", "/instances/i":
        text = opened(client, path).text
        assert "line 20" in text and "y the end" in text


@pytest.mark.parametrize("asked", ["/fsm", ""])
def test_the_server_sits_under_the_prefix_of_its_public_url(embedded, serve, monkeypatch, asked):
    """A proxy may pass the prefix on, or strip it."""
    monkeypatch.setenv("FSM_PUBLIC_URL", "https://ops.example.com/fsm/")
    register(embedded, WAIT)
    embedded.start("p", id="a/b")
    server = serve(under_public_prefix(create_app(embedded)))
    for path in "/", "/static/monitor.css", "/api/v1/instances/a%2Fb":
        assert server.get(asked + path).status_code == 200
    assert all(link.startswith(("/fsm/", "#")) for link in opened(server, f"{asked}/instances").links)
    assert server.get("/fsm").status_code == 200
    assert "Paused" in opened(server, f"{asked}/instances/a%2Fb").send(server, command="pause").text


def test_the_search_box_finds_the_holder_of_an_identifier_unless_a_label_matches(embedded, serve_engine):
    def found(query):
        return {each for each in opened(client, f"/instances?{query}").links if each.startswith("/instances/")}

    client, waits = serve_engine(embedded), {"wait": {"on": {"go": "done"}}}
    register(embedded, waits)
    for name in "loan", "card":
        register(embedded, waits, name=name, identifiers={"customer": "=input.customer"})
        embedded.start(name, {"customer": 7}, id=name)
    assert found("q=customer=7") == {"/instances/loan", "/instances/card"}
    assert (found("q=customer=7&process=loan"), found("q=customer=8")) == ({"/instances/loan"}, set())
    embedded.start("p", id="i", labels={"customer": "7"})
    assert found("q=customer=7") == {"/instances/i"}
