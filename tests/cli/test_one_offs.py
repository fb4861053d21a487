"""`start` and `run` from a stale checkout leave the deployment as it is."""

import json
from pathlib import Path

import pytest

from fsm_engine import Engine

DONE = {"end": "completed"}
WORK = {"a": {"run": "work", "next": "done"}, "done": DONE}
POOLED = {"a": {**WORK["a"], "pool": "api"}, "done": DONE}


def checkout(folder, **definitions):
    Path(folder).mkdir()
    for name, definition in definitions.items():
        Path(folder, f"{name}.json").write_text(json.dumps({"name": name, "initial": "a", **definition}))
        Path(folder, f"{name}.py").write_text(f"from fsm_engine import step\n@step\ndef work(): return {folder!r}")


@pytest.fixture
def deployed(fsm, database):
    """The workers have run `new`, and the default folder is a stale one."""
    hello = {"states": {"a": {"call": "middle", "next": "done"}, "done": DONE}}
    middle = {"states": {"a": {"for_each": [1], "do": {"call": "billing"}, "next": "done"}, "done": DONE}}
    checkout(
        "new",
        billing={"states": POOLED, "schedule": "@yearly", "pools": {"api": {"concurrency": 1}}},
        report={"states": WORK, "schedule": "@yearly"},
    )
    checkout(
        "definitions",
        hello=hello,
        middle=middle,
        billing={"states": POOLED, "schedule": "@daily", "pools": {"api": {"concurrency": 9}}},
        report={"states": WORK},
        unrelated={"states": WORK},
    )
    fsm("worker", "--until-idle", "--lease", "1ms", "--definitions", "new")
    with Engine(database) as engine:
        yield engine


@pytest.mark.parametrize("command", ["start", "run"])
def test_they_register_only_what_they_need_and_change_nothing_in_force(fsm, deployed, command):
    before = deployed.stats()
    fsm(command, "hello")
    assert deployed.processes() == ["billing", "hello", "middle", "report"]
    assert deployed.stats().schedules == before.schedules
    assert [each.concurrency for each in deployed.stats().pools] == [1]
    assert [deployed.start(each).revision for each in ("billing", "report")] == [1, 1]


def test_run_works_on_its_own_tree_alone(fsm, deployed):
    other = deployed.start("billing")
    ran = fsm("run", "hello", "--json").json
    assert (ran["status"], deployed.get(other.id)) == ("completed", other)


def test_a_mistyped_name_lists_the_processes_and_makes_no_database(fsm, project):
    assert "did you mean 'order'" in fsm("start", "ordr", code=1).err
    assert not Path("fsm.db").exists()


def test_a_file_counts_an_id_whose_instance_was_deleted_as_there_already(fsm, database):
    pay = {"input": {"n": "decimal"}, "states": {"a": DONE}}
    checkout("old", pay=pay)
    checkout(
        "definitions", pay=pay | {"input": {"n": "decimal", "new": {"type": "int", "default": 1}}}, refund=pay
    )
    Path("rows.csv").write_text("id,n\na,1.50\nb,2\n")
    Path("next month.csv").write_text("id,n\na,7\n")
    fsm("start", "pay", "--id", "a", "--input", '{"n": "1.5"}', "--definitions", "old")
    with Engine(database) as engine:
        assert engine.prune(0) == 1
        assert "a deleted instance of 'pay'" in fsm("start", "refund", "--each", "rows.csv", code=1).err
        assert "with another input" in fsm("start", "pay", "--each", "next month.csv", code=1).err
        assert fsm("start", "pay", "--each", "rows.csv").out == "started 1 instance of pay; 1 was there already\n"
        assert [each.id for each in engine.instances()] == ["b"]
    assert "reuse_ids" in fsm("start", "pay", "--id", "a", code=1).err
