"""The filter --where, in listings and in bulk."""

import io
import json

import pytest

from fsm_engine import PermanentError
from fsm_engine.runtime.where import Where
from tests.cli.pasting import pasted
from tests.support.processes import Script, launch, register

LARGE = "input.amount > 50 and state != 'a b'"


@pytest.fixture
def orders(engine):
    register(engine, {"wait": {"on": {"go": "work"}}, "work": {"run": "work", "next": "done"}}, {"work": _fail})
    engine.start_many("p", [{"amount": 5}, {}, {"amount": 60}, {"amount": 70}], ids=["small", "none", "L1", "L2"])


def _fail():
    raise PermanentError("down")


@pytest.fixture
def tried(monkeypatch):
    """The ids that an expression is tried on."""
    ids, holds_for = [], Where.holds_for
    monkeypatch.setattr(Where, "holds_for", lambda self, *on: ids.append(on[1].id) or holds_for(self, *on))
    return ids


def test_a_listing_reads_each_instance_once(cli, orders, tried):
    for options, expected in {
        (LARGE,): "L2",
        (LARGE, "--json"): '"L2"',
        (LARGE, "--group"): "2      p",
        (LARGE, "--group", "--json"): '"count": 2',
        ("input.amount > 99",): "no instance matches\n",
        ("input.amount > 99", "--json"): "[]",
    }.items():
        tried.clear()
        listed = cli("list", "--where", *options)
        assert expected in listed and "small" not in listed
        assert tried == ["small", "none", "L1", "L2"]


def test_bulk_commands_count_and_take_only_the_matches(engine, cli, orders, monkeypatch):
    for command in "pause", "resume", "retry-now", "cancel", "change-revision":
        result, _ = json.JSONDecoder().raw_decode(cli(command, "--where", LARGE, "--dry-run", "--json"))
        assert result["matched"] == 2
    assert "not both" in cli("pause", "L1", "--where", LARGE, code=2)
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert "Cancel 2 instances for good" in cli("cancel", "--where", LARGE)
    assert [each.id for each in engine.instances(status="cancelled")] == ["L1", "L2"]


def test_a_suggested_command_carries_it(engine, cli, orders, monkeypatch):
    for id in "small", "L1":
        engine.fire(id, "go")
    engine.run_until_idle()
    monkeypatch.setattr("sys.stdin", io.StringIO("y\n"))
    assert "resumed 1 of 1" in pasted(cli, cli("list", "--group", "--where", LARGE), "fsm resume")
    assert [each.id for each in engine.instances(status="error")] == ["small"]


def test_a_faulty_expression_changes_nothing(engine, cli, orders):
    engine.start("p", {"amount": "much"}, id="text")
    assert "fails on 'text'" in cli("cancel", "--where", LARGE, "--yes", code=1)
    assert "write input.amount" in cli("cancel", "--where", "amount > 5", "--yes", code=1)
    assert "is empty" in cli("cancel", "--where", "", "--yes", code=1)
    assert not engine.instances(status="cancelled")


def test_it_says_that_branches_were_not_searched(engine, cli, tried):
    launch(
        engine, {"fan": {"for_each": [1, 2], "do": {"run": "work"}, "next": "done"}}, {"work": Script(OSError())}
    )
    assert "to search branches too, add --branches" in cli("list", "--where", "item == 2")
    assert tried == ["i"]
    assert "apart from --where, the filters also match 2" in cli("retry-now", "--where", "item == 2", "--yes")
    assert len(json.loads(cli("list", "--where", "item == 2", "--branches", "--json"))) == 1
