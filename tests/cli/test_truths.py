"""The command line says what the Monitor says, and is bound to what it has shown."""

import sys

from tests.effects.bank import AT_MOST_ONCE, WAIT, begin, pay, reserve, work
from tests.support.processes import DONE, Declined, Gate, Script, in_flight, launch, register, run, where


def test_the_confirmation_reaches_only_what_it_has_counted(engine, cli, monkeypatch):
    register(engine, WAIT)
    engine.start_many("p", [{}] * 4, ids=[*"abcd"])
    for id in "bcd":
        engine.pause(id)

    class Hesitating:
        isatty = staticmethod(lambda: False)

        def readline(self):
            engine.pause("a")
            engine.cancel("b")
            engine.resume("c")
            engine.pause("c", actor="legal")
            return "y\n"

    monkeypatch.setattr(sys, "stdin", Hesitating())
    printed = cli("resume", "--reason", "operator")
    assert "skipped b: it no longer matches" in printed and "skipped c: it has changed since" in printed
    assert "resumed 1 of 3" in printed and [each.id for each in engine.instances(reason="operator")] == ["a", "c"]


def test_a_forced_repeat_that_is_pasted_again_pays_no_third_time(engine, bank, fsm, database, paste):
    begin(engine, pay(args={"iban": "DE89"}, **AT_MOST_ONCE), bank.steps(bank.charges_and_raises(OSError())))
    shown = fsm("show", "i").out
    assert "Did charge happen?" in shown and 'iban: "DE89"' in shown and "began    2030-01-01 00:00:00" in shown
    paste(shown, "fsm resume i --force")
    work(engine)
    assert "is at version" in paste(shown, "fsm resume i --force", code=1).err
    work(engine)
    assert len(bank.ledger) == 2 and "already run again by" in fsm("show", "i").out


def test_an_event_whose_row_fails_is_a_failure(engine, cli):
    launch(engine, {"wait": {"on": {"go": {"set": {"n": "=1 / input.n"}, "to": "done"}}}}, given={"n": 0})
    assert "The event go was not applied: its row failed" in cli("fire", "i", "go", code=1)


def test_a_failed_undo_is_called_one(engine, bank, cli):
    begin(engine, pay(next="wait", undo="refund") | WAIT, bank.steps())
    bank.refund.script = [Declined()]
    engine.cancel("i")
    work(engine)
    assert "error (undo failed: Declined)" in cli("list") and "Error in an undo" in cli("show", "i")


def test_a_full_pool_is_not_answered_with_a_worker(engine, cli):
    gate, states = Gate(), {"work": {"run": "work", "pool": "gateway", "next": "done"}}
    register(engine, states, {"work": Script(gate)}, pools={"gateway": {"concurrency": 1}})
    engine.start_many("p", [{}] * 3, ids=[*"abi"])
    with in_flight(engine, gate):
        shown, workers = cli("show", "i"), cli("workers")
    assert "pool gateway" in shown and "1 is ahead of it" in shown
    assert "fsm workers" in shown and "fsm worker " not in shown
    rows = [line.split() for line in workers.splitlines()]
    assert rows[1][-3:] == ["p", "1", "work"] and rows[-1] == ["gateway", "1", "1", "2"]


def test_an_old_instance_shows_its_latest_records_and_how_to_see_all(engine, fsm, database, paste):
    loop = {"run": "work", "next": [{"when": "vars.n < 200", "set": {"n": "=vars.n + 1"}, "to": "loop"}, "done"]}
    run(engine, {"loop": loop}, {"work": lambda ctx: ctx.vars["n"]}, vars={"n": 1})
    shown = fsm("show", "i").out
    assert len(shown.splitlines()) < 170 and "result: 200\n" in shown and "result: 1\n" not in shown
    assert "result: 1\n" in paste(shown, "fsm show i --all").out


def test_an_acknowledgement_is_taken_back_and_the_alert_is_told_again(make_engine, clock, fsm, database):
    told = []
    engine = make_engine(notify=told.append)
    launch(engine, WAIT, watchdog={"paused": 0})
    [alert] = engine.run_watchdog()
    engine.acknowledge(alert.id, actor="ops")
    assert "your note was not added" in fsm("ack", alert.id, "--note", "mine").out
    assert fsm("ack", alert.id, "--take-back").out == "took back the acknowledgement of 1 alert\n"
    engine.acknowledge(alert.id)
    assert engine.unacknowledge(alert.id).acknowledged_at is None
    engine.run_watchdog()
    assert len(told) == 2 and not engine.health().ok


def test_a_bulk_resume_tells_of_the_branches_that_match_too(engine, cli):
    waits = {"initial": "wait", "states": {**WAIT, "done": DONE}}
    run(
        engine,
        {"fan": {"parallel": {"a": {"run": "work"}, "b": waits}, "next": "done"}},
        {"work": Script(Declined())},
    )
    assert "also match 1 of the branches" in cli("resume", "--error", "Declined", "--yes")
    assert where(engine) == "paused/children fan"


def test_the_record_that_ends_a_cancel_names_who_asked(engine, bank):
    register(engine, pay(next="wait", undo="refund") | WAIT, bank.steps())
    engine.start_many("p", [{}] * 2, ids=[*"ab"])
    work(engine)
    bank.refund.script = [bank.refunds, Declined()]
    for id in "ab":
        engine.cancel(id, actor="support")
        work(engine)
    engine.resume("b", result=None, actor="oncall")
    by_worker, by_hand = engine.audit(to_status="cancelled")
    assert (by_worker.actor, by_hand.actor) == ("support", "support")
    assert by_worker.detail["carried_out_by"].startswith("worker:")
    assert [each.actor for each in engine.audit(trigger="resume")] == ["oncall"]


def test_a_change_of_revision_goes_where_its_question_said(engine, make_engine, fsm, database, monkeypatch):
    def deploy_meanwhile(question):
        assert question == "Move 1 instance to revision 2 of 'p'?"
        register(make_engine(), WAIT, description="third")

    launch(engine, WAIT)
    register(make_engine(), WAIT, description="second")
    monkeypatch.setattr("fsm_engine.cli.bulk.confirm", deploy_meanwhile)
    fsm("change-revision", "--all")
    assert engine.get("i").revision == 2


def test_the_cancel_of_one_instance_can_be_tried_and_tells_of_doubt(engine, bank, cli):
    begin(engine, reserve() | pay(**AT_MOST_ONCE), bank.steps(OSError()))
    tried = cli("cancel", "i", "--dry-run")
    assert "reserve in reserve" in tried and "may have happened" in tried and where(engine) == "error pay"
    assert "It had a step that may have happened" in cli("cancel", "i")


def test_a_dry_run_of_a_cancel_is_refused_at_another_version_as_the_cancel_would_be(engine, cli):
    register(engine, {"wait": {"on": {"go": "done"}}})
    version = engine.start("p", id="i").version
    assert f"is at version {version}, not 99" in cli(
        "cancel", "i", "--dry-run", "--expected-version", "99", code=1
    )
    assert cli("cancel", "i", "--dry-run", "--expected-version", str(version)) == "would cancel 1 of 1 instance\n"
    assert engine.get("i").version == version
