"""Changing a definition under live instances."""

import sys

import pytest

from fsm_engine import Engine, InvalidInput
from fsm_engine.store import migrations
from tests.support.sql import execute

LOAN = """
name: loan
initial: review
states:
  review: {on: {approved: pay}}
  pay: {run: pay_out, args: {amount: =input.amount}, next: done}
  done: {end: completed}
"""
STEPS = "from fsm_engine import step\n@step\ndef pay_out(amount: int): ...\n"


@pytest.fixture
def deploy(fsm, tmp_path):
    (tmp_path / "definitions").mkdir()

    def write(*replacements):
        for suffix, text in ("yaml", LOAN), ("py", STEPS):
            for old, new in replacements:
                text = text.replace(old, new)
            (tmp_path / "definitions" / f"loan.{suffix}").write_text(text)

    write()
    return write


@pytest.fixture
def live(fsm, deploy, database):
    for id in "L1", "L2", "ended":
        fsm("start", "loan", "--id", id, "--input", '{"amount": 5}')
    fsm("cancel", "ended")


def test_check_names_whom_a_deploy_would_strand_and_writes_nothing(fsm, deploy, live, database, tmp_path):
    assert fsm("check", "--db", database).out == "ok: loan\n"
    deploy(("pay_out", "transfer"))
    [problem] = fsm("check", "--db", database, "--json", code=1).json
    assert problem["message"].endswith("'pay_out' is gone; this would strand 2 live instances: 'L1', 'L2'")
    deploy(("amount", "total"))
    assert "needs the argument 'total'" in fsm("check", code=1).out
    deploy(("amount: int", "amount: list"))
    assert "no longer fits" in fsm("check", code=1).out

    deploy(("name: loan", "name: credit"))
    assert "'pay_out' is gone" in fsm("check", code=1).out
    fsm("check", "definitions/loan.yaml")
    with Engine() as engine:
        assert (engine.processes(), engine.start("loan", {"amount": 1}).revision) == (["loan"], 1)


def test_check_fails_if_the_database_that_it_was_given_cannot_be_read(fsm, deploy, tmp_path):
    assert "cannot look for live instances" in fsm("check", "--db", "sqlite:///typo.db", code=1).out
    assert not (tmp_path / "typo.db").exists()


def test_change_revision(fsm, deploy, live):
    deploy(("review", "vetting"))
    fsm("worker", "--until-idle")
    assert "has no state 'review'; map it" in fsm("change-revision", "--all", "--dry-run").out
    assert "did you mean 'vetting'" in fsm("change-revision", "--all", "--map", "review=veting", code=1).err
    assert "OLD=NEW" in fsm("change-revision", "--all", "--map", "review", code=2).err
    renaming = ["change-revision", "--map", "review=vetting"]
    assert fsm(*renaming, "L1", "--dry-run").out == "would move 1 of 1 instance\n"
    assert "not 7" in fsm(*renaming, "L1", "--expected-version", 7, code=1).err
    assert fsm(*renaming, "L1", "--json").json == {
        "matched": 1,
        "changed": 1,
        "skipped": {},
        "undoes": [],
        "stays": [],
        "undoing": 0,
        "in_doubt": 0,
        "kept": {},
        "invariants": {},
    }
    assert "already on revision 2" in fsm(*renaming, "L1", code=1).out

    moved = fsm(*renaming, "--process", "loan", "--revision", 1, answer="y\n")
    assert "Move 1 instance to revision 2 of 'loan'?" in moved.out + moved.err
    assert "moved from revision 1 to 2: review -> vetting" in fsm("show", "L2").out
    fsm("verify")


def test_checking_an_application_puts_nothing_of_it_in_force(fsm, deploy, live, tmp_path, monkeypatch):
    deploy(("pay_out", "transfer"), ("initial:", "schedule: {cron: '@daily', input: {amount: 1}}\ninitial:"))
    (tmp_path / "checked.py").write_text(
        "import fsm_engine\nengine = fsm_engine.Engine()\nengine.load('definitions')"
    )
    assert "'pay_out' is gone" in fsm("check", "--app", "checked:engine", code=1).out
    with sys.modules.pop("checked").engine as checked, pytest.raises(InvalidInput, match="only looks"):
        checked.start("loan")
    with Engine() as engine:
        assert (engine.definition("loan").states["pay"].run, engine.stats().schedules) == ("pay_out", [])


def test_checking_an_application_finds_a_subscription_that_would_be_refused(fsm, tmp_path):
    with Engine() as engine:
        engine.subscribe("search", print, trigger="start")
    for module, name, trigger in (
        ("same_feed", "search", "start"),
        ("new_feed", "mail", "event"),
        ("other_feed", "search", "event"),
    ):
        call = f"engine.subscribe({name!r}, print, trigger={trigger!r})"
        (tmp_path / f"{module}.py").write_text(f"import fsm_engine\nengine = fsm_engine.Engine()\n{call}")
    fsm("check", "--app", "same_feed:engine"), fsm("check", "--app", "new_feed:engine")
    assert "'search' exists with other filters" in fsm("check", "--app", "other_feed:engine", code=1).err
    with Engine() as engine:
        assert [each.name for each in engine.feeds()] == ["search"]


def test_checking_an_application_upgrades_no_tables(fsm, live, tmp_path):
    (tmp_path / "upgrader.py").write_text("import fsm_engine\nengine = fsm_engine.Engine()")
    with Engine() as engine:
        execute(engine, "UPDATE fsm_schema_version SET version_num = '0000'")
        assert "an older schema; run `fsm upgrade`" in fsm("check", "--app", "upgrader:engine", code=1).err
        assert execute(engine, "SELECT * FROM fsm_schema_version") == [("0000",)]
        execute(engine, f"UPDATE fsm_schema_version SET version_num = '{migrations.NEWEST}'")


def test_stats_and_the_table_show_schedules_and_pools(fsm, deploy, database):
    top = "schedule: {cron: 0 0 29 2 *, timezone: Asia/Tokyo}\npools: {bank: {rate: 40/s}}\ninitial:"
    deploy(("initial:", top), ("next: done", "pool: bank, next: done"))
    assert all(words in fsm("table", "loan").out for words in ("0 0 29 2 * (Asia/Tokyo)", "pool bank"))
    fsm("worker", "--until-idle")
    assert "-02-28 15:00:00" in fsm("stats").out.partition("NEXT TICK")[2]
    assert fsm("stats").out.splitlines()[-1].split() == ["bank", "40/s", "0", "0"]
    assert fsm("stats", "loan", "--json").json["schedules"][0]["timezone"] == "Asia/Tokyo"
