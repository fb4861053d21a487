"""Erasure on the command line, and how an erased instance is shown."""

import json

import pytest

from fsm_engine import Engine
from tests.support.processes import Declined, Script, register
from tests.support.sql import execute
from tests.support.trees import each, ids

INPUT = {"amount": 5, "email": "SECRET"}


def finish(engine, *ids, keep=("amount",)):
    states = {"open": {"on": {"go": "done"}}}
    register(engine, states, input={"amount": "int", "email": "str"}, erase={"after": "30d", "keep": list(keep)})
    for id in ids:
        engine.start("p", INPUT, id=id, labels={"customer": "7"})
        engine.fire(id, "go")


@pytest.fixture
def local(fsm):
    """On the database that `fsm` uses by default."""
    with Engine(notify=[]) as engine:
        yield engine


def test_one_is_erased_only_once_that_is_confirmed(fsm, local):
    finish(local, "A")
    assert fsm("erase", "A", "--dry-run").out == "would keep amount\nwould erase 1 of 1 instance\n"
    assert "would keep amount\nErase the values of 'A'" in fsm("erase", "A", answer="n\n", code=1).err
    assert "did you mean 'amount'" in fsm("erase", "A", "--keep", "amont", "--yes", code=1).err
    assert "not both" in fsm("erase", "A", "--keep", "amount", "--keep-nothing", code=2).err
    assert "is at version 2" in fsm("erase", "A", "--expected-version", 1, "--yes", code=1).err
    assert local.get("A").input == INPUT

    erased = fsm("erase", "A", "--keep", "customer", "--keep", "amount", answer="y\n")
    assert erased.out == "A: completed (erased) in done, version 3\nkept amount, customer\n"
    assert fsm("erase", "A", "--yes").out.endswith("\nkept amount\n")
    assert fsm("erase", "A").err == "it is already erased\n"
    assert fsm("erase", "A", "--keep-nothing", "--yes", "--json").json["input"] == {}


def test_an_unfinished_one_is_refused_before_the_question(fsm, local):
    finish(local)
    local.start("p", INPUT, id="A")
    assert fsm("erase", "A", code=1).err.startswith("error: cannot erase 'A': it has not finished")


def test_a_damaged_one_can_be_erased(fsm, local):
    finish(local, "A")
    execute(local, "UPDATE fsm_values SET value = '{SECRET'")
    assert "would keep no input field or label" in fsm("erase", "A", answer="y\n").err
    assert local.get("A").erased_at


def test_in_bulk_it_says_what_they_keep(fsm, local):
    finish(local, "A")
    finish(local, "B", keep=())
    local.start("p", INPUT, id="C", labels={"customer": "7"})
    erase = "erase", "--label", "customer=7"
    assert "give an id, a filter" in fsm("erase", code=2).err
    assert "did you mean 'customer'" in fsm(*erase, "--keep", "custmer", "--yes", code=1).err
    trial = fsm(*erase, "--dry-run", "--json").json
    assert (trial["changed"], trial["kept"]) == (2, {"amount": 1})
    asked = fsm(*erase, code=1).err
    assert "1 would be skipped" in asked and "would keep amount (in 1 of 2)" in asked
    assert not any(each.erased_at for each in local.instances())

    assert fsm(*erase, answer="y\n").out.splitlines() == [
        "skipped C: it has not finished, and its status is paused; let it end, or cancel it",
        "kept amount (in 1 of 2)",
        "erased 2 of 3 instances, skipped 1",
    ]
    assert [each.input for each in local.instances()] == [{"amount": 5}, {}, INPUT]


def test_every_view_says_erased_and_shows_no_value(cli, engine):
    states = {
        "ask": {"task": {"title": "=input.email", "roles": ["boss"]}, "on": {"ok": "pay"}},
        "pay": {"run": "pay", "next": "fan"},
        **each(["SECRET"], {"run": "work"}),
    }
    register(engine, states, {"pay": Script(Declined("SECRET")), "work": Script("SECRET")})
    engine.start("p", INPUT, id="i", note="SECRET")
    cli("fire", "i", "ok", code=1)
    engine.fire("i", "ok", {"why": "SECRET"}, roles=["boss"])
    engine.run_until_idle()
    engine.resume("i", result="SECRET")
    engine.run_until_idle()
    [branch] = ids(engine)
    assert "a tree is erased whole" in cli("erase", branch, "--yes", code=1)
    assert "SECRET" in cli("show", "i")

    cli("erase", "i", "--yes")
    assert "a tree is erased whole" in cli("erase", branch, "--yes", code=1)
    for view in ["show", "i"], ["show", branch], ["list", "--branches"], ["audit"], ["audit", "--format", "csv"]:
        shown = cli(*view)
        assert "erased" in shown and "SECRET" not in shown and "null" not in shown, view
    assert "[0]  completed (erased) in done" in cli("show", "i")
    assert json.loads(cli("show", "i", "--json"))["tree"]["branches"][0]["erased_at"]


def test_prune_erases_what_is_due_although_it_deletes_nothing(cli, engine, clock):
    finish(engine, "A")
    clock.advance("31d")
    cli("prune", "--dry-run")
    assert engine.get("A").erased_at is None
    assert "deleted 0 instances" in cli("prune")
    assert engine.get("A").input == {"amount": 5}


def test_a_misspelt_event_step_or_label_is_not_taken_for_one_that_nothing_matches(fsm, local):
    states = {"charge": {"run": "charge", "next": "open"}, "open": {"on": {"approved": "done"}}}
    register(local, states, {"charge": Script()}, labels={"email": "=input.email"})
    for command, meant in [
        (("audit", "--event", "approve"), "approved"),
        (("audit", "--follow", "--name", "n", "--step", "chrage"), "charge"),
        (("audit", "--label", "emial=x"), "email"),
        (("erase", "--label", "emial=x", "--yes"), "email"),
    ]:
        assert f"did you mean '{meant}'" in fsm(*command, code=1).err
    assert "no record matches" in fsm("audit", "--event", "approved", "--step", "charge", "--label", "shop=1").err
    assert local.feeds() == []


def test_a_dry_run_of_prune_tells_of_the_erasures_that_are_due(fsm, local):
    register(local, {"open": {"on": {"go": "done"}}}, erase="0s")
    local.fire(local.start("p", INPUT, id="A").id, "go")
    assert "would erase the values of 1 instance" in fsm("prune", "--dry-run").err
    assert local.get("A").input == INPUT
