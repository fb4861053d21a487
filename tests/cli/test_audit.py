"""Audit queries, their exports, and statistics."""

import csv
import io
import json

import pytest

from fsm_engine import AuditRecord, Engine
from fsm_engine.cli.views.timeline import happenings
from fsm_engine.runtime.arguments import user_at_host

pytestmark = pytest.mark.usefixtures("project")


def test_filters_and_formats(fsm, database):
    for id in "T1", "T2":
        fsm("start", "ticket", "--id", id)
    fsm("fire", "T1", "taken", "--note", "two\nlines")
    fsm("cancel", "T2", "--actor", "support")

    def found(*filters):
        return [line.split()[:2] for line in fsm("audit", *filters).out.splitlines()[1:]]

    assert found("--from-state", "open", "--to-state", "working") == [["T1", "2"]]
    assert found("--trigger", "cancel", "--since", "7d", "--actor", "support") == [["T2", "2"]]
    assert found("--process", "ticket", "--to-status", "paused", "--limit", 1) == [["T1", "1"]]
    assert found("--until", "2001-01-01") == []

    records = fsm("audit", "--json").json
    for arguments in ["--format", "jsonl"], ["--follow", "--json", "--limit", len(records)]:
        assert [json.loads(line) for line in fsm("audit", *arguments).out.splitlines()] == records
    rows = list(csv.DictReader(io.StringIO(fsm("audit", "--format", "csv").out)))
    assert list(rows[0]) == list(AuditRecord.model_fields)
    assert [(row["note"] or None, json.loads(row["detail"])) for row in rows] == [
        (record["note"], record["detail"]) for record in records
    ]


def test_by_event_step_and_label(fsm):
    fsm("run", "order", "--id", "A1")
    fsm("start", "ticket", "--id", "T1", "--label", "desk=north")
    fsm("fire", "A1", "approved", "--data", '{"by": "ann"}')

    def found(*filters):
        [line] = fsm("audit", *filters).out.splitlines()[1:]
        return line

    assert "event approved: review -> done" in found("--event", "approved")
    assert "charge done" in found("--step", "charge")
    assert found("--label", "desk=north").startswith("T1 ")
    assert fsm("audit", "--label", "desk=south").err == "no record matches\n"


def test_an_actor_that_is_not_the_account_is_recorded_with_it(fsm, project, tmp_path, monkeypatch):
    (tmp_path / "many.csv").write_text("id\nT2\n")
    (project / "case.yaml").write_text(
        "{name: case, input: {ref: str}, identifiers: {ref: =input.ref}, initial: open,"
        " states: {open: {on: {go: done}}, done: {end: completed}}}"
    )
    commands = [
        ("start", "ticket", "--id", "T1"),
        ("start", "ticket", "--each", "many.csv"),
        ("run", "order"),
        ("fire", "T1", "taken"),
        ("send", "T1", "solved"),
        ("send-to", "case", "ref=7", "go", "--key", "k", "--or-start", '{"ref": "7"}'),
        ("pause", "--process", "ticket", "--yes"),
        ("erase", "T1", "--yes"),
    ]
    for number, command in enumerate(commands):
        fsm(*command, "--actor", f"ann{number}")
    fsm("resume", "T2")
    monkeypatch.setenv("FSM_ACTOR", "bob")
    fsm("cancel", "T2")

    account, records = user_at_host(), fsm("audit", "--json").json
    actors = {each["actor"] for each in records if each["detail"].get("account") == account}
    assert actors == {"bob", *(f"ann{number}" for number in range(len(commands)))}
    assert not actors & {each["actor"] for each in records if "account" not in each["detail"]}
    for view in "audit", "show":
        assert f"run by the account {account}" in fsm(view, "T2").out


def test_text_in_csv_never_becomes_a_formula(fsm):
    notes = ["=1+1", "+1", "-1", "@SUM(A1)", "\tx", "\rx", "  =1+1", " \tx", "\n=1"]
    with Engine() as engine:
        engine.register({"name": "=p", "initial": "+s", "states": {"+s": {"end": "completed"}}})
        for number, note in enumerate(notes):
            engine.start("=p", id=f"-{number}", actor="@me", note=note)
    rows = list(csv.DictReader(io.StringIO(fsm("audit", "--trigger", "start", "--format", "csv").out)))
    assert [row["note"] for row in rows] == [f"'{note}" for note in notes]
    cells = [rows[0][column] for column in ("instance_id", "process", "to_state", "actor")]
    assert cells == ["'-0", "'=p", "'+s", "'@me"]


def test_stats_tell_executing_from_waiting(fsm, database):
    fsm("run", "order")
    fsm("start", "ticket")
    rows = [line.split() for line in fsm("stats").out.splitlines()]
    assert ["executing", "0"] in rows and ["waiting", "2"] in rows
    assert ["order", "charge", "0", "1"] in [row[:4] for row in rows]
    assert fsm("stats", "ticket", "--json").json["by_reason"]["waiting"] == 1


def test_a_continue_record_is_put_in_words(fsm):
    [started] = fsm("run", "ticket", "--json").json["history"]
    record = AuditRecord.model_validate(started | {"trigger": "continue"})
    assert next(happenings(record)).plain == "taken up again in open"
