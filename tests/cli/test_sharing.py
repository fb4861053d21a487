"""Tenants, priorities, saved progress and external steps, as the commands show them."""

import json
from decimal import Decimal

import pytest
import yaml

from fsm_engine.narration.progress import bar_of
from tests.cli.held_pools import GATEWAY, backing_off
from tests.support.processes import Script, launch, register

EXTERNAL = {"run": "resize", "external": True}
SERVE = "let an external worker claim resize"


def test_show_has_a_tenant_and_a_priority_only_if_they_are_set(engine, cli):
    wait = {"wait": {"on": {"go": "done"}}}
    launch(engine, wait)
    assert "tenant" not in cli("show", "i") and "priority" not in cli("show", "i")
    register(engine, wait, tenant="=input.shop", priority=1)
    engine.start_many("p", [{"shop": 7}, {"shop": "[bold]a"}], ids=["seven", "odd"])
    assert "  tenant   [bold]a\n  priority 1\n" in cli("show", "odd")
    assert [each["id"] for each in json.loads(cli("list", "--tenant", "7", "--json"))] == ["seven"]
    assert cli("list", "--tenant", "nobody") == "no instance matches\n"
    assert "a tenant must be" in cli("list", "--tenant", "a\x1b", code=1)


@pytest.mark.parametrize(
    ("done", "total", "percent", "text"),
    [
        (450, 1000, 45, "450 of 1,000 (45%)"),
        (0, 3, 0, "0 of 3 (0%)"),
        (-0.0, 3, 0, "0 of 3 (0%)"),
        (3, 3.0, 100, "3 of 3 (100%)"),
        (12, 10, 100, "12 of 10"),
        (0.29, Decimal("1.00"), 29, "0.29 of 1 (29%)"),
        (10**14 - 1, 10**14, 99, "99,999,999,999,999 of 100,000,000,000,000 (99%)"),
        (10**400 - 1, 10**400, 99, "1.00e+400 of 1e+400 (99%)"),
        (Decimal("1e-999999"), Decimal("1e999999"), 0, "1e-999999 of 1e+999999 (0%)"),
    ],
    ids=lambda each: str(each)[:12],
)
def test_a_bar_is_whole_only_when_the_work_is(done, total, percent, text):
    assert bar_of({"done": done, "total": total, "file": "a"}) == (percent, text, {"file": "a"})


@pytest.mark.parametrize("odd", [-1, True, "3", None, [1], float("nan"), float("inf"), Decimal("NaN")])
def test_only_amounts_make_a_bar(odd):
    values = odd, {"done": odd, "total": 5}, {"done": 1, "total": odd}, {"done": 0, "total": 0}, {"done": 1}
    assert not any(map(bar_of, values))


def test_show_has_the_saved_progress(engine, cli):
    saved = {
        "bar": {"done": 450, "total": 1000, "file": "a\x1b[2J\x9b\n"},
        "empty": {"done": 0, "total": 0},
        "long": "x" * 5_000,
        "zero": 0,
    }
    backing_off(engine, *saved, saves=lambda ctx: saved[ctx.instance_id])
    assert (
        "  progress [#########-----------] 450 of 1,000 (45%)\n"
        '           {"file": "a\\u001b[2J\\x9b\\n"}\n'
        "           saved at 2030-01-01 00:00:00 UTC\n"
    ) in cli("show", "bar")
    assert '  progress {"done": 0, "total": 0}\n' in cli("show", "empty")
    assert "... (4,002 more characters in --json)" in cli("show", "long")
    assert "  progress 0\n" in cli("show", "zero")
    for id, value in saved.items():
        assert json.loads(cli("show", id, "--json"))["next_actions"]["progress"]["value"] == value


def test_the_table_and_the_diagram_show_what_the_definition_declares(engine, cli):
    tenant = "=input.shop + ': \"x\"'"
    register(engine, {"work": EXTERNAL | {"next": "done"}}, tenant=tenant, priority=2)
    assert f"tenant: {tenant}\npriority: 2\n" in cli("table", "p") and "external" in cli("table", "p")
    _, title, drawn = cli("diagram", "p").split("---\n")
    assert yaml.safe_load(title) == {"title": f"tenant: {tenant}, priority: 2"}
    assert drawn.startswith("stateDiagram-v2") and "run resize, external" in drawn


@pytest.mark.parametrize(
    ("calendar", "shown"),
    [
        ({"timezone": "Europe/Berlin"}, "mon-fri (Europe/Berlin)"),
        ({"days": "sat-sun", "hours": "9-12, 13-17"}, "sat, sun 09:00-12:00, 13:00-17:00 (UTC)"),
        ({"holidays": ["DE", "2030-12-24"]}, "mon-fri (UTC), except the holidays of DE and 1 listed date"),
    ],
)
def test_the_table_shows_a_calendar_that_is_not_the_usual_one(engine, cli, calendar, shown):
    register(engine, {"wait": {"on": {"go": "done"}}}, calendar=calendar)
    assert f"calendar: {shown}\n" in cli("table", "p")


def test_an_undo_or_a_lookup_is_marked_if_it_runs_elsewhere_than_its_step(engine, cli):
    own = {"run": "own", "lookup": {"run": "find", "external": True}, "undo": "own", "next": "work"}
    other = EXTERNAL | {"lookup": "find", "undo": {"run": "own", "external": False}, "next": "done"}
    register(engine, {"first": own, "work": other}, {"own": lambda: None})
    drawn = cli("diagram", "p")
    assert "run own, lookup find (external), undo own\n" in drawn.replace("#40;", "(").replace("#41;", ")")
    assert "external, lookup find, undo own (in Python)" in drawn.replace("#40;", "(").replace("#41;", ")")


@pytest.mark.parametrize(
    "work",
    [EXTERNAL, EXTERNAL | {"pool": "gateway"}, {"for_each": [1, 2], "do": EXTERNAL}],
    ids=["plain", "in a pool", "in branches"],
)
def test_an_external_step_is_not_answered_with_a_python_worker(engine, cli, tmp_path, work):
    register(engine, {"work": work | {"next": "done"}}, pools={"gateway": GATEWAY} if "pool" in work else {})
    (rows := tmp_path / "rows.jsonl").write_text('{"id": "row"}')
    for printed in cli("start", "p"), cli("run", "p"), cli("start", "p", "--each", str(rows)):
        assert SERVE in printed and "fsm serve" in printed and "fsm worker " not in printed
    assert ("It waits for an external worker" in cli("start", "p")) == ("run" in work)
    left = [line for line in cli("worker", "--until-idle").splitlines() if line.startswith("left ")]
    assert left and all("waiting for an external worker to claim resize" in line for line in left)


def test_a_tree_with_both_kinds_of_step_needs_both(engine, cli):
    both = {"parallel": {"here": {"run": "work"}, "there": EXTERNAL}, "next": "done"}
    register(engine, {"both": both}, {"work": Script()})
    started = cli("start", "p", "--id", "i")
    assert SERVE in started and "fsm worker --until-idle" in started
    assert "fsm worker" not in cli("run", "p", "--id", "i")
