"""--db, --definitions and --app."""

import sys

import pytest

from fsm_engine.cli.target import Target

APP = """
from fsm_engine import Engine
print("noise from the app")
engine = Engine("sqlite:///app.db", resources="from the app")
states = {"ask": {"run": "ask", "next": "done"}, "done": {"end": "completed"}}
engine.register({"name": "own", "initial": "ask", "states": states}, {"ask": lambda ctx: ctx.resources})
"""


@pytest.fixture
def app_file(fsm, tmp_path):
    yield tmp_path / "shop_app.py"
    if module := sys.modules.pop("shop_app", None):
        module.engine.close()


def test_options_go_before_or_after_the_command_and_beat_the_environment(fsm, project, tmp_path, monkeypatch):
    project.rename(tmp_path / "flows")
    monkeypatch.setenv("FSM_DATABASE_URL", "sqlite:///environment.db")
    fsm("--db", "sqlite:///before.db", "--definitions", "flows", "start", "ticket")
    monkeypatch.setenv("FSM_DEFINITIONS", "flows")
    fsm("--db", "sqlite:///overruled.db", "start", "ticket", "--db", "sqlite:///after.db")
    fsm("start", "ticket")
    assert {file.stem for file in tmp_path.glob("*.db")} == {"before", "after", "environment"}


@pytest.mark.parametrize(
    "command",
    [
        "list",
        "show x",
        "audit",
        "verify",
        "fire x e",
        "send x e",
        "pause x",
        "resume x",
        "cancel x",
        "start x",
        "run x",
        "worker",
        "stats",
        "alerts",
        "ack --all",
        "watchdog --once",
        "prune",
    ],
)
def test_no_database_is_created_by_accident(fsm, tmp_path, command):
    assert "there is no database" in fsm(*command.split(), code=1).err
    assert list(tmp_path.iterdir()) == []


def test_a_named_folder_must_exist(fsm, project):
    fsm("start", "ticket")
    assert "typo: no such file or folder" in fsm("start", "ticket", "--definitions", "typo", code=1).err


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("fsm.db", "not a URL"),
        ("mysql://me:secret@localhost/x", "not a supported database"),
        ("sqlite:///missing/fsm.db", "folder does not exist"),
        ("sqlite:///notes.txt", "not a database"),
        ("sqlite+unknown:///fsm.db", "unknown"),
        ("sqlite://folder/fsm.db", "sqlite"),
        ("postgresql://me:secret@/x?host={folder}", "postgres"),
    ],
)
def test_a_database_that_cannot_be_used(fsm, tmp_path, url, message):
    (tmp_path / "notes.txt").write_text("words " * 100)
    printed = fsm("upgrade", "--db", url.format(folder=tmp_path), code=1).err
    assert message in printed.lower() or message in printed
    assert "secret" not in printed


def test_an_app_brings_its_database_steps_and_resources(fsm, app_file, tmp_path):
    app_file.write_text(APP)
    assert fsm("run", "own", "--app", "shop_app:engine", "--json").json["steps"] == {"ask": "from the app"}
    assert "run ask" in fsm("--app", "shop_app:engine", "table", "own").out
    assert fsm("check", "--app", "shop_app:engine", "--json").json == []
    assert not (tmp_path / "fsm.db").exists()


@pytest.mark.parametrize(
    ("source", "reference", "message"),
    [
        (APP, "absent:engine", "No module named 'absent'"),
        (APP, "shop_app:motor", "did you mean shop_app:engine"),
        (APP, "shop_app:states", "not an Engine"),
        ("\n1 / 0", "shop_app:engine", "shop_app.py:2"),
        ("def (", "shop_app:engine", "SyntaxError"),
    ],
    ids=["module", "name", "type", "exception", "syntax"],
)
def test_a_bad_app(fsm, app_file, source, reference, message):
    app_file.write_text(source)
    assert message in fsm("list", "--app", reference, code=1).err


@pytest.mark.parametrize(
    "arguments",
    [
        ["nonsense"],
        ["show"],
        ["list", "--db", ""],
        ["list", "--limit", "0"],
        ["list", "--app", "shop_app.py"],
        ["--db", "sqlite://", "list", "--app", "shop_app:engine"],
        ["start", "x", "--each", "x.jsonl", "--id", "A1"],
        ["start", "x", "--label", "shop"],
        ["resume", "x", "--result", "1", "--force"],
        ["start", "x", "--each", "x.jsonl", "--state", "a"],
        ["cancel"],
        ["cancel", "--limit", "5"],
        ["cancel", "x", "--all"],
        ["pause", "x", "--dry-run"],
        ["pause", "x", "--status", "error"],
        ["pause", "--all", "--expected-version", "1"],
        ["resume", "--all", "--force"],
        ["resume", "--all", "--result", "1"],
        ["resume", "x", "--rate", "1/s"],
        ["repair", "x"],
        ["audit", "--json", "--format", "csv"],
        ["alerts", "--check", "--process", "x"],
        ["ack"],
        ["ack", "1", "--all"],
        ["watchdog", "--notify", ""],
    ],
    ids=" ".join,
)
def test_wrong_usage(fsm, arguments):
    assert "Usage: fsm" in fsm(*arguments, code=2).err


@pytest.mark.parametrize("url", ["postgresql://me:secret@host/x", "postgresql://host/x?password=secret"])
def test_a_suggested_command_repeats_no_password(url):
    assert Target(db=url).command_line("show", "A1") == "fsm show A1 --db URL"
    assert "secret" not in repr(Target(db=url))


@pytest.mark.parametrize("command", ["start ticket", "upgrade", "upgrade --force", "worker --until-idle"])
def test_a_command_says_when_it_creates_a_database(fsm, project, tmp_path, command):
    first, second = (fsm(*command.split(), "--db", "sqlite:///tpyo.db") for _ in range(2))
    assert f"created a new fsm-engine database in {tmp_path / 'tpyo.db'}\n" in first.err
    assert "created a new" not in first.out + second.out + second.err


def test_it_says_so_too_of_one_that_held_none_of_our_tables(fsm, database):
    assert [fsm("upgrade").err.count("created a new fsm-engine database in ") for _ in range(2)] == [1, 0]


def test_it_says_so_too_of_an_app_s(fsm, app_file, tmp_path):
    app_file.write_text(APP)
    assert f"database in {tmp_path / 'app.db'}\n" in fsm("list", "--app", "shop_app:engine").err
