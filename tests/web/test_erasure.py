"""Erasing through the API and the Monitor, and what their pages and receipts say afterwards."""

import pytest

from fsm_engine import admin
from fsm_engine.support import links
from fsm_engine.web import create_app
from tests.support.processes import DONE, Declined, Script, register
from tests.web import claims
from tests.web.pages import Page, opened, shown

API, MARK = "/api/v1", "marked-value"
GIVEN = {"amount": 12, "name": MARK, "items": [MARK]}


def finish_a_tree(engine, client):
    """The instance "i" has failed, alerted, been given a result and an event, and had a branch.

    Returns the keys of the forms that were sent.
    """
    each = {
        "initial": "use",
        "states": {"use": {"run": "use", "args": {"x": "=item"}, "next": "end"}, "end": DONE},
    }
    states = {
        "pay": {"run": "pay", "args": {"name": "=input.name"}, "next": "wait"},
        "wait": {"on": {"go": {"to": "fan", "set": {"said": "=event.data"}}}},
        "fan": {"for_each": "=input.items", "do": each, "next": "done"},
    }
    steps = {"pay": Script(Declined(MARK)), "use": Script(MARK)}
    register(engine, states, steps, watchdog={"error": "0s"}, erase={"keep": ["amount"]})
    engine.start("p", GIVEN, id="i", labels={"who": MARK})
    engine.run_until_idle()
    engine.run_watchdog()
    keys = []
    for command, fields in ("result", {"result/pay": f'"{MARK}"'}), ("fire/go", {"data/go": f'{{"x": "{MARK}"}}'}):
        keys += (page := shown(client)).values("key")
        page.send(client, command=command, note=MARK, **fields)
        engine.run_until_idle()
    engine.run_watchdog()
    assert engine.get("i").status == "completed"
    return keys


def ticks(page):
    boxes = (each for _, each in page.elements if each.get("type") == "checkbox")
    return {each["name"].removeprefix("keep/"): "checked" in each for each in boxes}


def keeping(page, *names):
    """The fields that a browser sends once just these are ticked."""
    presets = [each["name"] for _, each in page.elements if each.get("name", "").startswith("preset/")]
    return dict.fromkeys([*presets, *(f"keep/{name}" for name in names)], "on")


def finish(engine, *ids, keep):
    register(engine, {"wait": {"on": {"go": "done"}}}, erase={"keep": keep})
    for id in ids:
        engine.fire(engine.start("p", GIVEN, id=id, labels={"who": MARK}).id, "go")


def test_after_the_button_every_page_says_erased_and_none_has_a_value(engine, client):
    keys = finish_a_tree(engine, client)
    [branch] = engine.instances(parent="i")
    paths = [
        *(
            "/instances/i",
            "/instances/i?version=2",
            links.instance(branch.id),
            "/instances",
            "/instances?parent=i",
        ),
        *("/audit", "/audit?trigger=start", "/audit.csv", "/alerts?open=false"),
        *(f"{API}/{each}" for each in ("instances/i/history", "audit", "alerts?open=false")),
    ]
    assert [path for path in paths if "erased" in client.get(path).text] == []
    assert not [each for each in shown(client, branch.id).links if "/erase/" in each]

    question = opened(client, shown(client).link("/erase/"))
    assert ticks(question) == {"amount": True, "items": False, "name": False, "who": False}
    assert "cannot be undone" in question.text
    for _ in range(2):
        assert "Erased. i completed erased" in question.send(client, note="asked for").text

    for path in [*paths, *(f"/instances/i?done={key}" for key in keys)]:
        response = client.get(path)
        assert (response.status_code, "erased" in response.text, MARK in response.text) == (200, True, False), path
    assert "input that was kept amount 12" in shown(client).text
    assert "It is already erased" in opened(client, "/erase/i").text
    assert client.get(f"{API}/instances/i").json()["erased_at"] and engine.audit(trigger="erase").count() == 2


def test_the_ticks_choose_what_is_kept_and_can_be_taken_off_later(embedded, serve_engine):
    def erase(*names):
        question = opened(client, shown(client).link("/erase/"))
        question.send(client, **keeping(question, *names))
        return ticks(question), sorted([*embedded.get("i").input, *embedded.get("i").labels])

    client = serve_engine(embedded)
    finish(embedded, "i", keep=["amount"])
    question = opened(client, "/erase/i")
    refused = question.send(client, 422, note="\0", **keeping(question, "name"))
    assert [name for name, is_ticked in ticks(refused).items() if is_ticked] == ["name"]

    assert erase("name", "who")[1] == ["name", "who"]
    assert erase("name", "who") == ({"name": True, "who": True}, ["name", "who"])
    assert erase() == ({"name": True, "who": True}, [])
    assert "/erase/" not in shown(client).html and "is erased" in opened(client, "/erase/i").text


@pytest.mark.parametrize(
    ("ticked", "left"), [(["amount"], [["amount"], []]), (["items"], [["items"], ["items"]]), ([], [[], []])]
)
def test_an_erasure_in_bulk_keeps_what_is_ticked_and_not_its_own_filters(embedded, serve_engine, ticked, left):
    client = serve_engine(embedded)
    finish(embedded, "a", keep=["amount"])
    finish(embedded, "b", keep=[])
    embedded.start("p", GIVEN, id="live", labels={"who": MARK})
    assert "/bulk/erase" not in opened(client, "/instances").html + opened(client, "/instances?status=paused").html

    preview = opened(client, opened(client, f"/instances?label=who={MARK}").link("/bulk/erase"))
    for words in "Erase 2 instances?", "live it has not finished", "amount in 1 of 2":
        assert words in preview.text
    embedded.fire("live", "go")
    for _ in range(2):
        outcome = preview.send(client, **keeping(preview, *ticked))
        assert "Erased 2 instances" in outcome.text and "sent before" not in outcome.text
    assert [[*each.input] for each in embedded.instances()] == [*left, [*GIVEN]]
    assert MARK not in outcome.html + admin.receipts.find(embedded, preview.values("key")[0]).body


def test_the_api_erases_one_or_many_and_says_why_not(embedded, serve_engine):
    def post(path, **body):
        return client.post(f"{API}/{path}/erase", json=body)

    client = serve_engine(embedded)
    register(embedded, {"wait": {"on": {"go": "done"}}})
    for id in "abc":
        embedded.start("p", GIVEN, id=id, labels={"who": MARK})
    embedded.fire("a", "go"), embedded.fire("b", "go")

    assert "has not finished" in post("instances/c", dry_run=True).json()["skipped"]["c"]
    assert "It has not finished" in opened(client, "/erase/c").text
    refused = post("instances/c"), post("instances/a", expected_version=1), post("bulk"), post("bulk", process="q")
    assert [each.status_code for each in refused] == [409, 409, 422, 404]
    assert post("instances/a", dry_run=True).json()["changed"] == 1
    assert post("bulk", labels={"who": MARK}, dry_run=True).json()["changed"] == 2
    assert not embedded.audit(trigger="erase")

    assert post("instances/a", keep=["amount"]).json()["input"] == {"amount": 12}
    result = post("bulk", labels={"who": MARK}, keep=["items"]).json()
    assert (result["changed"], [*result["skipped"]], [*embedded.get("b").input]) == (1, ["c"], ["items"])


@pytest.mark.parametrize("erased", ["afterwards", "before the outcome is written"])
def test_an_erasure_takes_a_task_s_title_off_the_receipt_of_its_decision(embedded, serve, monkeypatch, erased):
    client, update = serve(create_app(embedded, authenticate=claims.who)), admin.receipts.update
    client.headers.update(claims.by("chief"))
    claims.define(embedded)
    claims.start(embedded, title=MARK)
    if erased != "afterwards":
        monkeypatch.setattr(admin.receipts, "update", lambda *given: (embedded.erase("c"), update(*given)))
    task = opened(client, "/inbox/c")
    [key], [reason] = (
        task.values("key"),
        [each["name"] for _, each in task.elements if "reason" in each.get("name", "")],
    )
    task.send(client, command="fire/rejected", **{reason: "No."})
    assert (MARK in admin.receipts.find(embedded, key).body) == (erased == "afterwards")
    assert "decided" not in opened(client, f"/instances/c?done={key}").text

    embedded.erase("c")
    assert MARK not in admin.receipts.find(embedded, key).body
    assert "the instance has been erased" in opened(client, f"/inbox?done={key}").text


def test_the_outcomes_of_a_bulk_command_and_of_a_refused_form_outlive_an_erasure(embedded, serve_engine):
    client = serve_engine(embedded)
    register(embedded, {"wait": {"on": {"go": "done"}}})
    embedded.start("p", id="i", labels={"who": MARK})
    refused = shown(client)
    refused.send(client, 422, command="fire/go", **{"data/go": MARK})
    preview = opened(client, f"/bulk/cancel?label=who={MARK}")
    assert MARK in preview.send(client).text
    embedded.erase("i")

    outcome = Page(client.get(f"/outcomes/{preview.values('key')[0]}"))
    assert "Cancelled 1 instance" in outcome.text and "been erased" in outcome.text and MARK not in outcome.html
    assert "the reason has been erased" in opened(client, f"/instances/i?done={refused.values('key')[0]}").text
