"""`follow(name=)`, and what operators see of feeds."""

import asyncio
import json
from contextlib import aclosing, closing
from itertools import islice
from unittest.mock import Mock

import pytest

from fsm_engine import Conflict, InvalidInput, InvalidTransition, NotFound, StorageError, VersionConflict, admin
from fsm_engine.runtime.feeds import reader
from fsm_engine.runtime.maintenance.pruning import forget_erased_members_of_feeds
from fsm_engine.store.feeds import feeds
from tests.support.processes import DONE, register
from tests.support.sql import execute

WAIT = {"wait": {"on": {"go": "done", "poke": "wait"}}}
only_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)


@pytest.fixture(autouse=True)
def _registered(engine):
    register(engine, WAIT)


def start(engine, ids, **options):
    engine.start_many("p", [{}] * len(ids), ids=list(ids), **options)


def brief(records):
    return " ".join(f"{each.instance_id}{each.version}" for each in records)


def read(engine, count, name="search", **filters):
    return brief(engine.audit(limit=count, **filters).follow(name))


def lag(engine):
    [feed] = engine.feeds()
    return feed.lag


def test_a_record_counts_as_handled_when_the_next_is_asked_for(engine, make_engine, clock):
    start(engine, "abcd")
    crashed = engine.audit().follow(name="search")
    assert (brief(islice(crashed, 3)), lag(engine)) == ("a1 b1 c1", 2)
    heir = make_engine().audit()._followed_pages("search")
    assert next(heir) == []
    engine.close()
    clock.advance("11s")
    assert brief(next(heir) + next(heir)) == "c1 d1"
    heir.close()
    assert (read(make_engine(), 1), lag(engine)) == ("d1", 0)


def test_a_reader_that_has_been_replaced_moves_nothing_and_waits_its_turn(engine, make_engine, clock):
    start(engine, "abcd")
    frozen = engine.audit()._followed_pages("search")
    assert brief(next(frozen)) == "a1"
    clock.advance("11s")
    with closing(make_engine().audit().follow("search")) as heir:
        assert brief(islice(heir, 3)) == "a1 b1 c1"
        assert (next(frozen), lag(engine)) == ([], 2)
    assert brief(next(frozen)) == "c1"
    frozen.close()


@pytest.mark.parametrize(("usual_seconds", "unsaved"), [(1e9, 4), (1e-9, 5)], ids=["quick saves", "slow saves"])
def test_a_reader_in_a_hurry_saves_its_place_less_often_and_when_it_stops(
    engine, monkeypatch, usual_seconds, unsaved
):
    monkeypatch.setattr(reader, "_SECONDS_FOR_A_SAVE", usual_seconds)
    monkeypatch.setattr(reader, "_SAVES_IN_A_ROW", 2)
    monkeypatch.setattr(reader, "_SAVES_A_SECOND", 0)
    start(engine, "abcdef")
    with closing(engine.audit().follow("search")) as following:
        assert (brief(islice(following, 5)), lag(engine)) == ("a1 b1 c1 d1 e1", unsaved)
    assert lag(engine) == 2


def test_ctrl_c_in_the_middle_of_a_save_still_frees_the_name(engine, monkeypatch):
    start(engine, "ab")
    next(following := engine.audit().follow("search"))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(feeds, "change_if_held", Mock(side_effect=KeyboardInterrupt))
        next(following)
    assert (engine.feeds()[0].reader, read(engine, 1)) == (None, "a1")


def test_a_new_name_begins_at_its_since_and_keeps_its_filters(engine, clock):
    start(engine, "a", labels={"shop": "north"})
    clock.advance("2h")
    start(engine, "bc", labels={"shop": "north"})
    start(engine, "d")
    mine = {"process": "p", "labels": {"shop": "north"}}
    assert read(engine, 1, since="1h", **mine) == "b1"
    clock.advance("2h")
    engine.fire("d", "poke")
    engine.fire("a", "poke")
    assert read(engine, 2, since="1h", **mine) == "c1 a2"
    assert read(engine, 1, "other") == "a1"
    for filters, differ in ({}, "labels, process"), (mine | {"event": "go"}, "event"):
        with pytest.raises(InvalidInput, match=f"other filters, which differ in: {differ}"):
            engine.audit(**filters).follow("search")
    with pytest.raises(InvalidInput, match="feed's name"):
        engine.audit().follow("")


def test_until_ends_a_run_and_loses_nothing(engine, clock):
    start(engine, "a")
    clock.advance("1h")
    start(engine, "b")
    assert brief(engine.audit(until="30m").follow("nightly")) == "a1"
    clock.advance("1h")
    assert brief(engine.audit(until="30m").follow("nightly")) == "b1"


@only_postgres
def test_a_record_that_commits_late_is_not_missed_across_restarts(engine, make_engine, clock):
    start(engine, "a")
    with engine._database.engine.connect().execution_options(isolation_level="READ COMMITTED") as slow:
        engine.fire("a", "poke", connection=slow)
        clock.advance("1h")
        start(engine, "bc")
        assert (read(make_engine(), 2), read(make_engine(), 1), lag(engine)) == ("a1 b1", "c1", 0)
        slow.commit()
    engine.fire("a", "poke")
    assert (lag(engine), read(make_engine(), 2), lag(engine)) == (2, "a2 a3", 0)


@only_postgres
def test_a_place_survives_a_restore_on_a_server_with_lower_transaction_ids(engine):
    start(engine, "ab")
    assert read(engine, 1) == "a1"
    execute(engine, "UPDATE fsm_audit SET txid = txid + 1000000")
    [(place,)] = execute(engine, "SELECT place FROM fsm_feeds")
    seen, (last, settled, end, *_), after = json.loads(place)
    place = json.dumps([seen, [last, settled, end + 1000000, [], "another server"], after])
    execute(engine, "UPDATE fsm_feeds SET place = :place", place=place)
    start(engine, "c")
    assert read(engine, 2) == "b1 c1"
    start(engine, "d")
    assert (read(engine, 1), lag(engine)) == ("d1", 0)


def test_aio_follows_a_name(engine):
    start(engine, "abc")

    async def first_two():
        async with aclosing(engine.aio.audit().follow("search")) as following:
            return [await anext(following), await anext(following)]

    assert (brief(asyncio.run(first_two())), read(engine, 2)) == ("a1 b1", "b1 c1")


def test_a_poll_hands_out_records_until_they_are_acknowledged(engine, clock):
    start(engine, "abc")
    feed = admin.feeds.ensure(engine.audit(), "search", "15m")

    def poll():
        return admin.feeds.poll(engine, feed, 2, 30_000_000, "client")

    lost = poll()
    assert (brief(lost.records), poll(), lag(engine)) == ("a1 b1", None, 3)
    clock.advance("30s")
    again = poll()
    with pytest.raises(Conflict):
        admin.feeds.acknowledge(engine, "search", lost.token)
    clock.advance("1h")
    for _ in range(2):
        admin.feeds.acknowledge(engine, "search", again.token)
    assert (brief(again.records), brief(poll().records)) == ("a1 b1", "c1")


def test_an_operator_sees_the_lag_skips_a_record_and_drops_the_feed(engine, clock):
    start(engine, "abc")
    execute(engine, "UPDATE fsm_audit SET detail = 'damaged' WHERE seq = 2")
    clock.advance("1h")
    with pytest.raises(StorageError, match="version 1 of 'b' is damaged"):
        read(engine, 3)
    [feed] = engine.feeds()
    assert (feed.lag, feed.behind_since, feed.next_instance_id, feed.reader) == (2, clock.now(), "b", None)
    with pytest.raises(VersionConflict):
        engine.skip_record("search", expected=("a", 1))
    assert engine.skip_record("search") == ("b", 1)
    execute(engine, "UPDATE fsm_audit SET detail = '{}' WHERE seq = 2")

    following = engine.audit().follow("search")
    assert brief([next(following)]) == "c1"
    with pytest.raises(InvalidTransition, match="has a reader and is not failing"):
        engine.skip_record("search")
    engine.drop_feed("search")
    with pytest.raises(NotFound):
        next(following)
    with pytest.raises(NotFound):
        engine.drop_feed("search")
    assert read(engine, 1) == "a1"


def test_a_feed_that_falls_behind_has_one_alert_until_it_catches_up(engine, make_engine, clock):
    messages = []
    watching = make_engine(notify=[messages.append])
    start(engine, "ab")
    engine.audit(event="go").follow("idle")
    engine.audit().follow("patient", alert_after="never")
    read(engine, 1)
    clock.advance("14m")
    assert watching.run_watchdog() == []
    clock.advance("1m")
    [alert] = watching.run_watchdog()
    assert (alert.kind, alert.feed, alert.message) == ("feed_behind", "search", "the feed 'search' has no reader")
    assert (watching.run_watchdog(), watching.health().ok) == ([], False)
    read(engine, 1)
    assert (watching.run_watchdog(), watching.alerts()) == ([], [])
    assert [each.text.partition("\n")[0] for each in messages] == [
        "Stuck: the feed 'search' is behind",
        "Recovered: the feed 'search' is no longer behind",
    ]
    assert messages[0].text.endswith("fsm ack --kind feed_behind")


@pytest.mark.parametrize("older_than", [None, "1d"])
def test_retention_waits_for_seven_days_and_then_the_gap_is_an_alert(engine, clock, older_than):
    engine.register({"name": "child", "initial": "done", "states": {"done": DONE}})
    register(
        engine,
        {"wait": {"on": {"go": "call", "end": "done"}}, "call": {"call": "child", "next": "done"}},
        keep_for="1d",
    )
    start(engine, ["read", "unread", "unwanted", "erased"])
    for id in "read", "unread", "erased":
        engine.fire(id, "go")
    engine.fire("unwanted", "end")
    wanted = {"process": "child", "trigger": "start"}
    next(engine.audit(**wanted).follow("search", alert_after="never"))
    assert len([*engine.audit(limit=1, **wanted).follow("search", alert_after="never")]) == 1
    assert engine.erase("erased").erased_at == clock.now()

    clock.advance("1d")
    assert (engine.prune(older_than, dry_run=True), engine.prune(older_than)) == (2, 2)
    clock.advance("6d 23h")
    assert (engine.prune(older_than), engine.run_watchdog()) == (0, [])
    clock.advance("1h")
    assert engine.prune(older_than) == 2
    [alert] = engine.run_watchdog()
    assert (alert.kind, alert.feed, "deleted 2 records" in alert.message) == ("feed_gap", "search", True)
    assert engine.acknowledge(alert.id).resolved_at == clock.now()
    assert (engine.run_watchdog(), lag(engine)) == ([], 0)


def test_a_feed_by_labels_still_reads_an_instance_that_is_erased_and_then_forgets_it(engine):
    north = {"labels": {"shop": "north"}}
    start(engine, "ab", **north)
    start(engine, "c")
    assert read(engine, 1, **north) == "a1"
    engine.instances().cancel()
    engine.instances().erase()
    forget_erased_members_of_feeds(engine._database)
    assert (lag(engine), engine.prune("0s"), engine.audit(**north).count()) == (5, 1, 0)
    assert read(engine, 5, **north) == "b1 a2 b2 a3 b3"
    forget_erased_members_of_feeds(engine._database)
    assert execute(engine, "SELECT * FROM fsm_feed_members") == []


def test_auditors_ask_by_event_step_and_label(engine):
    states = {"pay": {"run": "pay", "next": "review"}, "review": {"on": {"approve": "done", "reject": "done"}}}
    register(engine, states, {"pay": lambda: None})
    start(engine, "ab", labels={"shop": "north"})
    start(engine, "c")
    engine.run_until_idle()
    for id, event in ("a", "approve"), ("b", "reject"), ("c", "approve"):
        engine.fire(id, event, {"step": "pay", "event": {"name": "approve"}}, actor=f"clerk {id}")
    assert [each.actor for each in engine.audit(event="approve", since="30d")] == ["clerk a", "clerk c"]
    assert brief(engine.audit(step="pay", labels={"shop": "north"})) == "a3 b3"
    assert engine.audit(instance="c", labels={"shop": "north"}).count() == 0
