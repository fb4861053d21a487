"""`fsm` runs the command in this process, in an empty folder. `project` fills that folder."""

import json
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from fsm_engine.cli import main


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
    """Fails the test unless the command exits with `code`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setenv("COLUMNS", "80")
    for name in "FORCE_COLOR", "TTY_COMPATIBLE", "NO_COLOR":
        monkeypatch.delenv(name, raising=False)

    def run(*arguments, code=0):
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
