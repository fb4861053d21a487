"""Typing, searching and reading, in a real browser."""

from playwright.sync_api import expect

from tests.effects.bank import AT_MOST_ONCE, WAIT, begin, pay
from tests.support.processes import DONE, Declined, Gate, Script, in_flight, launch, register, where
from tests.web.browser.actions import button, refresh


def test_typed_text_outlasts_a_link_a_sign_in_and_a_refusal_but_not_its_command(engine, bank, tab):
    begin(engine, pay(next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(OSError()))
    page = tab("/instances/i")
    page.get_by_label("Note").fill("asked the bank")
    page.get_by_label("If it did").fill('"TX-1"')
    page.get_by_text("Repair", exact=True).click()
    page.get_by_label("Fields of the input").fill('{"iban": "DE89"}')
    page.get_by_role("link", name="v1", exact=True).click()
    expect(page.locator("#context")).to_contain_text("at version 1")
    page.context.clear_cookies()
    button(page, "Yes: go on without running it").click()
    page.get_by_label("Token").fill("s3cret")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Note")).to_have_value("asked the bank")

    button(page, "Yes: go on without running it").click()
    repair = page.get_by_label("Fields of the input")
    expect(repair).to_have_attribute("aria-invalid", "true")
    expect(repair).to_be_focused()
    repair.fill("")
    button(page, "Yes: go on without running it").click()
    expect(page.get_by_role("status")).to_contain_text("Resumed with your result")
    expect(page.get_by_label("Note")).to_have_value("")
    assert (engine.get("i").steps, engine.audit(trigger="resume").page().items[0].note) == (
        {"pay": "TX-1"},
        "asked the bank",
    )


def test_a_count_on_the_front_page_opens_its_instances_and_a_tag_narrows_them(engine, tab):
    register(engine, {"work": {"run": "work", "next": "done"}}, {"work": Script(Declined(), Declined(), None)})
    for id, shop in ("a", "x"), ("b", "y"), ("fine", "x"):
        engine.start("p", id=id, labels={"shop": shop})
        engine.run_until_idle()
    page = tab("/")
    page.get_by_role("link", name="2 Declined").click()
    expect(page.locator("#found h2")).to_have_text("2 instances")
    page.get_by_role("link", name="shop=x").click()
    expect(page.locator("#found tbody th")).to_have_text(["a"])
    page.get_by_label("Label", exact=True).fill("")
    page.get_by_label("State").fill("work ")
    page.get_by_label("Started since").fill("today")
    page.keyboard.press("Enter")
    expect(page.locator("#found tbody th")).to_have_text(["b", "a"])


def test_an_instance_behind_a_full_pool_leads_to_the_pool(engine, tab):
    gate, states = Gate(), {"work": {"run": "work", "pool": "gateway", "next": "done"}}
    register(engine, states, {"work": Script(gate)}, pools={"gateway": {"concurrency": 1}})
    engine.start_many("p", [{}] * 3, ids=[*"abi"])
    with in_flight(engine, gate):
        page = tab("/instances/i")
        expect(page.locator("#waits")).to_contain_text("1 is ahead of it")
        page.get_by_role("link", name="Workers and pools").click()
        expect(page.locator("#workers")).to_contain_text("p, revision 1")
        page.locator("tr", has_text="gateway full").get_by_role("link", name="2").click()
        expect(page.locator("#found tbody th")).to_have_text(["i", "b"])


def test_instances_are_moved_to_a_revision_that_has_renamed_their_state(engine, tab):
    launch(engine, {"old": WAIT["wait"]})
    register(engine, {"new": WAIT["wait"]})
    page = tab("/processes/p")
    expect(page.locator(".diagram .stray")).to_contain_text("old")
    page.get_by_role("link", name="Move them").click()
    page.get_by_label("The state old is now").select_option("new")
    button(page, "Move 1 instance to revision 2").click()
    expect(page.get_by_role("status")).to_have_text("Moved 1 instance")
    assert where(engine) == "paused/waiting new"


def test_a_page_that_holds_still_for_a_selection_says_so_in_sight(engine, tab):
    launch(engine, WAIT)
    page = tab("/instances/i")
    page.set_viewport_size({"width": 1000, "height": 300})
    page.locator("#summary h1").select_text()
    page.evaluate("scrollTo(0, 9999)")
    engine.fire("i", "go")
    expect(page.get_by_text("it holds still while you have text selected")).to_be_in_viewport()
    page.evaluate("getSelection().removeAllRanges()")
    refresh(page)
    expect(page.locator("#summary h1")).to_contain_text("completed")


def test_long_names_break_no_layout(engine, tab):
    name, actor = "p" * 100, "a" * 255
    states = {name: {"run": name, "on": {name: "done"}}, "done": DONE}
    definition = {"name": name, "initial": name, "states": states, "watchdog": {"error": 0}}
    engine.register(definition, {name: Script(type("E" * 90, (Declined,), {})("m" * 300))})
    engine.start(name, id=actor, actor=actor, labels={name: actor})
    engine.run_until_idle()
    engine.acknowledge(engine.run_watchdog()[0].id, actor=actor, note=actor)
    page = tab("/")
    pages = "/", "/instances", f"/instances/{actor}", f"/processes/{name}", "/alerts", "/audit", "/workers"
    for path in *pages, f"/bulk/cancel?process={name}":
        page.goto(path)
        for width in 1280, 800, 360:
            page.set_viewport_size({"width": width, "height": 740})
            assert page.locator("html").evaluate("html => html.scrollWidth") <= width, (path, width)


def test_a_wide_diagram_is_shown_whole_and_the_links_of_a_phone_stand_apart(engine, tab):
    page = tab("/")
    for count in 2, 4, 7:
        ways = {f"way{number}": {"on": {"go": "done"}} for number in range(count)}
        states = {"fork": {"on": {name: name for name in ways}}, **ways, "done": DONE}
        engine.register({"name": f"p{count}", "initial": "fork", "states": states})
        page.goto(f"/processes/p{count}")
        for width in (1280, 1100) if count == 7 else (1280, 1100, 900):
            page.set_viewport_size({"width": width, "height": 740})
            assert page.locator(".diagram").evaluate("box => box.scrollWidth <= box.clientWidth"), (count, width)

    page.set_viewport_size({"width": 390, "height": 740})
    room = """links => links.map(link => {
        const text = document.createRange();
        text.selectNodeContents(link);
        return link.offsetWidth - text.getBoundingClientRect().width;
    })"""
    assert min(page.locator(".bar nav a").evaluate_all(room)) >= 16


def test_neither_a_draft_nor_the_back_button_carries_a_choice_to_another_form(engine, tab):
    launch(
        engine,
        {"old": {"cancellable": False, "on": {"go": "next"}}, "next": {"cancellable": False, **WAIT["wait"]}},
    )
    page = tab("/bulk/cancel?force=true")
    page.get_by_label("Undo nothing").check()
    page.get_by_label("Note").fill("for all")
    page.goto("/bulk/cancel?force=true&process=p")
    expect(page.get_by_label("Undo nothing")).not_to_be_checked()
    expect(page.get_by_label("Note")).to_have_value("")

    page.goto("/instances/i")
    page.get_by_text("Cancel", exact=True).click()
    page.get_by_label("Force the cancel").check()
    page.get_by_role("link", name="Audit", exact=True).click()
    engine.fire("i", "go")
    page.go_back()
    expect(page.locator("#summary")).to_contain_text("in next")
    expect(page.get_by_label("Force the cancel")).not_to_be_checked()
