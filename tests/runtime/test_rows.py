"""Choosing rows, assigning variables, and ending."""

from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from fsm_engine import InvalidTransition
from tests.support.processes import Script, launch, run, triggers, where


def test_the_log_has_one_record_for_each_version(engine):
    states = {
        "a": {"run": "work", "next": {"to": "b", "set": {"n": "=steps.a + 1"}}},
        "b": {"run": "work", "on": {"go": "done"}},
    }
    run(engine, states, {"work": Script(1, 2)})
    finished = engine.fire("i", "go", {"why": "fine"}, actor="clerk", note="checked")
    history = engine.history("i")
    assert [(r.version, r.trigger, r.from_state, r.to_state, r.from_status, r.to_status) for r in history] == [
        (1, "start", None, "a", None, "started"),
        (2, "begin", "a", "a", "started", "running"),
        (3, "next", "a", "b", "running", "running"),
        (4, "checkpoint", "b", "b", "running", "paused"),
        (5, "event", "b", "done", "paused", "completed"),
    ]
    assert history[2].detail["set"] == {"n": 2}
    assert history[4].detail == {"event": {"name": "go", "data": {"why": "fine"}, "actor": "clerk"}}
    assert (history[4].actor, history[4].note, finished.version) == ("clerk", "checked", 5)


def test_every_value_is_computed_before_any_is_assigned(engine):
    row = {"to": "done", "set": {"a": "=vars.b", "b": "=vars.a", "text": "==a"}, "append": {"seen": "=vars.a"}}
    finished = launch(engine, {"swap": {"next": row}}, vars={"a": 1, "b": 2})
    assert finished.vars == {"a": 2, "b": 1, "text": "=a", "seen": [1]}


def test_own_rows_come_before_shared_ones(engine):
    states = {"a": {"on": {"go": {"when": "event.data.own", "to": "b"}}}, "b": None, "c": {}}
    launch(
        engine, states, on={"go": [{"from": "a", "to": "c"}, {"to": "done"}], "stop": {"from": "c", "to": "done"}}
    )
    engine.start("p", id="j")
    assert engine.allowed_events("i") == ["go"]
    assert engine.fire("i", "go", {"own": True}).state == "b"
    assert engine.fire("j", "go", {"own": False}).state == "c"
    assert engine.allowed_events("j") == ["go", "stop"]
    assert engine.fire("i", "go").state == "done"
    assert engine.allowed_events("i") == []


def test_names_that_the_library_would_take_for_wildcards(engine):
    launch(engine, {"*": {"on": {"state": "="}}, "=": {"on": {"é *": "done"}}})
    assert engine.fire("i", "state").state == "="
    with pytest.raises(InvalidTransition):
        engine.fire("i", "state")
    assert engine.fire("i", "e\u0301 *").status == "completed"


@pytest.mark.parametrize(
    ("after_work", "error"),
    [
        ({"next": {"when": "steps.work > 5", "to": "done"}}, "NoTransition"),
        ({"next": {"when": "input.absent", "to": "done"}}, "ExpressionError"),
        ({"next": {"to": "done", "set": {"n": "=1 / 0"}}}, "ExpressionError"),
        ({"next": {"to": "done", "append": {"n": 1}}}, "ExpressionError"),
    ],
)
def test_a_failing_row_keeps_the_checkpoint(engine, after_work, error):
    work = Script(1)
    failed = run(engine, {"work": {"run": "work", **after_work}}, {"work": work}, vars={"n": 0})
    assert (where(engine), failed.error.type, failed.steps, failed.vars) == (
        "error work",
        error,
        {"work": 1},
        {"n": 0},
    )
    with pytest.raises(InvalidTransition, match="no step has failed"):
        engine.resume("i", result=9)
    assert engine.resume("i").error.type == error
    engine.run_until_idle()
    assert work.count == 1


def test_a_requirement_must_hold_for_the_instance_to_end(engine, clock):
    end = {"end": "completed", "require": ["true", "now > started_at"], "output": "=instance_id"}
    failed = launch(engine, {"a": {"next": "done"}, "done": end})
    assert (failed.status, failed.error.type, failed.output) == ("error", "RequirementNotMet", None)
    assert "now > started_at" in failed.error.message
    clock.advance(1)
    finished = engine.resume("i")
    assert (finished.status, finished.output, finished.error) == ("completed", "i", None)


@pytest.mark.parametrize("top", [{"vars": {"n": "=input.absent"}}, {"deadline": "=input.absent"}])
def test_a_failing_starting_value_puts_the_instance_in_error(engine, top):
    assert launch(engine, {"a": {"next": "done"}}, **top).error.type == "ExpressionError"
    assert engine.cancel("i").status == "cancelled"


@pytest.mark.parametrize(("rounds", "expected"), [(999, "completed done"), (5000, "error spin")])
def test_a_loop_with_no_step_or_wait_is_stopped(engine, rounds, expected):
    rows = [{"when": "vars.n < input.rounds", "to": "spin", "set": {"n": "=vars.n + 1"}}, "done"]
    started = launch(engine, {"spin": {"next": rows}}, given={"rounds": rounds}, vars={"n": 0})
    assert where(engine) == expected
    assert started.version < 1010
    assert started.error is None or started.error.type == "TransitionLoop"


def test_a_step_sees_the_same_values_with_or_without_a_restart(engine, make_engine):
    value = {
        "z": Decimal("1.10"),
        "a": [1, 1.0, True, None, 10**30, "nul\0 é 😀"],
        "$date": date(2030, 1, 2),
        "when": datetime(2030, 1, 2, 3, tzinfo=UTC),
        "long": timedelta(days=1, microseconds=1),
    }
    look = Script(lambda ctx: repr([ctx.input, ctx.vars["v"], ctx.steps["make"], ctx.args["v"]]))
    seeing = {"run": "look", "args": {"v": "=steps.make"}}
    states = {
        "make": {"run": "make", "next": {"to": "before", "set": {"v": "=input"}}},
        "before": {**seeing, "on": {"go": "after"}},
        "after": {**seeing, "next": "done"},
    }
    steps = {"make": Script(value), "look": look}
    run(engine, states, steps, value)
    restarted = make_engine()
    restarted.register(engine.definition("p"), steps)
    restarted.fire("i", "go")
    restarted.run_until_idle()
    assert restarted.get("i").steps["before"] == restarted.get("i").steps["after"] == repr([value] * 4)


def test_a_step_cannot_change_what_is_stored(engine):
    def meddle(ctx):
        for values in (ctx.input["list"], ctx.vars["list"], ctx.args["items"], ctx.steps.get("a", [])):
            values.append("meddled")
        return [1]

    work = {"run": "work", "args": {"items": "=input.list"}}
    end = {"end": "completed", "output": ["=input.list", "=vars.list", "=steps.a"]}
    states = {"a": {**work, "next": "b"}, "b": {**work, "next": "done"}, "done": end}
    assert run(engine, states, {"work": Script(meddle)}, {"list": [1]}, vars={"list": [1]}).output == [[1]] * 3
    assert [checkpoint.args for checkpoint in engine.checkpoints("i")] == [{"items": [1]}] * 2


def test_each_round_of_a_loop_is_a_visit_with_its_own_key(engine):
    work = Script(lambda ctx: ctx.steps.get("work", 0) + 1)
    states = {"work": {"run": "work", "next": [{"when": "steps.work < 250", "to": "work"}, "done"]}}
    assert run(engine, states, {"work": work}).steps == {"work": 250}
    assert [(each.visit, each.result) for each in engine.checkpoints("i")] == [(n, n) for n in range(1, 251)]
    assert len(set(work.keys)) == 250
    assert triggers(engine).count("next") == 250


def test_the_count_of_a_loop_carries_over_from_commit_to_commit(engine):
    rows = [{"when": "true", "to": "spin"}, "done"]
    failed = launch(engine, {"spin": {"next": rows}}, given={"ballast": "x" * 100_000})
    assert (failed.error.type, failed.version) == ("TransitionLoop", 1003)
