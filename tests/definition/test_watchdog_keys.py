"""`watchdog`, `alert_after` and `keep_for`."""

import re
from datetime import timedelta
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator

from fsm_engine.definition.schema import Watchdog, json_schema
from tests.support.processes import run

TABLE = "name: p\ninitial: a\nstates:\n  a: {on: {go: z}, %s}\n  z: {end: completed, %s}\n%s"


def table(waiting="", end="", top=""):
    return TABLE % (waiting, end, top)


def test_thresholds_are_durations_or_never(load):
    definition = load(table("alert_after: Never", top="watchdog: {error: 0s, paused: never}\nkeep_for: 1w"))
    assert (definition.watchdog.error, definition.watchdog.paused) == (timedelta(), "never")
    assert definition.watchdog.retrying == timedelta(hours=1)
    assert (definition.states["a"].alert_after, definition.keep_for) == ("never", timedelta(days=7))


def test_the_documented_defaults_are_the_real_ones(load):
    page = (Path(__file__).parents[2] / "docs/reference/definitions.md").read_text("utf-8")
    documented = dict(re.findall(r"^\| `(\w+)` \| `(\w+)` \|", page.partition("## Alerts and")[2], re.MULTILINE))
    definition = load(table())
    assert documented.keys() == Watchdog.model_fields.keys()
    spelt_out = ", ".join(f"{key}: {value}" for key, value in documented.items())
    assert dict(load(table(top=f"watchdog: {{{spelt_out}}}")).watchdog) == dict(definition.watchdog)
    assert (definition.states["a"].alert_after, definition.keep_for) == (None, None)


@pytest.mark.parametrize(
    ("text", "path", "message"),
    [
        (table(top="watchdog: {pasued: 1h}"), "watchdog.pasued", "did you mean 'paused'?"),
        (table(top="watchdog: {error: soon}"), "watchdog.error", "duration"),
        (table(top="watchdog: {error: false}"), "watchdog.error", "duration"),
        (table(top="watchdog: {surge: 0}"), "watchdog.surge", "a whole number from 1, or 'never'"),
        (table(top="watchdog: {surge: 5m}"), "watchdog.surge", "a whole number from 1, or 'never'"),
        (table(top="watchdog: never"), "watchdog", "should be a mapping"),
        (table(top="keep_for: 6 months"), "keep_for", "month"),
        (table("alert_after: -1"), "states.a.alert_after", "duration"),
        (table(end="alert_after: 1h"), "states.z.alert_after", "nothing waits in the end state"),
    ],
)
def test_a_bad_value_is_one_error(examine_text, text, path, message):
    [problem] = examine_text(text).problems
    assert (problem.severity, problem.path) == ("error", path)
    assert message in problem.message


@pytest.mark.parametrize(
    ("keys", "is_valid"),
    [
        ({"watchdog": {"paused": "never", "error": 0, "repeat": "1h"}, "keep_for": "30d"}, True),
        ({"states": {"a": {"alert_after": "never"}, "b": {"alert_after": 60}}}, True),
        ({"watchdog": {"surge": 3}}, True),
        ({"watchdog": {"surge": "never"}}, True),
        ({"watchdog": {"surge": 0}}, False),
        ({"watchdog": {"stuck": "1h"}}, False),
        ({"watchdog": {"error": False}}, False),
        ({"keep_for": ["30d"]}, False),
        ({"states": {"a": {"alert_after": {"delay": "1h"}}}}, False),
    ],
)
def test_the_json_schema_knows_them(keys, is_valid):
    data = {"name": "p", "initial": "a", "states": {}, **keys}
    assert Draft202012Validator(json_schema()).is_valid(data) is is_valid


def test_never_excuses_a_wait_but_not_an_operators_hold(engine, clock):
    run(engine, {"a": {"alert_after": "never", "on": {"go": "done"}}}, watchdog={"paused": "1h"})
    clock.advance("30d")
    assert engine.run_watchdog() == []
    engine.pause("i")
    clock.advance("59m")
    assert engine.run_watchdog() == []
    clock.advance("1m")
    assert [alert.kind for alert in engine.run_watchdog()] == ["paused"]
