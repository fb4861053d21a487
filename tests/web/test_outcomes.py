"""What a page says after a command is what has happened."""

import pytest

from tests.effects.bank import AT_MOST_ONCE, WAIT, begin, below, pay, reserve, work
from tests.support.processes import Declined, Script, launch, register, run, where
from tests.web.pages import opened, press, shown

REFUNDED = pay(next="wait", undo="refund") | WAIT
BROKEN_ROW = {"wait": {"on": {"go": {"set": {"n": "=1 / input.n"}, "to": "done"}}}}


def test_a_cancel_is_not_called_done_while_its_undo_may_fail(engine, bank, client):
    begin(engine, REFUNDED, bank.steps())
    bank.refund.script = [Declined("closed"), bank.refunds]
    page = press(client, "cancel", actor="support")
    assert "not cancelled until its undos have run" in page.text
    work(engine)
    page = page.refreshed(client)
    assert "it has stopped: an undo failed with Declined" in page.text
    assert "An undo failed: Declined The undo refund has failed" in page.text
    assert "the undo refund, of pay, failed on attempt 1" in page.text and "Run the undo again" in page.text
    assert "undo failed: Declined" in opened(client, "/instances").text
    assert "An undo failed: closed" in opened(client, "/").text
    press(client, "resume", actor="oncall")
    work(engine)
    assert "Cancelled." in page.refreshed(client).text
    assert [each.actor for each in engine.audit(to_status="cancelled")] == ["support"]


def test_a_bulk_cancel_follows_its_instances_until_they_have_ended(engine, bank, client):
    register(engine, REFUNDED, bank.steps())
    engine.start_many("p", [{}] * 3)
    work(engine)
    bank.refund.script = [bank.refunds, Declined("closed")]
    preview = opened(client, "/bulk/cancel")
    assert "It would undo charge in pay (3 times)" in preview.text
    outcome = preview.send(client)
    assert "Cancelled 0 of 3 instances so far" in outcome.text and "3 still being cancelled" in outcome.text
    work(engine)
    outcome = outcome.refreshed(client)
    assert "Cancelled 1 of 3 instances: 2 have a failed undo" in outcome.text
    assert "2 instances" in opened(client, outcome.link("status=error")).text


def test_past_a_settle_no_cancel_promises_an_undo(engine, bank, client):
    begin(engine, pay(next="wait", undo="refund") | {"wait": {"settle": True, **WAIT["wait"]}}, bank.steps())
    for page in shown(client), opened(client, "/bulk/cancel"):
        assert "No finished step would be undone" in page.text and "It would undo" not in page.text
        assert "charge in pay" in page.text


def test_a_bulk_cancel_tells_of_a_step_in_doubt(engine, bank, client):
    begin(engine, reserve() | pay(**AT_MOST_ONCE), bank.steps(OSError()))
    assert "1 instance has a step that may have happened" in opened(client, "/bulk/cancel").text
    assert "It had a step that may have happened" in press(client, "cancel").text


@pytest.mark.parametrize("how", ["own", "branch"])
def test_an_event_whose_row_fails_is_not_called_applied(engine, client, how):
    launch(engine, BROKEN_ROW if how == "own" else below(how, engine, BROKEN_ROW, {}), given={"n": 0})
    page = press(client, "fire/go")
    assert "The event go was not applied: its row failed" in page.text
    assert "event go was not applied, since its row failed" in page.text


def test_a_resume_that_fails_again_says_so(engine, client):
    run(engine, {"work": {"run": "work", "next": "done"}}, {"work": Script(Declined())})
    engine.start("p", id="j")
    engine.run_until_idle()
    page, bulk = press(client, "resume"), opened(client, "/bulk/resume?status=error").send(client)
    engine.run_until_idle()
    assert "Resumed. But the instance is now in error: Declined." in page.refreshed(client).text
    assert "Resumed 1 instance, but 1 is now in error" in bulk.refreshed(client).text


def test_an_acknowledgement_that_came_second_says_so(engine, client):
    launch(engine, WAIT, watchdog={"paused": 0})
    [alert] = engine.run_watchdog()
    one, cause = opened(client, "/alerts"), opened(client, "/alerts")
    engine.acknowledge(alert.id, actor="ops")
    said = one.send(client, alert=alert.id, note="mine").text
    assert "1 alert was already acknowledged by ops. Your note was not added to it." in said
    assert "Acknowledged" not in said + cause.send(client, cause=cause.values("cause")[0]).text


def test_taking_back_leaves_someone_elses_later_acknowledgement(engine, client):
    launch(engine, WAIT, watchdog={"paused": 0})
    [alert] = engine.run_watchdog()
    page = opened(client, "/alerts").send(client, alert=alert.id, actor="me")
    engine.unacknowledge(alert.id)
    engine.acknowledge(alert.id, actor="ops")
    assert "since acknowledged by ops" in page.send(client, take_back=page.values("take_back")[0]).text
    assert engine.alerts()[0].acknowledged_by == "ops"


def test_did_it_happen_has_what_to_ask_the_other_side(engine, bank, client):
    begin(engine, pay(args={"iban": "DE89"}, **AT_MOST_ONCE), bank.steps(OSError()))
    assert 'last attempt 2030-01-01 00:00:00 arguments {"iban": "DE89"}' in shown(client).text


@pytest.mark.parametrize("command", ["result", "force", "cancel"])
def test_a_repair_that_is_typed_beside_another_button_is_not_dropped(engine, bank, client, command):
    begin(engine, pay(**AT_MOST_ONCE), bank.steps(OSError()))
    page = press(client, command, "i", 422, input='{"iban": 1}', goto="done")
    assert (page.faults, where(engine)) == (["input", "goto"], "error pay")


def test_each_bad_field_is_marked(engine, client):
    fields = {"rate": "decimal", "tier": {"type": "int", "enum": [1, 2]}, "tags": "list", "why": "str"}
    launch(engine, WAIT, events={"go": fields}, vars={"n": 1})
    assert ("option", {"value": "2"}) in shown(client).elements
    typed = {"text/go/rate": "high", "text/go/tier": "3", "json/go/tags": "[]"}
    assert press(client, "fire/go", "i", 422, **typed).faults == ["text/go/rate", "text/go/tier", "text/go/why"]
    assert press(client, "fire/go", "i", 422, **{"json/go/tags": "[a"}).faults == ["json/go/tags"]
    assert press(client, "pause", "i", 422, **{"text/go/why": "x"}).faults == ["text/go/why"]
    assert press(client, "pause", "i", 422, actor="x" * 300).faults == ["actor"]
    press(client, "pause")
    assert press(client, "repair", "i", 422, input="{", vars="[").faults == ["input", "vars"]
    assert press(client, "repair", "i", 422, vars='{"m": 1}').faults == ["vars"]
    press(client, "resume")
    press(client, "fire/go", **typed | {"text/go/rate": "1", "text/go/tier": "2", "text/go/why": "x"})
    assert engine.history("i")[-1].detail["event"]["data"]["tier"] == 2


def test_the_timeline_has_a_repaired_item_and_a_result_given_by_hand(engine, client):
    fan = {"fan": {"for_each": [1], "do": {"run": "work"}, "next": "done"}}
    run(engine, fan, {"work": Script(Declined())})
    [branch] = engine.instances(parent="i")
    engine.repair(branch.id, item=2)
    engine.resume(branch.id, result=None)
    text = shown(client, branch.id).text
    assert "item = 2, was 1" in text and "work recorded by hand result: null" in text


def test_an_alert_that_has_resolved_is_neither_acknowledged_nor_reopened(engine, client):
    register(engine, WAIT, watchdog={"paused": 0})
    engine.start_many("p", [{}] * 2)
    first, second = engine.run_watchdog()
    engine.acknowledge(first.id, actor="ops", note="mine")
    page = opened(client, "/alerts")
    done = opened(client, "/bulk/cancel").send(client)
    engine.run_watchdog()
    assert "1 alert was resolved, or acknowledged" in page.send(client, alert=second.id).text
    assert engine.unacknowledge(first.id).note == "mine"
    assert "No alert is open" in opened(client, "/alerts?done=" + done.link("changed_by").split("=")[1][:32]).text


def test_a_doubt_that_has_been_settled_does_not_reopen(engine, bank):
    states = pay(next="wait", undo="refund", lookup="find", retry=False, catch={"OSError": "wait"}) | WAIT
    begin(engine, states, bank.steps(OSError()))
    [alert] = engine.run_watchdog()
    engine.acknowledge(alert.id)
    bank.charges(None)
    engine.cancel("i")
    work(engine)
    assert (bank.ledger, engine.unacknowledge(alert.id).resolved_at is None) == (["charge r1", "refund r1"], False)
