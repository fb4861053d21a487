"""A command does what it would have done on the page that the person saw, once, or else nothing."""

import re
import threading

import pytest

from fsm_engine.runtime.maintenance.pruning import forget_old_receipts
from fsm_engine.testing import run_for
from tests.effects.bank import AT_MOST_ONCE, WAIT, begin, below, pay, work
from tests.support.processes import Declined, Script, launch, register, run, where
from tests.support.sql import execute
from tests.web.pages import Page, opened, press, shown

APPROVALS = {"manager": {"on": {"approve": "finance"}}, "finance": {"on": {"approve": "done"}}}
ONCE = pay(next="wait", **AT_MOST_ONCE) | WAIT
RETRIED = {"work": {"run": "work", "retry": {"attempts": "unlimited"}, "next": "wait"}} | WAIT


def test_a_refresh_keeps_the_form_bound_and_says_what_has_changed(engine, client):
    launch(engine, APPROVALS)
    page = shown(client)
    assert "It has changed" not in page.refreshed(client).text
    engine.fire("i", "approve", actor="lead")
    page = page.refreshed(client)
    assert "lead: event approve: manager -> finance" in page.text
    refusal = opened(client, page.link("version=1").partition("#")[0]).send(client, 409, command="fire/approve")
    assert where(engine) == "paused/waiting finance" and "is locked" in refusal.text
    unlocked = opened(client, re.search(r'href="([^"]*)">Unlock', refusal.html)[1])
    assert "was applied. The instance is now completed" in unlocked.send(client, command="fire/approve").text


@pytest.mark.parametrize("how", ["branch", "call"])
def test_an_event_for_a_parent_is_bound_to_where_its_branches_were(engine, client, how):
    launch(engine, below(how, engine, APPROVALS, {}))
    [branch] = engine.instances(parent="i")
    page, version = shown(client), engine.get("i").version
    engine.fire(branch.id, "approve", actor="lead")
    assert engine.get("i").version == version
    refusal = page.send(client, 409, command="fire/approve")
    assert f"lead, in {branch.id}: event approve" in refusal.text
    assert where(engine, branch.id) == "paused/waiting finance"


def test_forcing_a_parent_is_refused_once_its_branch_has_been_forced(engine, bank, client):
    steps = bank.steps(bank.charges_and_raises(TimeoutError()))
    begin(engine, below("branch", engine, ONCE, steps), steps)
    page, [branch] = shown(client), engine.instances(parent="i")
    engine.resume(branch.id, force=True)
    work(engine)
    page.send(client, 409, command="force")
    work(engine)
    assert len(bank.ledger) == 2


@pytest.mark.parametrize(("command", "after"), [("cancel", "cancelled work"), ("pause", "paused/operator work")])
def test_a_mere_retry_makes_no_cancel_or_pause_stale(engine, client, command, after):
    step = Script(OSError())
    run(engine, RETRIED, {"work": step})
    page = shown(client)
    run_for(engine, "1m")
    assert step.count > 2 and "It has changed" not in page.refreshed(client).text
    page.send(client, command=command)
    assert where(engine) == after


def test_a_step_that_has_finished_makes_a_cancel_stale_but_not_a_pause(engine, client):
    run(engine, RETRIED, {"work": Script(OSError(), None)})
    page, other = shown(client), shown(client)
    run_for(engine, "1m")
    assert "work done" in page.send(client, 409, command="cancel").text
    assert "Paused in wait." in other.send(client, command="pause").text


def test_a_tick_that_forces_is_not_kept_through_a_stale_refusal(engine, client):
    launch(engine, {name: {"cancellable": False, **state} for name, state in APPROVALS.items()})
    page = shown(client)
    engine.fire("i", "approve")
    refusal = page.send(client, 409, command="cancel", force_cancel="on", no_undo="on")
    assert [each["name"] for _, each in refusal.elements if "checked" in each] == ["no_undo"]


def test_a_form_that_is_sent_again_shows_its_first_outcome(engine, client):
    launch(engine, APPROVALS)
    page = shown(client)
    for _ in range(2):
        assert page.send(client, command="fire/approve").text.count("The event approve was applied.") == 1
    other = page.send(client, command="cancel")
    assert "sent before, so it was not carried out again. The first time: The event approve" in other.text
    assert where(engine) == "paused/waiting finance"


def test_a_refused_form_stays_refused(engine, client):
    launch(engine, {"wait": {"on": {"go": {"when": "now.hour > 0", "to": "done"}}}})
    page = shown(client)
    page.send(client, 409, command="fire/go")
    run_for(engine, "2h")
    assert "Refused: cannot fire" in page.send(client, command="fire/go").text
    assert where(engine) == "paused/waiting wait"


@pytest.mark.parametrize("has_receipt", [True, False])
def test_a_bulk_resume_that_is_sent_again_lifts_no_new_hold(engine, client, clock, has_receipt):
    launch(engine, WAIT)
    engine.pause("i")
    preview = opened(client, "/bulk/resume?process=p")
    first = preview.send(client)
    engine.pause("i", actor="legal")
    clock.advance("6d" if has_receipt else "8d")
    forget_old_receipts(engine._database, threading.Event())
    again = preview.send(client).text
    assert ("Resumed 1 instance" if has_receipt else "it has changed since the preview") in again
    assert "Resumed 1 instance" in first.text and where(engine) == "paused/operator wait"


def test_a_bulk_cancel_skips_one_that_has_passed_a_step_since_the_preview(engine, client):
    step = Script(OSError())
    register(engine, RETRIED, {"work": lambda ctx: step(ctx) if ctx.instance_id == "retried" else None})
    engine.start_many("p", [{}] * 2, ids=["retried", "moved"])
    preview = opened(client, "/bulk/cancel")
    run_for(engine, "1m")
    outcome = preview.send(client)
    assert "Cancelled 1 instance" in outcome.text and "moved it has changed since the preview" in outcome.text
    assert (where(engine, "retried"), where(engine, "moved")) == ("cancelled work", "paused/waiting wait")


def test_a_bulk_command_whose_server_has_stopped_says_how_far_it_came(engine, client, clock):
    launch(engine, WAIT)
    outcome = opened(client, "/bulk/pause").send(client)
    execute(engine, """UPDATE fsm_receipts SET body = replace(body, 'true', 'false')""")
    assert "1 of 1 instance so far It is being carried out" in outcome.refreshed(client).text
    clock.advance("3m")
    assert "its server may have stopped" in outcome.refreshed(client).text
    assert outcome.refreshed(client).link("/bulk/pause")
    Page(client.get(f"/outcomes/{'0' * 32}"), 404)


def test_a_bad_rate_is_marked_and_the_form_can_be_sent_again(engine, client):
    run(engine, RETRIED, {"work": Script(Declined())})
    refusal = opened(client, "/bulk/resume").send(client, 422, rate="fast", note="mine")
    assert refusal.faults == ["rate"] and "mine" in refusal.text
    assert "Resumed 1 instance" in refusal.send(client, rate="5/s").text


def test_the_actor_is_remembered_and_is_asked_for_in_every_form(engine, client):
    guarded = {"wait": {"on": {"go": {"when": "event.actor != 'ève'", "to": "done"}}}}
    launch(engine, guarded, watchdog={"paused": 0})
    engine.run_watchdog()
    for disguise in "ève ", "\u00a0e\u0300ve", "ève\u200d":
        press(client, "fire/go", "i", 409, actor=disguise)
    press(client, "pause", actor=" zoë ")
    alerts, bulk = opened(client, "/alerts"), opened(client, "/bulk/resume")
    assert [page.values("actor") for page in (shown(client), alerts, bulk)] == [["zoë"]] * 3
    alerts.send(client, alert=alerts.values("alert")[0], actor="ops")
    bulk.send(client, actor="ops")
    assert [each.actor for each in engine.history("i")[-2:]] == ["zoë", "ops"]
    assert engine.alerts()[0].acknowledged_by == "ops"


@pytest.mark.parametrize("how", ["branch", "call"])
def test_a_cancel_is_refused_once_a_branch_has_passed_a_settle(engine, bank, client, how):
    states = pay(next="wait", undo="refund") | {
        "wait": {"on": {"go": "sold"}},
        "sold": {"settle": True, **WAIT["wait"]},
    }
    begin(engine, below(how, engine, states, bank.steps()), bank.steps())
    page, bulk, [branch] = (
        shown(client),
        opened(client, "/bulk/cancel?branches=true"),
        engine.instances(parent="i"),
    )
    assert (
        "It would undo charge" in page.text and "It would undo charge" in bulk.text and "2 times" not in bulk.text
    )
    engine.fire(branch.id, "go")
    assert "more finished steps that a cancel would not undo" in page.send(client, 409, command="cancel").text
    assert "its branches have moved on" in bulk.send(client).text
    assert where(engine) == "paused/children fan"


def test_a_bulk_resume_skips_a_parent_whose_branch_has_been_repaired(engine, bank, client):
    steps = bank.steps(Declined())
    begin(engine, below("branch", engine, pay(next="wait") | WAIT, steps), steps)
    preview, [branch] = opened(client, "/bulk/resume"), engine.instances(parent="i")
    engine.repair(branch.id, goto="wait")
    assert "its branches have moved on" in preview.send(client).text
    assert "Resumed 1 instance" in opened(client, "/bulk/resume").send(client).text


def test_a_result_that_was_typed_for_one_step_is_not_offered_for_the_next(engine, bank, client):
    bank.ship.script = [OSError()]
    ship = {"ship": {"run": "ship", "next": "done", **AT_MOST_ONCE}}
    begin(engine, pay(next="ship", **AT_MOST_ONCE) | ship, bank.steps(OSError()))
    page = shown(client)
    [field] = [each["name"] for _, each in page.elements if each.get("name", "").startswith("result")]
    engine.resume("i", result="theirs")
    work(engine)
    refusal = page.send(client, 409, command="result", **{field: '"mine"'})
    assert "The step ship may have had its effect" in refusal.text and "mine" not in refusal.text
