"""The inbox, and what the operators' pages say of tasks and identifiers."""

from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from fsm_engine.support import links
from fsm_engine.web import create_app
from tests.support.processes import DONE, where
from tests.web.claims import SECRET, by, define, start, who
from tests.web.pages import HOSTILE, Page, opened, shown

BOOKED = {
    "count": {"type": "int", "ge": 1, "description": "How many nights"},
    "price": "decimal",
    "day": "date",
    "at": "datetime",
    "paid": "bool",
    "room": {"type": "str", "enum": ["single", "double"], "default": "single"},
    "extras": {"type": "list", "items": {"type": "str", "enum": ["cot", "dog"]}},
    "floors": {"type": "list", "items": "int"},
    "guest": {"type": "dict", "fields": {"name": {"type": "str", "max_length": 20}}},
    "driver": {"type": "dict", "fields": {"name": "str"}, "default": None},
    "rest": {"type": "any", "default": None},
}


@pytest.fixture
def signed_in(serve):
    """Gives the one client, as that person."""

    def of(engine):
        client = serve(create_app(engine, authenticate=who))
        return lambda name: client.headers.update(by(name)) or client

    return of


def task(client, id="c"):
    return opened(client, links.task(id))


def test_people_decide_side_by_side_and_each_form_counts_once(engine, signed_in):
    define(engine)
    start(engine)
    person = signed_in(engine)
    pages = {name: task(person(name)) for name in ("ann", "bo", "cy")}
    for _ in range(2):
        after = pages["ann"].send(person("ann"), command="fire/approved", note="Fine")
        assert "“Approved” for “Claim c”, 1 of 2. It now waits for 1 more." in after.text
    assert "Approved: 1 of 2, by ann" in opened(person("bo"), "/inbox").text
    assert "Recorded" not in after.refreshed(person("bo")).text
    assert "2 of 2. That decides it." in pages["bo"].send(person("bo"), command="fire/approved").text
    late = pages["cy"].send(person("cy"), 404, command="fire/approved")
    assert "Someone else may have decided it" in late.text and "was not recorded" in late.text
    events = [(each.actor, each.note) for each in engine.audit(trigger="event")]
    assert (events, where(engine, "c")) == ([("ann", "Fine"), ("bo", None)], "paused/waiting approved")


def test_a_decision_is_bound_to_the_data_that_was_shown(embedded, signed_in):
    define(embedded)
    start(embedded)
    ann = signed_in(embedded)("ann")
    page = task(ann)
    embedded.pause("c")
    embedded.repair("c", input={"amount": 98765})
    embedded.resume("c")
    again = page.send(ann, 409, command="fire/rejected", **{"text/rejected/reason": "Too dear"})
    assert all(each in again.text for each in ("changed while you were looking", "98765", "Too dear"))
    after = again.send(ann, command="fire/rejected", **{"text/rejected/reason": "Too dear"})
    assert "You have decided: “Rejected”" in after.text and embedded.get("c").status == "completed"


def test_the_form_is_made_from_the_fields_and_marks_what_is_wrong(embedded, signed_in):
    define(embedded, booked=BOOKED)
    start(embedded)
    ann = signed_in(embedded)("ann")
    page = task(ann)
    kinds = {
        each["name"]: each.get("type", tag) for tag, each in page.elements if "/booked/" in each.get("name", "")
    }
    assert [*kinds.values()] == [
        *("number", "number", "date", "datetime-local", "select", "select", "checkbox", "checkbox"),
        *("textarea", "text", "textarea", "textarea"),
    ]
    assert "Count (required) How many nights" in page.text and "If left blank: single" in page.text
    assert "Guest: Name (required) Driver: Name Rest" in page.text

    def typed(**fields):
        return {"command": "fire/booked"} | {f"text/booked/{name}": text for name, text in fields.items()}

    sound = {"price": "1.10", "day": "2030-02-03", "at": "2030-02-03T09:30", "paid": "false", "extras[1]": "dog"}
    page = page.send(ann, 422, **typed(**sound, count="0", floors="1\nten"))
    assert page.faults == [f"text/booked/{name}" for name in ("count", "floors", "guest.name")]
    assert page.values("text/booked/price") == ["1.10"] and "This field is required" in page.text
    assert 'value="dog" checked' in page.html and "data." not in page.text
    page = page.send(ann, 422, **typed(count="2") | {"command": "fire/approved"})
    assert page.faults == ["text/booked/count"] and "typed for the event booked" in page.text
    page.send(
        ann, **typed(**sound, count="2", floors="1\n\n 3", **{"guest.name": "Kim"}), **{"json/booked/rest": "[1]"}
    )
    assert embedded.get("c").vars["given"] == {
        "count": 2,
        "price": Decimal("1.10"),
        "day": date(2030, 2, 3),
        "paid": False,
        "room": "single",
        "at": datetime(2030, 2, 3, 9, 30, tzinfo=UTC),
        "extras": ["dog"],
        "floors": [1, 3],
        "guest": {"name": "Kim"},
        "driver": None,
        "rest": [1],
    }


def test_a_refusal_on_the_page_quotes_no_expression(embedded, signed_in):
    embedded.register(
        {
            "name": "p",
            "initial": "ask",
            "events": {"priced": {"sku": "str"}},
            "states": {
                "ask": {
                    "task": {},
                    "on": {"priced": {"when": f"input.x[event.data.sku] == '{SECRET}'", "to": "done"}},
                },
                "done": DONE,
            },
        }
    )
    embedded.start("p", {"x": {"known": "1"}}, id="c")
    ann = signed_in(embedded)("ann")
    for sku, status in ("known", 409), ("unknown", 422):
        page, form = task(ann), {"command": "fire/priced", "text/priced/sku": sku}
        for answer in page.send(ann, status, **form), page.send(ann, **form):
            assert "priced" in answer.text and SECRET not in answer.html


def test_the_list_is_by_due_time_and_the_data_reads_as_text(embedded, clock, signed_in):
    define(embedded)
    for number in range(50):
        start(embedded, f"later-{number}")
    lines = [{"unit_price": Decimal("1E+3"), "taxed": True, HOSTILE: HOSTILE, "memo": None}]
    start(embedded, "a/b", title=HOSTILE, due="1h", lines=lines, scans=[*range(3_000)])
    clock.advance("3h")
    ann = signed_in(embedded)("ann")
    first = Page(ann.get("/", follow_redirects=True))
    assert f"51 tasks for you, soonest due first. {HOSTILE} Overdue by 2h" in first.text
    assert first.text.count("Overdue") == 1 and all(each.startswith(("/inbox", "#")) for each in first.links)
    assert "Claim later-49 Due in 1.9d" in opened(ann, first.link("cursor")).text
    page = opened(ann, first.link("/inbox/"))
    assert f"Unit price 1000 Taxed Yes {HOSTILE} {HOSTILE} Memo none" in page.text
    assert "Check the receipts." in page.text and "too long to show in full" in page.text
    assert ann.get(page.link("/api/")).json()["data"]["input"]["scans"][-1] == 2_999
    assert not [each for shown in (first, page) for _, each in shown.elements if "onerror" in each]


def test_a_task_in_a_branch_shows_its_item_and_is_decided_there(embedded, signed_in):
    ask = {"task": {"title": "=f'Line {index}'", "roles": ["finance"], "due": "1d"}, "on": {"ok": "done"}}
    lines = {"for_each": "=input.lines", "do": {"initial": "ask", "states": {"ask": ask, "done": DONE}}}
    embedded.register(
        {"name": "p", "initial": "lines", "states": {"lines": lines | {"next": "done"}, "done": DONE}}
    )
    embedded.start("p", {"lines": [{"what": "Hotel"}]}, id="c")
    embedded.run_until_idle()
    person = signed_in(embedded)
    assert "lines/do/ask f'Line {index}' finance ok 1d" in opened(person("operator"), "/processes/p").text
    page = opened(person("ann"), opened(person("ann"), "/inbox").link("/inbox/"))
    assert "This item What Hotel Details Lines What Hotel" in page.text
    page.send(person("ann"), command="fire/ok")
    embedded.run_until_idle()
    assert embedded.get("c").status == "completed"


def test_where_nobody_signs_in_roles_are_typed_and_remembered(embedded, serve_engine):
    define(embedded)
    start(embedded)
    client = serve_engine(embedded)
    assert "Nothing is waiting" in opened(client, "/inbox").text
    assert Page(client.post("/inbox", data={"roles": "x" * 300}), 422).faults == ["roles"]
    client.post("/inbox", data={"actor": "ann", "roles": "legal, finance", "asks_roles": "true"})
    assert "Claim c" in opened(client, "/inbox").text and task(client).values("roles") == ["legal, finance"]
    assert "1 of 2" in task(client).send(client, command="fire/approved", actor="ann", roles="finance").text
    refused = shown(client, "c").send(client, 403, command="fire/approved", actor="bo")
    assert "needs the role finance" in refused.text
    refused.send(client, command="fire/approved", actor="bo", roles="finance")
    assert embedded.get("c").state == "approved"


def test_an_operator_sees_the_task_and_its_refusals_and_decides_only_with_a_role(embedded, signed_in):
    define(embedded)
    start(embedded)
    person = signed_in(embedded)
    assert "Say why." in task(person("ann")).send(person("ann"), 409, command="fire/rejected").text
    page = shown(person("chief"), "c")
    assert {"/inbox", "/inbox/c"} <= {*page.links}
    page.send(person("chief"), command="fire/approved")

    page = shown(person("operator"), "c")
    assert "holds receipt c" in page.text and "Task: Claim c For the role finance Due in 2d" in page.text
    assert "fire/withdrawn" in page.values("command") and "fire/approved" not in page.values("command")
    assert "/inbox" not in page.html.replace("/inbox.css", "")
    timeline = page.text.partition("Timeline")[2]
    assert (
        timeline.index("by chief")
        < timeline.index("by ann event rejected refused: Say why.")
        < timeline.index("v1")
    )
    page.send(person("operator"), 403, command="fire/approved", roles="finance")
    process = opened(person("operator"), "/processes/claim").text
    for words in "Identifiers receipt input.receipt", "Labels size", "approved needs 2", "reason refuse: Say why.":
        assert words in process


def test_an_event_that_found_no_instance_is_read_from_its_alert(engine, clock, client):
    define(engine)
    engine.send_to("claim", {"receipt": "R-1"}, "paid", {"memo": "lost"}, key="k", ttl="1h")
    engine.send_to("claim", {"receipt": "R-2"}, "paid", key="k")
    clock.advance("2h")
    engine.run_watchdog()
    assert "2 early events" in opened(client, "/early-events").text
    for path in "/", "/alerts":
        page = opened(client, path)
        assert "Event kept in vain in claim no instance" in page.text and "a schedule" not in page.text
        events = opened(client, page.link("lapsed=true")).text
        assert "receipt=R-1" in events and "lost" in events and "R-2" not in events
