"""Filters, commands on many instances, repair and retention."""

from datetime import datetime
from itertools import pairwise

import pytest

from fsm_engine import Engine
from fsm_engine.queries.selection import Selection


def ids(fsm, *filters):
    return [each["id"] for each in fsm("list", "--json", *filters).json]


def test_it_counts_and_asks_before_it_acts(fsm, database, outage):
    failed = outage(3)
    resume = "resume", "--status", "error"
    assert "pass --yes" in fsm(*resume, code=1).err
    assert "Resume 3 instances? [y/N]" in fsm(*resume, answer="n\n", code=1).err
    assert fsm(*resume, "--dry-run").out == "would resume 3 of 3 instances\n"
    assert ids(fsm, "--status", "error") == failed

    ran = fsm(*resume, "--rate", "1/h", "--actor", "ops", "--json", answer="y\n")
    assert ran.json == {
        "matched": 3,
        "changed": 3,
        "skipped": {},
        "undoes": [],
        "stays": [],
        "undoing": 0,
        "in_doubt": 0,
        "kept": {},
        "invariants": {},
    }
    assert "3/3" in ran.err
    assert [each["instance_id"] for each in fsm("audit", "--actor", "ops", "--json").json] == failed
    due = [datetime.fromisoformat(each["wake_at"]) for each in fsm("list", "--json").json[1:]]
    assert [(later - earlier).total_seconds() for earlier, later in pairwise(due)] == [3600]


def test_what_is_skipped_is_listed_with_the_reason(fsm, database, project, outage):
    outage(1)
    fsm("start", "ticket", "--id", "T")
    skipped, summary = fsm("pause", "--all", "--yes").out.splitlines()
    assert skipped.startswith("skipped S1: cannot pause")
    assert summary == "paused 1 of 2 instances, skipped 1"
    assert fsm("cancel", "--reason", "operator", "--no-undo", "--yes", "--json").json["changed"] == 1
    assert ids(fsm, "--status", "cancelled") == ["T"]


def test_it_takes_no_more_than_was_agreed_to(fsm, project, monkeypatch):
    def start_another(question):
        with Engine() as engine:
            engine.start("ticket", id="late")

    fsm("start", "ticket", "--id", "early")
    monkeypatch.setattr("fsm_engine.cli.bulk.confirm", start_another)
    fsm("cancel", "--all")
    assert ids(fsm, "--status", "cancelled") == ["early"]


def test_ctrl_c_says_that_it_is_safe_to_repeat(fsm, outage, monkeypatch):
    def interrupt(*arguments, **keywords):
        raise KeyboardInterrupt

    outage(1)
    monkeypatch.setattr(Selection, "resume", interrupt)
    assert "safe to repeat" in fsm("resume", "--all", "--yes", code=130).err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("resume --all --rate fast", "is not a rate"),
        ("resume --all --actor=", "actor must be"),
        ("cancel --process=", "process must be"),
        ("cancel --since 01/02/2030", "day or month first"),
        ("cancel --status waiting", "use --reason waiting"),
        ("cancel --process shop", "did you mean 'ship'"),
        ("list --state don --json", "did you mean 'done'"),
        ("audit --from-state don --format csv", "did you mean 'done'"),
        ("audit --process ship --to-state don --follow", "did you mean 'done'"),
        ("audit S9", "S9"),
        ("stats shop", "did you mean 'ship'"),
        ("alerts --process shop", "did you mean 'ship'"),
        ("ack --state don", "did you mean 'done'"),
        ("prune --process shop", "did you mean 'ship'"),
        ("repair S1 --vars null", "must be a JSON object"),
    ],
)
def test_a_mistake_is_refused_before_any_question_or_output(fsm, outage, arguments, message):
    outage(1)
    ran = fsm(*arguments.split(), answer="y\n", code=1)
    assert message in ran.err and "[y/N]" not in ran.err and ran.out == ""


def test_a_state_of_an_older_revision_is_no_mistake(fsm, project):
    fsm("start", "ticket")
    file = project / "ticket.yaml"
    file.write_text(file.read_text().replace("open", "new"))
    fsm("start", "ticket")
    assert "no instance matches" in fsm("list", "--state", "open", "--status", "error").err


def test_filters_and_the_command_for_a_group(fsm, paste, database, project):
    for id, shop in ("A1", "north side"), ("A2", "south"):
        fsm("start", "order", "--id", id, "--label", f"shop={shop}", "--input", '{"trouble": "declined"}')
    fsm("worker", "--until-idle")
    assert ids(fsm, "--error", "Declined", "--revision", 1, "--since", "1h") == ["A1", "A2"]
    assert ids(fsm, "--older-than", "1h") == ids(fsm, "--until", "2001-01-01") == []
    assert [(each["error"], each["count"]) for each in fsm("list", "--group", "--json").json] == [("Declined", 2)]
    paste(fsm("list", "--group", "--label", "shop=north side").out, "fsm resume", answer="y\n")
    assert ids(fsm, "--status", "error") == ["A2"]


def test_adopt_repair_and_resume(fsm, database, project):
    (project / "split.yaml").write_text(
        "name: split\nvars: {parts: 1}\ninitial: new\nstates:\n  new: {on: {go: done}}\n"
        "  done: {end: completed, output: =input.total / vars.parts}\n"
    )
    printed = fsm("start", "split", "--id", "X", "--state", "done", "--vars", '{"parts": 0}').out
    assert "fsm repair X --vars JSON" in printed
    fsm("repair", "X", "--vars", '{"parts": 2}', "--input", '{"total": 8}', "--goto", "new")
    fsm("resume", "X")
    assert fsm("fire", "X", "go", "--json").json["output"] == 4
    shown = fsm("show", "X").out
    for expected in "adopted in done", "repaired: done -> new", "input.total = 8", "vars.parts = 2":
        assert expected in shown


def test_prune_counts_and_asks(fsm, database, project):
    (project / "brief.yaml").write_text("name: brief\nkeep_for: 0s\ninitial: a\nstates: {a: {end: completed}}\n")
    fsm("start", "brief", "--id", "brief")
    fsm("start", "ticket", "--id", "open")
    fsm("start", "ticket", "--id", "closed", "--state", "closed")
    assert "would delete 2 instances" in fsm("prune", "--older-than", "0s", "--dry-run").out
    assert "Delete 1 instance past `keep_for`" in fsm("prune", code=1).err
    assert fsm("prune", "--json", answer="yes\n").json == {"matched": 1, "deleted": 1}
    assert ids(fsm) == ["open", "closed"]
    fsm("prune", "--older-than", "0s", "--process", "ticket", "--yes")
    assert ids(fsm) == ["open"]


def test_prune_wants_a_unit_and_spells_it_out(fsm, project):
    fsm("start", "ticket")
    assert "needs a unit, such as 90d" in fsm("prune", "--older-than", "90", "--yes", code=1).err
    assert "at least 6 minutes ago" in fsm("prune", "--older-than", "6m", "--dry-run").out


def test_a_misspelt_error_type_is_refused_and_a_cured_one_is_not(fsm, database, outage):
    outage(1)
    error = fsm("list", "--json").json[0]["error"]["type"]
    assert f"did you mean '{error}'" in fsm("resume", "--error", error[:-1], "--yes", code=1).err
    fsm("resume", "--error", error, "--yes")
    assert "no instance matches" in fsm("resume", "--error", error, "--yes").err
