"""A success that comes after its attempt was given up still counts."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fsm_engine import StorageError, step
from fsm_engine.testing import run_for
from fsm_engine.worker.attempts import stragglers
from tests.effects.bank import (
    AT_MOST_ONCE,
    EVEN_IF_FAILED,
    FAILED,
    ONE_TRY,
    PATIENCE,
    TIMEOUT,
    WAIT,
    alerts,
    begin,
    below,
    cancel,
    eventually,
    kinds,
    pay,
    reserve,
    results,
    work,
)
from tests.support.processes import Gate, register, triggers, where
from tests.support.sql import execute

LEAVES = {"undo": "refund", "catch": {"StepTimeout": "wait"}, **ONE_TRY}


def late_success(engine):
    [alert] = eventually(lambda: alerts(engine, "late_success"), "a late_success alert")
    return alert


def test_a_late_success_during_the_backoff_prevents_the_retry(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(timeout=TIMEOUT), bank.steps(slow, bank.charges))
    assert where(engine) == "running/retrying pay"
    slow.finish(engine)
    assert where(engine) == "completed done"
    run_for(engine, "1h")
    [checkpoint] = engine.checkpoints("i")
    assert (checkpoint.result, checkpoint.attempt, bank.charge.keys) == ("r1", 1, [checkpoint.idempotency_key])


@pytest.mark.parametrize(("options", "error"), [(ONE_TRY, "StepTimeout"), (AT_MOST_ONCE, "OutcomeUnknown")])
def test_a_late_success_takes_the_instance_out_of_error(engine, bank, options, error):
    slow = bank.slowly()
    begin(engine, pay(next="ship", **options) | {"ship": {"run": "ship", "next": "done"}}, bank.steps(slow))
    engine.run_watchdog()
    assert engine.get("i").error.type == error
    slow.finish(engine)
    assert (where(engine), results(engine), kinds(engine)) == ("completed done", ["r1"], [])
    assert bank.ledger == ["charge r1", "ship"]


def test_a_cancel_after_a_late_success_refunds_it(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(undo="refund", next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow))
    slow.finish(engine)
    cancel(engine)
    assert (bank.ledger, kinds(engine)) == (["charge r1", "refund r1"], [])


def test_show_has_the_late_receipt_and_does_not_offer_force(engine, bank, cli):
    slow = bank.slowly(lambda ctx: "receipt-77")
    begin(engine, pay(next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow))
    slow.finish(engine)
    shown = cli("show", "i")
    assert ("receipt-77" in shown, "--force" in shown) == (True, False)


def test_a_late_success_is_stored_under_a_hold_and_does_not_lift_it(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(timeout=TIMEOUT), bank.steps(slow, bank.charges))
    engine.pause("i")
    slow.finish(engine)
    assert (where(engine), results(engine)) == ("paused/operator pay", ["r1"])
    engine.resume("i")
    run_for(engine, "1m")
    assert (where(engine), bank.charge.count) == ("completed done", 1)


def test_a_late_failure_moves_nothing(engine, bank):
    slow = bank.slowly(OSError())
    begin(engine, pay(**AT_MOST_ONCE), bank.steps(slow))
    slow.finish(engine)
    assert (engine.get("i").error.type, results(engine), bank.charge.count) == ("OutcomeUnknown", [], 1)


@pytest.mark.parametrize("ending", ["second", OSError()], ids=["it succeeds", "it fails"])
def test_a_retry_in_flight_ends_first_and_the_first_success_is_the_checkpoint(engine, bank, clock, ending):
    def retry(ctx):
        gate(ctx)
        if isinstance(ending, Exception):
            raise ending
        return ending

    slow, gate = bank.slowly(), Gate()
    begin(engine, pay(undo="refund", timeout=TIMEOUT, next="wait") | WAIT, bank.steps(slow, retry))
    clock.advance(2)
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work, engine)
        try:
            assert gate.reached.wait(PATIENCE)
            slow.finish(engine)
            assert where(engine) == "running/executing pay"
        finally:
            gate.opened.set()
        working.result(PATIENCE)
    assert (where(engine), results(engine), bank.charge.count) == ("paused/waiting wait", ["r1"], 2)
    assert (engine.get("i").steps, kinds(engine)) == ({"pay": "r1"}, [])


def test_a_success_counts_even_after_its_lease_lapsed(engine, make_engine, bank, clock):
    slow, other = bank.slowly(), make_engine()
    begin(engine, pay(**AT_MOST_ONCE), bank.steps(slow))
    register(other, pay(**AT_MOST_ONCE), bank.steps())
    clock.advance("1m")
    work(other)
    slow.finish(other)
    assert (where(engine), results(engine), kinds(engine)) == ("completed done", ["r1"], [])


def test_a_late_success_of_a_visit_that_was_left_is_owed_its_undo(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(**LEAVES) | WAIT, bank.steps(slow))
    slow.finish(engine)
    assert (where(engine), results(engine)) == ("paused/waiting wait", ["r1"])
    assert (engine.get("i").steps, kinds(engine)) == ({"pay": "r1"}, [])
    cancel(engine)
    assert (bank.ledger, kinds(engine)) == (["charge r1", "refund r1"], [])


def test_it_is_undone_once_although_the_doubt_was_owed_an_undo_already(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(**LEAVES | {"undo": EVEN_IF_FAILED}) | WAIT, bank.steps(slow))
    slow.finish(engine)
    cancel(engine)
    assert bank.ledger == ["charge r1", "refund r1"]


def test_it_does_not_replace_the_result_of_a_later_visit(engine, bank):
    slow, states = bank.slowly(), pay(**LEAVES, next="wait") | {"wait": {"on": {"again": "pay", "go": "done"}}}
    begin(engine, states, bank.steps(slow, bank.charges))
    engine.fire("i", "again")
    work(engine)
    slow.finish(engine)
    assert (engine.get("i").steps, sorted(results(engine))) == ({"pay": "r1"}, ["r1", "r2"])
    cancel(engine)
    assert sorted(ctx.result for ctx in bank.refund.calls) == ["r1", "r2"]


def test_an_unknown_outcome_resolves_when_the_result_turns_up(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(**LEAVES) | WAIT, bank.steps(slow))
    run_for(engine, "11m")
    assert kinds(engine) == ["unknown_outcome"]
    slow.finish(engine)
    assert kinds(engine) == []


@pytest.mark.parametrize("end", ["completed", "cancelled"])
def test_after_the_end_an_alert_carries_the_result_until_it_is_acknowledged(engine, bank, end):
    slow = bank.slowly(lambda ctx: "receipt-77")
    begin(engine, pay(**LEAVES) | {"wait": {"end": end}}, bank.steps(slow))
    run_for(engine, "11m")
    ended = engine.get("i")
    slow.let_go()
    alert = late_success(engine)
    assert (ended.status, engine.get("i").version, "receipt-77" in alert.message) == (end, ended.version, True)
    run_for(engine, "1w")
    assert (late_success(engine).id, engine.prune(0)) == (alert.id, 0)
    engine.acknowledge(alert.id)
    assert alerts(engine, "late_success") == []


def test_a_second_success_of_a_plain_step_changes_nothing_and_opens_no_alert(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(undo="refund", timeout=TIMEOUT, next="wait") | WAIT, bank.steps(slow, bank.charges))
    run_for(engine, 5)
    slow.finish(engine)
    assert (results(engine), engine.get("i").steps, kinds(engine)) == (["r1"], {"pay": "r1"}, [])
    cancel(engine)
    assert [ctx.result for ctx in bank.refund.calls] == ["r1"]


def test_a_second_success_of_an_at_most_once_step_opens_an_alert(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow, bank.charges))
    engine.resume("i", force=True)
    run_for(engine, "11m")
    slow.finish(engine)
    assert (results(engine), "r2" in late_success(engine).message) == (["r1"], True)


def test_the_success_that_the_lookup_already_found_is_not_a_second_one(engine, bank):
    slow, bank.find.script = bank.slowly(), ["r1"]
    begin(engine, pay(lookup="find", next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow))
    run_for(engine, 5)
    slow.finish(engine)
    assert (results(engine), kinds(engine)) == (["r1"], [])


def test_a_result_given_by_hand_stays_the_checkpoint(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow))
    engine.resume("i", result="by hand")
    slow.finish(engine)
    assert (results(engine), engine.get("i").steps) == (["by hand"], {"pay": "by hand"})


def test_a_success_after_its_undo_opens_an_alert(engine, bank):
    slow, bank.release.script = bank.slowly(), [OSError()]
    states = reserve() | pay(undo="refund", timeout=TIMEOUT, next="failed") | FAILED
    begin(engine, states, bank.steps(slow, bank.charges))
    run_for(engine, "20m")
    assert where(engine) == "error failed"
    slow.finish(engine)
    assert bank.ledger == ["reserve", "charge r1", "refund r1", "charge r2"]
    assert (results(engine), "r2" in late_success(engine).message) == (["r1"], True)


@pytest.mark.parametrize("options", [LEAVES, {"undo": "refund", "timeout": TIMEOUT}], ids=["first", "second"])
def test_a_success_after_a_settle_opens_an_alert(engine, bank, options):
    slow, settled = bank.slowly(lambda ctx: "receipt-77"), {"wait": {**WAIT["wait"], "settle": True}}
    begin(engine, pay(next="wait", **options) | settled, bank.steps(slow, bank.charges))
    run_for(engine, 5)
    slow.finish(engine)
    assert "receipt-77" in late_success(engine).message
    cancel(engine)
    assert bank.refund.count == 0


def test_a_late_success_of_an_undo_counts(engine, bank):
    bank.refund.script = [slow := bank.slowly(bank.refunds)]
    begin(engine, reserve() | pay(undo={"run": "refund", **ONE_TRY}, next="failed") | FAILED, bank.steps())
    assert engine.get("i").error.type == "StepTimeout"
    slow.finish(engine)
    assert (where(engine), bank.ledger) == ("cancelled failed", ["reserve", "charge r1", "refund r1", "release"])


@pytest.mark.parametrize("how", ["branch", "child"])
def test_a_parent_goes_on_when_its_failed_branch_succeeds_late(engine, bank, how):
    steps = bank.steps(slow := bank.slowly())
    begin(engine, below(how, engine, pay(**AT_MOST_ONCE), steps), steps)
    assert where(engine) == "error fan"
    slow.finish(engine)
    assert (where(engine), bank.ledger, kinds(engine)) == ("completed done", ["charge r1"], [])


def test_a_late_success_in_a_branch_that_has_ended_opens_an_alert(engine, bank):
    steps = bank.steps(slow := bank.slowly(lambda ctx: "receipt-77"))
    inner = pay(undo="refund", catch={"StepTimeout": "done"}, **ONE_TRY)
    begin(engine, below("branch", engine, inner, steps, next="wait") | WAIT, steps)
    slow.let_go()
    assert "receipt-77" in late_success(engine).message


def test_a_late_transactional_step_was_rolled_back_and_never_counts(engine, bank):
    slow = bank.slowly()
    charge = step(transactional=True)(lambda ctx: slow(ctx))
    begin(engine, pay(undo=EVEN_IF_FAILED, **ONE_TRY), bank.steps() | {"charge": charge})
    slow.let_go()
    run_for(engine, "1h")
    assert (engine.get("i").error.type, results(engine), "late" in triggers(engine)) == ("StepTimeout", [], False)
    cancel(engine)
    assert (where(engine), bank.refund.count, kinds(engine)) == ("cancelled pay", 0, [])


def test_a_late_success_outlasts_a_failure_of_the_database(engine, bank, monkeypatch):
    slow, store, failures = bank.slowly(), stragglers.command, []
    begin(engine, pay(**ONE_TRY), bank.steps(slow))

    def while_a_table_is_away(*given):
        monkeypatch.setattr(stragglers, "command", store)
        execute(engine, "ALTER TABLE fsm_given_up RENAME TO away")
        try:
            store(*given)
        except StorageError as error:
            failures.append(error)
            raise
        finally:
            execute(engine, "ALTER TABLE away RENAME TO fsm_given_up")

    monkeypatch.setattr(stragglers, "command", while_a_table_is_away)
    slow.finish(engine)
    assert (len(failures), where(engine), results(engine)) == (1, "completed done", ["r1"])


def test_damage_is_not_taken_for_an_outage_that_may_pass(engine, bank, caplog):
    slow = bank.slowly()
    begin(engine, pay(**LEAVES | {"undo": EVEN_IF_FAILED}) | WAIT, bank.steps(slow))
    execute(engine, "UPDATE fsm_debts SET result = '{'")
    slow.let_go()
    eventually(lambda: "the late outcome of charge of 'i' is lost" in caplog.text, "the report")
    assert "cannot be read" in caplog.text
    execute(engine, "UPDATE fsm_debts SET result = NULL")
