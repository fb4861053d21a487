"""definitions/loan.yaml, as its credit officers meet it on their phones."""

from pathlib import Path

from playwright.sync_api import expect

from tests.web.browser.actions import button

LOAN = Path(__file__).parents[3] / "definitions" / "loan.yaml"
STEPS = {"open_identity_check": lambda customer: {"ref": "K-1"}, "pay_out": lambda account, amount: "TX-1"}


def signed_in(phone, name):
    page = phone("/")
    page.get_by_label("Token").fill(f"{name}-secret")
    button(page, "Sign in").click()
    expect(page.get_by_role("heading", name="Inbox")).to_be_visible()
    return page


def fits(page):
    """Nothing is wider than the phone, and a thumb can hit each control."""
    targets = page.locator("main :is(a, button, textarea):visible")
    heights = targets.evaluate_all("all => all.map(each => each.getBoundingClientRect().height)")
    return page.evaluate("document.documentElement.scrollWidth") == 375 and min(heights) >= 44


def test_two_officers_grant_a_loan_that_its_requester_never_sees(engine, phone):
    engine.load(LOAN, STEPS)
    loan = {"customer": "7", "amount": "9000", "account": "DE" + "1" * 90, "email": "k@example.com"}
    engine.start("loan", loan | {"requester": "Bo"}, id="loan-1")
    engine.send_to("loan", {"kyc": "K-1"}, "kyc_result", {"passed": True}, key="w1")
    engine.run_until_idle()

    bo = signed_in(phone, "bo")
    expect(bo.get_by_text("Nothing is waiting for you.")).to_be_visible()
    assert bo.goto("/inbox/loan-1").status == 404 and "9000" not in bo.content()

    ann, cy = signed_in(phone, "ann"), signed_in(phone, "cy")
    expect(ann.get_by_role("navigation")).to_have_count(0)
    assert fits(ann)
    for page in ann, cy:
        page.get_by_role("link", name="Loan of 9000 to customer 7").click()
        expect(page.get_by_text("k@example.com")).to_be_visible()
    ann.get_by_label("Note").fill("Checked her payslips")
    button(ann, "Rejected").click()
    expect(ann.get_by_role("alert")).to_contain_text("Say why.")
    expect(ann.get_by_label("Note")).to_have_value("Checked her payslips")
    assert fits(ann)

    for page, tally in (ann, "1 of 2"), (cy, "2 of 2"):
        button(page, "Approved").click()
        expect(page.get_by_role("status").first).to_contain_text(tally)
        expect(page.get_by_text("Nothing is waiting for you.")).to_be_visible()
    engine.run_until_idle()
    assert engine.get("loan-1").output == {"transfer": "TX-1", "approved_by": ["ann", "cy"]}
