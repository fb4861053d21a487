"""Nothing overtakes an attempt that is known to be running."""

import asyncio
from contextlib import contextmanager

import pytest

from fsm_engine.testing import run_for
from tests.effects.bank import (
    AT_MOST_ONCE,
    EVEN_IF_FAILED,
    FAILED,
    ONE_TRY,
    PATIENCE,
    TIMEOUT,
    WAIT,
    alerts,
    as_async,
    begin,
    below,
    cancel,
    eventually,
    kinds,
    pay,
    reserve,
    work,
)
from tests.support.processes import DONE, Declined, Gate, Script, launch, register, triggers, where
from tests.support.trees import both, waits_for

POOL_OF_ONE = {"pools": {"gateway": {"concurrency": 1}}}


@pytest.fixture(params=["ten minutes pass", "the lease lapses"])
def release(request, engine, make_engine, clock, bank):
    """Ends the wait for a thread that still runs, and works until idle."""

    def let_the_lease_lapse():
        other = make_engine()
        other.register(engine.definition("p"), bank.steps())
        clock.advance("1m")
        run_for(other, 5)

    return let_the_lease_lapse if "lease" in request.param else lambda: run_for(engine, "10m5s")


def test_a_refund_waits_for_the_charge_that_timed_out(engine, anyone, bank):
    slow, states = bank.slowly(), pay(undo=EVEN_IF_FAILED, **ONE_TRY)
    begin(engine, states, bank.steps(slow))
    register(anyone, states, bank.steps())
    cancel(anyone)
    assert (engine.get("i").status, bank.ledger, kinds(anyone)) == ("running", [], [])
    slow.finish(anyone)
    assert (where(engine), bank.ledger, kinds(anyone)) == ("cancelled pay", ["charge r1", "refund r1"], [])


def test_the_undo_of_an_earlier_step_waits_too(engine, bank):
    slow = bank.slowly()
    begin(engine, reserve() | pay(undo="refund", **ONE_TRY), bank.steps(slow))
    cancel(engine)
    assert bank.ledger == ["reserve"]
    slow.finish(engine)
    assert bank.ledger == ["reserve", "charge r1", "refund r1", "release"]


@pytest.mark.parametrize("undo", [True, False])
def test_a_cancel_with_nothing_to_undo_ends_only_after_the_thread(engine, bank, undo):
    slow = bank.slowly()
    begin(engine, pay(**ONE_TRY), bank.steps(slow))
    cancel(engine, undo=undo)
    assert engine.get("i").status == "running"
    slow.finish(engine)
    assert where(engine) == "cancelled pay"


def test_a_cancel_that_came_before_the_timeout_waits_as_well(engine, bank):
    slow = bank.slowly()
    steps = bank.steps(lambda ctx: (engine.cancel("i"), slow(ctx))[1])
    begin(engine, pay(undo=EVEN_IF_FAILED, **ONE_TRY), steps)
    assert bank.ledger == []
    slow.finish(engine)
    assert (where(engine), bank.ledger) == ("cancelled pay", ["charge r1", "refund r1"])


def test_a_thread_that_ends_in_failure_ends_the_wait(engine, bank):
    slow = bank.slowly(bank.charges_and_raises(OSError()))
    begin(engine, pay(undo=EVEN_IF_FAILED, **ONE_TRY), bank.steps(slow))
    cancel(engine)
    assert bank.ledger == []
    slow.finish(engine)
    assert (where(engine), bank.ledger, kinds(engine)) == ("cancelled pay", ["charge r1", "refund None"], [])


def test_catch_is_taken_on_time_and_the_next_step_runs(engine, bank):
    states = pay(undo="refund", catch={"StepTimeout": "ship"}, **ONE_TRY) | {
        "ship": {"run": "ship", **WAIT["wait"]}
    }
    begin(engine, states, bank.steps(bank.slowly()))
    assert (where(engine), bank.ledger) == ("paused/waiting ship", ["ship"])


def test_no_unknown_outcome_opens_while_the_thread_is_known_to_run(engine, bank):
    slow = bank.slowly(OSError())
    begin(engine, pay(undo="refund", catch={"StepTimeout": "wait"}, **ONE_TRY) | WAIT, bank.steps(slow))
    assert kinds(engine) == []
    slow.finish(engine)
    assert kinds(engine) == ["unknown_outcome"]


def test_the_undos_of_a_cancelled_end_wait(engine, bank):
    slow, states = bank.slowly(), pay(undo=EVEN_IF_FAILED, catch={"StepTimeout": "failed"}, **ONE_TRY) | FAILED
    begin(engine, states, bank.steps(slow))
    assert (engine.get("i").state, bank.ledger) == ("failed", [])
    slow.finish(engine)
    assert (where(engine), bank.ledger) == ("cancelled failed", ["charge r1", "refund r1"])


def test_a_plain_retry_may_overlap_but_the_undo_waits_for_both(engine, bank):
    slow = bank.slowly(OSError())
    begin(engine, pay(undo="refund", timeout=TIMEOUT, next="wait") | WAIT, bank.steps(slow, bank.charges))
    run_for(engine, 5)
    assert (where(engine), bank.charge.count, len(set(bank.charge.keys))) == ("paused/waiting wait", 2, 1)
    cancel(engine)
    assert bank.ledger == ["charge r1"]
    slow.finish(engine)
    assert (where(engine), bank.ledger) == ("cancelled wait", ["charge r1", "refund r1"])


def test_an_undo_that_timed_out_holds_back_the_next_undo(engine, bank):
    bank.refund.script = [slow := bank.slowly(OSError()), bank.refunds]
    states = reserve() | pay(undo={"run": "refund", "timeout": TIMEOUT}, next="failed") | FAILED
    begin(engine, states, bank.steps())
    run_for(engine, 5)
    assert (engine.get("i").status, bank.release.count) == ("running", 0)
    slow.finish(engine)
    run_for(engine, 5)
    assert (where(engine), bank.ledger) == ("cancelled failed", ["reserve", "charge r1", "refund r1", "release"])


def test_a_lookup_that_finds_nothing_yet_does_not_lead_to_a_second_charge(engine, anyone, bank):
    slow, states = bank.slowly(), pay(undo="refund", lookup="find", timeout=TIMEOUT, next="wait") | WAIT
    begin(engine, states, bank.steps(slow, bank.charges))
    register(anyone, states, bank.steps())
    run_for(anyone, 5)
    assert bank.charge.count == 1
    slow.finish(anyone)
    cancel(anyone)
    assert (where(engine), bank.ledger) == ("cancelled wait", ["charge r1", "refund r1"])


def test_the_retry_behind_a_lookup_goes_on_when_the_thread_has_failed(engine, bank):
    slow = bank.slowly(OSError())
    begin(engine, pay(lookup="find", timeout=TIMEOUT), bank.steps(slow, bank.charges))
    run_for(engine, "5m")
    assert bank.charge.count == 1
    slow.finish(engine)
    run_for(engine, "1m")
    assert (where(engine), bank.ledger) == ("completed done", ["charge r1"])


def test_a_no_from_before_the_thread_ended_is_asked_again(engine, bank):
    slow = bank.slowly(bank.charges_and_raises(OSError()))
    begin(engine, pay(lookup="find", timeout=TIMEOUT), bank.steps(slow, bank.charges))
    run_for(engine, 5)
    assert bank.ledger == []
    slow.finish(engine)
    run_for(engine, "1m")
    assert (where(engine), bank.ledger) == ("completed done", ["charge r1"])


def test_a_lookup_that_finds_the_result_does_not_wait(engine, bank):
    bank.find.script = ["found"]
    begin(engine, pay(lookup="find", timeout=TIMEOUT), bank.steps(bank.slowly()))
    run_for(engine, 5)
    assert (where(engine), engine.get("i").steps) == ("completed done", {"pay": "found"})


@pytest.mark.parametrize(("ending", "calls"), [(None, 1), (OSError(), 2)], ids=["it succeeds", "it fails"])
def test_force_waits_for_the_thread_and_pays_once(engine, anyone, bank, ending, calls):
    slow = bank.slowly(ending)
    begin(engine, pay(**AT_MOST_ONCE), bank.steps(slow, bank.charges))
    register(anyone, pay(**AT_MOST_ONCE), bank.steps())
    anyone.resume("i", force=True)
    run_for(anyone, 5)
    assert bank.charge.count == 1
    slow.finish(anyone)
    assert (where(engine), bank.charge.count, bank.ledger) == ("completed done", calls, ["charge r1"])


def test_a_thread_that_timed_out_keeps_its_place_in_its_pool(engine, anyone, bank):
    slow, states = bank.slowly(), pay(pool="gateway", **ONE_TRY)
    begin(engine, states, bank.steps(slow, bank.charges), **POOL_OF_ONE)
    register(anyone, states, bank.steps(), **POOL_OF_ONE)
    anyone.start_many("p", [{}] * 2)
    work(anyone)
    assert (bank.charge.count, [(each.in_flight, each.waiting) for each in anyone.stats().pools]) == (1, [(1, 2)])
    slow.finish(anyone)
    assert engine.instances(status="completed").count() == 3


def test_its_own_retry_needs_a_place_too(engine, bank):
    begin(engine, pay(pool="gateway", timeout=TIMEOUT), bank.steps(bank.slowly(), bank.charges), **POOL_OF_ONE)
    run_for(engine, "5m")
    assert bank.charge.count == 1


def test_it_keeps_the_place_after_its_instance_has_ended(engine, bank):
    slow, states = bank.slowly(), pay(pool="gateway", catch={"StepTimeout": "done"}, **ONE_TRY)
    begin(engine, states, bank.steps(slow, bank.charges), **POOL_OF_ONE)
    engine.start("p", id="behind")
    work(engine)
    assert (where(engine), bank.charge.count) == ("completed done", 1)
    slow.let_go()
    eventually(lambda: work(engine) or where(engine, "behind") == "completed done", "the place")


def test_an_undo_that_timed_out_keeps_its_place(engine, bank):
    bank.refund.script = [slow := bank.slowly(bank.refunds), bank.refunds]
    states = pay(undo={"run": "refund", "pool": "gateway", **ONE_TRY}, next="failed") | FAILED
    begin(engine, states, bank.steps(), **POOL_OF_ONE)
    engine.start("p", id="behind")
    work(engine)
    assert bank.refund.count == 1
    slow.finish(engine)
    assert where(engine, "behind") == "cancelled failed"


def test_the_wait_lasts_ten_minutes_from_the_timeout(engine, bank):
    begin(engine, pay(undo=EVEN_IF_FAILED, **ONE_TRY), bank.steps(bank.slowly()))
    run_for(engine, "5m")
    cancel(engine)
    run_for(engine, "4m59s")
    assert (bank.ledger, kinds(engine)) == ([], [])
    run_for(engine, 2)
    assert (where(engine), bank.ledger) == ("cancelled pay", ["refund None"])


@pytest.mark.parametrize(
    ("options", "expected"),
    [({"undo": EVEN_IF_FAILED}, 1), ({"undo": "refund"}, 1), ({"delivery": "at_most_once"}, 1), ({}, 0)],
    ids=["even_if_failed", "undo", "at_most_once", "nothing at stake"],
)
def test_a_released_cancel_ends_and_alerts_if_an_effect_is_at_stake(engine, bank, release, options, expected):
    begin(engine, pay(**options, **ONE_TRY), bank.steps(bank.slowly()))
    cancel(engine)
    assert engine.get("i").status == "running"
    release()
    assert (where(engine), bank.charge.count) == ("cancelled pay", 1)
    opened = [(each.kind, bank.charge.keys[0] in each.message) for each in alerts(engine)]
    assert opened == [("unknown_outcome", True)] * expected


def test_a_release_frees_the_place_and_reruns_nothing(engine, bank, release):
    begin(engine, pay(pool="gateway", **AT_MOST_ONCE), bank.steps(bank.slowly(), bank.charges), **POOL_OF_ONE)
    engine.start("p", id="behind")
    work(engine)
    assert bank.charge.count == 1
    release()
    assert [ctx.instance_id for ctx in bank.charge.calls] == ["i", "behind"]
    assert (engine.get("i").error.type, where(engine, "behind")) == ("OutcomeUnknown", "completed done")


def test_a_release_lets_a_waiting_force_go_on(engine, bank, release):
    begin(engine, pay(**AT_MOST_ONCE), bank.steps(bank.slowly(), bank.charges))
    engine.resume("i", force=True)
    work(engine)
    assert bank.charge.count == 1
    release()
    assert (where(engine), kinds(engine)) == ("completed done", ["unknown_outcome"])


@pytest.mark.parametrize("how", ["branch", "child"])
def test_the_cancel_of_a_parent_waits_for_a_thread_below_it(engine, bank, how):
    steps = bank.steps(slow := bank.slowly())
    begin(engine, reserve("fan") | below(how, engine, pay(undo=EVEN_IF_FAILED, **ONE_TRY), steps), steps)
    cancel(engine)
    assert bank.ledger == ["reserve"]
    slow.finish(engine)
    assert (where(engine), bank.ledger) == ("cancelled fan", ["reserve", "charge r1", "refund r1", "release"])


@pytest.mark.parametrize("how", ["branch", "child"])
def test_a_parent_does_not_undo_a_completed_branch_whose_thread_still_runs(engine, bank, how):
    steps = bank.steps(slow := bank.slowly(OSError()), bank.charges)
    begin(engine, below(how, engine, pay(undo="refund", timeout=TIMEOUT), steps, next="wait") | WAIT, steps)
    run_for(engine, 5)
    cancel(engine)
    assert bank.ledger == ["charge r1"]
    slow.let_go()
    eventually(lambda: work(engine) or where(engine) == "cancelled wait", "the end of the cancel")
    assert bank.ledger == ["charge r1", "refund r1"]


def test_the_loser_of_a_join_is_undone_after_its_thread(engine, bank):
    slow, loser = bank.slowly(), {"run": "charge", "undo": EVEN_IF_FAILED, **ONE_TRY}
    begin(engine, both({"winner": waits_for("win"), "loser": loser}, join="any"), bank.steps(slow))
    engine.fire("i", "win")
    work(engine)
    assert bank.ledger == []
    slow.finish(engine)
    assert (where(engine), bank.ledger) == ("completed done", ["charge r1", "refund r1"])


def test_an_async_step_that_was_cancelled_at_its_timeout_holds_nothing_back(engine, bank, clock):
    async def charge():
        clock.advance(TIMEOUT)
        await asyncio.Event().wait()

    launch(engine, pay(undo=EVEN_IF_FAILED, **ONE_TRY), bank.steps() | {"charge": charge})
    with engine.worker(poll=0.01):
        assert engine.wait("i", PATIENCE).error.type == "StepTimeout"
        engine.cancel("i")
        eventually(lambda: where(engine) == "cancelled pay", "the end of the cancel")
    assert bank.ledger == ["refund None"]


def test_an_async_step_that_blocks_past_its_timeout_is_waited_for(engine, bank):
    steps = bank.steps(slow := bank.slowly()) | {"charge": as_async(bank.charge)}
    launch(engine, pay(undo=EVEN_IF_FAILED, **ONE_TRY), steps)
    with engine.worker(poll=0.01):
        assert engine.wait("i", PATIENCE).error.type == "StepTimeout"
        engine.cancel("i")
        let_the_worker_look(engine)
        assert bank.ledger == []
        slow.let_go()
        eventually(lambda: where(engine) == "cancelled pay", "the end of the cancel")
    assert bank.ledger == ["charge r1", "refund r1"]


def start_another(engine, name, step):
    states = {"a": {"run": name, "timeout": "1h", "next": "done"}, "done": DONE}
    engine.register({"name": name, "initial": "a", "states": states}, {name: step})
    return engine.start(name).id


def let_the_worker_look(engine):
    """A worker that has run two later instances, one after the other, has seen all that came before them."""
    for _ in range(2):
        assert engine.wait(start_another(engine, "probe", Script()), PATIENCE).status == "completed"


@contextmanager
def queued_behind_a_blocked_loop(engine, bank, **options):
    """The block runs while the async step of "i" waits for the event loop. Afterwards that is free."""
    gate = Gate()
    register(engine, pay(**options, **ONE_TRY), bank.steps() | {"charge": as_async(bank.charge)})
    blocker = start_another(engine, "blocker", as_async(gate))
    with engine.worker(poll=0.01):
        try:
            assert gate.reached.wait(PATIENCE)
            engine.start("p", id="i")
            let_the_worker_look(engine)
            yield
            let_the_worker_look(engine)
        finally:
            gate.opened.set()
        engine.wait(blocker, PATIENCE)
        engine.wait("i", PATIENCE)


@pytest.mark.parametrize("waited", [0, TIMEOUT + 1])
def test_a_queued_async_step_is_never_called_once_its_instance_is_cancelled(engine, bank, clock, waited):
    with queued_behind_a_blocked_loop(engine, bank, undo=EVEN_IF_FAILED):
        clock.advance(waited)
        let_the_worker_look(engine)
        engine.cancel("i")
    assert (where(engine), bank.ledger, kinds(engine)) == ("cancelled pay", [], [])


def test_the_timeout_of_a_queued_async_step_runs_from_its_call(engine, bank, clock):
    bank.charge.script = [lambda ctx: (clock.advance(TIMEOUT - 1), let_the_worker_look(engine), "paid")[-1]]
    with queued_behind_a_blocked_loop(engine, bank):
        clock.advance(TIMEOUT + 1)
    assert (where(engine), triggers(engine)) == ("completed done", "start begin next")


def test_a_step_is_not_called_after_its_lookup_outlasted_the_attempt(engine, bank, clock):
    bank.find.script = [slow := bank.slowly(lambda ctx: None), Declined()]
    begin(engine, pay(lookup="find", timeout=TIMEOUT, retry={"attempts": 2}), bank.steps(OSError(), bank.charges))
    with engine.worker(poll=0.01):
        clock.advance(2)
        eventually(lambda: bank.find.calls and bank.find.calls[0].cancelled, "the timeout")
        slow.let_go()
        let_the_worker_look(engine)
    assert bank.charge.count == 1


@pytest.mark.parametrize("is_async", [False, True])
def test_a_lookup_that_timed_out_keeps_its_place_in_the_pool_and_holds_up_nothing_else(
    engine, bank, clock, is_async
):
    bank.find.script = [slow := bank.slowly(lambda ctx: None), None]
    steps = bank.steps(OSError(), bank.charges) | ({"find": as_async(bank.find)} if is_async else {})
    begin(engine, pay(lookup="find", pool="one", timeout=TIMEOUT), steps, pools={"one": {"concurrency": 1}})
    with engine.worker(poll=0.01):
        clock.advance(2)
        eventually(lambda: triggers(engine).count("retry") == 2, "the lookup's timeout")
        assert [pool.in_flight for pool in engine.stats().pools] == [1]
        assert engine.cancel("i", undo=False).status == "cancelled"
        slow.let_go()
        eventually(lambda: not engine.stats().pools[0].in_flight, "the place to be free")
    assert (bank.charge.count, engine.verify()) == (1, [])
