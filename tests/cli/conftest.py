"""`fsm` runs the command in this process, in an empty folder. `project` fills that folder."""

import importlib
import io
import json
import shlex
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from fsm_engine import Engine, PermanentError
from fsm_engine.cli import main
from tests.effects.conftest import cli

__all__ = ["cli"]


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def fsm(tmp_path, monkeypatch, capsys):
    """Fails the test unless the command exits with `code`. `answer` is its stdin."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "80")
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR":
        monkeypatch.delenv(name, raising=False)
    # It reads those as it is imported, so a test that sets one must not be the first to need it.
    importlib.import_module("typer.rich_utils")

    def run(*arguments, code=0, answer=""):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        capsys.readouterr()
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        ran = Ran(ending.value.code, *capsys.readouterr())
        assert ran.code == code, ran
        return ran

    return run


@pytest.fixture
def project(fsm, tmp_path):
    """The definitions folder, in its default place."""
    return shutil.copytree(Path(__file__).parent / "processes", tmp_path / "definitions")


@pytest.fixture
def database(url, monkeypatch):
    """Each database in turn, as the default one."""
    monkeypatch.setenv("FSM_DATABASE_URL", url)
    return url


@pytest.fixture
def paste(fsm):
    """Runs the one command in a text that begins with `start`."""

    def run(text, start, **options):
        [line] = [line for line in text.splitlines() if start in line]
        return fsm(*shlex.split(line[line.index(start) :], comments=True)[1:], **options)

    return run


class Down(PermanentError): ...


def _call():
    raise Down("the carrier is down")


@pytest.fixture
def outage(fsm):
    """Leaves instances S1, S2... of `ship` in error, due an alert at once. Returns their ids."""
    definition = {
        "name": "ship",
        "initial": "call carrier",
        "watchdog": {"error": "0s", "paused": "0s"},
        "states": {"call carrier": {"run": "call", "next": "done"}, "done": {"end": "completed"}},
    }

    def cause(count):
        ids = [f"S{number}" for number in range(1, count + 1)]
        with Engine(notify=[]) as engine:
            engine.register(definition, {"call": _call})
            engine.start_many("ship", [{}] * count, ids=ids)
            engine.run_until_idle()
        return ids

    return cause
