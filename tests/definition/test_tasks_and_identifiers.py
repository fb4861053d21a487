"""What `fsm check` says of tasks, `refuse`, identifiers and labels."""

import pytest

from fsm_engine.definition.diagram import mermaid, table_lines
from fsm_engine.definition.loading.loader import examine
from fsm_engine.definition.schema import digest
from fsm_engine.limits import DEFAULT_LIMITS
from tests.support.processes import DONE

ON = {"on": {"ok": "done"}}
BRANCH = {"initial": "b", "states": {"b": {"task": {}, "on": {"ok": "end"}}, "end": DONE}}


def findings(state, **top):
    return examine(
        {"name": "p", "initial": "a", "states": {"a": state, "done": DONE}, **top}, None, DEFAULT_LIMITS
    )


@pytest.mark.parametrize(
    ("state", "top", "problem"),
    [
        ({"task": {}, "after": {"delay": "1d", "to": "done"}}, {}, "states.a.task: a task decides the events"),
        ({"task": {}, **ON, "next": "done"}, {}, "states.a.task: nobody could decide it"),
        (
            {"task": {"approvals": {"okk": 2}}, **ON},
            {},
            "approvals.okk: 'a' has no event 'okk'; did you mean 'ok'?",
        ),
        ({"task": {"approvals": {"ok": 0}}, **ON}, {}, "approvals.ok: expected a whole number from 1"),
        ({"task": {"role": "x"}, **ON}, {}, "did you mean 'roles'?"),
        ({"task": {"roles": []}, **ON}, {}, "task.roles"),
        ({"task": {"roles": None}, **ON}, {}, "task.roles"),
        ({"task": {"due": "soon"}, **ON}, {}, "task.due"),
        ({"task": {"due": "add_workdays(now, 2)"}, **ON}, {}, "an expression starts with `=`"),
        ({"task": {"approvals": 2}, **ON}, {}, "as in `approvals: {approved: 2}`"),
        ({"task": {"roles": "car, med"}, **ON}, {}, "for several, write [car, med]"),
        ({"task": {"title": 'f"Pay {input.a}"'}, **ON}, {}, 'write `=f"Pay {input.a}"`'),
        (ON, {"identifiers": {"c": "two\nlines"}}, "not text with the character '\\n'"),
        ({"task": {"title": "=event.actor"}, **ON}, {}, "task.title: `event` exists only in the rows"),
        ({"task": {"exclude": ["=vars.nobody"]}, **ON}, {}, "nothing sets the variable 'nobody'"),
        ({"task": {"exclude": "input.who"}, **ON}, {}, "for its value, write `=input.who`"),
        ({"parallel": {"x": BRANCH}, "next": "done", **ON}, {}, "'a' has a row for 'ok' too, which comes before"),
        ({"on": {"ok": {"to": "done", "refuse": "No."}}}, {}, "a row that refuses changes nothing"),
        ({"on": {"no": {"refuse": "=input."}, "ok": "done"}}, {}, "on.no[0].refuse: `input.` does not parse"),
        ({**ON, "after": {"delay": "1d", "refuse": "No."}}, {}, "only a row of `on` can `refuse`"),
        (ON, {"identifiers": {"c": "input.customer"}}, "for its value, write `=input.customer`"),
        (ON, {"identifiers": {"c": "=steps.a.ref"}}, "the state 'a' runs no step"),
        (ON, {"identifiers": {"c": ["=input.a"]}}, "identifiers.c: it must be a number, or text"),
        (ON, {"labels": {"c": "=now"}}, "labels.c: `labels` cannot read `now`"),
        (ON, {"labels": {"c": "=input.emial"}, "input": {"email": "str"}}, "did you mean 'email'?"),
    ],
)
def test_a_mistake_is_named_with_its_place(state, top, problem):
    [found] = findings(state, **top).problems
    assert problem in str(found)


def test_a_task_may_read_its_own_result_and_an_identifier_one_that_comes_later():
    state = {
        "run": "ask",
        "task": {"roles": "=steps.a.role"},
        "on": {"ok": {"to": "done", "when": "event.actors"}},
    }

    assert findings(state, identifiers={"ref": "=steps.a.ref"}).problems == []


@pytest.mark.parametrize(("roles", "warnings"), [("=item", 0), ("credit", 1)])
def test_roles_that_tell_the_items_apart_need_no_guard(roles, warnings):
    branch = {**BRANCH, "states": {"b": {"task": {"roles": roles}, "on": {"ok": "end"}}, "end": DONE}}

    assert len(findings({"for_each": ["a"], "do": branch, "next": "done"}).problems) == warnings


def test_shorthands_make_the_same_revision_and_the_table_shows_them():
    rows = {"on": {"ok": [{"when": "input.x", "refuse": "Say why."}, "done"]}}
    tasks = [{"roles": roles, "approvals": {"ok": 2}, "due": due} for roles, due in (("a", "1d"), ([" a"], "24h"))]
    first, second = (findings({"task": each, **rows}).processes[0].definition for each in tasks)

    assert digest(first) == digest(second)
    line, *_ = table_lines(first)
    assert (line.work, line.changes) == ("task for a, ok needs 2, due 1d", "refuse: Say why.")
    assert "on ok if input.x is refused" in mermaid(first)
