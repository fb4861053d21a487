"""Whose attempt is the next probe of an open breaker."""

import pytest

from fsm_engine import admin
from fsm_engine.clock import SECOND
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Script

POOLS = {"api": {"breaker": {"failures": 2, "probe": "30s"}}}


def define(engine, name, work=None, top=(), **options):
    """Without `work` its step is external."""
    states = {"a": {"run": "work", "pool": "api", "external": not work, "next": "done", **options}, "done": DONE}
    definition = {"name": name, "initial": "a", "states": states, "pools": POOLS, **dict(top)}
    engine.register(definition, {"work": work} if work else {})


def take(engine, *steps, limit=100):
    return admin.work.claim(engine, frozenset(steps), limit, 30 * SECOND, "node")


def fail(engine, items):
    for item in items:
        admin.work.fail(engine, item.token, "Down", "", False, None)


def breaker(engine):
    return engine.stats().pools[0].breaker


@pytest.mark.parametrize(
    ("process", "input"),
    [("p", {"shop": "sound"}), ("p", {"shop": "broken", "priority": 9}), ("q", {"shop": "broken"})],
    ids=["tenant", "priority", "process"],
)
def test_a_backlog_that_fails_for_its_own_reasons_does_not_keep_the_breaker_open(engine, process, input):
    def work(ctx):
        assert ctx.instance_id == "sound"

    for name in "p", "q":
        define(engine, name, work, {"tenant": "=input.shop", "priority": "=get(input, 'priority', 5)"})
    engine.start_many("p", [{"shop": "broken"}] * 100)
    run_for(engine, "2m")
    assert breaker(engine) == "open"
    engine.start(process, input, id="sound")
    run_for(engine, "31s")
    assert engine.get("sound").status == "completed"


def test_a_step_that_backs_off_for_hours_keeps_no_at_most_once_step_out(engine):
    define(engine, "sync", Script(ConnectionError()), retry={"delay": "6h"})
    define(engine, "pay", Script(), delivery="at_most_once")
    engine.start_many("sync", [{}] * 2)
    engine.run_until_idle()
    assert breaker(engine) == "open"
    engine.start_many("pay", [{}] * 5)
    run_for(engine, "40s")
    assert engine.instances(status="completed").count() == 5


def test_a_step_of_another_worker_goes_first_but_not_for_ever_if_nobody_takes_it(engine):
    define(engine, "sync")
    define(engine, "pay", pay := Script(), delivery="at_most_once")
    engine.start_many("sync", [{}] * 2)
    fail(engine, take(engine, "work"))
    engine.start("pay")
    run_for(engine, "89s")
    assert pay.count == 0
    run_for(engine, "2s")
    assert pay.count == 1


def test_workers_of_two_kinds_take_turns(engine, clock):
    for name in "p", "q":
        define(engine, name)
        engine.start(name)
    fail(engine, take(engine, "work"))
    probes = []
    for _ in range(4):
        clock.advance(30)
        fail(engine, items := take(engine, "p/work") + take(engine, "q/work"))
        probes += [item.process for item in items]
    assert probes == ["p", "q", "p", "q"]


def test_the_last_lookup_of_an_at_most_once_step_goes_before_another_such_step(engine, clock):
    define(engine, "pay", delivery="at_most_once", lookup="find")
    engine.start_many("pay", [{}] * 5)
    fail(engine, take(engine, "work", limit=2))
    clock.advance(31)
    assert [item.kind for item in take(engine, "work", "find")] == ["lookup"]


def test_so_does_a_step_that_was_lost_twice_and_those_losses_open_the_breaker(engine, clock):
    define(engine, "sync")
    define(engine, "pay", delivery="at_most_once")
    engine.start_many("sync", [{}] * 2)
    for stage in "closed", "open":
        assert len(take(engine, "work")) == 2
        clock.advance(31)
        assert (take(engine, "work"), breaker(engine)) == ([], stage)
        clock.advance(5)
    engine.start("pay")
    clock.advance(30)
    assert [item.process for item in take(engine, "work")] == ["sync"]


def test_external_calls_that_hang_for_hours_put_no_instance_in_error(engine, clock):
    define(engine, "p")
    engine.start_many("p", [{}] * 2)
    for _ in range(60):
        take(engine, "work")
        clock.advance("5m")
    assert (engine.instances(status="error").count(), breaker(engine)) == (0, "open")


def test_after_a_lookup_that_finds_nothing_the_step_is_the_probe(engine, clock):
    define(engine, "pay", lookup="find")
    engine.start_many("pay", [{}] * 30)
    fail(engine, take(engine, "work"))
    clock.advance(31)
    [lookup] = take(engine, "work", "find")
    admin.work.complete(engine, lookup.token, None)
    fail(engine, runs := take(engine, "work", "find"))
    assert [(each.kind, each.instance_id) for each in runs] == [("run", lookup.instance_id)]
    assert take(engine, "work", "find") == []
