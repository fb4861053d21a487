"""Searches by state or time, and `stats`, are exact and do not read all that has ever finished."""

import random
from collections import Counter
from datetime import timedelta
from itertools import product

import pytest

from fsm_engine.queries import views
from fsm_engine.store.reads import instance_search
from fsm_engine.testing import FakeClock
from fsm_engine.web import create_app
from tests.benchmarks.copies import multiply
from tests.cli.conftest import database, fsm  # noqa: F401
from tests.support.costs import work_of
from tests.support.monitor import client_of
from tests.support.processes import DONE, register
from tests.support.sql import execute

STATES = {"wait": {"on": {"go": "done", "refund": "refunded"}}, "refunded": DONE}
HOUR = timedelta(hours=1)


def register_both(engine):
    for name in "p", "rare":
        register(engine, STATES, name=name)


def test_searches_are_exact_although_the_clock_goes_back_and_forth(engine, make_engine, clock, monkeypatch):
    monkeypatch.setattr(instance_search, "_FIRST_REACH", 2)
    monkeypatch.setattr(instance_search, "_GROWTH", 3)
    chance, now = random.Random(0), clock.now()
    earlier = [make_engine(clock=FakeClock(now - hours * HOUR)) for hours in range(8)]
    register_both(engine)
    for number in range(60):
        hours = chance.randrange(8) if number % 5 == 0 else 7 - number // 8
        id = earlier[hours].start("rare" if number % 4 == 0 else "p").id
        ending, then = chance.choice(["go", "go", "go", "refund", "cancel", None]), chance.choice(earlier)
        if ending:
            then.cancel(id) if ending == "cancel" else then.fire(id, ending)
    every = list(engine.instances())
    tests = {
        "since": lambda each, at: each.created_at >= at,
        "until": lambda each, at: each.created_at < at,
        "older_than": lambda each, age: each.updated_at <= now - age,
        "finished": lambda each, is_so: (each.status != "paused") == is_so,
    }
    times = [
        {},
        {"since": now - HOUR},
        {"since": now - 6 * HOUR},
        {"until": now - 6 * HOUR},
        {"until": now - 9 * HOUR},
        {"since": now - 4 * HOUR, "until": now - 3 * HOUR},
        {"older_than": 5 * HOUR},
    ]
    states = [{}, {"state": "wait"}, {"state": "refunded"}]
    others = [{}, {"process": "rare"}, {"status": "cancelled"}, {"finished": True}, {"limit": 7}]
    for time, state, other in product(times, states, others):
        given = time | state | other
        matching = [
            each
            for each in every
            if all(
                tests[name](each, value) if name in tests else getattr(each, name) == value
                for name, value in given.items()
                if name != "limit"
            )
        ]
        selection, oldest = engine.instances(**given), matching[: given.get("limit")]
        first = selection.page(4, newest_first=True)
        rest = selection.page(100, first.next_cursor, newest_first=True).items if first.next_cursor else []
        assert (list(selection), first.items + rest) == (oldest, matching[::-1][: len(oldest)]), given
        assert selection.count() == len(oldest), given
        groups = [((each.process, each.state, each.status), each.count) for each in selection.groups()]
        assert sorted(groups) == sorted(Counter((i.process, i.state, i.status) for i in oldest).items()), given


READS = {
    "a live state": lambda engine: engine.instances(state="wait").page(),
    "a rare end": lambda engine: engine.instances(state="refunded").page(),
    "a rare end, from the newest": lambda engine: engine.instances(state="refunded").page(newest_first=True),
    "the usual end": lambda engine: engine.instances(state="done").page(),
    "the usual end of a rare process": lambda engine: engine.instances(state="done", process="rare").page(),
    "a state and a status": lambda engine: engine.instances(state="refunded", status="completed").page(),
    "a state and a time": lambda engine: engine.instances(state="done", since="1h").page(),
    "lately": lambda engine: engine.instances(since="1h").page(),
    "lately, of a process": lambda engine: engine.instances(since="1h", process="p").page(),
    "long ago": lambda engine: engine.instances(until="999d").page(),
    "long in its status": lambda engine: engine.instances(older_than="999d").page(),
    "a count by state": lambda engine: engine.instances(state="refunded").count(),
    "a count by time": lambda engine: engine.instances(since="1h", status="completed").count(),
    "a count by both": lambda engine: engine.instances(state="done", since="1h").count(),
    "a count of a rare process": lambda engine: engine.instances(process="rare", until="0s").count(),
    "a count up to a limit": lambda engine: engine.instances(since="999d", limit=50).count(),
    "groups": lambda engine: engine.instances(since="1h").groups(),
    "a command": lambda engine: engine.instances(state="wait").pause(dry_run=True),
    "stats": lambda engine: engine.stats(),
    "stats of a process": lambda engine: engine.stats("p"),
}


@pytest.mark.usefixtures("no_autovacuum")
def test_ten_times_the_history_is_no_more_work(engine, monkeypatch):
    monkeypatch.setattr(instance_search, "_FIRST_REACH", 200)
    monkeypatch.setattr(views, "_FINISHED_IN_STATS", 500)
    register_both(engine)
    for process, count, event in ("p", 200, "go"), ("p", 5, "refund"), ("rare", 5, "go"), ("p", 10, None):
        for instance in engine.start_many(process, [{}] * count):
            if event:
                engine.fire(instance.id, event)

    def work(times):
        multiply(engine, 200, times)
        if engine._database.engine.name != "sqlite":
            with engine._database.engine.connect() as connection:
                connection.exec_driver_sql("VACUUM FULL ANALYZE fsm_instances, fsm_audit")
        found = {title: work_of(engine, read) for title, read in READS.items()}
        execute(engine, "DELETE FROM fsm_instances WHERE uid < 0")
        execute(engine, "DELETE FROM fsm_audit WHERE instance_uid < 0")
        return found

    short, long = work(15), work(150)
    assert {title: (short[title], long[title]) for title in READS if long[title] > 2 * short[title]} == {}


@pytest.fixture
def three_of_five(engine, clock, monkeypatch):
    """Of five finished instances, which waited for one to five hours, `stats` covers three. One older is live."""
    monkeypatch.setattr(views, "_FINISHED_IN_STATS", 3)
    register(engine, {"first": {"on": {"go": "wait"}}, **STATES})
    register(engine, STATES, name="rare")
    engine.fire(engine.start("rare").id, "go")
    engine.fire(engine.start("p").id, "go")
    for hours in range(1, 6):
        engine.start("p", id=str(hours), state="wait")
        clock.advance(hours * HOUR)
        engine.fire(str(hours), "go")


def test_stats_cover_the_latest_finished_instances_and_say_since_when(engine, three_of_five):
    def figures(stats):
        visits = {each.state: (each.visits, each.mean) for each in stats.states}
        return stats.by_status["completed"], stats.by_status["paused"], visits, stats.since

    since, none = engine.get("3").created_at, timedelta(0)
    latest = 3, 1, {"first": (1, none), "wait": (3, 4 * HOUR)}, since
    assert figures(engine.stats()) == figures(engine.stats("p")) == latest
    whole = 5, 1, {"first": (1, none), "wait": (5, 3 * HOUR)}, None
    assert figures(engine.stats("p", whole_history=True)) == whole
    assert figures(engine.stats("rare")) == (1, 0, {"wait": (1, none)}, None)


def test_the_command_and_the_api_name_the_window(engine, three_of_five, fsm, database):  # noqa: F811
    assert "started before 2030-01-01 03:00:00 UTC are left out; see --whole-history" in fsm("stats").out
    assert "left out" not in fsm("stats", "--whole-history").out
    with client_of(create_app(engine)) as client:
        assert client.get("/api/v1/stats").json()["since"] == "2030-01-01T03:00:00Z"
        assert client.get("/api/v1/stats?whole_history=true").json()["by_status"]["completed"] == 6
