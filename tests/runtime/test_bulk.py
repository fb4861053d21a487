"""Filters, and commands on all that match."""

from datetime import date, timedelta

import pytest

from fsm_engine import InvalidInput
from fsm_engine.testing import run_for
from tests.support.processes import Declined, Script, register, triggers, where

WORK = {"work": {"run": "work", "next": "wait"}, "wait": {"on": {"go": "done"}}}


def ids(selection):
    found = [each.id for each in selection]
    assert (selection.count(), bool(selection)) == (len(found), bool(found))
    return found


@pytest.fixture
def work(engine):
    work = Script(Declined())
    register(engine, WORK, {"work": work})
    return work


def test_every_filter(engine, clock, work):
    engine.start("p", id="failed", labels={"shop": "north", "tier": "gold"})
    engine.run_until_idle()
    clock.advance("2d")
    register(engine, WORK, {"work": Script()}, description="changed")
    engine.start("p", id="waits", labels={"shop": "north"})
    engine.start("p", id="held", labels={"shop": "south"})
    engine.run_until_idle()
    clock.advance("1h")
    engine.pause("held")
    engine.start("p", id="new")
    for filters, expected in [
        ({"reason": "operator"}, ["held"]),
        ({"error": "Declined"}, ["failed"]),
        ({"labels": {"shop": "north"}}, ["failed", "waits"]),
        ({"labels": {"shop": "north", "tier": "gold"}}, ["failed"]),
        ({"labels": {"shop": "gold"}}, []),
        ({"revision": 1}, ["failed"]),
        ({"older_than": "1h"}, ["failed", "waits", "held"]),
        ({"older_than": "1d"}, ["failed"]),
        ({"since": "30m"}, ["new"]),
        ({"since": "2 hours ago", "until": clock.now()}, ["waits", "held"]),
        ({"until": "2030-01-02"}, ["failed"]),
        ({"since": date(2030, 1, 3), "status": "paused", "limit": 1}, ["waits"]),
    ]:
        assert ids(engine.instances(**filters)) == expected, filters


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"reason": "wait"}, "did you mean 'waiting'"),
        ({"alert": "stuck"}, "unknown alert 'stuck'; use one of: paused, error"),
        ({"since": "01/02/2030"}, "day or month first"),
        ({"since": "20300102"}, "could be a date or a duration"),
        ({"until": "2030-13-01"}, "until takes a date"),
        ({"older_than": "a while"}, "older_than"),
        ({"revision": "1"}, "revision must be a whole number"),
    ],
)
def test_a_bad_filter_is_refused_with_its_cause(engine, filters, message):
    with pytest.raises(InvalidInput, match=message):
        engine.instances(**filters)


def test_groups_count_by_error_and_state(engine, clock, work):
    work.script = [Declined(), Declined(), type("Frozen", (Declined,), {})(), None]
    for _ in range(4):
        engine.start("p")
        engine.run_until_idle()
    groups = engine.instances(status="error").groups()
    assert [(each.state, each.error, each.count, each.since) for each in groups] == [
        ("work", "Declined", 2, clock.now()),
        ("work", "Frozen", 1, clock.now()),
    ]


def test_a_bulk_resume_runs_each_failed_step_once_at_the_rate_asked(engine, clock, work):
    engine.start_many("p", [{}] * 250)
    engine.run_until_idle()
    called, began = [], clock.now()
    work.script = [lambda ctx: called.append((ctx.instance_id, clock.now() - began))]
    result = engine.instances(status="error").resume(rate="10/s", actor="on call", note="the bank is back")
    assert (result.matched, result.changed, result.skipped, clock.now()) == (250, 250, {}, began)
    run_for(engine, "1m")
    assert called == [(id, timedelta(seconds=n / 10)) for n, id in enumerate(ids(engine.instances(state="wait")))]
    assert {record.note for record in engine.audit(actor="on call", trigger="resume")} == {"the bank is back"}
    assert engine.audit(actor="on call").count() == len(called) == 250


def test_what_is_skipped_is_listed_with_its_reason_and_a_dry_run_changes_nothing(engine):
    work = Script(lambda ctx: (_ for _ in ()).throw(OSError() if ctx.instance_id == "doubt" else Declined()))
    register(engine, {**WORK, "work": {**WORK["work"], "delivery": "at_most_once"}}, {"work": work})
    engine.start_many("p", [{}] * 2, ids=["doubt", "plain"])
    engine.run_until_idle()
    engine.start("p", id="new")
    before = list(engine.instances())
    rehearsal = engine.instances().resume(dry_run=True)
    assert list(engine.instances()) == before
    assert engine.instances().resume() == rehearsal
    assert (rehearsal.matched, rehearsal.changed, list(rehearsal.skipped)) == (3, 1, ["doubt", "new"])
    assert "may have happened" in rehearsal.skipped["doubt"]
    assert (where(engine, "doubt"), where(engine, "plain")) == ("error work", "running/ready work")


def test_a_bulk_command_is_safe_to_interrupt_and_repeat(engine, work):
    started = engine.start_many("p", [{}] * 450)

    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        engine.instances().pause(progress=interrupt)
    assert engine.instances(reason="operator").count() == 200
    counts = []
    result = engine.instances().pause(progress=lambda done: (counts.append(done), engine.start("p")))
    assert (result.changed, set(result.skipped.values()), counts) == (250, {"it is already held"}, [200, 400, 450])
    assert {triggers(engine, each.id) for each in started[::50]} == {"start pause"}


def test_a_bulk_cancel_undoes_and_keeps_to_its_limit(engine):
    undo = Script()
    register(engine, {**WORK, "work": {**WORK["work"], "undo": "undo"}}, {"work": Script(), "undo": undo})
    engine.start_many("p", [{}] * 5)
    engine.run_until_idle()
    assert engine.instances(status="paused", limit=2).cancel().changed == 2
    assert engine.instances(status="paused", limit=1).cancel(undo=False).changed == 1
    engine.run_until_idle()
    assert (engine.instances(status="cancelled").count(), undo.count) == (3, 2)


@pytest.mark.parametrize("rate", ["fast", "0/s", "-1/s", "10/fortnight", "nan/s", "inf/s", "1/w"])
def test_a_bad_rate_is_refused(engine, rate):
    with pytest.raises(InvalidInput, match="is not a rate"):
        engine.instances().resume(rate=rate)
