import csv
import json
import re

import pytest

from fsm_engine.support import links
from fsm_engine.web import create_app
from tests.support.monitor import load_loan
from tests.support.processes import Declined, Script, launch, register, run, where
from tests.web.pages import HOSTILE, Page, opened, press

REVIEW = {"review": {"on": {"approve": "ship"}}, "ship": {"on": {"shipped": "done"}}}
WORK = {"work": {"run": "work", "next": "done"}}


def test_an_empty_page_says_what_to_do_next(client):
    for path, says in (
        ("/", "fsm init"),
        ("/instances", "fsm start"),
        ("/alerts", "FSM_NOTIFY"),
        ("/alerts?open=true", "FSM_NOTIFY"),
        ("/audit", "fsm start"),
    ):
        assert says in Page(client.get(path)).text
    for path in "/instances/nobody", "/processes/nothing", "/nothing":
        assert "Go to the overview" in Page(client.get(path), 404).text


def test_the_front_page_groups_trouble_by_cause(engine, client, clock):
    register(engine, WORK, {"work": Script(Declined("no money"), Declined("no money"), None)})
    engine.register({"name": "q", "initial": "review", "states": {**REVIEW, "done": {"end": "completed"}}})
    engine.start("q")
    for id in "abc":
        engine.start("p", id=id)
        engine.run_until_idle()
    page = Page(client.get("/"))
    assert "2 Declined in p at work no money first now no alert yet" in page.text
    assert "p 2 0 0 0 1 0 q 0 1 0 0 0 0" in page.text
    assert "1 completed 0 cancelled 2 failed" in page.text
    assert "The watchdog has made no pass" in page.text
    assert "2 instances" in Page(client.get(page.link("error=Declined"))).text

    clock.advance("25h")
    engine.run_watchdog()
    engine.worker().run(until_idle=True)
    page = Page(client.get("/"))
    assert page.text.count("alert open") == 2
    assert "1 Waiting too long in q at review" in page.text
    assert "A worker seen now The watchdog seen now" in page.text
    assert "Nothing has completed or failed" in page.text
    assert "1 instance " in Page(client.get(page.link("stuck=paused"))).text


def test_the_diagram_marks_the_path_and_counts_the_instances(engine, client, clock):
    load_loan(engine)
    for id, amount in ("a", 20_000), ("b", 20_000), ("c", 500):
        engine.start("loan", {"applicant": id, "amount": amount}, id=id)
    engine.run_until_idle()
    engine.fire("c", "withdraw")

    page = Page(client.get("/instances/a"))
    assert page.states("current") == ["underwrite"]
    assert page.states("visited") == ["validate", "identify", "screen", "gather", "score", "route", "underwrite"]
    assert page.html.count("arrow taken") == 6
    assert Page(client.get("/instances/c")).html.count("arrow taken") == 8
    page = Page(client.get("/processes/loan"))
    assert page.states("occupied") == ["underwrite"]
    assert 'aria-label="2 in underwrite"' in page.html
    assert "2 instances" in Page(client.get(page.link("state=underwrite"))).text
    assert "gather/bureau" in page.text and "from the latest" in page.text
    Page(client.get("/processes/loan?revision=2"), 404)


def test_a_table_too_large_to_draw_still_has_its_pages(embedded, serve):
    launch(embedded, {f"s{n}": {"on": {"go": f"s{n + 1}" if n < 200 else "done"}} for n in range(201)})
    client = serve(create_app(embedded))
    for path in "/instances/i", "/processes/p":
        assert "too large to draw" in Page(client.get(path)).text


def test_the_buttons_are_exactly_what_is_allowed_now(engine, client):
    def buttons():
        return set(Page(client.get("/instances/i")).values("command"))

    launch(
        engine,
        {"review": {"on": {"approve": "work"}}, **WORK},
        {"work": Script(Declined("no"), None)},
        vars={"n": 1},
    )
    assert buttons() == {"fire/approve", "pause", "cancel"}
    press(client, "pause", note="one\r\ntwo", actor="legal")
    assert (engine.history("i")[-1].note, engine.history("i")[-1].actor) == ("one\ntwo", "legal")
    assert buttons() == {"resume", "repair", "cancel", "send/approve"}
    assert (
        "typed for a repair, which that button ignores" in press(client, "resume", "i", 422, vars='{"n": 2}').text
    )
    press(client, "repair", vars='{"n": 2}', item=" ")
    press(client, "send/approve")
    assert "Kept events 1 waiting" in Page(client.get("/instances/i")).text
    press(client, "resume")
    engine.run_until_idle()
    assert buttons() == {"resume", "result", "repair", "cancel"}
    press(client, "resume")
    engine.run_until_idle()
    assert buttons() == set()
    assert "vars n 1" in Page(client.get("/instances/i?version=1")).text
    assert "vars n 2" in Page(client.get("/instances/i")).text


def test_a_stale_or_refused_command_changes_nothing_and_keeps_what_was_typed(engine, client):
    launch(engine, REVIEW, events={"approve": {"rate": "decimal", "tags": {"type": "list", "default": []}}})
    typed = {"note": "my note", "text/approve/rate": "high", "json/approve/tags": '["a"]'}
    page = press(client, "fire/approve", "i", 422, **typed)
    assert page.faults == ["text/approve/rate"]
    assert "my note" in page.text and page.values("text/approve/rate") == ["high"]
    engine.send("i", "shipped")
    stale = page.send(client, 409, command="fire/approve", **typed)
    assert "It changed while you were looking" in stale.text and stale.values("text/approve/rate") == ["high"]
    Page(client.post("/instances/i", data={"command": "cancel"}), 422)
    assert where(engine) == "paused/waiting review"
    press(client, "fire/approve", **typed | {"text/approve/rate": "4.5"})
    assert str(engine.history("i")[2].detail["event"]["data"]) == "{'rate': Decimal('4.5'), 'tags': ['a']}"


@pytest.mark.parametrize(("answer", "calls", "result"), [("result", 1, {"id": 7}), ("force", 2, "again")])
def test_an_unknown_outcome_asks_whether_it_happened(engine, client, answer, calls, result):
    work = Script(TimeoutError("no reply"), "again")
    run(engine, {"work": {**WORK["work"], "delivery": "at_most_once"}}, {"work": work})
    page = Page(client.get("/instances/i"))
    assert "Did it happen?" in page.text and work.keys[0] in page.text
    assert "resume" not in page.values("command")
    press(client, "force", "i", 422, result='{"id": 7}')
    press(client, answer, result='{"id": 7}' if answer == "result" else "")
    engine.run_until_idle()
    assert (work.count, engine.get("i").steps["work"]) == (calls, result)


def test_long_lists_are_paged(embedded, serve):
    loop = {"run": "work", "next": [{"when": "vars.n < 120", "set": {"n": "=vars.n + 1"}, "to": "loop"}, "fan"]}
    fan = {"for_each": "=input.rows", "do": {"run": "work"}, "next": "done"}
    run(embedded, {"loop": loop, "fan": fan}, {"work": lambda: None}, {"rows": [*range(60)]}, vars={"n": 1})
    client = serve(create_app(embedded))

    def collected(path, onward, pattern):
        found = []
        while path:
            page = Page(client.get(path))
            found += re.findall(pattern, page.html)
            assert len(page.html) < 100_000
            path = next(iter(re.findall(onward, page.html)), "").replace("&amp;", "&")
        return found

    versions = collected("/instances/i", r'href="([^"]*)#timeline">Earlier', r">v(\d+)<")
    assert list(map(int, versions)) == list(range(embedded.get("i").version, 0, -1))
    assert len(collected("/instances/i", r'href="([^"]*)#checkpoints">Earlier', r'id="checkpoint-')) == len(
        embedded.checkpoints("i")
    )
    ids = r'<th scope="row"><a class="name" href="([^"]*)"'
    assert len(set(collected("/instances/i", r'rel="next" href="([^"#]*)', ids))) == 60
    assert len(set(collected("/instances?parent=i", r'rel="next" href="([^"#]*)', ids))) == 60
    assert len(collected("/audit?instance=i", r'rel="next" href="([^"#]*)', ids)) == len(versions)


def test_search_by_id_or_label(engine, client):
    register(engine, REVIEW)
    for id, shop in ("a", "x"), ("b", "x"), ("shop=y", "z"):
        engine.start("p", id=id, labels={"shop": shop})

    def found(**query):
        page = Page(client.get("/instances", params={"status": "", "revision": "", "finished": "", **query}))
        assert page.values("q") == [query["q"].strip()]
        return [link.rpartition("/")[2] for link in page.links if link.startswith("/instances/")]

    assert found(q=" a ") == ["a"]
    assert found(q="shop = x") == ["b", "a"]
    assert found(q="shop=y") == ["shop%3Dy"]
    assert found(q="shop=x", state="ship") == found(q="nobody") == []
    page = Page(client.get("/instances?since=1/2/2030"), 422)
    assert "day or month first" in page.text and page.values("since") == ["1/2/2030"]


def test_a_bulk_command_reaches_only_those_that_its_preview_showed(engine, client):
    register(engine, REVIEW)
    for id in "abcde":
        engine.start("p", id=id, labels={"shop": "x" if id != "e" else "y"})
    for id in "bde":
        engine.pause(id)
    engine.cancel("c")
    path = Page(client.get("/instances?q=shop%3Dx")).link("/bulk/resume")
    preview = opened(client, path)
    assert (
        "Resume 2 instances? 3 unfinished instances match: label: shop=x b, d 1 would be skipped" in preview.text
    )
    Page(client.post(path), 422)
    assert where(engine, "b") == "paused/operator review"

    engine.pause("a")
    engine.cancel("d")
    outcome = preview.send(client)
    assert "Resumed 1 instance" in outcome.text and "1 skipped d it no longer matches" in outcome.text
    assert [each.id for each in engine.instances(reason="operator")] == ["a", "e"]


def test_a_bulk_command_that_is_sent_twice_does_not_reach_the_next_ones(engine, client):
    register(engine, REVIEW)
    ids = [each.id for each in engine.start_many("p", [{}] * 220)]
    preview = opened(client, "/bulk/cancel?state=review&status=paused&limit=200")
    engine.instances(limit=190).cancel()
    assert "Cancelled 10 instances" in preview.send(client).text
    assert "Cancelled 10 instances" in preview.send(client).text
    assert [each.id for each in engine.instances(finished=False)] == ids[200:]


def test_failed_branches_are_shown_at_once_and_answered_for_one_by_one(engine, client):
    pay = {"run": "pay", "delivery": "at_most_once"}
    fan = {"for_each": "=input.rows", "do": pay}
    wait = {"initial": "wait", "states": {"wait": {"on": {"go": "done"}}, "done": {"end": "completed"}}}
    states = {"both": {"parallel": {"fan": fan, "wait": wait}, "next": "done"}}
    run(engine, states, {"pay": Script(TimeoutError())}, {"rows": [1, 2]})
    assert where(engine) == "paused/children both"
    front = Page(client.get("/"))
    assert "3 OutcomeUnknown in p at fan" in front.text
    assert "3 instances" in Page(client.get(front.link("error=OutcomeUnknown"))).text
    for link in {link for link in Page(client.get("/processes/p")).links if "state=" in link}:
        assert "No instance matches" not in Page(client.get(link)).text

    [parent] = engine.instances(parent="i", status="error")
    page = Page(client.get(links.instance(parent.id)))
    assert "2 of its branches" in page.text and "Did it happen?" not in page.text
    branch = Page(client.get(Page(client.get(page.link("status=error"))).link("/instances/")))
    assert "Did it happen?" in branch.text and "stays so until it is resumed too" in branch.text


def test_acknowledging_a_cause_leaves_out_the_alerts_that_came_since(engine, client):
    def fail(id):
        engine.start("p", id=id)
        engine.run_until_idle()
        engine.run_watchdog()

    register(engine, WORK, {"work": Script(Declined("no"))}, watchdog={"error": 0})
    fail("a")
    fail("b")
    page = opened(client, "/alerts?process=p")
    fail("c")
    done = page.send(client, cause=page.values("cause")[0], note="on it")
    assert "Acknowledged 2 alerts" in done.text and "1 new alert since" in done.text
    assert [alert.note for alert in engine.alerts()] == ["on it", "on it", None]


def test_the_audit_log_is_exported_whole_and_as_text(engine, client):
    register(engine, REVIEW)
    engine.start_many("p", [{}] * 450, actor="=cmd()")
    engine.start("p")
    page = Page(client.get("/audit", params={"actor": "=cmd()"}))
    rows = list(csv.DictReader(client.get(page.link(".csv")).content.decode("utf-8-sig").splitlines()))
    assert (len(rows), {row["actor"] for row in rows}) == (450, {"'=cmd()"})
    assert (
        len({json.loads(line)["instance_id"] for line in client.get(page.link(".jsonl")).text.splitlines()}) == 450
    )
    Page(client.get("/audit.csv?since=1h&until=2h"), 422)


def test_users_text_stays_text_on_every_page(embedded, serve):
    engine, text = embedded, HOSTILE
    error = type("<img>", (Declined,), {})
    states = {
        text: {"run": text, "on": {text: {"when": f"input.x != {text!r}", "to": "done"}, f"2{text}": "done"}},
        "done": {"end": "completed"},
    }
    definition = {"name": text, "description": text, "initial": text, "states": states, "watchdog": {"error": 0}}
    engine.register({**definition, "events": {text: {text: "str"}}}, {text: Script(error(text))})
    id = f"</title></textarea>{text}"
    engine.start(text, {"x": id, text: 1}, id=id, labels={text: id}, actor=id, note=id)
    engine.send(id, text, {text: id})
    engine.run_until_idle()
    engine.run_watchdog()
    client, seen = serve(create_app(engine)), set()
    pages = [
        press(client, id, id, 422, note=id, vars=id),
        Page(client.get("/audit", params={"since": id}), 422),
    ]
    waiting = ["/"]
    while waiting:
        if (
            (path := re.sub(r"#.*|[?&]seen=[\d.]+$", "", waiting.pop()))
            and path not in seen
            and "/audit." not in path
        ):
            seen.add(path)
            pages.append(Page(client.get(path)))
            waiting += pages[-1].links
    assert {links.instance(id), links.process(text), "/alerts", "/audit", "/bulk/cancel"} <= seen
    assert text in Page(client.get(links.instance(id))).text
    for page in pages:
        assert "<img src=x" not in page.html and "<img>" not in page.html
        assert [tag for tag, attributes in page.elements if "onerror" in attributes or "style" in attributes] == []


def test_a_notification_links_to_the_instances_that_it_is_about(make_engine, serve, monkeypatch):
    monkeypatch.setenv("FSM_PUBLIC_URL", "https://ops.example.com/")
    inbox = []
    engine = make_engine(notify=inbox.append)
    register(engine, WORK, {"work": Script(Declined("no"))}, watchdog={"error": 0})
    engine.start_many("p", [{}] * 2)
    engine.run_until_idle()
    engine.run_watchdog()
    [path] = re.findall(r"https://ops\.example\.com(/\S+)", inbox[0].text)
    assert "2 instances" in Page(serve(create_app(engine)).get(path)).text
