"""What the Monitor and the API tell about effects: what stays, what is still running, and what came late."""

import pytest

from fsm_engine.testing import run_for
from tests.effects.bank import AT_MOST_ONCE, WAIT, begin, pay, reserve, work
from tests.support.processes import where
from tests.web.pages import HOSTILE, Page, opened, press, shown
from tests.web.test_api import API, refused

PAID = reserve() | pay(next="wait") | WAIT
FIRM = pay(next="firm") | {"firm": {"cancellable": False, "on": {"go": "wait"}}} | WAIT
ONCE = pay(next="wait", **AT_MOST_ONCE) | WAIT
CHARGE = {"process": "p", "state": "pay", "step": "charge", "count": 1}
ALERTS = {"not_undone": "Not undone", "late_success": "Succeeded too late"}


def alerting(engine, bank, kind):
    slow = bank.slowly(lambda ctx: HOSTILE)
    begin(engine, ONCE, bank.steps(slow))
    engine.cancel("i") if kind == "not_undone" else engine.resume("i", result="by hand")
    slow.finish(engine)
    engine.run_watchdog()


def test_the_api_cancels_in_a_state_that_is_not_cancellable_only_with_force(engine, bank, client):
    begin(engine, FIRM, bank.steps())
    path = f"{API}/instances/i/cancel"
    assert "force" in refused(client.post(path), 409, "InvalidTransition")
    refused(client.post(path, json={"force": "false"}), 422, "InvalidInput")
    [action, _] = client.get(f"{API}/instances/i/next-actions").json()["actions"][1:3]
    assert (action["options"], action["stays"]) == ({"force": True}, [CHARGE])
    assert client.post(path, json=action["options"]).json()["status"] == "cancelled"


def test_the_api_s_bulk_cancel_takes_force_and_says_what_stays(engine, bank, client):
    def bulk(**body):
        return client.post(f"{API}/bulk/cancel", json={"all": True, **body}).json()

    begin(engine, FIRM, bank.steps())
    assert (list(bulk()["skipped"]), bulk()["stays"]) == (["i"], [])
    expected = {
        "matched": 1,
        "changed": 1,
        "skipped": {},
        "undoes": [],
        "stays": [CHARGE],
        "undoing": 0,
        "in_doubt": 0,
        "kept": {},
        "invariants": {},
    }
    assert (bulk(force=True, dry_run=True), where(engine)) == (expected, "paused/waiting firm")
    assert (bulk(force=True), where(engine)) == (expected, "cancelled firm")
    schemas = client.get(f"{API}/openapi.json").json()["components"]["schemas"]
    assert "stays" in schemas["BulkResult"]["properties"]


def test_the_api_corrects_a_result_that_was_given_by_hand(engine, bank, client):
    def repair(results):
        return client.post(f"{API}/instances/i/repair", json={"results": results})

    begin(engine, reserve() | ONCE, bank.steps(OSError()))
    engine.resume("i", result="typo")
    engine.pause("i")
    assert "given by hand" in refused(repair({"reserve": 1}), 422, "InvalidInput")
    refused(repair(["pay"]), 422, "InvalidInput")
    assert repair({"pay": None}).json()["steps"] == {"reserve": None, "pay": None}


def test_the_cancel_form_says_what_would_be_undone_and_what_stays(engine, bank, client):
    begin(engine, PAID, bank.steps())
    page = shown(client)
    assert "It would undo reserve in reserve Nothing would undo charge in pay" in page.text
    assert page.values("force_cancel") == []
    press(client, "cancel")
    page = shown(client)
    assert "stays done: charge in pay" in page.text and "cancel" not in page.values("command")


def test_the_cancel_form_says_what_becomes_of_a_step_in_doubt(engine, bank, client):
    begin(engine, ONCE, bank.steps(bank.charges_and_raises(TimeoutError())))
    assert "charge may have happened, and nothing will undo it" in shown(client).text


def test_a_cancel_in_a_state_that_is_not_cancellable_needs_its_own_tick(engine, bank, client):
    begin(engine, FIRM, bank.steps())
    assert "firm is not cancellable" in shown(client).text
    # That tick is the repair's.
    page = press(client, "cancel", "i", 409, force="on")
    assert ("input", {"type": "checkbox", "name": "force_cancel"}) in page.elements
    assert where(engine) == "paused/waiting firm"
    press(client, "cancel", force_cancel="on")
    assert where(engine) == "cancelled firm"


def test_the_bulk_preview_and_its_outcome_list_what_stays(engine, bank, client):
    begin(engine, FIRM, bank.steps())
    for id in "jk":
        engine.start("p", id=id)
        work(engine)
        engine.fire(id, "go")
    preview = opened(client, "/bulk/cancel")
    assert "Cancel 2 instances?" in preview.text and "not cancellable" in preview.text
    assert "Nothing would undo these finished steps charge in pay (2 times) of p" in preview.text
    assert "Nothing will undo these finished steps charge in pay (2 times) of p" in preview.send(client).text
    assert where(engine) == "paused/waiting firm"
    assert "Cancelled 1 instance" in opened(client, preview.link("force=true")).send(client).text


def test_the_names_of_what_stays_are_text(engine, bank, client):
    begin(engine, {HOSTILE: pay(next="wait")["pay"]} | WAIT, bank.steps())
    for page in shown(client), Page(client.get("/bulk/cancel")):
        assert f"charge in {HOSTILE}" in page.text and "<img src=x" not in page.html


def test_a_result_that_was_given_by_hand_can_be_corrected(engine, bank, client):
    begin(engine, ONCE, bank.steps(OSError()))
    assert shown(client).values("results") == []
    press(client, "result", result='"typo"')
    press(client, "pause")
    assert len(shown(client).values("results")) == 1
    assert press(client, "resume", "i", 422, results='{"pay": "right"}').faults == ["results"]
    assert '{"wait": 1}' in press(client, "repair", "i", 422, results='{"wait": 1}').text
    press(client, "repair", results='{"pay": "right"}')
    assert 'steps.pay = "right", was "typo"' in shown(client).text


def test_an_attempt_that_is_still_running_is_shown_and_then_its_result(engine, bank, client):
    slow = bank.slowly()
    begin(engine, ONCE, bank.steps(slow))
    assert "An attempt at charge has timed out, but is still running" in shown(client).text
    slow.finish(engine)
    page = shown(client)
    assert 'and that is its checkpoint result: "r1"' in page.text
    assert "An attempt at charge" not in page.text and "force" not in page.values("command")


def test_a_pending_cancel_is_shown_until_it_applies(engine, bank, client):
    begin(engine, FIRM, bank.steps(), deadline="1h")
    run_for(engine, "1h")
    assert "is pending, since firm is not cancellable" in shown(client).text
    press(client, "fire/go")
    assert "is pending" not in shown(client).text and where(engine) == "cancelled wait"


@pytest.mark.parametrize("kind", ALERTS)
def test_an_alert_about_an_effect_is_worded_and_closes_when_acknowledged(engine, bank, client, kind):
    alerting(engine, bank, kind)
    front, alerts, own = Page(client.get("/")), Page(client.get("/alerts")), shown(client)
    assert f"1 {ALERTS[kind]} in p at pay" in front.text and ("li", {"class": "bad"}) in front.elements
    for page in alerts, own:
        assert ALERTS[kind] in page.text and "and then acknowledge" in page.text
        assert "<img src=x" not in page.html
    assert f'fsm_open_alerts{{kind="{kind}",process="p"}} 1.0' in client.get("/metrics").text
    [cause] = alerts.values("cause")
    done = alerts.send(client, cause=cause)
    assert engine.alerts() == []
    done.send(client, take_back_all=done.values("take_back_all")[0])
    assert [(each.kind, each.acknowledged_by) for each in engine.alerts()] == [(kind, None)]


def test_the_front_page_leads_to_an_instance_that_has_moved_on_since_its_effect(engine, bank, client):
    alerting(engine, bank, "late_success")
    assert "/instances/i" in Page(client.get(Page(client.get("/")).link("late_success"))).links
