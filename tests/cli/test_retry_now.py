"""Ending backoffs, of one instance and of many."""

import io
import json

from tests.cli.held_pools import backing_off, pooled
from tests.support.processes import Script, launch


def retried(engine):
    return [(each.instance_id, each.actor, each.note) for each in engine.audit(trigger="retry_now")]


def test_show_offers_it_only_during_a_backoff(engine, cli):
    backing_off(engine, "i")
    assert "fsm retry-now i " in cli("show", "i")
    assert "version" in cli("retry-now", "i", "--expected-version", "99", code=1)
    assert "goes with filters" in cli("retry-now", "i", "--dry-run", code=2)
    assert "retry-now" not in cli("retry-now", "i", "--actor", "ann", "--note", "it is back")
    assert "backoff ended by hand" in cli("show", "i")
    assert "due already" in cli("retry-now", "i", code=1)
    assert retried(engine) == [("i", "ann", "it is back")]


def test_a_backoff_does_not_hide_a_pause_of_its_pool(engine, cli):
    pooled(engine, OSError())
    engine.start("p", id="i")
    engine.run_until_idle()
    assert "pool" not in cli("show", "i")
    engine.pause_pool("gateway", actor="ann")
    shown = cli("show", "i")
    assert all(words in shown for words in ("is due at", "ann paused the pool", "resume-pool", "retry-now"))
    assert "It waits for the pool gateway" in cli("retry-now", "i")


def test_in_bulk_it_asks_and_skips_those_that_are_not_backing_off(engine, cli, monkeypatch):
    backing_off(engine, "a", "b", "c", tenant="=input.shop")
    engine.pause("c")
    assert "give an id, a filter" in cli("retry-now", code=2)
    assert "would retry 2 of 3 instances, would skip 1" in cli("retry-now", "--all", "--dry-run")
    assert retried(engine) == []

    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    asked = cli("retry-now", "--tenant", "a", "--actor", "ann")
    assert "Retry 1 instance now?" in asked and "ended the backoff of 1 of 1 instance" in asked
    result, _ = json.JSONDecoder().raw_decode(cli("retry-now", "--all", "--yes", "--json", "--actor", "bob"))
    assert (result["changed"], sorted(result["skipped"])) == (1, ["a", "c"])
    assert retried(engine) == [("a", "ann", None), ("b", "bob", None)]


def test_it_says_that_branches_must_be_selected_themselves(engine, cli):
    fan = {"for_each": [1, 2], "do": {"run": "work", "retry": {"delay": "1m"}}, "next": "done"}
    launch(engine, {"fan": fan}, {"work": Script(OSError())})
    engine.run_until_idle()
    assert "also match 2 of the branches" in cli("retry-now", "--process", "p", "--yes")
    assert "ended the backoff of 2 of 2 instances" in cli("retry-now", "--parent", "i", "--yes")
