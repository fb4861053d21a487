"""Listing and deciding human tasks."""

import json

import pytest

from tests.cli.pasting import pasted
from tests.support.processes import launch, register

REVIEW = {
    "task": {
        "title": "=input.title",
        "roles": ["credit", "head of credit"],
        "exclude": ["rob"],
        "approvals": {"approved": 3},
        "due": "=input.due",
    },
    "on": {"approved": "done", "rejected": [{"when": "not event.data.reason", "refuse": "Say why."}, "done"]},
}


@pytest.fixture
def review(engine):
    """The instance `i`, whose task is due in two days."""
    events = {"rejected": {"reason": {"type": "str", "default": ""}}}
    launch(engine, {"review": REVIEW}, given={"title": "A [b]loan\u009b", "due": "2d"}, events=events)


def approve(cli, actor, *more, id="i", code=0):
    return cli("fire", id, "approved", "--actor", actor, "--role", "clerk", "--role", "credit", *more, code=code)


def test_the_soonest_due_comes_first_with_the_command_that_decides_it(engine, clock, cli, review):
    engine.start("p", {"title": "Urgent", "due": "1h"}, id="-u")
    engine.fire("-u", "approved", actor="ann", roles=["credit"])
    clock.advance("2h")
    listed = cli("tasks", "--actor", "bob o'b", "--role", "head of credit")
    assert [" ".join(line.split()) for line in listed.splitlines()[1:3]] == [
        "-u p 2030-01-01 01:00:00 overdue approved: 1 of 3 (ann) Urgent",
        "i p 2030-01-03 00:00:00 approved: 0 of 3 A [b]loan\\x9b",
    ]
    assert (
        """fsm fire --role 'head of credit' --actor 'bob o'"'"'b' --app the_app:engine -- -u approved""" in listed
    )
    for actor, ids in ("ann", ["i"]), ("rob", []), ("cy", ["-u"]):
        found = json.loads(cli("tasks", "--actor", actor, "--role", "credit", "--limit", "1", "--json"))
        assert [each["instance_id"] for each in found] == ids


def test_an_empty_list_says_why(cli, review):
    assert "no task waits for ann without a role; give --role" in cli("tasks", "--actor", "ann")
    assert cli("tasks", "--actor", "ann", "--role", "cook") == "no task waits for ann with the role cook\n"
    assert "there is no process 'q'" in cli("tasks", "--process", "q", code=1)


def test_fire_counts_down_the_approvals(engine, cli, review):
    first = pasted(cli, cli("tasks", "--actor", "ann", "--role", "credit"), "fsm fire i approved")
    assert "approved: counted as 1 of 3; 2 more people must give it" in first and "so far: ann" in first
    instance, end = json.JSONDecoder().raw_decode(second := approve(cli, "bob", "--key", "k", "--json"))
    assert instance["state"] == "review" and "1 more person must give it" in second[end:]
    assert "counted" not in approve(cli, "bob", "--key", "k")
    assert "counted" not in approve(cli, "cy")
    assert engine.get("i").status == "completed"


def test_each_refusal_has_its_hint(cli, review):
    assert "if you have it, add --role ROLE" in cli("fire", "i", "approved", code=1)
    assert "did you mean 'credit'" in cli("fire", "i", "approved", "--role", "credti", code=1)
    assert "excludes this person; --actor says who is acting" in approve(cli, "rob", code=1)
    approve(cli, "ann")
    assert "needs someone else; --actor says who is acting" in approve(cli, "ann", code=1)
    assert "see: fsm fire i approved --role credit" in cli("send", "i", "approved", code=1)
    by_a_row = cli("fire", "i", "rejected", "--role", "credit", code=1)
    assert "rejected was refused: Say why. (--data takes: reason)" in by_a_row


def test_show_has_the_task_and_each_refusal_in_its_place(cli, review):
    approve(cli, "rob", code=1)
    approve(cli, "ann")
    cli("fire", "i", "rejected", "--role", "credit", "--actor", "bob", code=1)
    shown = cli("show", "i")
    in_order = [
        "started in review",
        "event approved refused: the task excludes this person  by rob",
        "event approved: 1 of 3 people  by ann",
        "event rejected refused: Say why.  by bob",
        "title    A [b]loan\\x9b",
        "roles    credit or head of credit",
        "due      2030-01-03 00:00:00 UTC\n",
        "so far   approved: 1 of 3 (ann)",
        "fsm fire i approved --role credit",
    ]
    assert sorted(in_order, key=shown.index) == in_order and "fsm send" not in shown
    document = json.loads(cli("show", "i", "--json"))
    assert [each["actor"] for each in document["refusals"]] == ["rob", "bob"]
    assert document["task"]["approvals"] == {"approved": ["ann"]}


def test_many_refusals_do_not_flood_the_timeline(cli, review, monkeypatch):
    monkeypatch.setattr("fsm_engine.cli.views.instance._LATEST_RECORDS", 2)
    for actor in "ann", "bob", "cy":
        cli("fire", "i", "approved", "--actor", actor, code=1)
    shown = cli("show", "i")
    assert "... 1 earlier refusal; see them all" in shown and "by ann" not in shown and "by bob" in shown
    assert pasted(cli, shown, "fsm show").count("refused") == 3


def test_run_and_table_tell_of_a_task(engine, cli):
    ask = {"task": {"roles": ["legal"]}, "on": {"yes": [{"when": "input.no", "refuse": "Not now."}, "done"]}}
    register(engine, {"ask": ask})
    assert all(words in cli("table", "p") for words in ("task for legal", "(refused)", "Not now."))
    ran = cli("run", "p", "--id", "i", "--input", '{"no": false}')
    assert "if you have it, add --role legal" in cli("fire", "i", "yes", code=1)
    assert "i: completed" in pasted(cli, ran, "fsm fire")


def test_a_parent_offers_the_tasks_of_its_branches(engine, cli):
    task = {"title": '=f"Sign {item}"', "roles": ["credit"], "approvals": {"approved": 2}}
    sign = {
        "initial": "sign",
        "states": {"sign": {"task": task, "on": {"approved": "ok"}}, "ok": {"end": "completed"}},
    }
    launch(engine, {"fan": {"for_each": [1, 2, 3, 4], "do": sign, "next": "done"}})
    engine.run_until_idle()
    shown, first = cli("show", "i"), next(iter(engine.instances(parent="i"))).id
    assert "Sign 1: it needs 2 different people" in shown and "fsm fire i " not in shown
    assert "Sign 4" not in shown and "Sign 4" in pasted(cli, shown, "fsm tasks")
    assert "counted as 1 of 2" in approve(cli, "ann")
    assert "completed" in pasted(cli, shown, f"fsm fire {first} ")
    assert "add --role credit" in cli("fire", "i", "approved", code=1)
