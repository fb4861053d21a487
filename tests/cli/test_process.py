"""What only a real process shows: signals, pipes, encodings and imports."""

import os
import signal
import subprocess
import sys
from itertools import takewhile

import pytest

from tests.support.commands import FSM, running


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


def test_a_second_signal_tells_of_the_lease(fsm, project):
    fsm("start", "order", "--input", '{"trouble": "slow"}')
    with running("worker") as process:
        for awaited in "holding on", "worker stopping":
            assert any(awaited in line for line in process.stderr)
            process.send_signal(signal.SIGINT)
        assert "once its lease lapses" in process.stderr.read()
        assert process.wait() == 130


def test_follow_prints_each_record_as_it_comes(fsm, project):
    fsm("start", "ticket", "--id", "T")
    with running("audit", "--follow") as process:
        assert any("started in open" in line for line in process.stdout)
        fsm("fire", "T", "taken")
        assert "open -> working" in process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == ("", 0)


def test_the_watchdog_runs_until_it_is_signalled(outage):
    outage(1)
    with running("watchdog") as process:
        logged = list(takewhile(lambda line: "Stuck: 1 instance" not in line, process.stderr))
        process.send_signal(signal.SIGTERM)
        assert "job" not in "".join([*logged, *process.stderr]).lower()
        assert process.wait() == 0


@pytest.mark.parametrize("arguments", [["audit"], ["audit", "--format", "csv"], ["list", "--json"]], ids=" ".join)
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
