"""`fsm check --strict`."""

import logging
import sys
from pathlib import Path

import pytest

from tests.cli.conftest import fsm

__all__ = ["fsm"]

ENDLESS = "name: endless\ninitial: a\nstates:\n  a: {on: {again: a}}\n"
SOUND = "name: sound\ninitial: a\nstates:\n  a: {end: completed}\n"
APP = """
import logging
from fsm_engine import Engine

logging.getLogger("fsm_engine").disabled = {is_muted}
engine = Engine("sqlite:///app.db")
engine.load("p.yaml")
engine.load("p.yaml")
"""


@pytest.fixture(params=["file", "app", "app that mutes the log"])
def check(request, fsm, tmp_path, monkeypatch):
    (tmp_path / "strict_app.py").write_text(APP.format(is_muted="mutes" in request.param))
    monkeypatch.setattr(logging.getLogger("fsm_engine"), "disabled", False)

    def run(text, *options, code=0):
        (tmp_path / "p.yaml").write_text(text)
        try:
            what = ["p.yaml"] if request.param == "file" else ["--app", "strict_app:engine"]
            return fsm("check", *what, *options, code=code)
        finally:
            if app := sys.modules.pop("strict_app", None):
                app.engine.close()

    return run


def test_a_warning_fails_only_a_strict_check(check):
    lenient, strict = check(ENDLESS), check(ENDLESS, "--strict", code=1)
    *warnings, verdict = strict.out.splitlines()
    assert verdict == "1 warning, and --strict allows none"
    assert lenient.out.splitlines()[:-1] == warnings and warnings[0].startswith("p.yaml:")
    assert "ok, 1 warning" in lenient.out and "p.yaml" not in strict.err
    [problem] = check(ENDLESS, "--strict", "--json", code=1).json
    assert (problem["severity"], problem["file"]) == ("warning", "p.yaml")
    assert check(SOUND, "--strict", "--json").json == []


@pytest.mark.parametrize("folder", ["definitions", "fsm_engine/cli/starter"])
def test_the_examples_pass(fsm, folder):
    assert fsm("check", Path(__file__).parents[2] / folder, "--strict").out.splitlines()[-1].startswith("ok: ")
