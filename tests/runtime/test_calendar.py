"""A definition's calendar reaches all its expressions, and a host that lacks its holidays does no harm."""

import sys
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from fsm_engine import DefinitionError, FsmError, admin
from fsm_engine.definition import public_holidays
from fsm_engine.testing import run_for
from fsm_engine.web import create_app
from tests.support.monitor import client_of
from tests.support.processes import DONE, Script, register

# The clock starts on New Year's Day, a Tuesday. With no calendar, each of these would be a day earlier.
OFFICE = {"timezone": "Europe/Berlin", "hours": "09:00-17:00", "holidays": "DE-BY"}
NEXT_DAY = "add_workdays(now, 0)"
DUE = {"after": {"at": "=add_work_hours(now, 1)", "to": "done"}}


@contextmanager
def without_the_package():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "holidays", None)
        public_holidays.region_of.cache_clear()
        yield


def test_timers_variables_ranks_arguments_and_branches(engine):
    day, work = f"={NEXT_DAY}.day", Script()
    branch = {"initial": "x", "states": {"x": {"end": "completed", "output": day}}}
    states = {
        "a": {"parallel": {"b": branch}, "next": "c"},
        "c": {"run": "work", "idempotency_key": f"str({NEXT_DAY})", "next": "wait"},
        "wait": DUE,
    }
    register(engine, states, {"work": work}, calendar=OFFICE, vars={"day": day}, tenant=day, priority=day)
    id = engine.start("p").id
    run_for(engine, "2d")

    done = engine.get(id)
    assert (done.vars, done.tenant, done.priority, done.steps["a"]) == ({"day": 2}, "2", 2, {"b": 2})
    assert work.calls[0].idempotency_key == "2030-01-02T01:00:00+01:00"
    assert (done.state, done.updated_at) == ("done", datetime(2030, 1, 2, 9, tzinfo=UTC))


def test_a_schedule_and_a_deadline(engine):
    schedule = {"cron": "0 1 1 1 *", "input": {"due": "=add_work_hours(now, 1)"}}
    deadline = "=input.due - add_work_hours(now, 0)"
    register(engine, {"a": {"on": {"go": "done"}}}, calendar=OFFICE, schedule=schedule, deadline=deadline)
    run_for(engine, "3h")

    [only] = engine.instances()
    assert only.input == {"due": datetime(2030, 1, 2, 9, tzinfo=UTC)}
    assert (only.status, only.updated_at) == ("cancelled", datetime(2030, 1, 1, 2, tzinfo=UTC))


def test_an_event_finds_the_branch_whose_guard_counts_working_days(engine):
    row = {"when": "add_workdays(event.data.on, 0).day == item", "to": "done"}
    branch = {"initial": "x", "states": {"x": {"on": {"go": row}}, "done": {**DONE, "output": "=item"}}}
    register(engine, {"a": {"for_each": [1, 2], "do": branch, "join": "any", "next": "done"}}, calendar=OFFICE)
    id = engine.start("p").id
    engine.fire(id, "go", {"on": "2030-01-01"})
    run_for(engine, "1s")
    assert engine.get(id).steps == {"a": [None, 2]}


def test_a_host_without_the_package_reads_all_and_refuses_to_count(engine, make_engine):
    states = {"a": {"on": {"go": "b", "note": {"set": {"noted": True}}}}, "b": DUE}
    register(engine, states, calendar=OFFICE)
    id = engine.start("p").id

    with without_the_package():
        bare = make_engine()
        version = bare.fire(id, "note").version
        assert bare.verify() == [] and bare.next_actions(id).actions
        with pytest.raises(DefinitionError, match=r"calendar.holidays: .*fsm-engine\[holidays\]"):
            register(bare, states, calendar=OFFICE)
        with pytest.raises(FsmError, match=r"^the holidays of 'DE-BY' need .*fsm-engine\[holidays\]"):
            bare.fire(id, "go")
        with client_of(create_app(bare)) as client:
            assert [client.get(path).status_code for path in ("/processes/p", f"/instances/{id}")] == [200, 200]
            refused = client.post(f"/api/v1/instances/{id}/fire", json={"event": "go"})
            assert refused.is_server_error and "fsm-engine[holidays]" in refused.text

    assert engine.fire(id, "go", expected_version=version).state == "b"


def test_a_worker_without_the_package_keeps_the_result_and_leaves_the_rest(engine, make_engine, caplog):
    work, states = Script(), {"a": {"run": "work", "next": "b"}, "b": DUE}
    register(engine, states, {"work": work}, calendar=OFFICE)
    id = engine.start("p").id

    with without_the_package():
        bare = make_engine()
        register(bare, {"a": {"run": "work", "next": "done"}}, {"work": work})
        [warned] = admin.processes.stranded_by_own_code(bare)
        assert "revision 1 of 'p': the holidays of 'DE-BY' need" in warned.message and id in warned.message
        bare.run_until_idle()
    assert admin.processes.stranded_by_own_code(engine) == []
    assert engine.get(id).error is None and "a" in engine.get(id).steps
    assert "is left to other workers: the holidays of 'DE-BY'" in caplog.text and "a bug" not in caplog.text

    run_for(engine, "2d")
    assert (len(work.calls), engine.get(id).updated_at) == (1, datetime(2030, 1, 2, 9, tzinfo=UTC))
