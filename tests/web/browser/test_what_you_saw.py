"""What a person saw is what they act on, and what the page then says is what happened."""

import threading

from playwright.sync_api import expect

from fsm_engine.runtime import bulk
from fsm_engine.testing import run_for
from tests.effects.bank import AT_MOST_ONCE, WAIT, begin, pay, work
from tests.support.processes import PATIENCE, Declined, Script, launch, register, run, where
from tests.web.browser.actions import button, place_of, refresh

APPROVALS = {"manager": {"on": {"approve": "finance"}}, "finance": {"on": {"approve": "done"}}}


def test_two_tabs_do_not_pay_twice(engine, bank, tab):
    begin(engine, pay(**AT_MOST_ONCE), bank.steps(OSError("unreachable"), bank.charges_and_raises(TimeoutError())))
    first, second = tab("/instances/i"), tab("/instances/i")
    first.get_by_label("Note").fill("the bank has no trace of it")
    button(first, "No: run it again").click()
    expect(first.get_by_role("status")).to_contain_text("Resumed with force")
    work(engine)
    assert (bank.ledger, engine.get("i").error.type) == (["charge r1"], "OutcomeUnknown")

    expect(second.get_by_role("alert")).to_contain_text("oncall: resumed with force; note: the bank has no trace")
    refresh(second)
    # Nor does the second half of a double click reach the page that follows.
    button(second, "No: run it again").dblclick()
    expect(second.get_by_role("alert")).to_contain_text("nothing was done")
    expect(second.get_by_role("group", name="Did it happen?")).to_contain_text("forced by oncall: the bank has no")
    expect(button(second, "No: run it again")).to_be_disabled()
    work(engine)
    assert (bank.ledger, where(engine)) == (["charge r1"], "error pay")


def test_a_managers_approval_is_not_taken_for_that_of_finance(engine, tab):
    launch(engine, APPROVALS)
    page = tab("/instances/i")
    engine.fire("i", "approve", actor="deputy")
    expect(page.get_by_role("alert")).to_contain_text("deputy: event approve: manager -> finance")
    page.get_by_role("link", name="v1", exact=True).click()
    button(page, "approve").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    assert where(engine) == "paused/waiting finance"


def test_neither_a_slow_double_click_nor_the_back_button_approves_twice(engine, tab):
    launch(engine, APPROVALS)
    page = tab("/instances/i")
    button(page, "approve").click()
    expect(page.get_by_role("status")).to_contain_text("was applied")
    expect(button(page, "approve")).to_be_disabled()
    page.go_back()
    expect(page.get_by_role("alert")).to_contain_text("oncall: event approve: manager -> finance")
    button(page, "approve").click()
    expect(page.get_by_role("alert")).to_contain_text("nothing was done")
    assert where(engine) == "paused/waiting finance"


def test_a_button_takes_no_click_in_the_first_moments_of_its_page(engine, tab):
    launch(engine, APPROVALS)
    read_at = """(button, time) => {
        button.style.animationName = "none", button.offsetTop, button.style.animationName = "";
        button.getAnimations()[0].currentTime = time;
        return getComputedStyle(button).pointerEvents;
    }"""
    approve = button(tab("/instances/i"), "approve")
    assert [approve.evaluate(read_at, milliseconds) for milliseconds in (500, 700)] == ["none", "auto"]


def test_the_buttons_are_renewed_on_request_with_what_was_typed(engine, tab):
    launch(engine, APPROVALS)
    page = tab("/instances/i")
    page.get_by_label("Note").fill("within budget")
    engine.fire("i", "approve")
    refresh(page)
    page.get_by_role("link", name="Show what can be done now").click()
    expect(page.get_by_role("alert")).to_have_count(0)
    button(page, "approve").click()
    expect(page.get_by_role("status")).to_contain_text("was applied")
    assert engine.history("i")[-1].note == "within budget"


def test_retries_go_on_while_the_note_of_a_cancel_is_typed(engine, tab):
    run(engine, {"work": {"run": "work", "retry": {"attempts": 99}, "next": "done"}}, {"work": Script(OSError())})
    page = tab("/instances/i")
    page.get_by_label("Note").fill("no longer wanted")
    run_for(engine, "1m")
    refresh(page)
    page.get_by_text("Cancel", exact=True).click()
    button(page, "Cancel this instance").click()
    expect(page.get_by_role("status")).to_contain_text("Cancelled. It had a step that may have happened")


def test_alerts_hold_still_and_an_acknowledgement_can_be_taken_back(engine, tab, clock):
    def fail(*ids, error):
        step.script = [type(error, (Declined,), {})()]
        engine.start_many("p", [{}] * len(ids), ids=ids)
        engine.run_until_idle()
        engine.run_watchdog()
        clock.advance("1s")

    step = Script()
    register(engine, {"work": {"run": "work", "next": "done"}}, {"work": step}, watchdog={"error": 0})
    fail(*(f"old-{number}" for number in range(20)), error="First")
    page = tab("/alerts")
    aimed, row = button(page, "Acknowledge the alert of old-3"), page.locator("tr", has_text="old-3")
    aimed.hover()
    place, ids = place_of(row), {alert.instance_id: alert.id for alert in engine.alerts()}
    box = aimed.bounding_box()

    fail("new", error="Second")
    engine.acknowledge(ids["old-9"], actor="a colleague", note="a note of many lines " * 5)
    engine.cancel("old-10")
    engine.run_watchdog()
    refresh(page)
    expect(page.get_by_text("1 new alert since")).to_be_in_viewport()
    expect(page.locator("tr", has_text="old-10")).to_contain_text("resolved")
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    expect(page.get_by_role("status")).to_have_text("Acknowledged 1 alert.")
    assert [each.instance_id for each in engine.alerts() if each.acknowledged_by == "oncall"] == ["old-3"]
    expect(row).to_be_focused()
    assert place_of(row) == place and page.evaluate("scrollY") > 0

    button(page, "Take it back").click()
    expect(page.get_by_role("status")).to_have_text("Took back the acknowledgement of 1 alert.")
    assert [each.acknowledged_by for each in engine.alerts() if each.acknowledged_by] == ["a colleague"]
    page.get_by_role("link", name="Show it").click()
    expect(button(page, "Acknowledge the alert of new")).to_be_visible()


def test_a_list_that_nobody_points_at_takes_in_new_alerts(engine, tab):
    page = tab("/alerts")
    launch(engine, WAIT, watchdog={"paused": 0})
    engine.run_watchdog()
    refresh(page)
    button(page, "Acknowledge 1").click()
    expect(page.get_by_role("status")).to_have_text("Acknowledged 1 alert.")


def test_a_slow_bulk_command_shows_its_progress_and_is_carried_out_once(engine, tab, monkeypatch):
    def after_a_batch(*arguments):
        assert may_go_on.wait(PATIENCE)
        return carry_on(*arguments)

    register(engine, WAIT)
    engine.start_many("p", [{}] * 250)
    engine.instances().pause()
    may_go_on, carry_on = threading.Event(), bulk.carry_on
    monkeypatch.setattr(bulk, "carry_on", after_a_batch)
    page = tab("/bulk/resume?process=p")
    with page.expect_request(lambda request: request.method == "POST") as sent:
        button(page, "Resume 250 instances").click()
    expect(page.get_by_role("status")).to_have_text("200 of 250 instances so far")
    # A second click, from a browser that had not heard back yet.
    headers = {"Sec-Fetch-Site": "same-origin", "Content-Type": "application/x-www-form-urlencoded"}
    again = page.request.post(sent.value.url, data=sent.value.post_data, headers=headers)
    assert "200 of 250 instances so far" in again.text()
    may_go_on.set()
    expect(page.get_by_role("status")).to_have_text("Resumed 250 instances")
    engine.instances(limit=1).pause()
    page.reload()
    expect(page.get_by_role("status")).to_have_text("Resumed 250 instances")
    assert (engine.instances(reason="operator").count(), engine.audit(trigger="resume").count()) == (1, 250)


def test_the_outcome_of_a_cancel_turns_bad_when_its_undo_fails(engine, bank, tab):
    begin(engine, pay(next="wait", undo="refund") | WAIT, bank.steps())
    bank.refund.script = [Declined("closed")]
    page = tab("/bulk/cancel")
    button(page, "Cancel 1 instance").click()
    expect(page.get_by_role("status")).to_have_text("Cancelled 0 of 1 instance so far")
    work(engine)
    refresh(page)
    page.get_by_role("link", name="1 with a failed undo").click()
    page.get_by_role("link", name="i", exact=True).click()
    expect(page.locator("#exception")).to_contain_text("The undo refund has failed")
