"""Searching and following the audit log, and what is derived from it."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import islice

import pytest
import sqlalchemy as sa

from fsm_engine import InvalidInput, NotFound, StorageError
from fsm_engine.machine.triggers import Pause
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.writes import instances
from tests.support.processes import DONE, PATIENCE, Gate, Script, in_flight, launch, register, run
from tests.support.sql import execute

REVIEW = {
    "review": {"on": {"approve": "done", "reject": "declined", "poke": {}}},
    "declined": {"end": "cancelled"},
}


def brief(records):
    return " ".join(f"{record.instance_id}{record.version}" for record in records)


@pytest.fixture
def story(engine, clock):
    register(engine, REVIEW)
    engine.register({"name": "q", "initial": "done", "states": {"done": DONE}})
    engine.start_many("p", [{}] * 3, ids=list("abc"))
    clock.advance("1d")
    engine.fire("b", "reject", actor="clerk")
    engine.start("q", id="d")
    engine.fire("a", "approve", actor="boss")
    clock.advance("2h")
    engine.cancel("c", actor="clerk")


def test_every_filter(engine, story):
    for filters, expected in [
        ({}, "a1 b1 c1 b2 d1 a2 c2"),
        ({"process": "q"}, "d1"),
        ({"instance": "b"}, "b1 b2"),
        ({"instance": "b", "actor": "clerk", "since": "1d"}, "b2"),
        ({"instance": "nobody"}, ""),
        ({"actor": "clerk"}, "b2 c2"),
        ({"trigger": "cancel", "since": "1w", "process": "p"}, "c2"),
        ({"from_state": "review", "to_state": "declined"}, "b2"),
        ({"to_status": "cancelled"}, "b2 c2"),
        ({"since": "2030-01-02", "until": "1h"}, "b2 d1 a2"),
        ({"limit": 2}, "a1 b1"),
    ]:
        query = engine.audit(**filters)
        assert (brief(query), query.count()) == (expected, len(expected.split())), filters
    assert list(engine.audit(instance="a")) == engine.history("a")
    with pytest.raises(InvalidInput, match="did you mean 'cancel'"):
        engine.audit(trigger="cancelled")
    with pytest.raises(InvalidInput, match="since is later than until"):
        engine.audit(since="1h", until="2h").count()


@pytest.mark.parametrize("filters", [{}, {"instance": "a"}, {"since": "1d"}])
def test_pages_add_up_to_the_whole_while_time_passes(engine, clock, story, filters):
    query, whole = engine.audit(**filters), list(engine.audit(**filters))
    page = query.page(1)
    seen = list(page.items)
    while page.next_cursor:
        clock.advance("1d")
        page = query.page(1, page.next_cursor)
        seen += page.items
    assert seen == whole


def test_the_sql_view_shows_the_log(engine, story):
    query = 'SELECT instance_id, process, version, at, "trigger", to_status, detail FROM fsm_audit_log'
    with engine._database.read() as transaction:
        [row] = transaction.run(sa.text(f"{query} WHERE actor = 'clerk' AND at > '2030-01-02 01:00:00+00'"))
    assert (*row[:3], *row[4:]) == ("c", "p", 2, "cancel", "cancelled", '{"undo":true}')
    assert row.at in ("2030-01-02 02:00:00.000000", engine.history("c")[1].at)


def test_follow_misses_no_record_under_concurrent_writers(engine, make_engine):
    register(engine, REVIEW)
    engine.start_many("p", [{}] * 150)

    def write(number):
        writer = make_engine()
        id = writer.start("p").id
        for _ in range(49):
            writer.fire(id, "poke")

    with ThreadPoolExecutor(6) as pool:
        writing = [pool.submit(write, number) for number in range(6)]
        followed = list(engine.audit(limit=450).follow())
        assert [each.exception(PATIENCE) for each in writing] == [None] * 6
    # A stable sort, so this also shows that each instance's records came in order.
    assert sorted(followed, key=lambda each: each.instance_id) == sorted(
        engine.audit(), key=lambda each: each.instance_id
    )


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
@pytest.mark.parametrize("starts_first", [True, False])
def test_follow_waits_for_no_slow_commit_and_misses_none(engine, clock, starts_first):
    register(engine, REVIEW)
    engine.start_many("p", [{}] * 2, ids=["a", "b"])
    following = engine.audit().follow()
    if starts_first:
        assert brief(islice(following, 2)) == "a1 b1"
    with engine._database.write() as slow:
        apply(
            slow, [UnitOfWork(engine._catalog, slow).decide(instances.lock_by_id(slow, "a"), Pause(actor="slow"))]
        )
        clock.advance("1h")
        engine.pause("b")
        assert brief(islice(following, 1 if starts_first else 3)).endswith("b2")
    engine.resume("b")
    assert brief(islice(following, 2)) == "a2 b3"


def test_follow_keeps_to_its_filters_and_ends_at_until(engine, clock, story):
    following = engine.audit(actor="clerk", since="1h", until=clock.now() + timedelta(hours=1)).follow()
    assert brief([next(following)]) == "c2"
    engine.start("p", id="e")
    engine.pause("e", actor="clerk")
    clock.advance("2h")
    engine.resume("e", actor="clerk")
    assert brief(following) == "e2"


def test_the_context_at_every_version(engine):
    again = {"when": "steps.work < 2", "to": "work", "append": {"seen": "=steps.work"}}
    states = {"work": {"run": "work", "next": [again, "wait"]}, "wait": {"on": {"go": "done"}}}
    run(engine, states, {"work": Script(1, 2)}, {"n": 0}, vars={"seen": []})
    engine.pause("i")
    latest = engine.repair("i", input={"n": 9}, vars={"seen": ["x"]})
    assert [list(engine.context_at("i", version).values()) for version in range(2, 7)] == [
        [{"n": 0}, {"seen": []}, {}],
        [{"n": 0}, {"seen": [1]}, {"work": 1}],
        [{"n": 0}, {"seen": [1]}, {"work": 2}],
        [{"n": 0}, {"seen": [1]}, {"work": 2}],
        [latest.input, latest.vars, latest.steps],
    ]
    assert list(engine.context_at("i", 1)) == ["input", "vars", "steps"]
    with pytest.raises(NotFound, match="it is at 6"):
        engine.context_at("i", 7)


def test_stats_count_statuses_and_time_in_each_state(engine, story):
    gate = Gate()
    launch(engine, {"work": {"run": "work", "next": "done"}}, {"work": Script(gate)})
    with in_flight(engine, gate):
        stats = engine.stats("p")
    assert {status: count for status, count in stats.by_status.items() if count} == {
        "running": 1,
        "completed": 1,
        "cancelled": 2,
    }
    assert (stats.by_reason["executing"], stats.by_reason["waiting"]) == (1, 0)
    [review] = stats.states
    assert (review.state, review.visits, review.mean, review.longest) == (
        "review",
        3,
        timedelta(hours=74) / 3,
        timedelta(hours=26),
    )
    assert engine.stats().by_status["completed"] == 3


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_follow_reads_a_log_that_was_restored_from_another_server(engine):
    launch(engine, REVIEW)
    with engine._database.write() as transaction:
        transaction.run(sa.text("UPDATE fsm_audit SET txid = txid + 1000000"))
    following = engine.audit().follow()
    assert brief([next(following)]) == "i1"
    engine.pause("i")
    assert brief([next(following)]) == "i2"


def test_follow_waits_out_no_error_but_an_outage(engine):
    launch(engine, REVIEW)
    following = engine.audit().follow()
    next(following)
    execute(engine, "ALTER TABLE fsm_audit RENAME TO hidden")
    with pytest.raises(StorageError, match="fsm_audit"):
        next(following)
    execute(engine, "ALTER TABLE hidden RENAME TO fsm_audit")


def test_follow_repeats_nothing_when_the_newest_records_are_pruned(engine):
    launch(engine, REVIEW)
    engine.fire(engine.start("p", id="j").id, "approve")
    pages = engine.audit()._followed_pages()
    assert brief(next(pages)) == "i1 j1 j2"
    assert (engine.prune("0s"), next(pages)) == (1, [])
    engine.pause("i")
    assert brief(next(pages)) == "i2"
