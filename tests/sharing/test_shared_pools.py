"""A pool whose steps are run by several kinds of worker, each with its own functions."""

from collections import Counter

import pytest

from fsm_engine import admin
from fsm_engine.clock import SECOND
from tests.sharing.test_fairness import RANKED, Rounds, define
from tests.support.processes import DONE

POOL = {"concurrency": 2}


@pytest.fixture
def billing(engine):
    """A worker that has every place, and a backlog."""
    define(engine, "billing", pool=POOL, **RANKED)
    engine.start_many("billing", [{}] * 200)
    worker = Rounds(engine, slots=8)
    assert len(worker.next()) == 2
    return worker


def in_turns(workers, rounds):
    begun = Counter()
    for worker in workers * rounds:
        worker.hear_news()
        begun += worker.begun_in(1, "process")
    return begun


def external_refund(engine):
    states = {"a": {"run": "refund", "external": True, "pool": "api", "next": "done"}, "done": DONE}
    engine.register({"name": "refund", "initial": "a", "states": states, "pools": {"api": POOL}})
    engine.start("refund")


@pytest.mark.parametrize(
    ("priority", "shares"),
    [
        (1, {"refund": range(17, 21), "billing": range(21)}),
        (5, {"refund": range(17, 21), "billing": range(17, 22)}),
    ],
)
def test_a_worker_that_fills_the_pool_leaves_the_others_their_turns(billing, make_engine, priority, shares):
    define(other := make_engine(), "refund", pool=POOL, **RANKED)
    other.start_many("refund", [{"priority": priority}] * 20)
    workers = [billing, Rounds(other, slots=8)]
    begun = in_turns(workers, 2)
    assert begun["refund"]
    begun += in_turns(workers, 18)
    assert all(begun[process] in share for process, share in shares.items()), begun


def test_a_low_priority_of_another_worker_is_not_starved(billing, make_engine):
    define(other := make_engine(), "refund", pool=POOL, **RANKED)
    other.start("refund", {"priority": 9})
    workers = [billing, Rounds(other, slots=8)]
    assert (in_turns(workers, 10)["refund"], in_turns(workers, 10)["refund"]) == (0, 1)


def test_no_worker_of_the_same_kind_takes_the_place_that_is_left_for_an_external_one(engine, billing):
    external_refund(engine)
    in_turns([billing, Rounds(engine, slots=8)], 3)
    assert engine.stats().pools[0].in_flight == 1
    assert len(admin.work.claim(engine, frozenset(["refund"]), 5, 30 * SECOND, "node")) == 1


def test_a_step_that_has_no_worker_keeps_one_place_free_for_a_moment_in_half_a_minute(engine, billing, clock):
    external_refund(engine)
    begun = []
    for seconds in 0, 1, 1, 27, 1, 2:
        clock.advance(seconds)
        begun.append(in_turns([billing], 1).total())
    assert begun == [1, 1, 2, 2, 1, 2]


def test_it_does_not_end_a_run_until_idle(engine):
    define(engine, "billing", pool={"concurrency": 1})
    engine.start_many("billing", [{}] * 5)
    external_refund(engine)
    engine.run_until_idle()
    assert engine.instances(status="completed").count() == 5
