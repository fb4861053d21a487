"""Doubt, lookups, undos and cancels."""

import pytest

from tests.external.remote import charging, ids_of, launch_charge
from tests.support.processes import Script, launch, where

WAITING = {"wait": {"on": {"go": "done"}}}


def lose(remote, clock):
    """Lets the leases lapse, and waits out the pause that follows."""
    clock.advance(30)
    remote.claim("nothing")
    clock.advance(3)


def test_an_at_most_once_step_in_doubt_waits_for_a_person_or_its_late_success(engine, remote, clock):
    launch_charge(engine, delivery="at_most_once")
    engine.start("p", id="failed")
    items = {item.instance_id: item for item in remote.claim()}
    remote.fail(items["failed"])
    lose(remote, clock)
    assert (remote.claim(), [each.error.type for each in engine.instances()]) == ([], ["OutcomeUnknown"] * 2)
    remote.complete(items["i"], "late")
    engine.resume("failed", force=True)
    assert (where(engine), remote.take().idempotency_key) == ("completed done", items["failed"].idempotency_key)


def test_a_retry_is_a_lookup_and_then_a_run_of_one_attempt(engine, remote, clock):
    launch_charge(engine, lookup="find", args={"amount": 5})
    first = remote.take()
    remote.is_cancelled(first, "half")
    remote.fail(first)
    clock.advance(10)
    assert remote.claim("charge") == []
    lookup = remote.take("lookup")
    remote.complete(lookup, None)
    assert remote.claim("find") == []
    second = remote.take()
    assert [(each.step, each.attempt) for each in (lookup, second)] == [("find", 2), ("charge", 2)]
    for item in lookup, second:
        assert (item.idempotency_key, item.args, item.progress) == (first.idempotency_key, {"amount": 5}, "half")
    remote.fail(second)
    clock.advance(20)
    # Only null means "not found".
    remote.complete(remote.take("lookup"), False)
    assert (where(engine), engine.get("i").steps) == ("completed done", {"pay": False})


def test_no_step_runs_after_a_lookup_that_failed_or_was_lost(engine, remote, clock):
    launch_charge(engine, lookup="find", retry={"attempts": 3})
    remote.fail(remote.take())
    clock.advance(10)
    remote.fail(remote.take("lookup"))
    clock.advance(20)
    lost = remote.take("lookup")
    lose(remote, clock)
    lookup = remote.take("lookup")
    remote.complete(lost, None)
    assert remote.claim() == []
    remote.complete(lookup, None)
    remote.fail(remote.take(), "Last")
    remote.complete(remote.take("lookup"), None)
    assert (remote.claim(), engine.get("i").error.type) == ([], "Last")


def test_an_at_most_once_step_is_only_looked_up(engine, remote, clock):
    launch_charge(engine, lookup="find", delivery="at_most_once")
    engine.start("p", id="absent")
    remote.claim()
    clock.advance(30)
    for item in remote.claim("find"):
        remote.complete(item, "receipt" if item.instance_id == "i" else None)
    assert (engine.get("i").steps, engine.get("absent").error.type) == ({"pay": "receipt"}, "OutcomeUnknown")
    assert remote.claim() == []


def test_not_found_is_not_believed_while_the_attempt_is_overdue(engine, remote, clock):
    launch_charge(engine, lookup="find", timeout="20s")
    slow = remote.take(lease="1m")
    clock.advance(20)
    remote.claim()
    clock.advance(10)
    remote.complete(remote.take("lookup"), None)
    assert remote.claim() == []
    remote.fail(slow)
    remote.complete(remote.take("lookup"), None)
    remote.take()


def test_a_lookup_in_python_beside_an_external_step(engine, remote):
    find = Script(None, "found")
    launch_charge(engine, {"find": find}, lookup={"run": "find", "external": False}, retry={"delay": 0})
    for attempt in 1, 2:
        item = remote.take()
        remote.fail(item)
        assert (item.attempt, remote.claim()) == (attempt, [])
        engine.run_until_idle()
    assert (engine.get("i").steps, find.keys) == ({"pay": "found"}, [item.idempotency_key] * 2)


def test_an_external_lookup_and_undo_beside_a_step_in_python(engine, remote):
    charge = Script(ConnectionError(), "receipt")
    others = {"lookup": {"run": "find", "external": True}, "undo": {"run": "refund", "external": True}}
    launch(
        engine, charging(external=False, retry={"delay": 0}, next="wait", **others) | WAITING, {"charge": charge}
    )
    engine.run_until_idle()
    assert charge.count == 1
    remote.complete(remote.take("lookup"), None)
    assert remote.claim() == []
    engine.run_until_idle()
    assert [ctx.attempt for ctx in charge.calls] == [1, 2]
    engine.cancel("i")
    assert remote.take("undo").result == "receipt"


def test_an_undo_has_the_arguments_the_result_and_a_key_of_its_own(engine, remote, clock):
    undo = {"run": "refund", "retry": {"delay": 0}}
    launch(engine, charging(undo=undo, args={"amount": 5}, next="wait") | WAITING)
    run = remote.take()
    remote.is_cancelled(run, "of the step")
    remote.complete(run, {"receipt": 7})
    engine.cancel("i")
    assert remote.claim("charge") == []
    first = remote.take("undo")
    assert (first.step, first.args, first.result, first.progress) == ("refund", run.args, {"receipt": 7}, None)
    assert first.idempotency_key == f"{run.idempotency_key}-undo"
    assert not remote.is_cancelled(first, "of the undo")
    remote.fail(first)
    second = remote.take("undo")
    remote.complete(second)
    assert (second.attempt, second.progress, engine.get("i").status) == (2, "of the undo", "cancelled")


def test_an_undo_in_python_of_an_external_step(engine, remote):
    refund = Script()
    launch(engine, charging(undo={"run": "refund", "external": False}, next="wait") | WAITING, {"refund": refund})
    remote.complete(remote.take(), "receipt")
    engine.cancel("i")
    assert remote.claim() == []
    engine.run_until_idle()
    assert (refund.calls[0].result, engine.get("i").status) == ("receipt", "cancelled")


@pytest.mark.parametrize("found", ["receipt", None])
def test_a_heartbeat_hears_of_a_cancel_which_then_undoes_what_its_lookup_finds(engine, remote, found):
    launch_charge(engine, lookup="find", undo="refund")
    item = remote.take()
    engine.cancel("i")
    assert (remote.is_cancelled(item), remote.claim()) == (True, [])
    remote.fail(item, "AbortError")
    lookup = remote.take("lookup")
    assert (lookup.step, lookup.idempotency_key, remote.is_cancelled(lookup)) == (
        "find",
        item.idempotency_key,
        False,
    )
    remote.complete(lookup, found)
    if found:
        undo = remote.take("undo")
        remote.complete(undo)
        assert undo.result == found
    assert engine.get("i").status == "cancelled"
    assert [alert.kind for alert in engine.run_watchdog()] == ([] if found else ["unknown_outcome"])


def test_a_cancel_between_the_lookup_and_the_run_lets_no_step_begin(engine, remote):
    launch_charge(engine, lookup="find", undo="refund", retry={"delay": 0})
    engine.start("p", id="asking")
    for item in remote.claim():
        remote.fail(item)
    lookups = {item.instance_id: item for item in remote.claim()}
    remote.complete(lookups["i"], None)
    engine.instances().cancel()
    remote.complete(lookups["asking"], None)
    assert [item.kind for item in remote.claim()] == ["lookup"] * 2


@pytest.mark.parametrize("is_heard", [True, False])
def test_an_undo_waits_for_an_overdue_attempt_while_its_heartbeats_go_on(engine, remote, clock, is_heard):
    launch_charge(engine, timeout="20s", undo={"run": "refund", "even_if_failed": True})
    slow = remote.take()
    engine.cancel("i")
    for _ in range(4):
        clock.advance(25)
        assert (remote.claim(), remote.is_cancelled(slow)) == ([], True)
    if is_heard:
        remote.complete(slow, "late")
    else:
        clock.advance(30)
    assert remote.take("undo").result == ("late" if is_heard else None)


def test_branches_are_claimed_side_by_side_and_their_parent_undoes_them(engine, remote):
    do = {"run": "charge", "external": True, "args": {"n": "=item"}, "undo": "refund"}
    launch(engine, {"all": {"for_each": [1, 2, 3], "max_parallel": 2, "do": do, "next": "wait"}, **WAITING})
    runs = remote.claim()
    assert len(runs) == 2
    for item in runs:
        remote.complete(item, item.args["n"] * 10)
    runs.append(remote.take())
    remote.complete(runs[-1], 30)
    assert engine.get("i").steps == {"all": [10, 20, 30]}
    engine.cancel("i")
    undos = []
    for _ in runs:
        undos.append(remote.take("undo"))
        remote.complete(undos[-1])
    assert sorted((each.args["n"], each.result) for each in undos) == [(1, 10), (2, 20), (3, 30)]
    assert (ids_of(undos), engine.get("i").status) == (ids_of(runs), "cancelled")


def test_the_loser_of_a_race_hears_of_it_and_is_undone_if_it_succeeds(engine, remote):
    do = {"run": "charge", "external": True, "undo": "refund"}
    launch(engine, {"race": {"parallel": {"a": do, "b": do}, "join": "any", "next": "done"}})
    winner, loser = remote.claim()
    remote.complete(winner, "won")
    assert remote.is_cancelled(loser)
    remote.complete(loser, "lost")
    undo = remote.take("undo")
    remote.complete(undo)
    assert (undo.result, where(engine)) == ("lost", "completed done")


@pytest.mark.parametrize("pool", [{}, {"pool": "gateway"}], ids=["no pool", "in a pool"])
@pytest.mark.parametrize("timeout", ["20s", "1h"], ids=["timed out", "lost"])
def test_a_lookup_s_late_answer_is_dropped_unless_it_has_kept_a_place(engine, remote, clock, timeout, pool):
    states = charging(lookup="find", timeout=timeout, **pool)
    launch(engine, states, pools={"gateway": {"concurrency": 5}} if pool else {})
    remote.fail(remote.take())
    clock.advance(10)
    slow = remote.take("lookup")
    clock.advance(20 if timeout == "20s" else 30)
    assert remote.is_cancelled(slow) if timeout == "20s" else remote.claim("nothing") == []
    remote.complete(slow, "found")
    clock.advance(20)
    expected = ({"pay": "found"}, []) if pool and timeout == "20s" else ({}, ["lookup"])
    assert (engine.get("i").steps, [item.kind for item in remote.claim()]) == expected
