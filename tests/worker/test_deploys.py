"""Old and new code side by side: what is in force follows the live workers."""

from typing import Literal

import pytest
from pydantic import BaseModel

from fsm_engine import admin
from fsm_engine.testing import run_for
from tests.effects.bank import eventually
from tests.support.processes import DONE, Script, register, where

AT_ONCE = {"only": DONE}
POOLED = {"a": {"run": "work", "pool": "api", "next": "done"}}


@pytest.fixture
def deploy(make_engine):
    """A program that has just started, and has not worked yet."""

    def start(states=AT_ONCE, steps=None, **top):
        register(engine := make_engine(), states, steps, **top)
        return engine

    return start


def crons(engine):
    return [each.cron for each in engine.stats().schedules]


def limits(engine):
    return [(each.concurrency, each.rate) for each in engine.stats().pools]


def ticks(engine):
    return [(each.labels["tick"][11:16], each.revision) for each in engine.instances()]


def test_an_old_worker_that_restarts_leaves_the_new_schedule_and_does_not_start_its_ticks(engine, deploy, clock):
    deploy().run_until_idle()
    new = deploy(schedule="* * * * *")
    clock.advance(50)
    new.run_until_idle()
    clock.advance(10)
    deploy().run_until_idle()
    assert (crons(engine), ticks(engine)) == (["* * * * *"], [])
    new.run_until_idle()
    assert ticks(engine) == [("00:01", 2)]


def test_a_line_that_stays_loses_no_tick_and_a_rollback_needs_no_command(engine, deploy, clock):
    old = deploy(schedule="@hourly")
    old.run_until_idle()
    clock.advance("61m")
    deploy(schedule=["@hourly", "@daily"]).run_until_idle()
    run_for(old, 29)
    assert crons(engine) == ["0 * * * *", "0 0 * * *"]
    run_for(old, "1h")
    assert (crons(engine), ticks(engine)) == (["0 * * * *"], [("01:00", 2), ("02:00", 1)])


def test_a_tick_that_falls_in_a_rollback_is_not_missed(engine, deploy, clock):
    top = {"schedule": {"cron": "@hourly", "missed": "skip"}}
    old, new = deploy(**top), deploy(**top, description="new")
    clock.advance("58m")
    new.worker(lease="5m").run(until_idle=True)
    run_for(old, "63m")
    assert ticks(engine) == [("01:00", 2), ("02:00", 1)]


def test_a_worker_that_keeps_running_sees_the_others_leave(engine, deploy, clock):
    old = deploy(schedule="* * * * *")
    deploy().run_until_idle()
    clock.advance(1)
    with old.worker(poll=0.01):
        eventually(lambda: admin.figures.overview(engine).worker_seen_at == clock.now(), "the old worker")
        assert crons(engine) == []
        clock.advance(30)
        eventually(lambda: crons(engine), "the rollback")
        clock.advance(30)
        assert next(engine.audit().follow()).actor == "schedule"


def test_with_nobody_live_a_schedule_keeps_its_place_whatever_is_registered(engine, deploy, clock):
    deploy()
    top = {"schedule": {"cron": "@hourly", "missed": "all"}}
    deploy(**top).run_until_idle()
    clock.advance("3h")
    deploy()
    deploy(schedule="@daily")
    engine.run_until_idle()
    assert (crons(engine), ticks(engine)) == (["0 * * * *"], [])
    deploy(**top).run_until_idle()
    assert len(ticks(engine)) == 3


@pytest.mark.parametrize(("old_alone_for", "made_up"), [("1m", 3), ("2h", 0)])
def test_after_an_outage_the_old_workers_may_come_back_first(engine, deploy, clock, old_alone_for, made_up):
    old, new = deploy(), deploy(schedule={"cron": "@hourly", "missed": "all"})
    new.run_until_idle()
    clock.advance("3h")
    run_for(old, old_alone_for)
    assert crons(engine) == []
    new.run_until_idle()
    assert (crons(engine), len(ticks(engine))) == (["0 * * * *"], made_up)


def test_a_line_that_a_new_revision_drops_owes_nothing_when_it_returns(engine):
    for top, duration in ({"schedule": "* * * * *"}, 0), ({}, "10m"), ({"schedule": "* * * * *"}, 30):
        register(engine, AT_ONCE, **top)
        run_for(engine, duration)
    assert (crons(engine), ticks(engine)) == (["* * * * *"], [])


def test_a_pool_takes_the_strictest_limits_of_the_live_workers(engine, deploy, clock):
    def work(**pool):
        deploy(POOLED, {"work": Script()}, pools={"api": pool}).run_until_idle()

    work(concurrency=10, rate="1/s")
    clock.advance(20)
    work(concurrency=2, rate="100/min")
    assert limits(engine) == [(2, "1/s")]
    clock.advance(10)
    work(concurrency=50)
    assert limits(engine) == [(2, "100/m")]
    clock.advance("1h")
    deploy(POOLED, {"work": Script()}, pools={"api": {"concurrency": 1}})
    engine.run_until_idle()
    assert limits(engine) == [(2, "100/m")]
    work(concurrency=50)
    assert limits(engine) == [(50, None)]


def test_an_engine_with_no_definitions_starts_on_the_revision_that_workers_last_ran(engine, deploy, clock):
    old = deploy(description="old")
    new = deploy(description="new")
    assert engine.start("p").revision == 2
    for each in new, old:
        each.run_until_idle()
    deploy(description="never deployed")
    clock.advance("1h")
    assert (engine.start("p").revision, engine.definition("p").description) == (2, "new")
    old.run_until_idle()
    assert engine.start("p").revision == 1


def charging(state, **args):
    return {"a": {"run": "work", "args": args, "next": "done", **state}}


def test_a_call_that_does_not_fit_is_left_to_a_worker_whose_function_does(engine, deploy, caplog):
    old = deploy(charging({}, amount=1), {"work": lambda amount: "old"})
    new = deploy(charging({}, amount=1, memo="x"), {"work": lambda amount, memo=None: memo})
    new.start_many("p", [{}] * 60, ids=["i", *map(str, range(59))])
    old.start("p", id="behind")
    run_for(old, "10m")
    assert (where(engine), engine.get("i").version, where(engine, "behind")) == ("started a", 1, "completed done")
    assert caplog.text.count("has no parameter 'memo'") == 1
    alert = engine.run_watchdog()[0]
    assert (alert.kind, alert.message) == (
        "unclaimed",
        "no worker has taken the step work, with the arguments amount, memo",
    )
    new.run_until_idle()
    assert engine.get("i").steps == {"a": "x"}


def test_nor_does_it_go_straight_on_to_such_a_call(engine, deploy):
    first = {"first": {"run": "first", "next": "a"}}
    old = deploy(first | charging({}), {"first": Script(), "work": lambda: "old"})
    new = deploy(first | charging({}, memo="x"), {"first": Script(), "work": lambda memo: memo})
    new.start("p", id="i")
    old.run_until_idle()
    assert where(engine) == "running/ready a"
    new.run_until_idle()
    assert engine.get("i").steps["a"] == "x"


@pytest.mark.parametrize("key", ["undo", "lookup"])
def test_an_undo_or_a_lookup_that_needs_more_is_left_too(engine, deploy, key):
    old = deploy(
        charging({key: "other", "next": "no"}) | {"no": {"end": "cancelled"}},
        dict.fromkeys(["work", "other"], Script()),
    )
    new = deploy(
        charging({key: "other", "next": "no"}, memo="x") | {"no": {"end": "cancelled"}},
        {"work": Script(), "other": lambda memo: None},
    )
    old.start("p", id="i")
    new.run_until_idle()
    assert where(engine) == {"undo": "running/undoing no", "lookup": "started a"}[key]
    old.run_until_idle()
    assert engine.get("i").status == "cancelled"


def test_it_is_the_stored_arguments_that_must_fit_after_a_change_of_revision(engine, deploy):
    old = deploy(charging({}), {"work": lambda: "old"})
    new = deploy(charging({}, memo="x"), {"work": Script(OSError(), "new")})
    new.start("p", id="i")
    new.run_until_idle()
    assert old.instances().change_revision(1).changed == 1
    run_for(old, "1m")
    assert engine.get("i").status == "running"
    new.run_until_idle()
    assert engine.get("i").steps == {"a": "new"}


def test_an_undo_is_left_to_the_code_that_reads_its_new_argument(engine, deploy):
    refunds, undone = [], {"undo": "refund", "next": "no"}
    old = deploy(
        charging(undone, amount=5) | {"no": {"end": "cancelled"}},
        {"work": Script(), "refund": lambda amount: refunds.append("EUR")},
    )
    new = deploy(
        charging(undone, amount=5, currency="=input.currency", memo="x") | {"no": {"end": "cancelled"}},
        {"work": Script(), "refund": lambda amount, currency="EUR": refunds.append(currency)},
    )
    new.start("p", {"currency": "JPY"}, id="i")
    run_for(old, "1m")
    assert (where(engine), refunds) == ("running/undoing no", [])
    run_for(new, "1m")
    assert (where(engine), refunds) == ("cancelled no", ["JPY"])


def test_and_a_step_to_the_code_whose_model_has_the_new_field(engine, deploy):
    class Old(BaseModel):
        amount: int

    class New(Old):
        dry_run: bool = False

    def old_work(orders: list[Old]):
        return "paid"

    def new_work(orders: list[New]):
        return orders[0].dry_run

    old = deploy(charging({}, orders="=[input]"), {"work": old_work})
    new = deploy(charging({}, orders="=[input]"), {"work": new_work}, description="has dry runs")
    new.start_many("p", [{"amount": 5, "dry_run": True}, {"amount": 5, "read by neither": 1}], ids=["i", "j"])
    for each in old, new:
        run_for(each, "1m")
    assert [engine.get(id).steps for id in "ij"] == [{"a": True}, {"a": "paid"}]


def test_a_type_that_only_newer_code_takes_is_left_to_it(engine, deploy):
    def old_work(method: Literal["card"]): ...

    def new_work(method: Literal["card", "bank"]):
        return method

    once = {"delivery": "at_most_once", "retry": {"attempts": 1, "within": 30}}
    old = deploy(charging(once, method="=input.method"), {"work": old_work})
    new = deploy(charging(once, method="=input.method"), {"work": new_work}, description="takes banks")
    new.start("p", {"method": "bank"}, id="i")
    old.start("p", {"method": "bank"}, id="plainly wrong")
    run_for(old, "1h")
    assert (engine.get("i").status, engine.get("plainly wrong").error.type) == ("running", "InvalidArguments")
    assert [(each.instance_id, each.kind) for each in engine.run_watchdog()] == [("i", "retrying")]
    run_for(new, "10m")
    assert engine.get("i").steps == {"a": "bank"}


def test_the_overview_knows_when_a_worker_was_last_seen(engine, clock):
    assert admin.figures.overview(engine).worker_seen_at is None
    engine.run_until_idle()
    seen_at = clock.now()
    clock.advance("1d")
    assert admin.figures.overview(engine).worker_seen_at == seen_at
