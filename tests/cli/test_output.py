import json
import re
import shlex
from datetime import timedelta

import pytest

from fsm_engine import Engine
from fsm_engine.testing import FakeClock, run_for

pytestmark = pytest.mark.usefixtures("project")

AWKWARD = "[red]x[/red] :smile: \x1b]0;title\x07 \x9b2J \r \u202e"


@pytest.fixture(params=["pipe", "terminal"])
def screen(request, fsm, monkeypatch):
    if request.param == "terminal":
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setenv("TERM", "xterm")


def uncoloured(text):
    return re.sub(r"\x1b\[[\d;]+m", "", text)


def test_users_text_is_neither_markup_nor_control(fsm, screen):
    data = json.dumps({AWKWARD: AWKWARD})
    fsm(
        "start", "ticket", "--id", "[/b]", "--input", data, "--note", AWKWARD, "--actor", "[i]", "--label", "a=[u]"
    )
    fsm("fire", "[/b]", "taken", "--data", data)
    failed = fsm("run", "order", "--input", '{"trouble": "declined"}', code=1)
    shown = fsm("show", "[/b]")
    refused = fsm("start", "order", "--input", data, code=1)
    misused = fsm("show", "x", "\x1b]0;title\x07", code=2)
    for ran in failed, shown, refused, misused, fsm("list"), fsm("audit"), fsm("audit", "--json"):
        assert uncoloured(ran.out + ran.err).replace("\n", "").isprintable()
    assert r"[bold]no funds[/bold] \x1b[2J" in failed.out
    assert r"[red]x[/red] :smile: \x1b]0;title\x07" in shown.out
    assert fsm("show", "[/b]", "--json").json["input"] == {AWKWARD: AWKWARD}


@pytest.mark.parametrize("id", ["-it's $HOME; 注文", "x" * 255], ids=["awkward", "long"])
def test_an_id_is_listed_whole_and_quoted_in_commands(fsm, screen, id):
    started = fsm("start", "ticket", f"--id={id}", "--db", "sqlite:///my own.db")
    assert id in fsm("list", "--db", "sqlite:///my own.db").out
    [command] = [line for line in uncoloured(started.out).splitlines() if "fsm fire" in line]
    assert "in working" in fsm(*shlex.split(command, comments=True)[1:]).out


def test_the_timeline_tells_of_timers_and_lapsed_events(fsm):
    states = {
        "new": {"after": [{"delay": "1h", "when": False, "to": "due"}, {"delay": "1d", "to": "due"}]},
        "due": {"on": {"paid": "done"}},
        "done": {"end": "completed"},
    }
    with Engine(clock=FakeClock("2030-01-01T00:00:00Z")) as engine:
        engine.register({"name": "bill", "initial": "new", "deadline": "2d", "states": states})
        engine.start("bill", id="B", actor="billing")
        engine.send("B", "paid", ttl=timedelta(hours=2), actor="bank")
        run_for(engine, "3d")
    assert fsm("show", "B").out.partition("Timeline\n")[2].splitlines() == [
        "  2030-01-01 UTC",
        "  1  00:00:00.000  started in new  by billing",
        "                   waiting",
        "  2  00:00:00.000  event paid kept until 2030-01-01 02:00:00  by bank",
        "  3  01:00:00.000  a timer was due, but its `when` did not hold  by engine",
        "  4  02:00:00.000  lapsed: paid",
        "  2030-01-02 UTC",
        "  5  00:00:00.000  timer: new -> due",
        "  2030-01-03 UTC",
        "  6  00:00:00.000  the deadline passed: cancelling",
        "                   cancelled",
    ]
