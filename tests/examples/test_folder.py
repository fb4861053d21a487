"""The folder as a newcomer meets it: checked, and run by the commands of docs/start/examples.md."""

import json
import re
import shlex
import shutil

import pytest

from definitions._ledger import PATH_VARIABLE, Ledger
from fsm_engine import Engine
from fsm_engine.cli import main


@pytest.fixture(autouse=True)
def _in_a_copy_of_the_checkout(definitions, tmp_path, monkeypatch):
    shutil.copytree(definitions, tmp_path / "definitions")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv(PATH_VARIABLE, raising=False)


def run(command):
    with pytest.raises(SystemExit) as exit:
        main(shlex.split(command)[1:])
    assert not exit.value.code, command


def test_the_examples_load_with_no_warning_and_create_no_file(tmp_path, capsys):
    run("fsm check --json")

    assert json.loads(capsys.readouterr().out) == []
    assert [file.name for file in tmp_path.iterdir()] == ["definitions"]


def test_the_documented_commands_complete_every_example(definitions, tmp_path):
    page = (definitions.parent / "docs/start/examples.md").read_text(encoding="utf-8")
    for command in re.findall(r"^fsm .*", page, re.MULTILINE):
        run(command)

    with Engine() as engine:
        completed = {instance.process for instance in engine.instances(status="completed")}
    assert completed == {file.stem for file in definitions.glob("*.yaml")}
    ledger = Ledger(tmp_path / "ledger.db")
    assert (len(ledger.effects("charge")), len(ledger.effects("refund"))) == (2, 1)
