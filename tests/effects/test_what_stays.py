"""A cancel says what stays, and a state can refuse it or put it off."""

import pytest

from fsm_engine import InvalidTransition
from fsm_engine.testing import run_for
from tests.effects.bank import (
    AT_MOST_ONCE,
    WAIT,
    alerts,
    begin,
    below,
    cancel,
    kinds,
    pay,
    reserve,
    work,
)
from tests.support.processes import Declined, Gate, in_flight, launch, triggers, where
from tests.support.trees import both, each, ids, machine, waits_for

PAID = reserve() | pay(next="wait") | WAIT
CHARGE = {"process": "p", "state": "pay", "step": "charge", "count": 1}
SHIP = {"ship": {"run": "ship", "next": "done"}}


def firm(to="ship", **options):
    """A reservation, and then a wait that cannot be cancelled."""
    return reserve("firm") | {"firm": {"cancellable": False, "on": {"go": to}, **options}}


def cancel_record(engine, id="i"):
    return next(record for record in engine.history(id) if record.trigger == "cancel")


def stays(engine):
    return cancel_record(engine).detail.get("stays")


def is_pending(engine, id="i"):
    return cancel_record(engine, id).detail.get("pending") is True


def past_the_deadline(engine, bank, states, **top):
    begin(engine, states, bank.steps(), deadline="1h", **top)
    run_for(engine, "1h")


def test_the_record_lists_the_finished_steps_that_nothing_will_undo(engine, bank):
    begin(engine, PAID, bank.steps())
    cancel(engine)
    assert (stays(engine), kinds(engine)) == ([CHARGE], [])


def test_it_lists_nothing_if_all_is_undone_or_never_finished(engine, bank):
    begin(engine, PAID, bank.steps(Declined()))
    cancel(engine)
    assert "stays" not in cancel_record(engine).detail


def test_what_was_settled_stays(engine, bank):
    states = pay(undo="refund", next="reserve") | {"reserve": {**reserve("wait")["reserve"], "settle": True}}
    begin(engine, states | WAIT, bank.steps())
    cancel(engine)
    assert stays(engine) == [CHARGE]


def test_without_undos_everything_stays(engine, bank):
    begin(engine, PAID, bank.steps())
    cancel(engine, undo=False)
    assert sorted(entry["step"] for entry in stays(engine)) == ["charge", "reserve"]


def test_the_visits_of_a_state_are_counted(engine, bank):
    begin(engine, pay(next="wait") | {"wait": {"on": {"again": "pay", "go": "done"}}}, bank.steps())
    engine.fire("i", "again")
    work(engine)
    cancel(engine)
    assert stays(engine) == [CHARGE | {"count": 2}]


def test_the_cancel_of_a_deadline_lists_it_too(engine, bank):
    past_the_deadline(engine, bank, PAID)
    assert stays(engine) == [CHARGE]


def test_the_steps_of_branches_are_listed_by_their_path(engine, bank):
    begin(engine, each([1, 2, 3], {"run": "charge"}, next="wait") | WAIT, bank.steps())
    cancel(engine)
    assert stays(engine) == [CHARGE | {"state": "fan/do/fan", "count": 3}]


@pytest.mark.parametrize(
    ("how", "place"), [("branch", {"state": "fan/only/pay"}), ("child", {"process": "child"})]
)
def test_so_are_those_of_an_unfinished_branch_or_child(engine, bank, how, place):
    begin(engine, below(how, engine, PAID, bank.steps()), bank.steps())
    cancel(engine)
    assert stays(engine) == [CHARGE | place]


def test_the_preview_adds_up_what_would_stay_and_changes_nothing(engine, bank):
    launch(engine, PAID, bank.steps())
    engine.start("p")
    work(engine)
    before = list(engine.instances())
    [entry] = engine.instances().cancel(dry_run=True).stays
    assert (entry.process, entry.state, entry.step, entry.count) == ("p", "pay", "charge", 2)
    assert list(engine.instances()) == before


@pytest.mark.parametrize("arguments", [["i"], ["--all", "--dry-run"]], ids=["one", "preview"])
def test_the_command_line_names_what_stays(engine, bank, cli, arguments):
    begin(engine, PAID, bank.steps())
    assert "charge" in cli("cancel", *arguments)


@pytest.mark.parametrize("how", ["root", "branch", "child"])
def test_a_payout_that_finishes_after_the_cancel_alerts_at_once(engine, bank, how):
    steps, states = bank.steps(gate := Gate("paid")), pay(delivery="at_most_once", next="wait") | WAIT
    launch(engine, states if how == "root" else below(how, engine, states, steps), steps)
    with in_flight(engine, gate):
        engine.cancel("i")
    assert (engine.get("i").status, kinds(engine)) == ("cancelled", ["not_undone"])


def test_a_payout_that_finishes_late_alerts_until_that_is_acknowledged(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(**AT_MOST_ONCE), bank.steps(slow))
    cancel(engine)
    assert engine.get("i").status == "running"
    slow.finish(engine)
    run_for(engine, "1w")
    [alert] = alerts(engine)
    assert (where(engine), alert.kind, alert.state, engine.prune(0)) == ("cancelled pay", "not_undone", "pay", 0)
    engine.acknowledge(alert.id)
    assert kinds(engine) == []


@pytest.mark.parametrize("options", [{}, {"delivery": "at_most_once", "undo": "refund"}], ids=["plain", "undone"])
def test_other_steps_that_finish_after_the_cancel_open_no_alert(engine, bank, options):
    launch(engine, pay(**options), bank.steps(gate := Gate("paid")))
    with in_flight(engine, gate):
        engine.cancel("i")
    assert (where(engine), kinds(engine)) == ("cancelled pay", [])


def test_a_payout_that_finished_before_the_cancel_is_only_listed(engine, bank):
    begin(engine, pay(delivery="at_most_once", next="wait") | WAIT, bank.steps())
    cancel(engine)
    assert (stays(engine), kinds(engine)) == ([CHARGE], [])


@pytest.mark.parametrize("is_held", [False, True], ids=["waiting", "held"])
def test_a_state_that_is_not_cancellable_refuses_a_cancel_without_force(engine, bank, is_held):
    begin(engine, firm() | SHIP, bank.steps())
    before = engine.pause("i") if is_held else engine.get("i")
    with pytest.raises(InvalidTransition, match="force"):
        engine.cancel("i")
    assert engine.get("i") == before
    cancel(engine, force=True)
    assert (where(engine), bank.ledger) == ("cancelled firm", ["reserve", "release"])


def test_a_bulk_cancel_skips_it_without_force(engine, bank):
    begin(engine, firm() | SHIP, bank.steps())
    assert list(engine.instances().cancel(dry_run=True).skipped) == ["i"]
    assert list(engine.instances().cancel().skipped) == ["i"]
    assert engine.instances().cancel(force=True).changed == 1


def test_the_command_line_needs_force_too(engine, bank, cli):
    begin(engine, firm() | SHIP, bank.steps())
    assert "force" in cli("cancel", "i", code=1)
    cli("cancel", "i", "--force")
    work(engine)
    assert where(engine) == "cancelled firm"


def test_a_refused_cancel_is_not_kept(engine, bank):
    begin(engine, firm() | SHIP, bank.steps())
    with pytest.raises(InvalidTransition):
        engine.cancel("i")
    engine.fire("i", "go")
    work(engine)
    assert where(engine) == "completed done"


@pytest.mark.parametrize("way", ["fire", "send", "timer"])
def test_the_cancel_of_a_deadline_is_pending_until_leaving_and_comes_before_the_next_work(engine, bank, way):
    past_the_deadline(engine, bank, firm(after={"delay": "2h", "to": "ship"}) | SHIP)
    assert (where(engine), is_pending(engine), bank.ledger) == ("paused/waiting firm", True, ["reserve"])
    run_for(engine, "1h") if way == "timer" else getattr(engine, way)("i", "go")
    work(engine)
    assert (where(engine), bank.ledger) == ("cancelled ship", ["reserve", "release"])


def test_the_cancel_of_an_abandonment_is_pending_and_is_recorded_once(engine, bank, clock):
    begin(engine, firm() | SHIP, bank.steps(), watchdog={"paused": "1h", "abandon_after": "1h"})
    for _ in range(5):
        clock.advance("1h")
        engine.run_watchdog()
    assert (where(engine), is_pending(engine)) == ("paused/waiting firm", True)
    assert triggers(engine).count("cancel") == 1
    engine.fire("i", "go")
    work(engine)
    assert (where(engine), bank.ledger) == ("cancelled ship", ["reserve", "release"])


def test_retries_and_resume_work_while_a_cancel_is_pending(engine, bank):
    bank.charge.script = [OSError(), Declined(), bank.charges]
    states = pay(cancellable=False, undo="refund", retry={"delay": "2h"}, next="ship") | SHIP
    past_the_deadline(engine, bank, states)
    run_for(engine, "2h")
    assert (where(engine), bank.charge.count) == ("error pay", 2)
    engine.resume("i")
    work(engine)
    assert (where(engine), bank.ledger) == ("cancelled ship", ["charge r1", "refund r1"])


def test_a_pending_cancel_outlasts_a_row_that_stays_and_a_hold(engine, make_engine, bank):
    past_the_deadline(engine, bank, firm(on={"note": {"set": {"noted": True}}, "go": "ship"}) | SHIP)
    other = make_engine()
    other.fire("i", "note")
    other.pause("i")
    other.resume("i")
    assert where(engine) == "paused/waiting firm"
    other.fire("i", "go")
    work(engine)
    assert (where(engine), bank.ship.count) == ("cancelled ship", 0)


def test_a_pending_cancel_does_not_apply_to_an_end(engine, bank):
    past_the_deadline(engine, bank, firm("done"))
    engine.fire("i", "go")
    work(engine)
    assert (where(engine), bank.ledger, kinds(engine)) == ("completed done", ["reserve"], [])


def test_it_stays_pending_through_another_state_that_is_not_cancellable(engine, bank):
    past_the_deadline(engine, bank, firm("pay") | pay(cancellable=False, undo="refund", next="ship") | SHIP)
    engine.fire("i", "go")
    work(engine)
    assert (where(engine), bank.ledger) == ("cancelled ship", ["reserve", "charge r1", "refund r1", "release"])


def test_a_settle_applies_before_the_pending_cancel(engine, bank):
    past_the_deadline(engine, bank, firm() | {"ship": {**SHIP["ship"], "settle": True}})
    engine.fire("i", "go")
    work(engine)
    assert (where(engine), bank.ledger) == ("cancelled ship", ["reserve"])


def test_force_applies_a_cancel_that_was_pending(engine, bank):
    past_the_deadline(engine, bank, firm() | SHIP)
    cancel(engine, force=True)
    assert (where(engine), bank.ledger) == ("cancelled firm", ["reserve", "release"])


def test_a_cancel_that_is_pending_too_long_alerts_although_a_timer_is_due(engine, bank):
    past_the_deadline(engine, bank, firm(after={"delay": "1w", "to": "ship"}) | SHIP, watchdog={"paused": "3h"})
    run_for(engine, "2h59m")
    assert kinds(engine) == []
    run_for(engine, "1m")
    [alert] = alerts(engine)
    assert (alert.kind, "cancel" in alert.message) == ("paused", True)
    engine.fire("i", "go")
    work(engine)
    assert kinds(engine) == []


@pytest.mark.parametrize(
    ("how", "force", "way"), [("branch", False, "fire"), ("branch", True, "send"), ("child", True, "fire")]
)
def test_the_cancel_of_a_parent_is_pending_below_it_even_with_force(engine, bank, how, force, way):
    inner = below(how, engine, firm() | SHIP, bank.steps())
    begin(engine, pay(undo="refund", next="fan") | inner, bank.steps())
    cancel(engine, force=force)
    [branch] = ids(engine)
    assert (where(engine, branch), is_pending(engine, branch)) == ("paused/waiting firm", True)
    assert bank.ledger == ["charge r1", "reserve"]
    getattr(engine, way)("i", "go")
    work(engine)
    assert (where(engine), bank.ledger) == ("cancelled fan", ["charge r1", "reserve", "release", "refund r1"])


def test_a_branch_of_one_step_finishes_it_and_is_then_undone_by_its_parent(engine, bank):
    do = {"run": "charge", "undo": "refund", "cancellable": False}
    begin(engine, each([1], do), bank.steps(OSError(), bank.charges))
    cancel(engine)
    run_for(engine, "1m")
    assert (where(engine), bank.ledger) == ("cancelled fan", ["charge r1", "refund r1"])


def test_the_cancel_of_a_branch_that_lost_the_join_is_pending(engine, bank):
    begin(engine, both({"winner": waits_for("win"), "loser": machine(**firm(), **SHIP)}, join="any"), bank.steps())
    engine.fire("i", "win")
    work(engine)
    [loser] = [branch.id for branch in engine.instances(parent="i") if branch.branch == "loser"]
    assert (engine.get("i").state, is_pending(engine, loser), bank.ledger) == ("fan", True, ["reserve"])
    engine.fire(loser, "go")
    work(engine)
    assert (where(engine), bank.ledger) == ("completed done", ["reserve", "release"])


def test_a_pending_cancel_does_not_reach_the_branches_of_its_state(engine, bank):
    past_the_deadline(engine, bank, both({"only": waits_for("go")}, cancellable=False, next="ship") | SHIP)
    assert where(engine, *ids(engine)) == "paused/waiting wait"
    engine.fire("i", "go")
    work(engine)
    assert (where(engine), bank.ledger) == ("cancelled ship", [])
