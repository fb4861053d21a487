"""Following the audit log under a name, and looking after feeds."""

import io
import json
import signal
import sys
from contextlib import closing
from itertools import islice

import pytest

from fsm_engine import Engine
from fsm_engine.cli import main
from tests.cli.pasting import pasted
from tests.support.commands import running
from tests.support.processes import register
from tests.support.sql import execute

FOLLOW = "audit", "--follow", "--name", "search"
only_on_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells a writer what its pipe holds")


def start(engine, *ids, **top):
    register(engine, {"open": {"on": {"go": "done"}}}, **top)
    for id in ids:
        engine.start("p", id=id, labels={"shop": "north"})


@pytest.fixture
def local(fsm):
    """On the database that `fsm` uses by default, with three records."""
    with Engine(notify=[]) as engine:
        start(engine, "A", "B", "C")
        yield engine


def standing(engine):
    [feed] = engine.feeds()
    return feed.next_instance_id, feed.reader


def test_a_named_follower_goes_on_where_it_stopped(cli, engine):
    start(engine, "A", "B", "C")
    assert "there are no feeds" in cli("feeds")
    follow = *FOLLOW, "--process", "p", "--label", "shop=north", "--json", "--limit"

    def ids(limit):
        return [json.loads(line)["instance_id"] for line in cli(*follow, limit).splitlines()]

    assert ids("2") == ["A", "B"]
    row = cli("feeds").splitlines()[1].split()
    assert row[0] == "search" and sorted(row[1:3]) == ["labels.shop=north", "process=p"]
    assert row[3:] == ["1", "2030-01-01", "00:00:00", "none"]
    assert ids("1") == ["C"]
    assert [(each["name"], each["lag"]) for each in json.loads(cli("feeds", "--json"))] == [("search", 0)]
    assert "exists with other filters" in cli(*FOLLOW, code=1)


def test_wrong_usage_makes_no_feed(fsm, local):
    assert "goes with --follow" in fsm("audit", "--name", "search", code=2).err
    assert "goes with --follow and --name" in fsm("audit", "--follow", "--alert-after", "1h", code=2).err
    assert "no process" in fsm(*FOLLOW, "--process", "q", code=1).err
    assert "not both" in fsm("feeds", "--skip", "a", "--drop", "a", code=2).err
    assert local.feeds() == []


@pytest.mark.parametrize("format", ["table", "jsonl", "csv"])
def test_a_record_that_could_not_be_written_is_not_handled(local, monkeypatch, format):
    class Full(io.StringIO):
        def flush(self):
            if "noted" in self.getvalue():
                raise OSError("the disk is full")

    local.start("p", id="D", note="noted")
    local.start("p", id="E")
    monkeypatch.setattr(sys, "stdout", Full())
    with pytest.raises(SystemExit) as ending:
        main([*FOLLOW, "--format", format])
    assert (ending.value.code, standing(local)) == (1, ("D", None))


@only_on_linux
def test_what_is_left_in_a_closed_pipe_is_not_handled(local):
    with running(*FOLLOW, "--json") as process:
        pipe = process.stdout.buffer.raw
        assert json.loads(pipe.readline())["instance_id"] == "A"
        assert pipe.read(1) == b"{"
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)
    assert standing(local) == ("B", None)


@only_on_linux
def test_it_waits_for_another_reader_and_sigterm_releases_the_feed(local):
    with closing(local.audit().follow("search")) as other:
        assert [each.instance_id for each in islice(other, 2)] == ["A", "B"]
        with running(*FOLLOW, "--json") as process:
            assert process.stderr.readline().startswith("waiting, since reader:")
            other.close()
            pipe = process.stdout.buffer.raw
            assert (json.loads(pipe.readline())["instance_id"], pipe.read(1)) == ("B", b"{")
            process.send_signal(signal.SIGTERM)
            assert (process.stderr.read(), process.wait()) == ("", 0)
    assert standing(local) == ("C", None)


def test_a_stuck_feed_is_shown_skipped_and_dropped(fsm, paste, local):
    def handle(record):
        if record.instance_id == "B":
            raise ValueError("no\x1b[2J such order")

    local.subscribe("search", handle)
    local.run_until_idle()
    listed = fsm("feeds").out
    assert "search is stuck on version 1 of B" in listed and r"ValueError: no\x1b[2J such order" in listed

    refused = paste(listed, "fsm feeds --skip", answer="n\n", code=1)
    assert "started in open" in refused.err and standing(local)[0] == "B"
    skipped = fsm("feeds", "--skip", "search", "--actor", "ann", answer="y\n")
    assert skipped.out == "search: skipped version 1 of B\n" and "ann has made" in skipped.err

    assert "did you mean 'search'" in fsm("feeds", "--drop", "serch", code=1).err
    assert "with 1 of its records unhandled" in paste(listed, "fsm feeds --drop", code=1).err
    assert fsm("feeds", "--drop", "search", "--yes", "--json").json["next_instance_id"] == "C"
    assert local.feeds() == []


def test_a_skip_takes_only_the_record_that_was_shown(fsm, local, monkeypatch):
    with closing(local.audit().follow("search")) as reader:
        next(reader)
        assert "is not failing" in fsm("feeds", "--skip", "search", "--yes", code=1).err
        monkeypatch.setattr("fsm_engine.cli.commands.feeds.confirm", lambda _: next(reader))
        assert "is version 1 of 'B'" in fsm("feeds", "--skip", "search", code=1).err
    assert standing(local) == ("B", None)


def test_a_damaged_record_can_be_skipped(fsm, local):
    fsm(*FOLLOW, "--limit", 1)
    execute(local, "UPDATE fsm_audit SET detail = '{' WHERE seq = 2")
    assert "damaged" in fsm(*FOLLOW, code=1).err
    skipped = fsm("feeds", "--skip", "search", "--yes", "--json")
    assert "cannot be read" in skipped.err
    assert skipped.json == {"feed": "search", "instance_id": "B", "version": 1}


def test_a_feed_that_stands_still_holds_up_retention_and_raises_alerts(cli, engine, clock):
    start(engine, "A")
    cli(*FOLLOW, "--limit", "1", "--alert-after", "1h")
    engine.fire("A", "go")
    clock.advance("59m")
    assert engine.run_watchdog() == []
    assert "a feed has yet to read it" in cli("prune", "--older-than", "1m", "--yes")

    clock.advance("8d")
    assert "deleted 1 instance" in cli("prune", "--older-than", "1m", "--yes")
    engine.start("p", id="B")
    engine.fire("B", "go")
    clock.advance("1h")
    engine.run_watchdog()
    alerts = cli("alerts")
    assert "feed_behind: the feed search, 1 alert" in alerts and "feed_gap: the feed search, 1 alert" in alerts
    assert "search" in pasted(cli, alerts, "fsm feeds")
    assert pasted(cli, cli("alerts", "--kind", "feed_behind"), "fsm ack") == "acknowledged 1 alert\n"
    assert "1 alert" in cli("ack", "--kind", "feed_gap")
    assert [each.kind for each in engine.alerts()] == ["feed_behind"]
