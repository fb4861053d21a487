"""A refusal on a page shows names as code, and names the page's own controls."""

import pytest

from fsm_engine.web.wording import refusal, with_code
from tests.web.pages import HOSTILE, opened, press

PROCESS = {
    "name": "p",
    "initial": "review",
    "invariants": {"x": {"state": "pay", "only_after": {"state": "review", "event": "ok"}}},
    "states": {
        "review": {"on": {"ok": "pay"}, "cancellable": False},
        "pay": {"on": {"go": "done"}},
        "done": {"end": "completed"},
    },
}


@pytest.mark.parametrize(
    ("command", "fields", "code", "control"),
    [
        ("repair", {"goto": "pay"}, "<code>pay</code> is entered although", "Force it"),
        ("cancel", {}, "is not cancellable", "Force the cancel"),
    ],
)
def test_the_advice_names_a_control_that_is_there(engine, client, command, fields, code, control):
    engine.register(PROCESS)
    engine.start("p", id=HOSTILE)
    engine.pause(HOSTILE)
    page = press(client, command, HOSTILE, 409, **fields)
    assert code in page.html and f"tick “{control}” under {command.capitalize()}" in page.text
    assert f"> {control}" in page.html and "`" not in page.text and "<img src=x" not in page.html


def test_the_process_page_says_that_force_can_break_what_holds(engine, client):
    engine.register(PROCESS)
    assert "A forced command can still break an invariant" in opened(client, "/processes/p").text


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<b> `<i>` &", "&lt;b&gt; <code>&lt;i&gt;</code> &amp;"),
        ("'a`b' and '`c`' at `d`", "&#39;a`b&#39; and &#39;`c`&#39; at <code>d</code>"),
        ("`a`'s and `b`'s", "<code>a</code>&#39;s and <code>b</code>&#39;s"),
        ("`a` and ` alone", "<code>a</code> and ` alone"),
    ],
)
def test_all_is_escaped_and_quoted_text_keeps_its_backticks(text, html):
    assert with_code(text) == html


def test_only_the_advice_at_the_end_is_reworded():
    assert refusal("'pass `force`' is odd; pass `force` if you mean that") == (
        "&#39;pass `force`&#39; is odd; force it if you mean that"
    )
    assert refusal("no instance 'pass `force`'") == "no instance &#39;pass `force`&#39;"
