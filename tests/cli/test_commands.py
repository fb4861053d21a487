"""The corners of running and commanding, which do not depend on the database."""

import shutil
import sys
from importlib.metadata import version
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
    fsm("worker", "--until-idle")
    shutil.rmtree(project)
    assert fsm("start", "ticket", "--json").json["revision"] == 1
    assert fsm("run", "ticket", "--json").json["state"] == "open"
    assert "nothing was started; pass --definitions PATH" in fsm("run", "order", code=1).err
    assert fsm("list", "--process", "order", "--json").json == []
    assert "fsm worker --until-idle --definitions PATH" in fsm("start", "order").out
    logged = fsm("worker", "--until-idle").err
    assert "no step can run here" in logged
    assert "left 1 instance of order in charge: ready, but this worker lacks the step charge" in logged


def test_a_worker_says_that_it_left_a_retry(fsm):
    fsm("start", "order", "--input", '{"trouble": "throttled"}')
    assert "left 1 instance of order in charge: retrying" in fsm("worker", "--until-idle").err


def test_a_process_may_be_named_by_its_file(fsm, project, tmp_path):
    project.rename(tmp_path / "flows")
    assert fsm("run", "flows/order.yaml", "--json").json["state"] == "review"
    assert "--definitions flows/order.yaml" in fsm("start", "flows/order.yaml").out
    assert "there is no file order.yaml" in fsm("run", "order.yaml", code=1).err


def test_check_inside_the_folder_says_what_to_type(fsm, paste, project, monkeypatch):
    monkeypatch.chdir(project)
    assert "order, payout, ticket" in paste(fsm("check", code=1).out, "fsm check .").out


def test_a_steps_log_names_its_instance(fsm, tmp_path):
    (tmp_path / "released").touch()
    assert "INFO 'A1': holding on" in fsm("run", "order", "--id", "A1", "--input", '{"trouble": "slow"}').err


def test_version(fsm):
    assert fsm("--version").out == f"fsm-engine {version('fsm-engine')}\n"


@pytest.mark.parametrize(
    ("invoked", "shown"),
    [("my env/bin/fsm", "'my env/bin/fsm'"), ("lib/fsm_engine/__main__.py", "py -m fsm_engine")],
)
def test_hints_call_the_program_as_it_was_invoked(fsm, monkeypatch, tmp_path, invoked, shown):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "argv", [invoked])
    monkeypatch.setattr(sys, "orig_argv", ["py"])
    assert f"  {shown} fire T taken" in fsm("start", "ticket", "--id", "T").out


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
