"""An operator's night, in a real browser."""

import pytest
from playwright.sync_api import expect

from fsm_engine.support import links
from tests.support.monitor import load_loan
from tests.support.processes import Declined, where
from tests.web.browser.actions import button


class BureauDown(Declined):
    pass


@pytest.fixture
def page(engine, tab):
    """Three loans have failed in an outage that is over, and one waits for an underwriter."""

    def score_risk():
        if is_down:
            raise BureauDown("the bureau answered 503")

    load_loan(engine, score_risk=score_risk)
    for is_down, ids in (False, ["large"]), (True, ["loan-1", "loan-2", ".."]):
        for id in ids:
            engine.start("loan", {"applicant": id, "amount": 500 if is_down else 20_000}, id=id)
        engine.run_until_idle()
    is_down = False
    engine.run_watchdog()
    return tab("/")


def test_from_the_front_page_to_a_resumed_instance_that_completes(engine, page):
    page.get_by_role("link", name="BureauDown").click()
    page.get_by_role("link", name="..", exact=True).click()
    expect(page.locator("#exception")).to_contain_text("the bureau answered 503")
    page.get_by_text("Traceback", exact=True).click()
    expect(page.get_by_text("raise BureauDown")).to_be_visible()
    for event in "accept", "signed", "repaid":
        engine.send("..", event)
    page.reload()
    page.get_by_label("Note").fill("the bureau is back")
    button(page, "Resume").click()
    expect(page.get_by_role("status")).to_have_text("Resumed.")

    engine.run_until_idle()
    expect(page.get_by_role("heading", level=1)).to_contain_text("completed")
    expect(page.locator(".diagram .current")).to_contain_text("closed")
    expect(page.get_by_role("status")).to_have_text("Resumed. The instance is now completed.")
    page.mouse.move(0, 0)
    expect(page.get_by_role("form", name="Commands")).to_have_count(0)
    [resumed] = engine.audit(trigger="resume", instance="..")
    assert (resumed.actor, resumed.note) == ("oncall", "the bureau is back")


def test_approving_by_keyboard_while_the_page_refreshes(engine, page):
    page.get_by_label("Find an instance").fill("large")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="large").press("Enter")
    page.get_by_label("Note").press_sequentially("looks fi")
    engine.send("large", "accept")
    expect(page.get_by_role("heading", name="Kept events")).to_be_visible()
    page.keyboard.type("ne")
    page.get_by_label("rate").fill("4.5")
    # Enter in a field gives no command, and the form is still that of the version which it was typed for.
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    expect(button(page, "Fire approve")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("It changed while you were looking")
    assert where(engine, "large") == "paused/waiting underwrite"

    page.get_by_role("link", name="Unlock it").press("Enter")
    expect(page.get_by_role("alert")).to_have_count(0)
    button(page, "Fire approve").press("Enter")
    expect(page.get_by_role("status")).to_have_text("The event approve was applied.")
    [approved] = engine.audit(trigger="event", instance="large")
    assert (approved.note, approved.to_state) == ("looks fine", "price")


def test_acknowledging_and_resuming_in_bulk_on_a_phone(engine, page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for path in (
        "/",
        "/processes/loan",
        "/instances",
        links.instance("loan-1"),
        "/bulk/cancel",
        "/audit",
        "/workers",
        "/alerts",
    ):
        page.goto(path)
        assert page.locator("html").evaluate("html => html.scrollWidth") <= 360, path
    button(page, "Acknowledge the alert of loan-1").click()
    button(page, "Acknowledge 2").click()
    expect(page.get_by_role("status")).to_have_text("Acknowledged 2 alerts.")
    assert [alert.acknowledged_by for alert in engine.alerts()] == ["oncall"] * 3

    page.get_by_role("link", name="BureauDown").click()
    page.get_by_role("link", name="Resume all").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Resume 3 instances?")
    assert engine.instances(status="error").count() == 3
    button(page, "Resume 3 instances").click()
    expect(page.get_by_role("status")).to_have_text("Resumed 3 instances")
    engine.run_until_idle()
    assert engine.instances(state="offer").count() == 3

    page.goto("/")
    page.context.clear_cookies()
    expect(page.get_by_role("status")).to_have_text("This page is out of date: you are signed out.")
