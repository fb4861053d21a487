import json
import shlex
import shutil
from pathlib import Path

import pytest

BROKEN = "name: broken\ninitial: a\nstates:\n  a: {next: don}\n  done: {end: completed, colour: red}\n"
ENDLESS = "name: endless\ninitial: a\nstates:\n  a: {on: {again: a}}\n"
BATCH = """
name: batch
initial: spread
states:
  spread:
    for_each: [1, 2]
    do:
      parallel:
        open: {call: ticket}
        mail:
          initial: send
          states: {send: {run: send_mail, next: sent}, sent: {end: completed}}
    next: done
  done: {end: completed}
"""


def test_the_starter_works_by_following_the_printed_commands(fsm, tmp_path):
    suggested = [line for line in fsm("init").out.splitlines() if line.startswith("  fsm ")]
    check, table, run = (fsm(*shlex.split(line, comments=True)[1:]) for line in suggested)
    assert check.out == "ok: greeting\n"
    assert "on approved" in table.out
    [approve] = [line for line in run.out.splitlines() if "fsm fire" in line and "approved" in line]
    fsm(*shlex.split(approve, comments=True)[1:])
    fsm("worker", "--until-idle")
    assert [each["output"] for each in fsm("list", "--json").json] == ["Hello, world!"]
    assert json.loads((tmp_path / "definitions/_schema.json").read_text()) == fsm("schema").json


def test_init_overwrites_nothing(fsm, tmp_path):
    (tmp_path / "greeting.py").write_text("mine")
    assert "greeting.py already exists" in fsm("init", "--definitions", ".", code=1).err
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("greeting.py", "mine")]


def test_init_where_a_file_is_in_the_way(fsm, tmp_path):
    (tmp_path / "definitions").touch()
    assert "cannot write definitions" in fsm("init", code=1).err


def test_check_reports_errors_and_warnings_with_their_lines(fsm, project):
    (project / "endless.yaml").write_text(ENDLESS)
    assert "ok, 1 warning: endless, order, payout, ticket" in fsm("check").out
    (project / "broken.yaml").write_text(BROKEN)
    printed = fsm("check", code=1).out
    assert "definitions/broken.yaml:5: error: states.done.colour" in printed
    assert "definitions/endless.yaml:" in printed and ": warning: " in printed
    assert {each["severity"] for each in fsm("check", "--json", code=1).json} == {"error", "warning"}
    assert fsm("check", project / "order.yaml", "--json").json == []


def test_check_of_a_missing_folder(fsm):
    assert "fsm init" in fsm("check", code=1).out
    assert "Traceback" not in fsm("check", "x" * 300, code=1).err


def test_reading_definitions_imports_no_step_and_creates_no_database(fsm, project, tmp_path):
    (project / "order.py").write_text("raise SystemExit('imported')")
    assert "undo refund" in fsm("table", "order").out
    assert fsm("table", "definitions/ticket.yaml", "--json").json[0]["to"] == "working"
    diagram = fsm("diagram", "order").out
    assert diagram.startswith("stateDiagram-v2\n")
    assert fsm("diagram", "order", "--json").json == {"process": "order", "mermaid": diagram}
    assert "did you mean 'order'" in fsm("table", "ordr", code=1).err
    assert "there is no file" in fsm("table", "order.yml", code=1).err
    assert not (tmp_path / "fsm.db").exists()


@pytest.mark.parametrize("command", ["table", "diagram"])
def test_a_process_that_is_not_in_the_folder_comes_from_the_database(fsm, project, command):
    from_the_folder = fsm(command, "ticket").out
    fsm("start", "ticket")
    shutil.rmtree(project)
    stored = fsm(command, "ticket")
    assert stored.out == from_the_folder
    assert "stored revision" in stored.err


def test_a_broken_file_is_not_hidden_by_its_stored_revision(fsm, project):
    fsm("start", "ticket")
    (project / "ticket.yaml").write_text(BROKEN)
    assert "ticket.yaml:5" in fsm("table", "ticket", code=1).err
    assert "charge" in fsm("table", "order").out


def test_a_table_lists_the_states_of_branches_by_path(fsm, project):
    (project / "batch.yaml").write_text(BATCH)
    rows = [[cell.strip() for cell in line.split("│")[1:-1]] for line in fsm("table", "batch").out.splitlines()]
    assert ["spread/do", "parallel", "branch", "spread/do/open"] in rows
    assert ["spread/do/open", "call ticket", "", ""] in rows
    assert ["spread/do/mail/send", "run send_mail", "next", "sent"] in rows
    assert 'state "mail" as s0b0b1 {' in fsm("diagram", "batch").out


def test_a_called_process_may_be_in_the_database_alone(fsm, project, tmp_path):
    (tmp_path / "batch.yaml").write_text(BATCH.replace("run: send_mail, ", ""))
    refusal = "batch.yaml:9: error: states.spread.do.parallel.open.call"
    assert refusal in fsm("check", "batch.yaml", code=1).out
    assert not (tmp_path / "fsm.db").exists()
    fsm("start", "ticket")
    assert fsm("check", "batch.yaml").out == "ok: batch\n"
    assert "call ticket" in fsm("table", "batch.yaml").out
    fsm("start", "batch.yaml")


def test_the_steps_and_states_of_branches_are_known_by_name(fsm, project):
    (project / "batch.yaml").write_text(BATCH)
    assert "unknown step 'send_mail'" in fsm("check", code=1).out
    (project / "batch.py").write_text("from fsm_engine import step\n@step\ndef send_mail(): ...\n")
    fsm("start", "batch")
    shutil.rmtree(project)
    assert "nothing was started" in fsm("run", "batch", code=1).err
    assert "did you mean 'sent'" in fsm("list", "--state", "sentt", code=1).err


def test_a_narrow_table_breaks_no_name(fsm):
    shown = fsm("table", Path(__file__).parents[2] / "definitions/trip.yaml").out
    assert max(map(len, shown.splitlines()[2:])) <= 80
    for name in "book/hotel/do/confirmed", "event.data.hotel", "cancel_booking":
        assert name in shown
