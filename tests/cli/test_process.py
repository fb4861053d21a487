"""What only a real process shows: signals, pipes, encodings and imports."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

FSM = [sys.executable, "-m", "fsm_engine"]


@contextmanager
def running(*arguments):
    with subprocess.Popen(
        [*FSM, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("command", "number", "code"),
    [("worker", signal.SIGTERM, 0), ("worker", signal.SIGINT, 0), ("run", signal.SIGINT, 130)],
)
def test_a_signal_lets_the_attempt_in_flight_end(fsm, project, tmp_path, command, number, code):
    order = "order", "--id", "A1", "--input", '{"trouble": "slow"}'
    fsm("start", *order)
    with running(command, *(order if command == "run" else ())) as process:
        assert any("holding on" in line for line in process.stderr)
        process.send_signal(number)
        (tmp_path / "released").touch()
        assert "Traceback" not in process.stderr.read()
        assert process.wait() == code
    assert fsm("show", "A1", "--json").json["steps"] == {"charge": {"charged": "19.90"}}


@pytest.mark.parametrize("arguments", [["audit"], ["list", "--json"]], ids=" ".join)
def test_a_closed_pipe_ends_it_quietly(fsm, project, tmp_path, arguments):
    (tmp_path / "many.jsonl").write_text("{}\n" * 1200)
    assert "started 1,200 instances" in fsm("start", "ticket", "--each", "many.jsonl").out
    with running(*arguments) as process:
        assert process.stdout.readline()
        process.stdout.close()
        assert process.stderr.read() == ""


def test_a_terminal_that_knows_only_ascii(fsm, project):
    fsm("start", "ticket", "--id", "注文")
    listed = subprocess.check_output([*FSM, "list"], env={**os.environ, "PYTHONIOENCODING": "ascii"})
    assert rb"\u6ce8\u6587" in listed


def test_help_loads_no_database_library():
    ran = subprocess.run([sys.executable, "-X", "importtime", *FSM[1:], "--help"], capture_output=True, text=True)
    assert "worker" in ran.stdout
    assert "fsm_engine.cli.app" in ran.stderr and "sqlalchemy" not in ran.stderr
