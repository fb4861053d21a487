"""What the command line tells about effects: what stays, what is still running, and what came late."""

import io
import json
import sys

import pytest

from fsm_engine.testing import run_for
from tests.compatibility.test_stored_formats import keep_leases_live, restore
from tests.compatibility.test_upgrade import SAMPLE
from tests.compatibility.test_upgrade_guards import LIVE_WORKER
from tests.effects.bank import AT_MOST_ONCE, WAIT, begin, below, cancel, pay, reserve, work
from tests.support.processes import Declined, where
from tests.support.trees import ids

PAID = reserve() | pay(next="wait") | WAIT
FIRM = pay(next="firm") | {"firm": {"cancellable": False, "on": {"go": "wait"}}} | WAIT
CHARGE = {"process": "p", "state": "pay", "step": "charge", "count": 1}


def suggested(printed):
    lines = printed.partition("\nNext\n")[2].splitlines()
    return [line.partition(" --app")[0].strip() for line in lines if line.startswith("  fsm")]


def document(printed):
    """What went to stderr follows it."""
    return json.JSONDecoder().raw_decode(printed)[0]


def test_a_cancel_lists_what_stays_and_so_does_its_repeat(engine, bank, cli):
    begin(engine, PAID, bank.steps())
    printed = cli("cancel", "i")
    assert "nothing will undo these finished steps:\n  p: charge in pay\n" in printed
    assert "reserve" not in printed
    again = document(cli("cancel", "i", "--json"))
    assert (again["id"], again["reason"], again["stays"]) == ("i", "undoing", [CHARGE])
    assert "stays done: charge in pay" in cli("show", "i")


def test_a_cancel_that_undoes_everything_lists_nothing(engine, bank, cli):
    begin(engine, reserve("wait") | WAIT, bank.steps())
    assert "nothing will undo" not in cli("cancel", "i")
    assert document(cli("cancel", "i", "--json"))["stays"] == []


def test_a_bulk_cancel_lists_what_stays_before_it_asks_and_after_it_acts(engine, bank, cli, monkeypatch):
    begin(engine, PAID, bank.steps())
    engine.start("p", id="j")
    work(engine)
    listed = "undo these finished steps:\n  p: charge in pay (2 times)\n"
    assert f"nothing would {listed}would cancel 2 of 2" in cli("cancel", "--all", "--dry-run")
    assert document(cli("cancel", "--all", "--dry-run", "--json"))["stays"] == [CHARGE | {"count": 2}]
    monkeypatch.setattr(sys, "stdin", io.StringIO("n\nn\ny\n"))
    assert f"nothing would {listed}Cancel 2 instances" in cli("cancel", "--all", code=1)
    assert "p: reserve in reserve (2 times)" in cli("cancel", "--all", "--no-undo", code=1)
    assert where(engine) == "paused/waiting wait"
    printed = cli("cancel", "--all")
    assert "these are to be undone:\n  p: reserve in reserve (2 times)\n" in printed
    assert f"nothing will {listed}cancelled 0 of 2 instances; 2 more must first run undos" in printed


def test_a_bulk_cancel_skips_a_state_that_is_not_cancellable_until_it_is_forced(engine, bank, cli, monkeypatch):
    begin(engine, FIRM, bank.steps())
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\ny\n"))
    printed = cli("cancel", "--all")
    assert "1 would be skipped" in printed and "or pass --force" in printed and "cancelled 0 of 1" in printed
    assert "even in a state that is not cancellable? [y/N]" in cli("cancel", "--all", "--force")
    assert where(engine) == "cancelled firm"


def test_a_pending_cancel_is_shown_with_both_ways_out(engine, bank, cli):
    begin(engine, FIRM, bank.steps(), deadline="1h")
    assert suggested(cli("show", "i")) == ["fsm fire i go", "fsm worker"]
    run_for(engine, "1h")
    shown = cli("show", "i")
    assert "is pending, since firm is not cancellable. It applies" in shown
    assert suggested(shown) == ["fsm fire i go", "fsm cancel i --force"]
    waits = document(cli("show", "i", "--json"))["next_actions"]["waits_for"]
    assert [wait["kind"] for wait in waits] == ["cancel", "event"]
    assert "is pending" in cli("pause", "i")


def test_a_cancelling_parent_points_to_the_branch_that_holds_it_up(engine, bank, cli):
    begin(engine, below("branch", engine, FIRM, bank.steps()), bank.steps())
    cancel(engine)
    [branch] = ids(engine)
    assert suggested(cli("show", "i"))[:2] == [f"fsm show {branch}", "fsm fire i go"]
    assert suggested(cli("show", branch)) == [f"fsm fire {branch} go", f"fsm cancel {branch} --force"]


def test_an_attempt_that_is_still_running_is_shown_and_then_its_result(engine, bank, cli):
    slow = bank.slowly()
    begin(engine, pay(next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow))
    shown = cli("show", "i")
    assert "An attempt at charge has timed out, but is still running" in shown
    assert f"fsm resume i --force --expected-version {engine.get('i').version}" in suggested(shown)
    slow.finish(engine)
    shown = cli("show", "i")
    assert "succeeded after it was given up, and that is its checkpoint" in shown and 'result: "r1"' in shown
    assert "An attempt at charge" not in shown and suggested(shown) == ["fsm fire i go"]


def test_a_cancel_that_waits_for_an_attempt_does_not_ask_for_a_worker(engine, bank, cli):
    begin(engine, pay(undo="refund", **AT_MOST_ONCE), bank.steps(bank.slowly()))
    printed = cli("cancel", "i")
    assert "The instance waits for that attempt" in printed
    assert suggested(printed) == ["fsm show i"]


def test_a_result_that_was_given_by_hand_is_corrected(engine, bank, cli):
    begin(engine, pay(delivery="at_most_once", undo="refund", next="wait") | WAIT, bank.steps(OSError()))
    cli("resume", "i", "--result", '"typo"')
    assert "fsm repair i --results JSON" in suggested(cli("pause", "i"))
    assert "must be a JSON object" in cli("repair", "i", "--results", '"right"', code=1)
    assert "the states with one are: pay" in cli("repair", "i", "--results", '{"wait": 1}', code=1)
    assert document(cli("repair", "i", "--results", '{"pay": "worse"}', "--json"))["steps"] == {"pay": "worse"}
    assert 'steps.pay = "worse", was "typo"' in cli("show", "i")

    bank.refund.script = [Declined(), bank.refunds]
    cancel(engine)
    assert "fsm repair i --results JSON" in suggested(cli("show", "i"))
    cli("repair", "i", "--results", '{"pay": "right"}')
    cli("resume", "i")
    work(engine)
    assert bank.ledger == ["refund right"]


@pytest.mark.parametrize(
    ("kind", "advice"), [("not_undone", "The step did happen."), ("late_success", "has the step's result")]
)
def test_an_alert_about_an_effect_says_what_to_do_and_closes_when_acknowledged(engine, bank, cli, kind, advice):
    slow = bank.slowly()
    begin(engine, pay(next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow))
    engine.cancel("i") if kind == "not_undone" else engine.resume("i", result="by hand")
    slow.finish(engine)
    engine.run_watchdog()
    assert advice in cli("alerts", "--kind", kind) and advice in cli("show", "i")
    assert [each["id"] for each in document(cli("list", "--alert", kind, "--json"))] == ["i"]
    assert "acknowledged 1 alert" in cli("ack", "--kind", kind)
    assert engine.alerts() == []


def test_a_notification_of_a_late_success_leads_to_its_result_and_does_not_carry_it(make_engine, bank):
    inbox, slow = [], bank.slowly(lambda ctx: "receipt-77")
    engine = make_engine(notify=inbox.append)
    begin(engine, pay(next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow))
    engine.resume("i", result="by hand")
    slow.finish(engine)
    engine.run_watchdog()
    [text] = [each.text for each in inbox if each.kind == "late_success"]
    assert "fsm show i" in text and "has the step's result" in text and "receipt-77" not in text


@pytest.mark.parametrize("command", ["upgrade", "start ticket", "worker --until-idle"])
def test_an_upgrade_names_the_old_worker_that_is_in_its_way(fsm, database, project, command):
    restore(database, SAMPLE)
    keep_leases_live(database)
    ran = fsm(*command.split(), code=1)
    [line] = ran.err.removeprefix("noise from an import\n").splitlines()
    assert line.startswith("error: ") and LIVE_WORKER in line and "`fsm upgrade --force`" in line
    assert "run `fsm upgrade`" in fsm("list", code=1).err
    assert fsm("upgrade", "--force").out == "the schema is up to date\n"
    assert fsm("list", "--json").json


def test_a_forced_upgrade_creates_a_database_but_takes_no_app(fsm, tmp_path):
    assert "--db" in fsm("upgrade", "--force", "--app", "shop:engine", code=2).err
    assert not (tmp_path / "fsm.db").exists()
    fsm("upgrade", "--force")
    assert fsm("list", "--json").json == []
