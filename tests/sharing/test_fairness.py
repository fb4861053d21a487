"""Who gets a free slot: priorities, then processes, then tenants."""

import threading
from collections import Counter
from contextlib import contextmanager

import pytest

from fsm_engine import RetryAfter
from fsm_engine.clock import SECOND
from fsm_engine.store.queues import claims, lanes
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.committer import Committer
from fsm_engine.worker.rounds.round import Round
from tests.benchmarks.copies import multiply
from tests.support.costs import effort
from tests.support.processes import DONE, PATIENCE
from tests.support.sql import execute

RANKED = {"tenant": "=get(input, 'shop', 'big')", "priority": "=get(input, 'priority', 5)"}
in_a_pool_or_not = pytest.mark.parametrize("pool", [None, {"concurrency": 4}], ids=["", "in a pool"])


def define(engine, name, work=lambda: None, *, steps=1, pool=None, **top):
    options = {"pool": "api"} if pool else {}
    states = {f"s{n}": {"run": "work", "next": f"s{n + 1}", **options} for n in range(steps)}
    top |= {"pools": {"api": pool}} if pool else {}
    definition = {"name": name, "initial": "s0", "states": {**states, f"s{steps}": DONE}, **top}
    engine.register(definition, {"work": work})


class Rounds:
    """A worker with no threads. In each round, the attempts end that `is_over` picks."""

    def __init__(self, engine, slots):
        self._committer, self.agenda = Committer(engine._catalog, "w", 3600 * SECOND, None), Agenda()
        self._slots, self.jobs = slots, []

    def next(self, is_over=lambda job: True):
        """Returns the instances whose attempts it began."""
        ended = [job for job in self.jobs if job.outcome or is_over(job)]
        running = [job for job in self.jobs if job not in ended]
        for job in ended:
            job.outcome = job.returned(None)
        self._committer.commit(
            round := Round(ended, running, self._slots - len(running), True, False, self.agenda)
        )
        self.jobs = [job for job in self.jobs if job not in round.settled] + round.begun
        return [job.snapshot for job in round.begun]

    def hear_news(self):
        self.agenda.forget(bookmarks_too=False)

    def begun_in(self, rounds, by, **options):
        return Counter(getattr(each, by) for _ in range(rounds) for each in self.next(**options))


def order_of(engine, by):
    """With one slot."""
    engine.worker(concurrency=1).run(until_idle=True)
    instances = {each.id: each for each in engine.instances(branches=True)}
    return [getattr(instances[each.instance_id], by) for each in engine.audit() if "began" in each.detail]


@contextmanager
def backlog(engine, process, inputs, times):
    """Its copies have no logs, so they are gone before `verify` looks."""
    engine.start_many(process, inputs)
    multiply(engine, len(inputs), times, with_logs=False)
    execute(engine, "ANALYZE")
    yield
    for table in "audit", "checkpoints", "values":
        execute(engine, f"DELETE FROM fsm_{table} WHERE instance_uid < 0")
    execute(engine, "DELETE FROM fsm_instances WHERE uid < 0")


@in_a_pool_or_not
def test_behind_50_000_steps_another_process_tenant_or_priority_begins_within_two_rounds(engine, pool):
    for name in "billing", "refund":
        define(engine, name, steps=3, pool=pool, **RANKED)
    worker = Rounds(engine, slots=4)
    with backlog(engine, "billing", [{}] * 500, 100):
        assert engine.instances(status="started").count() == 50_000
        assert len(worker.next()) == 4
        for process, input in ("refund", {}), ("billing", {"shop": "small"}), ("billing", {"priority": 4}):
            newcomer = engine.start(process, input).id
            worker.hear_news()
            assert newcomer in worker.begun_in(2, "id"), input
            assert worker.begun_in(6, "id").total() >= 22, "a slot stood empty"
            assert engine.get(newcomer).status == "completed"


@in_a_pool_or_not
def test_a_backlog_is_surveyed_only_when_there_is_news(engine, monkeypatch, pool):
    define(engine, "billing", pool=pool)
    engine.start_many("billing", [{}] * 60)
    worker, surveys, survey = Rounds(engine, slots=4), [], lanes.survey
    worker.next()
    monkeypatch.setattr(lanes, "survey", lambda *given: surveys.append(given) or survey(*given))
    assert (worker.begun_in(10, "id").total(), len(surveys)) == (40, 0)
    worker.hear_news()
    assert (worker.begun_in(2, "id").total(), len(surveys)) == (8, 1)


@pytest.mark.usefixtures("no_autovacuum")
def test_no_query_of_a_worker_reads_more_as_a_backlog_grows(engine):
    define(engine, "billing", **RANKED)
    lane = "/billing/5///t"
    given = {
        "now": 2**62,
        "most": 4,
        "lane": lane,
        "bookmarks": {lane: 0},
        "after": f"{lane}/",
        "full": [f"{lane}/big"],
    }
    given |= {"hands": {f"{lane}/small": 4}, **claims.Abilities(["billing/work"], [])._asdict()}

    def efforts():
        queries = lanes.SURVEY, lanes.NEXT_TENANTS, lanes.CLAIM_FOR_TENANTS
        return [effort(engine, each, True, **given) for each in queries]

    engine.start_many("billing", [{}] * 100)
    engine.start_many("billing", [{"shop": "small"}] * 4)
    before = efforts()
    multiply(engine, 100, 200, with_logs=False)
    after = [*efforts(), *(execute(engine, "ANALYZE") or efforts())]
    execute(engine, "DELETE FROM fsm_instances WHERE uid < 0")
    assert all(then <= 2 * first + 20 for first, then in zip(before * 2, after, strict=True)), (before, after)


@in_a_pool_or_not
def test_with_no_key_set_processes_take_turns_and_each_is_oldest_first(engine, pool):
    for name, count in ("a", 6), ("b", 3), ("c", 1):
        define(engine, name, pool=pool)
        engine.start_many(name, [{}] * count, ids=[f"{name}{n}" for n in range(count)])
    assert " ".join(order_of(engine, "id")) == "a0 b0 c0 a1 b1 a2 b2 a3 a4 a5"


@in_a_pool_or_not
def test_tenants_take_turns(engine, pool):
    define(engine, "p", pool=pool, **RANKED)
    engine.start_many("p", [{"shop": shop} for shop in "aaaaabbbc"])
    assert "".join(order_of(engine, "tenant")) == "abcababaa"


@in_a_pool_or_not
def test_a_process_with_many_tenants_gets_no_more_than_one_with_none(engine, pool):
    define(engine, "many", pool=pool, **RANKED)
    define(engine, "none", pool=pool)
    engine.start_many("many", [{"shop": n} for n in range(40)])
    engine.start_many("none", [{}] * 40)
    assert Rounds(engine, slots=4).begun_in(10, "process") == {"many": 20, "none": 20}


@in_a_pool_or_not
def test_a_lone_tenant_has_every_slot_and_several_have_equal_shares(engine, pool):
    define(engine, "p", pool=pool, **RANKED)
    define(engine, "idle", pool=pool)
    engine.start_many("p", [{}] * 60)
    worker = Rounds(engine, slots=4)
    assert worker.begun_in(2, "tenant") == {"big": 8}
    engine.start_many("p", [{"shop": shop} for shop in "xy" for _ in range(30)])
    assert worker.begun_in(9, "tenant") == {"big": 12, "x": 12, "y": 12}


def test_tenants_that_keep_coming_with_later_names_starve_no_other(engine, clock):
    define(engine, "p", **RANKED)
    engine.start_many("p", [{"shop": "a"}] * 2)
    worker, begun = Rounds(engine, slots=1), Counter()
    for number in range(40):
        engine.start_many("p", [{"shop": f"z{number:02}{twin}"} for twin in "xy"])
        clock.advance(1)
        begun += worker.begun_in(1, "tenant")
    assert begun["a"] == 2


@in_a_pool_or_not
def test_1_goes_first_and_9_last_across_tenants_and_processes(engine, pool):
    for name in "p", "q":
        define(engine, name, pool=pool, **RANKED)
    for n, priority in enumerate([9, 5, 3, 1, 7, 5, 2, 9, 1, 4]):
        engine.start("pq"[n % 2], {"shop": n % 3, "priority": priority})
    assert order_of(engine, "priority") == [1, 1, 2, 3, 4, 5, 5, 7, 9, 9]


@in_a_pool_or_not
def test_low_priorities_are_delayed_and_never_starved(engine, pool):
    define(engine, "p", pool=pool, **RANKED)
    engine.start_many("p", [{"priority": each} for each in [9, 9, 5, 5, *[1] * 70]])
    order = order_of(engine, "priority")
    assert {at: each for at, each in enumerate(order) if each > 1} == {30: 5, 31: 9, 62: 5, 63: 9}


def test_turns_outside_a_pool_take_none_from_a_low_priority_inside_it(engine):
    define(engine, "pooled", pool={"concurrency": 1}, **RANKED)
    define(engine, "free", **RANKED)
    engine.start_many("pooled", [{"priority": 1}] * 40)
    engine.start_many("free", [{"priority": 9}] * 120)
    engine.start("pooled", {"priority": 9}, id="low")
    assert "low" in Rounds(engine, slots=4).begun_in(32, "id")


@in_a_pool_or_not
def test_slow_steps_do_not_pile_up_in_every_slot(engine, pool):
    for name in "slow", "quick":
        define(engine, name, steps=3, pool=pool)
    engine.start_many("slow", [{}] * 20)
    worker = Rounds(engine, slots=4)
    worker.next()
    engine.start_many("quick", [{}] * 40)
    worker.hear_news()
    worker.next(lambda job: False)
    worker.next()
    begun = worker.begun_in(12, "process", is_over=lambda job: job.snapshot.process == "quick")
    assert (begun, Counter(job.snapshot.process for job in worker.jobs)) == (
        {"quick": 24},
        {"slow": 2, "quick": 2},
    )


def test_an_instance_that_makes_way_keeps_its_place_in_its_own_queue(engine):
    define(engine, "long", steps=3)
    define(engine, "other")
    engine.start_many("long", [{}] * 2, ids=["first", "second"])
    engine.start_many("other", [{}] * 3, ids=["x", "y", "z"])
    assert " ".join(order_of(engine, "id")) == "first x first y first z second second second"


def test_but_a_loop_does_not_keep_it_for_ever(engine, clock):
    engine.register(
        {"name": "loop", "initial": "a", "states": {"a": {"run": "work", "next": "a"}}}, {"work": lambda: None}
    )
    define(engine, "other")
    engine.start_many("loop", [{}] * 2, ids=["first", "second"])
    engine.start_many("other", [{}] * 110)
    clock.advance(1)
    assert "second" in Rounds(engine, slots=1).begun_in(210, "id")


def test_after_a_slow_step_every_slot_goes_to_the_next_in_turn(engine, clock):
    define(engine, "p", steps=3, **RANKED)
    engine.start_many("p", [{"shop": shop} for shop in "abcdefgh"])
    worker = Rounds(engine, slots=4)
    assert "".join(worker.begun_in(1, "tenant")) == "abcd"
    clock.advance(1)
    assert "".join(worker.begun_in(1, "tenant")) == "efgh"


@pytest.mark.parametrize("names", ["ppppp", "abcde"], ids=["tenants", "processes"])
def test_a_newcomer_gets_a_slot_although_nobody_holds_more_than_one(engine, names):
    for name in set(names):
        define(engine, name, steps=40, **RANKED)
    for shop, name in enumerate(names[:4]):
        engine.start_many(name, [{"shop": shop}] * 3)
    worker = Rounds(engine, slots=4)
    worker.next()
    newcomer = engine.start(names[4], {"shop": 4}).id
    worker.hear_news()
    assert newcomer in worker.begun_in(2, "id")


def test_a_retry_goes_to_the_back_even_if_it_has_made_way(engine, clock):
    def work(ctx):
        clock.advance(1)
        if ctx.instance_id == "again" and ctx.attempt < 9:
            raise RetryAfter(0)

    define(engine, "p", work)
    define(engine, "other")
    engine.start_many("p", [{}] * 2, ids=["again", "second"])
    engine.start_many("other", [{}] * 9)
    assert [id for id in order_of(engine, "id") if id in ("again", "second")][:3] == ["again", "second", "again"]


def test_the_turn_of_a_low_priority_in_a_pool_does_not_hold_up_a_high_one_there(engine):
    define(engine, "pooled", pool={"concurrency": 4}, **RANKED)
    define(engine, "plain")
    engine.start_many("pooled", [{"priority": 9}] * 50)
    engine.start_many("plain", [{}] * 300)
    worker = Rounds(engine, slots=4)
    for _ in range(35):
        urgent = engine.start("pooled", {"priority": 1}).id
        worker.hear_news()
        assert urgent in worker.begun_in(1, "id")


def test_timers_that_fall_due_do_not_jump_the_queue(engine, clock):
    states = {"a": {"after": {"delay": 5, "to": "b"}}, "b": {"run": "work", "next": "done"}, "done": DONE}
    engine.register({"name": "timed", "initial": "a", "states": states}, {"work": lambda: None})
    define(engine, "refund")
    engine.start_many("timed", [{}] * 250)
    clock.advance(5)
    engine.start("refund")
    assert "refund" in Rounds(engine, slots=4).begun_in(1, "process")


class Hanging:
    def __init__(self):
        self.entered, self.may_end = threading.Semaphore(0), threading.Event()

    def __call__(self):
        self.entered.release()
        assert self.may_end.wait(PATIENCE)


def test_when_slow_steps_have_held_every_slot_for_five_seconds_a_spare_one_opens_for_others(engine, clock):
    define(engine, "slow", slow := Hanging())
    define(engine, "refund", steps=2)
    engine.start_many("slow", [{}] * 5)
    with engine.worker(concurrency=2, poll=0.01):
        assert [slow.entered.acquire(timeout=PATIENCE) for _ in range(2)] == [True, True]
        refunds = engine.start_many("refund", [{}] * 3)
        clock.advance(5)
        assert {engine.wait(each.id, PATIENCE).status for each in refunds} == {"completed"}
        assert engine.instances(reason="executing").count() == 2
        slow.may_end.set()
    began = {each.at for each in engine.audit(process="refund") if "began" in each.detail}
    assert began == {clock.now()}


def test_the_spare_slot_takes_the_undo_of_a_child_of_the_slow_process(engine, clock):
    undone = {"a": {"run": "work", "undo": "work", "next": "done"}, "done": DONE}
    engine.register({"name": "child", "initial": "a", "states": undone}, {"work": lambda: None})
    states = {
        "choose": {"next": [{"when": "input.slow", "to": "slow"}, "call"]},
        "slow": {"run": "slow", "next": "done"},
        "call": {"call": "child", "on": {"go": "done"}},
        "done": DONE,
    }
    engine.register({"name": "p", "initial": "choose", "states": states}, {"slow": (slow := Hanging())})
    engine.start("p", {"slow": False}, id="parent")
    engine.run_until_idle()
    engine.start_many("p", [{"slow": True}] * 2)
    with engine.worker(concurrency=2, poll=0.01):
        assert [slow.entered.acquire(timeout=PATIENCE) for _ in range(2)] == [True, True]
        clock.advance(5)
        engine.cancel("parent")
        assert engine.wait("parent", PATIENCE).status == "cancelled"
        assert engine.instances(reason="executing").count() == 2
        slow.may_end.set()


def test_a_worker_with_one_slot_has_no_spare(engine, clock):
    define(engine, "slow", slow := Hanging())
    define(engine, "refund")
    engine.register(
        {"name": "timer", "initial": "a", "states": {"a": {"after": {"delay": 9, "to": "z"}}, "z": DONE}}
    )
    engine.start("slow")
    with engine.worker(concurrency=1, poll=0.01):
        assert slow.entered.acquire(timeout=PATIENCE)
        refund = engine.start("refund")
        for _ in range(2):
            timer = engine.start("timer")
            clock.advance(9)
            engine.wait(timer.id, PATIENCE)
        assert engine.get(refund.id).status == "started"
        slow.may_end.set()


def test_how_many_are_ahead_follows_the_order(engine):
    for name in "p", "q":
        define(engine, name, **RANKED)
    engine.start_many("p", [{}] * 10, ids=[f"big{n}" for n in range(10)])
    engine.start_many("p", [{"shop": "small"}] * 3, ids=["small0", "small1", "small2"])
    engine.start("q", id="other")
    engine._presence.renew("w", 60 * SECOND)

    def ahead(*ids):
        return [engine.next_actions(id).waits_for[0].ahead for id in ids]

    assert ahead("big0", "small0", "other", "small2", "big9") == [0, 0, 0, 5, 13]
    engine.start("p", {"priority": 1}, id="urgent")
    assert ahead("urgent", "big0") == [0, 1]
