"""A pool's buttons and a step's progress, in a real browser."""

from playwright.sync_api import expect

from tests.cli.held_pools import pooled, use
from tests.support.processes import Gate, in_flight
from tests.web.browser.actions import button, refresh


def test_a_pool_is_paused_with_a_note_while_the_progress_of_its_step_stays_live(engine, tab):
    gate = Gate()
    charge = pooled(engine, gate, limits={"concurrency": 1})
    engine.start("p", id="i")
    with in_flight(engine, gate):
        instance = tab("/instances/i")
        for done in 1, 3:
            charge.calls[0].save_progress({"done": done, "total": 4})
            refresh(instance)
            expect(instance.get_by_role("progressbar")).to_have_attribute("value", str(done * 25))
        expect(instance.locator("#changes")).to_be_empty()

        page = tab("/workers")
        page.get_by_label("Note").fill("upgrade")
        engine.start("p")
        refresh(page)
        expect(page.locator("#pools").get_by_role("link", name="1", exact=True)).to_be_visible()
        button(page, "Pause gateway").dblclick()
        expect(page.get_by_role("status")).to_contain_text("1 attempt in flight will still end")
        expect(page.get_by_label("Note")).to_have_value("")
    assert (use(engine).paused, use(engine).changed_by, use(engine).note) == (True, "oncall", "upgrade")

    page = tab("/")
    page.get_by_role("link", name="gateway").click()
    expect(page.locator("tr:target")).to_contain_text("Paused by oncall")
    button(page, "Resume gateway").click()
    expect(page.get_by_role("status")).to_contain_text("Resumed the pool gateway.")
