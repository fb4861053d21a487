"""Retrying now, tenants, priorities, saved progress and external steps, in the Monitor and through the API."""

from tests.cli.held_pools import backing_off
from tests.support.processes import launch, register
from tests.web.pages import HOSTILE, opened, press, shown
from tests.web.test_api import API, refused

WAIT = {"wait": {"on": {"go": "done"}}}


def retried(engine):
    return [(each.instance_id, each.actor, each.note) for each in engine.audit(trigger="retry_now")]


def test_the_button_ends_one_backoff_once(engine, client):
    backing_off(engine, "i")
    page = shown(client)
    after = page.send(client, command="retry_now", actor="ann", note="it is back")
    assert "Ended its backoff." in after.text and "retry_now" not in after.values("command")
    assert "due already" in after.send(client, 409, command="retry_now").text
    engine.run_until_idle()
    page.send(client, command="retry_now", actor="ann", note="it is back")
    assert retried(engine) == [("i", "ann", "it is back")]
    assert "is locked" in after.refreshed(client).text


def test_the_button_is_refused_after_another_persons_command(engine, client):
    backing_off(engine, "i")
    page = shown(client)
    engine.pause("i")
    assert "changed while you were looking" in page.send(client, 409, command="retry_now").text
    assert retried(engine) == []


def test_in_bulk_it_reaches_only_what_was_previewed(engine, client):
    backing_off(engine, "a", "b", "c", "d")
    engine.pause("c")
    preview = opened(client, opened(client, "/instances?process=p").link("/bulk/retry-now"))
    assert "Retry 3 instances now?" in preview.text and "1 would be skipped" in preview.text
    engine.cancel("d")
    outcome = preview.send(client, actor="ann")
    assert "Ended the backoff of 2 instances" in outcome.text and "1 skipped" in outcome.text
    assert retried(engine) == [("a", "ann", None), ("b", "ann", None)]


def test_the_api_retries_one_or_many(engine, client):
    backing_off(engine, "a", "b", "7", tenant="=input.shop")
    one, many = f"{API}/instances/a/retry-now", f"{API}/bulk/retry-now"
    refused(client.post(one, json={"expected_version": 99}), 409, "VersionConflict")
    assert client.post(one, json={"actor": "ann", "note": "why"}).json()["id"] == "a"
    assert "due already" in refused(client.post(one), 409, "InvalidTransition")
    assert "give a filter" in refused(client.post(many), 422, "InvalidInput")
    assert "a tenant must be" in refused(client.post(many, json={"tenant": True}), 422, "InvalidInput")
    trial = client.post(many, json={"all": True, "dry_run": True}).json()
    assert (trial["changed"], [*trial["skipped"]]) == (2, ["a"])
    assert client.post(many, json={"tenant": 0}).json()["matched"] == 0
    assert client.post(many, json={"tenant": 7, "actor": "bob"}).json()["changed"] == 1
    assert retried(engine) == [("a", "ann", "why"), ("7", "bob", None)]


def test_a_tenant_is_a_filter_and_its_name_stays_text(engine, client):
    register(engine, WAIT, tenant="=input.shop", priority="=input.rank")
    engine.start("p", {"shop": HOSTILE, "rank": 1}, id="i")
    engine.start("p", {"shop": 7, "rank": 5}, id="seven")
    page = shown(client)
    assert "priority 1" in page.text and "priority" not in shown(client, "seven").text
    found = opened(client, page.link("tenant="))
    assert found.values("tenant") == [HOSTILE] and "1 instance " in found.text and "seven" not in found.text
    preview = opened(client, found.link("/bulk/pause"))
    for each in page, found, preview, preview.send(client):
        assert HOSTILE in each.text and "<img src=x" not in each.html
    assert "tenant =input.shop priority =input.rank" in opened(client, "/processes/p").text

    [seven] = client.get(f"{API}/instances?tenant=7").json()["items"]
    assert [seven[key] for key in ("id", "tenant", "priority", "reason")] == ["seven", "7", 5, "waiting"]
    assert "a tenant must be" in refused(client.get(f"{API}/instances?tenant=%00"), 422, "InvalidInput")


def test_the_page_of_a_process_shows_its_calendar(engine, client):
    register(engine, WAIT, calendar={"timezone": "Asia/Tokyo", "hours": "9-17"})
    assert "calendar mon-fri 09:00-17:00 (Asia/Tokyo)" in opened(client, "/processes/p").text


def test_progress_is_a_bar_if_it_can_be_and_otherwise_text(engine, client):
    saved = {
        "bar": {"done": 450, "total": 1000, HOSTILE: HOSTILE},
        "over": {"done": 12, "total": 10},
        "odd": {"done": HOSTILE, "total": 10},
        "long": "x" * 5_000,
        "zero": 0,
    }
    backing_off(engine, *saved, saves=lambda ctx: saved[ctx.instance_id])
    pages = {id: shown(client, id) for id in saved}
    bars = {id: each["value"] for id, page in pages.items() for tag, each in page.elements if tag == "progress"}
    assert bars == {"bar": "45", "over": "100"}
    assert f"450 of 1,000 (45%) {HOSTILE}" in pages["bar"].text
    assert "3,002 more characters" in pages["long"].text and "saved now 0" in pages["zero"].text
    assert not any("<img src=x" in page.html for page in pages.values())
    press(client, "cancel", "bar")
    assert "Progress" not in shown(client, "bar").text


def test_an_external_step_is_not_sent_to_the_list_of_workers(engine, client):
    launch(engine, {"work": {"run": "resize", "external": True, "next": "done"}})
    page = shown(client)
    assert "It waits for an external worker to claim the step resize" in page.text
    assert "Workers and pools" not in page.text and "No live worker has" not in opened(client, "/workers").text
