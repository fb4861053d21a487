"""What a step saves of its progress."""

from decimal import Decimal

import pytest

from fsm_engine import InvalidInput, PermanentError, StepContext, step
from fsm_engine.testing import run_for
from tests.support.processes import PATIENCE, Gate, in_flight, launch, run, triggers
from tests.support.sql import execute

WORK = {"a": {"run": "work", "next": "done"}}


def test_the_next_attempt_reads_the_last_and_no_record_is_written(engine):
    seen = []

    def work(ctx):
        seen.append(ctx.progress)
        for done in range(3):
            assert ctx.save_progress({"done": 3 * ctx.attempt + done, "sum": Decimal("1.10")})
        assert ctx.progress["done"] == 3 * ctx.attempt + 2
        assert ctx.attempt == 3

    launch(engine, WORK, {"work": work})
    run_for(engine, "1m")
    assert seen == [None, {"done": 5, "sum": Decimal("1.10")}, {"done": 8, "sum": Decimal("1.10")}]
    assert triggers(engine) == "start begin retry begin retry begin next"
    assert (engine.next_actions("i").progress, len(execute(engine, "SELECT * FROM fsm_progress"))) == (None, 1)
    assert (engine.prune("0s"), execute(engine, "SELECT * FROM fsm_progress")) == (1, [])


def test_it_is_on_disk_when_the_call_returns(engine, make_engine, clock):
    gate = Gate()
    launch(engine, WORK, {"work": lambda ctx: (ctx.save_progress([1]), gate(ctx))})
    with in_flight(engine, gate):
        saved = make_engine().next_actions("i")
        assert (saved.progress.value, saved.progress.at, saved.version) == ([1], clock.now(), 2)


def test_it_outlasts_a_resume_but_belongs_to_its_visit_and_not_to_the_undo(engine):
    seen = []

    def work(ctx):
        seen.append(ctx.progress)
        if ctx.progress is None:
            ctx.save_progress(ctx.idempotency_key) if len(seen) in (1, 6) else None
            raise PermanentError

    register = {"a": {"run": "work", "undo": "work", "on": {"again": "a", "stop": "done"}}}
    run(engine, register, {"work": work})
    key = engine.next_actions("i").progress.value
    engine.resume("i")
    engine.run_until_idle()
    engine.fire("i", "again")
    for command in None, engine.resume, engine.cancel, engine.resume, engine.resume:
        if command:
            command("i")
        engine.run_until_idle()
    assert (seen, engine.get("i").status) == ([None, key, None, None, None, None, f"{key}-undo"], "cancelled")


@pytest.mark.parametrize("fate", ["timed out", "taken over"])
def test_an_attempt_that_is_over_saves_nothing(engine, make_engine, clock, fate):
    gate, answers = Gate(), []

    def work(ctx):
        ctx.save_progress("first")
        gate(ctx)
        answers.extend([ctx.save_progress("stale"), ctx.cancelled, ctx.progress])
        ended.opened.set()
        raise OSError

    ended = Gate()
    launch(engine, {"a": {**WORK["a"], "timeout": 5, "retry": False}}, {"work": work})
    with engine.worker(poll=0.01 if fate == "timed out" else "1h", lease="1h"):
        assert gate.reached.wait(PATIENCE)
        if fate == "timed out":
            clock.advance(5)
            engine.wait("i", PATIENCE)
        else:
            execute(engine, "UPDATE fsm_instances SET lease_token = 'another'")
        gate.opened.set()
        assert ended.opened.wait(PATIENCE)
    assert (answers, engine.next_actions("i").progress.value) == ([False, True, "first"], "first")


def test_saving_keeps_the_lease_and_tells_of_a_cancel(engine, clock):
    def work(ctx):
        clock.advance(20)
        engine.cancel("i")
        return (
            ctx.save_progress(1),
            ctx.cancelled,
            execute(engine, "SELECT due_at - updated_at FROM fsm_instances")[0][0],
        )

    assert run(engine, WORK, {"work": work}).steps == {"a": [True, True, 30_000_000]}


def test_an_async_step_may_save(engine):
    async def work(ctx):
        assert ctx.progress or not ctx.save_progress("half")
        return ctx.progress

    launch(engine, WORK, {"work": work})
    run_for(engine, "2s")
    assert engine.get("i").steps == {"a": "half"}


def test_what_cannot_be_stored_is_refused_and_the_last_stays(engine):
    def work(ctx):
        ctx.save_progress(1)
        with pytest.raises(InvalidInput, match="the progress"):
            ctx.save_progress(object())
        return ctx.progress, engine.next_actions("i").progress.value

    assert run(engine, WORK, {"work": work}).steps == {"a": [1, 1]}


def test_a_transactional_step_has_none(engine):
    work = step(lambda ctx: ctx.save_progress(1), transactional=True)
    assert "cannot save progress" in run(engine, WORK, {"work": work}).error.message


def test_a_unit_test_gives_it_and_reads_it_back():
    ctx = StepContext(progress={"done": 1})
    assert (ctx.progress, ctx.save_progress({"done": 2}), ctx.progress) == ({"done": 1}, True, {"done": 2})
