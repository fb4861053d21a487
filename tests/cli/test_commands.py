"""The corners of running and commanding, which do not depend on the database."""

import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from fsm_engine import Engine

pytestmark = pytest.mark.usefixtures("project")


def test_run_keeps_what_steps_print_out_of_its_json(fsm):
    ran = fsm("run", "order", "--json")
    assert ran.json["state"] == "review"
    assert "noise from a step" in ran.err
    assert "callback" not in ran.err


def test_run_does_not_sit_out_a_long_backoff(fsm):
    assert fsm("run", "order", "--input", '{"trouble": "throttled"}', "--json").json["reason"] == "retrying"


def test_run_tells_of_a_caught_error(fsm):
    printed = fsm("run", "order", "--input", '{"trouble": "fraud"}').out
    assert "cancelled in rejected" in printed and "caught: charge -> rejected" in printed


def test_without_a_folder_the_stored_revision_is_used(fsm, project):
    fsm("start", "ticket")
    shutil.rmtree(project)
    assert fsm("start", "ticket", "--json").json["revision"] == 1
    ran = fsm("run", "order", "--json")
    assert ran.json["status"] == "started"
    assert "no step can run here" in ran.err


def test_a_faulty_definition_creates_no_database(fsm, project, tmp_path):
    (project / "ticket.yaml").write_text("name: ticket\n")
    assert "ticket.yaml:1" in fsm("start", "ticket", code=1).err
    assert not (tmp_path / "fsm.db").exists()


def test_an_unknown_outcome_needs_a_result_or_force(fsm, tmp_path):
    printed = fsm("run", "payout", "--id", "P1", code=1).out
    assert "fsm resume P1 --result JSON" in printed and "fsm resume P1 --force" in printed
    assert "--result if it did" in fsm("resume", "P1", code=1).err
    assert fsm("resume", "P1", "--result", "null", "--json").json["steps"] == {"pay": None}
    assert "pay recorded by hand" in fsm("show", "P1").out

    fsm("run", "payout", "--id", "P2", code=1)
    (tmp_path / "fixed").touch()
    fsm("resume", "P2", "--force")
    assert fsm("run", "payout", "--id", "P2", "--json").json["steps"] == {"pay": "paid"}


def test_cancel_with_and_without_undo(fsm):
    for id in "A1", "A2":
        fsm("run", "order", "--id", id)
    assert "run its undos" in fsm("cancel", "A1").out
    assert fsm("cancel", "A2", "--no-undo", "--json").json["status"] == "cancelled"
    fsm("worker", "--until-idle")
    assert "undo refund done" in fsm("show", "A1").out
    assert "refund" not in fsm("show", "A2").out


def test_fire_waits_for_a_step_in_the_way(fsm, project):
    (project / "held.yaml").write_text(
        "name: held\ninitial: a\nstates:\n  a: {run: work, on: {go: b}}\n  b: {end: completed}\n"
    )
    (project / "held.py").write_text("from fsm_engine import step\n@step\ndef work(): ...\n")
    fsm("start", "held", "--id", "H")
    assert "pass --wait" in fsm("fire", "H", "go", code=1).err
    with Engine() as engine:
        engine.load(project / "held.yaml")
        with engine.worker(poll=0.05):
            assert fsm("fire", "H", "go", "--wait", "30s", "--json").json["status"] == "completed"


def test_list_filters_and_audit_of_all(fsm):
    for process, id in ("ticket", "T1"), ("order", "A1"), ("ticket", "T2"):
        fsm("start", process, "--id", id)
    fsm("fire", "T2", "taken")

    def listed(*filters):
        return [line.split()[0] for line in fsm("list", *filters).out.splitlines()[1:]]

    assert listed() == ["T1", "A1", "T2"]
    assert listed("--process", "ticket") == ["T1", "T2"]
    assert listed("--status", "started") == ["A1"]
    assert listed("--state", "working") == ["T2"]
    assert listed("--limit", "1") == ["T1"]
    assert listed("--status", "error") == []
    assert [line.split()[0] for line in fsm("audit").out.splitlines()] == ["ID", "T1", "A1", "T2", "T2"]
    assert fsm("audit", "nobody", "--json", code=1).out == ""


def test_demo_is_given_its_folder(fsm, monkeypatch):
    folders = []
    monkeypatch.setitem(sys.modules, "fsm_engine.cli.demo", SimpleNamespace(run_demo=folders.append))
    fsm("demo")
    fsm("demo", "--dir", "elsewhere")
    assert folders == [Path("fsm-demo"), Path("elsewhere")]
