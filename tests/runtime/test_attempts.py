"""Retries, permanent errors, lookups and doubt."""

from datetime import timedelta
from decimal import Decimal
from itertools import pairwise

import pytest

from fsm_engine import InvalidInput, InvalidTransition, RetryAfter
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Declined, Script, launch, register, run, triggers, where


def one_step(**options):
    return {"work": {"run": "work", "next": "done", **options}}


def gaps(engine, id="i"):
    """The seconds between the beginnings of attempts."""
    began = [record.at for record in engine.history(id) if "began" in record.detail]
    return [(later - earlier).total_seconds() for earlier, later in pairwise(began)]


def test_a_checkpoint_records_the_attempt_that_succeeded(engine, clock):
    work = Script(OSError("down"), "receipt")
    began = clock.now()
    retrying = run(engine, one_step(args={"at": "=now"}, retry={"jitter": 0}), {"work": work})
    assert (where(engine), retrying.error) == ("running/retrying work", None)
    assert retrying.wake_at == began + timedelta(seconds=1)
    run_for(engine, "1m")
    [checkpoint] = engine.checkpoints("i")
    assert (checkpoint.state, checkpoint.step, checkpoint.kind, checkpoint.attempt) == ("work", "work", "run", 2)
    assert (checkpoint.result, checkpoint.started_at) == ("receipt", retrying.wake_at)
    assert [ctx.args for ctx in work.calls] == [checkpoint.args] * 2 == [{"at": began}] * 2
    assert work.keys == [checkpoint.idempotency_key] * 2
    assert triggers(engine) == "start begin retry begin next"
    assert "OSError: down" in engine.history("i")[2].detail["error"]["traceback"]


@pytest.mark.parametrize(
    ("retry", "expected"),
    [
        ({}, [1, 2, 4, 8]),
        ({"attempts": 1}, []),
        ({"attempts": 4, "delay": "10s", "factor": 3, "max_delay": "1m"}, [10, 30, 60]),
        ({"attempts": 3, "delay": "1h"}, [3600, 3600]),
        ({"attempts": "unlimited", "within": "40s"}, [1, 2, 4, 8, 16, 9]),
    ],
)
def test_backoff(engine, retry, expected):
    launch(engine, one_step(retry=retry), {"work": Script(OSError("down"))}, defaults={"retry": {"jitter": 0}})
    run_for(engine, "1d")
    assert gaps(engine) == expected
    error = engine.get("i").error
    assert (where(engine), error.type, error.message) == ("error work", "OSError", "down")


def test_jitter_spreads_retries_by_a_tenth_either_way(engine, clock):
    register(engine, one_step(retry={"delay": 100}), {"work": Script(OSError())})
    engine.start_many("p", [{}] * 50)
    engine.run_until_idle()
    delays = {(each.wake_at - clock.now()).total_seconds() for each in engine.instances()}
    assert len(delays) > 40
    assert 90 <= min(delays) < 100 < max(delays) <= 110


def test_retry_after_uses_up_no_attempt(engine):
    work = Script(RetryAfter("30s"), RetryAfter(5), "ready")
    launch(engine, one_step(retry=False, delivery="at_most_once"), {"work": work})
    run_for(engine, "1h")
    assert (where(engine), gaps(engine)) == ("completed done", [30, 5])


def test_retry_after_ends_at_within(engine):
    launch(engine, one_step(retry={"within": "1m"}), {"work": Script(RetryAfter("25s"))})
    run_for(engine, "1h")
    assert (engine.get("i").error.type, gaps(engine)) == ("RetryAfter", [25, 25])


@pytest.mark.parametrize(
    ("error", "options", "calls", "expected"),
    [
        (Declined(), {}, 1, "error work"),
        (Declined(), {"retry": {"also_on": "Declined"}}, 1, "error work"),
        (KeyError(), {"retry": {"never_on": "LookupError"}}, 1, "error work"),
        (KeyError(), {"catch": {"LookupError": "caught"}}, 1, "completed caught"),
        (
            KeyError(),
            {"catch": {"LookupError": "caught"}, "retry": {"also_on": "KeyError"}},
            5,
            "completed caught",
        ),
        (KeyError(), {"catch": {"any": "caught"}}, 5, "completed caught"),
        (KeyError(), {"catch": {"OSError": "caught"}}, 5, "error work"),
        (KeyError(), {"catch": {"any": "done", "Exception": "done", "KeyError": "caught"}}, 1, "completed caught"),
        (
            KeyError(),
            {"catch": {"KeyError": {"when": False, "to": "done"}, "any": "caught"}},
            1,
            "completed caught",
        ),
        (SystemExit(), {}, 5, "error work"),
    ],
)
def test_which_errors_are_retried_and_caught(engine, error, options, calls, expected):
    work = Script(error)
    launch(engine, one_step(**options) | ({"caught": DONE} if "catch" in options else {}), {"work": work})
    run_for(engine, "1h")
    assert (work.count, where(engine)) == (calls, expected)


def test_a_catch_row_reads_the_error(engine):
    catch = {"Declined": {"to": "done", "set": {"why": "=f'{error.type}: {error.message}'"}}}
    assert run(engine, one_step(catch=catch), {"work": Script(Declined("no funds"))}).vars == {
        "why": "Declined: no funds"
    }


def test_arguments_are_converted_and_a_misfit_is_permanent(engine):
    seen = []

    def work(amount: Decimal):
        seen.append(amount)

    failed = run(engine, one_step(args={"amount": "=input.amount"}), {"work": work}, {"amount": "plenty"})
    assert (failed.error.type, triggers(engine)) == ("InvalidArguments", "start begin fail")
    engine.start("p", {"amount": "1.50"})
    engine.run_until_idle()
    assert seen == [Decimal("1.50")]


def test_resume_resets_the_attempts_and_keeps_the_key(engine):
    work = Script(OSError(), OSError(), OSError(), "at last")
    launch(engine, one_step(retry={"attempts": 2}), {"work": work})
    run_for(engine, "1h")
    assert engine.resume("i").error is None
    run_for(engine, "1h")
    assert where(engine) == "completed done"
    assert ([ctx.attempt for ctx in work.calls], len(set(work.keys))) == ([1, 2, 1, 2], 1)


def test_keys_differ_between_instances_and_a_business_key_replaces_them(engine):
    work = Script()
    states = {"a": {"run": "work", "next": "work"}, **one_step(idempotency_key="=f'order-{input.n}'")}
    register(engine, states, {"work": work})
    engine.start_many("p", [{"n": 1}, {"n": 2}])
    engine.run_until_idle()
    assert len(set(work.keys)) == 4
    assert {"order-1", "order-2"} < set(work.keys)


@pytest.mark.parametrize("options", [{"idempotency_key": "null"}, {"args": {"n": "=input.absent"}}])
def test_a_step_is_not_called_without_its_key_and_arguments(engine, options):
    work = Script()
    assert run(engine, one_step(**options), {"work": work}).error.type == "ExpressionError"
    assert (engine.resume("i", result="by hand").status, work.count) == ("completed", 0)


def test_the_lookup_runs_before_every_attempt_but_the_first(engine):
    order = []

    def work(to, body):
        order.append("step")
        raise OSError

    def find(to):
        order.append("lookup")
        return {"sent_to": to} if order.count("lookup") == 2 else None

    launch(engine, one_step(lookup="find", args={"to": "a", "body": "b"}), {"work": work, "find": find})
    run_for(engine, "1h")
    assert order == ["step", "lookup", "step", "lookup"]
    assert (where(engine), engine.get("i").steps) == ("completed done", {"work": {"sent_to": "a"}})


@pytest.mark.parametrize(
    ("last_answer", "expected"), [(False, "completed done"), (None, "error work"), (KeyError(), "error work")]
)
def test_the_lookup_runs_once_more_before_giving_up(engine, last_answer, expected):
    work, find = Script(OSError()), Script(None, last_answer)
    launch(engine, one_step(lookup="find", retry={"attempts": 2}), {"work": work, "find": find})
    run_for(engine, "1h")
    assert (where(engine), work.count, find.count) == (expected, 2, 2)
    assert expected == "completed done" or engine.get("i").error.type == "OSError"


def test_a_lookup_that_raises_fails_the_attempt_without_calling_the_step(engine):
    work, find = Script(OSError(), "sent"), Script(KeyError())
    launch(engine, one_step(lookup="find", retry={"attempts": 3}), {"work": work, "find": find})
    run_for(engine, "1h")
    assert (engine.get("i").error.type, work.count) == ("KeyError", 1)
    find.script = ["found"]
    engine.resume("i")
    engine.run_until_idle()
    assert (engine.get("i").steps, work.count) == ({"work": "found"}, 1)


@pytest.fixture
def payout(engine):
    work = Script(OSError("no reply"), "paid")
    states = one_step(delivery="at_most_once", catch={"any": "done"}, on={"skip": "done"})
    launch(engine, states, {"work": work})
    run_for(engine, "1h")
    return work


def test_doubt_about_an_at_most_once_step_needs_a_person(engine, payout):
    failed = engine.get("i")
    assert (failed.error.type, payout.count) == ("OutcomeUnknown", 1)
    assert "OSError: no reply" in failed.error.message
    with pytest.raises(InvalidTransition, match="may have happened"):
        engine.resume("i")
    with pytest.raises(InvalidInput, match="not both"):
        engine.resume("i", result=1, force=True)
    assert engine.get("i") == failed


def test_resume_with_a_result_says_that_it_happened(engine, payout):
    assert engine.resume("i", result=None).status == "completed"
    assert ([each.result for each in engine.checkpoints("i")], payout.count) == ([None], 1)


def test_resume_with_force_runs_it_again(engine, payout):
    engine.resume("i", force=True)
    engine.run_until_idle()
    assert (engine.get("i").steps, len(set(payout.keys))) == ({"work": "paid"}, 1)


def test_a_racing_event_does_not_hide_an_unknown_outcome(engine):
    def pay(ctx):
        engine.send("i", "skip")
        raise OSError

    states = one_step(delivery="at_most_once", on={"skip": "done"})
    assert run(engine, states, {"work": Script(pay)}).error.type == "OutcomeUnknown"


@pytest.mark.parametrize(
    ("error", "found", "options", "expected"),
    [
        (Declined(), None, {}, "Declined"),
        (OSError(), None, {}, "OutcomeUnknown"),
        (OSError(), "paid", {}, None),
        (OSError(), None, {"catch": {"OutcomeUnknown": "done"}}, None),
    ],
)
def test_at_most_once_is_called_once(engine, error, found, options, expected):
    work = Script(error)
    launch(
        engine, one_step(delivery="at_most_once", lookup="find", **options), {"work": work, "find": Script(found)}
    )
    run_for(engine, "1h")
    instance = engine.get("i")
    assert (instance.error and instance.error.type, work.count) == (expected, 1)
    assert instance.status == ("error" if expected else "completed")


@pytest.mark.parametrize("result", [object(), float("nan"), "\ud800"], ids=["object", "nan", "surrogate"])
def test_a_step_that_returned_something_unstorable_did_happen(engine, result):
    work, undo = Script(result), Script()
    assert run(engine, one_step(undo="undo"), {"work": work, "undo": undo}).error.type == "InvalidResult"
    with pytest.raises(InvalidTransition, match="did happen"):
        engine.resume("i")
    engine.cancel("i")
    engine.run_until_idle()
    assert (where(engine), work.count, [ctx.result for ctx in undo.calls]) == ("cancelled work", 1, [None])


def test_a_failure_is_stored_whatever_its_text(engine):
    class Unprintable(Declined):
        def __str__(self):
            raise RuntimeError

    work = Script(Declined("nul\0 surrogate\ud800 " + "x" * 10**6), Unprintable())
    assert run(engine, one_step(), {"work": work}).error.message.startswith("nul\\x00 surrogate\\ud800 xxx")
    engine.resume("i")
    engine.run_until_idle()
    assert engine.get("i").error.type == "Unprintable"


def test_force_does_not_erase_the_doubt_about_the_earlier_attempt(engine):
    undo = Script()
    states = one_step(delivery="at_most_once", undo={"run": "undo", "even_if_failed": True})
    launch(engine, states, {"work": Script(OSError()), "undo": undo}, deadline="1h")
    run_for(engine, "2h")
    engine.resume("i", force=True)
    engine.run_until_idle()
    assert (where(engine), undo.count) == ("cancelled work", 1)


@pytest.mark.parametrize(
    ("first", "error"), [(RetryAfter(5), None), (object(), "InvalidResult")], ids=["busy", "odd"]
)
def test_a_last_lookup_that_gives_no_usable_answer_is_not_taken_for_a_no(engine, first, error):
    launch(
        engine, one_step(lookup="find", retry=False), {"work": Script(OSError()), "find": Script(first, "found")}
    )
    run_for(engine, "1h")
    instance = engine.get("i")
    assert (instance.error and instance.error.type, instance.steps) == (error, {} if error else {"work": "found"})


def test_a_result_by_hand_that_breaks_what_follows_is_refused(engine):
    states = one_step() | {"done": {"end": "completed", "output": "=steps.work.code"}}
    failed = run(engine, states, {"work": Script(Declined())})
    with pytest.raises(InvalidInput, match="has no field 'code'"):
        engine.resume("i", result={"cod": 1})
    assert engine.get("i") == failed
    assert engine.resume("i", result={"code": 1}).output == 1


def test_no_result_stands_in_for_a_step_that_never_failed(engine):
    launch(engine, one_step(after={"delay": "=input.absent", "to": "done"}), {"work": Script()})
    with pytest.raises(InvalidTransition, match="no step has failed"):
        engine.resume("i", result=1)


def test_a_retry_after_with_no_delay_is_an_ordinary_failure(engine):
    class Throttled(RetryAfter):
        def __init__(self):
            pass

    assert run(engine, one_step(retry=False), {"work": Script(Throttled())}).error.type == "Throttled"
