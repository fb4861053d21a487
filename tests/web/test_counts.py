"""Every count on a page is the length of the list that it links to."""

import re
from contextlib import suppress
from html import unescape
from random import Random

import pytest

from fsm_engine import FsmError
from fsm_engine.support import links
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Declined, Script, launch, register, where
from tests.web.pages import opened

WORK = {"work": {"run": "work", "next": "done"}}
FATES = {"fine": None, "declined": Declined, "refused": ConnectionError, "slow": TimeoutError, "key": KeyError}
A_COUNT = re.compile(r'<a [^>]*?href="(/(?:instances|alerts)\?[^"]*)"[^>]*>\s*(?:<[^>]*>\s*)*(\d[\d,]*)\b')
A_ROW = re.compile(r'<th scope="row">(?:<a class="name"|a schedule)')


def work(ctx):
    if error := FATES[ctx.input["fates"][len(ctx.instance_id + ctx.state) % 3]]:
        raise error("it went wrong")


def deploy(engine, wait):
    """Two branches, a child and the root all have a state of one name. `wait` differs between revisions."""
    step = {"run": "work", "undo": "work", "retry": {"attempts": "unlimited", "delay": "20m"}, "pool": "one"}
    inner = {
        "initial": "work",
        "states": {"work": {**step, "next": wait}, wait: {"on": {"go": "done"}}, "done": DONE},
    }
    top = {"watchdog": {"error": "10m", "retrying": "5m", "paused": "30m"}, "pools": {"one": {"concurrency": 9}}}
    engine.register({"name": "child", **inner, **top}, {"work": work})
    branches = {
        "a": inner,
        "b": inner,
        "c": {"call": "child", "input": "=input"},
        "d": {"for_each": [1, 2], "do": step},
    }
    states = inner["states"] | {
        wait: {"on": {"go": "done", "fan": "fan"}},
        "fan": {"parallel": branches, "next": "done"},
    }
    register(engine, states, {"work": work}, **top)


def counts_on(page):
    return [(unescape(path), int(count.replace(",", ""))) for path, count in A_COUNT.findall(page.html)]


def length_of(client, path):
    page = opened(client, path)
    onward = re.search(r'rel="next" href="([^"]*)', page.html)
    return len(A_ROW.findall(page.html)) + (length_of(client, unescape(onward[1])) if onward else 0)


def random_move(random):
    starts = "start", random.choices(["fine", *FATES], k=3), random.random() < 0.6
    waits = "wait", random.choice(["0s", "11m", "1h", "13h"]), random.random() < 0.6
    others = "go", "go", "fan", "pause", "resume", "cancel", "acknowledge", "deploy", "bulk"
    return random.choice([starts, waits, *((random.choice(others), random.randrange(99)) for _ in range(2))])


def play(engine, client, clock, move, *details):
    """Returns the pages that it has opened."""
    live = list(engine.instances(branches=True, finished=False))
    match move, details:
        case "start", (fates, fans):
            for process in "p", "child":
                id = engine.start(process, {"fates": fates}, id=f"{process}{engine.instances().count()}").id
                if fans and process == "p":
                    engine.send(id, "fan")
        case "wait", (time, is_watched):
            clock.advance(time)
            engine.run_until_idle()
            if is_watched:
                engine.run_watchdog()
        case "deploy", (number,):
            deploy(engine, f"wait{number % 3}")
        case "bulk", (number,):
            preview = opened(client, f"/bulk/{['pause', 'resume', 'cancel'][number % 3]}?limit=4")
            return [preview.send(client)] if preview.values("previewed") else []
        case "acknowledge", (number,):
            for alert in engine.alerts()[number % 3 :: 3]:
                engine.acknowledge(alert.id)
        case command, (number,) if live:
            id = live[number % len(live)].id
            with suppress(FsmError):
                engine.send(id, command) if command in ("go", "fan") else getattr(engine, command)(id)
    return []


def complete_one(engine):
    engine.send(engine.start("p", {"fates": ["fine"] * 3}).id, "go")
    engine.run_until_idle()


@pytest.mark.parametrize("seed", range(4))
def test_in_a_random_database_each_count_is_the_length_of_its_list(engine, client, clock, seed):
    deploy(engine, "wait0")
    complete_one(engine)
    clock.advance("25h")
    random = Random(seed)
    outcomes = [page for _ in range(40) for page in play(engine, client, clock, *random_move(random))]
    complete_one(engine)
    clock.advance("1s")
    paths = ["/", "/alerts", "/workers", "/processes/p", "/processes/p?revision=1", "/processes/child"]
    paths += [links.instance(each.id) for each in engine.instances(status="error") if each.branches]
    pages = [opened(client, path) for path in paths] + [each.refreshed(client) for each in outcomes]
    counts = {count for page in pages for count in counts_on(page)}
    assert len(counts) > 3
    assert {(path, length_of(client, path)) for path, _ in counts} == counts


def fail(engine, count, process="p", **input):
    engine.start_many(process, [input] * count)
    engine.run_until_idle()


def test_new_failures_do_not_hide_behind_acknowledged_ones_and_fixed_ones_go(engine, client):
    step = Script(Declined("no"))
    register(engine, WORK, {"work": step}, watchdog={"error": 0})
    fail(engine, 3)
    for alert in engine.run_watchdog():
        engine.acknowledge(alert.id)
    assert "3 Declined in p at work no first now acknowledged" in opened(client, "/").text
    # Two fail anew, and the one that is left is the only one that was acknowledged.
    engine.instances(limit=2).resume()
    fail(engine, 1)
    assert "4 Declined in p at work no first now 3 new, 1 acknowledged" in opened(client, "/").text
    step.script = [None]
    engine.instances().resume()
    engine.run_until_idle()
    assert engine.alerts() and "Nothing is in error, and nothing is stuck" in opened(client, "/").text


def test_an_instance_that_has_moved_on_is_no_longer_shown_as_stuck(engine, client):
    launch(engine, {"wait": {"on": {"go": "done"}}}, watchdog={"paused": 0})
    engine.run_watchdog()
    assert "1 Waiting too long" in opened(client, "/").text
    engine.fire("i", "go")
    assert "nothing is stuck" in opened(client, "/").text


def test_the_largest_cause_is_in_sight_among_many_more_urgent_ones(embedded, serve_engine):
    def step(ctx):
        raise type(ctx.input["error"], (Declined,), {})

    register(embedded, WORK, {"work": step})
    embedded.start_many("p", [{"error": f"E{number}"} for number in range(22)])
    waits = {"wait": {"on": {"go": "done"}}, "done": DONE}
    embedded.register({"name": "q", "initial": "wait", "states": waits, "watchdog": {"paused": 0}})
    fail(embedded, 30, "q")
    embedded.run_watchdog()
    in_sight, _, rest = opened(serve_engine(embedded), "/").text.partition(
        "2 more causes, of which the largest has 1"
    )
    assert "30 Waiting too long in q" in in_sight and rest.count(" in p at work") == 2


def test_a_retrying_cause_opens_and_cancels_only_its_own(engine, client):
    retried = {"work": {**WORK["work"], "retry": {"attempts": "unlimited"}}}
    register(engine, retried, {"work": work}, watchdog={"retrying": "1m"})
    fail(engine, 2, fates=["refused"] * 3)
    fail(engine, 5, fates=["slow"] * 3)
    run_for(engine, "2m")
    engine.run_watchdog()
    listed = opened(client, opened(client, "/").link("ConnectionError"))
    assert "Cancel 2 instances?" in opened(client, listed.link("/bulk/cancel")).text
    assert engine.instances(alert="retrying", error="ConnectionError").count() == 2


def test_a_bulk_resume_tells_of_the_branches_that_match_too(engine, client):
    waits = {"initial": "wait", "states": {"wait": {"on": {"go": "done"}}, "done": DONE}}
    states = {"fan": {"parallel": {"a": {"run": "work"}, "b": waits}, "next": "done"}}
    register(engine, states, {"work": Script(Declined())})
    fail(engine, 2)
    preview = opened(client, "/bulk/resume?error=Declined")
    assert "also match 2 branches or called children" in preview.text
    assert "Resume 2 instances?" in opened(client, preview.link("branches=true")).text


@pytest.fixture
def renamed(engine):
    """Eight of nine are in a state that the current revision calls otherwise, and three of those in error."""
    register(engine, {"old": {"run": "work", "on": {"go": "done"}}}, {"work": work})
    fail(engine, 5, fates=["fine"] * 3)
    fail(engine, 3, fates=["declined"] * 3)
    register(engine, {"new": {"run": "work", "on": {"go": "done"}}}, {"work": work})
    fail(engine, 1, fates=["fine"] * 3)


def test_the_diagram_of_every_revision_has_the_states_that_were_renamed(renamed, client):
    page = opened(client, "/processes/p")
    assert (page.states("occupied"), page.states("failing")) == (["new", "old"], ["old"])
    assert 'aria-label="8 in old"' in page.html and "old of another revision 8 3 in error" in page.text


def test_a_change_of_revision_is_tried_first_and_then_carried_out(renamed, engine, client):
    trial = opened(client, opened(client, "/processes/p").link("change-revision"))
    assert "Say which states have new names" in trial.text and ("option", {"value": "old=new"}) in trial.elements
    trial = opened(client, "/bulk/change-revision?process=p&revision=1&to=2&map=old%3Dnew")
    assert "Move 8 instances to revision 2?" in trial.text and engine.instances(revision=2).count() == 1
    assert "Moved 8 instances" in trial.send(client).text
    assert engine.instances(revision=2, state="new").count() == 9


def test_one_instance_is_moved_from_its_page(engine, client):
    launch(engine, {"wait": {"on": {"go": "done"}}})
    engine.start("p", id="j")
    register(engine, {"wait": {"on": {"go": "done", "stop": "done"}}})
    opened(client, opened(client, "/instances/i").link("change-revision")).send(client)
    assert [(each.revision, where(engine, each.id)) for each in engine.instances()] == [
        (revision, "paused/waiting wait") for revision in (2, 1)
    ]


def test_the_time_in_a_state_counts_the_visits_that_are_under_way(engine, client, clock):
    register(engine, {"first": {"on": {"go": "wait"}}, "wait": {"on": {"go": "done"}}})
    ids = [each.id for each in engine.start_many("p", [{}] * 20)]
    for id in ids:
        clock.advance("1m")
        engine.fire(id, "go")
    clock.advance("4d")
    text = opened(client, "/processes/p").text
    assert "wait 20 4d 4d 4d first 10m 19m" in text and "median 4d, 95% 4d oldest 4d" in text
    [wait] = engine.stats().waits
    assert (wait.state, wait.count, wait.since) == ("wait", 20, engine.history(ids[0])[-1].at)
