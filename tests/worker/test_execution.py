"""Threads, the event loop, timeouts, slots and logging."""

import asyncio
import logging
import threading

import pytest
import sqlalchemy as sa

from fsm_engine import InvalidInput
from fsm_engine.testing import run_for
from fsm_engine.worker.rounds import decider
from fsm_engine.worker.rounds.committer import Committer
from tests.effects.bank import eventually
from tests.support.processes import PATIENCE, Declined, Gate, Script, launch, register, run, triggers, where

WORK = {"work": {"run": "work", "next": "done"}}


def test_the_context_tells_a_step_where_it_is(make_engine):
    engine, work = make_engine(resources={"gateway": "stand-in"}), Script("first")
    run(engine, {"a": {"run": "work", "next": "work"}, **WORK}, {"work": work}, {"n": 1}, vars={"m": 2})
    ctx = work.calls[1]
    assert (ctx.instance_id, ctx.state, ctx.attempt, ctx.cancelled) == ("i", "work", 1, False)
    assert (ctx.input, ctx.vars, ctx.steps, ctx.resources) == (
        {"n": 1},
        {"m": 2},
        {"a": "first"},
        {"gateway": "stand-in"},
    )


def test_async_steps_wait_side_by_side(engine):
    meeting = asyncio.Barrier(20)

    async def work(n: int):
        await meeting.wait()
        return n * 2

    register(engine, {"work": {**WORK["work"], "args": {"n": "=input.n"}}}, {"work": work})
    engine.start_many("p", [{"n": n} for n in range(20)])
    engine.run_until_idle()
    assert [each.steps["work"] for each in engine.instances()] == list(range(0, 40, 2))


def test_an_async_lookup_may_precede_a_plain_step_and_an_async_step_may_fail(engine):
    async def find():
        return None

    async def fail():
        raise Declined("no")

    states = {"a": {"run": "a", "lookup": "find", "next": "work"}, **WORK}
    launch(engine, states, {"a": Script(OSError(), "second"), "find": find, "work": fail})
    run_for(engine, "1m")
    assert (engine.get("i").steps, engine.get("i").error.type) == ({"a": "second"}, "Declined")


@pytest.mark.parametrize("is_fake", [True, False], ids=["fake clock", "real time"])
def test_an_async_step_that_times_out_is_cancelled(engine, clock, is_fake):
    was_cancelled = threading.Event()

    async def hang():
        clock.advance("1h" if is_fake else 0)
        try:
            await asyncio.Event().wait()
        finally:
            was_cancelled.set()

    launch(engine, WORK, {"work": hang}, defaults={"timeout": "1h" if is_fake else "500ms", "retry": False})
    with engine.worker(poll=0.01):
        assert engine.wait("i", PATIENCE).error.type == "StepTimeout"
        assert was_cancelled.wait(PATIENCE)


def test_a_thread_that_times_out_frees_its_slot_and_its_result_counts_after_the_worker_has_left(engine, clock):
    gate = Gate("late")
    work = Script(gate, "on time")
    launch(engine, {"work": {**WORK["work"], "timeout": "1m", "retry": False}}, {"work": work})
    engine.start("p", id="behind")
    with engine.worker(concurrency=1, poll=0.01):
        assert gate.reached.wait(PATIENCE)
        clock.advance("1m")
        assert engine.wait("behind", PATIENCE).status == "completed"
    assert work.calls[0].cancelled
    assert where(engine) == "error work"
    gate.opened.set()
    eventually(lambda: where(engine) == "completed done", "the late result")
    assert (triggers(engine), engine.get("i").steps) == ("start begin fail late next", {"work": "late"})


def test_a_cancel_from_another_engine_reaches_the_step(engine, make_engine):
    began = threading.Event()

    async def work(ctx):
        began.set()
        while not ctx.cancelled:
            await asyncio.sleep(0.001)

    launch(engine, WORK, {"work": work})
    with engine.worker(poll="1h", lease="1h"):
        assert began.wait(PATIENCE)
        make_engine().cancel("i")
        assert engine.wait("i", PATIENCE).status == "cancelled"


def test_an_idle_worker_hears_of_new_work_without_polling(engine, make_engine):
    launch(engine, WORK, {"work": Script()})
    with engine.worker(poll="1h"):
        engine.wait("i", PATIENCE)
        for _ in range(3):
            assert engine.wait(make_engine().start("p").id, PATIENCE).status == "completed"


def test_concurrency_bounds_the_attempts_that_are_not_yet_checkpointed(engine):
    meeting, executing = threading.Barrier(3), []

    def work():
        meeting.wait(PATIENCE)
        executing.append(sum(each.reason == "executing" for each in engine.instances()))

    register(engine, WORK, {"work": work})
    ids = [each.id for each in engine.start_many("p", [{}] * 12)]
    with engine.worker(concurrency=3):
        assert {engine.wait(id, PATIENCE).status for id in ids} == {"completed"}
    assert max(executing) == 3


def test_the_checkpoint_and_the_attempt_are_on_disk_before_a_step_is_called(engine, make_engine):
    reader = make_engine()
    look = Script(lambda ctx: [where(reader), len(reader.checkpoints("i"))])
    finished = run(engine, {"a": {"run": "work", "next": "work"}, **WORK}, {"work": look})
    assert finished.steps == {"a": ["running/executing a", 0], "work": ["running/executing work", 1]}


def test_a_worker_claims_only_what_it_has_the_steps_for(engine, make_engine):
    other = make_engine()
    register(other, {"a": {"run": "shared", "next": "work"}, **WORK}, {"shared": Script(), "work": Script()})
    other.start("p", id="i")
    engine.register(
        {"name": "q", "initial": "a", "states": {"a": {"run": "work", "next": "a"}}}, {"work": Script()}
    )
    register(engine, {"a": {"run": "shared", "next": "done"}}, {"shared": Script()})
    engine.run_until_idle()
    assert where(engine) == "running/ready work"
    other.run_until_idle()
    assert where(engine) == "completed done"


def test_an_endless_loop_does_not_starve_the_queue(engine):
    launch(
        engine,
        {"work": {"run": "work", "next": [{"when": "input.loops", "to": "work"}, "done"]}},
        {"work": Script()},
        {"loops": True},
    )
    engine.start("p", {"loops": False}, id="behind")
    with engine.worker(concurrency=1):
        assert engine.wait("behind", PATIENCE).status == "completed"


def test_run_until_idle_also_runs_what_a_step_starts(engine):
    work = Script(lambda ctx: engine.start("p", id="child").id, None)
    run(engine, WORK, {"work": work})
    assert where(engine, "child") == "completed done"


def test_retries_and_errors_are_logged_and_the_library_is_quiet(engine, caplog):
    def work(ctx):
        ctx.log.info("calling")
        raise OSError("down")

    launch(engine, WORK, {"work": work}, defaults={"retry": {"attempts": 2}})
    with caplog.at_level(logging.INFO):
        run_for(engine, "1m")
    assert [(each.levelname, each.instance_id) for each in caplog.records] == [
        ("INFO", "i"),
        ("WARNING", "i"),
        ("INFO", "i"),
        ("ERROR", "i"),
    ]
    assert "OSError: 'down'" in caplog.messages[-1]


@pytest.mark.parametrize("setting", [{"concurrency": 0}, {"lease": 0}, {"poll": "soon"}])
def test_bad_settings_are_refused(engine, setting):
    with pytest.raises(InvalidInput, match=next(iter(setting))):
        engine.worker(**setting)


def test_a_task_that_exits_fails_only_its_own_step(engine):
    async def leave():
        raise SystemExit(2)

    async def work(ctx):
        await asyncio.gather(leave() if ctx.attempt == 1 else asyncio.sleep(0))

    launch(engine, WORK, {"work": work}, defaults={"retry": {"delay": 0}})
    engine.run_until_idle()
    assert triggers(engine) == "start begin retry next"


def test_a_revision_from_newer_code_is_left_to_other_workers(engine, make_engine, clock):
    launch(engine, {"wait": {"after": {"delay": 1, "to": "done"}}})
    with engine._database.write() as transaction:
        transaction.run(sa.text("""UPDATE fsm_revisions SET definition = '{"new_key": 1}'"""))
    run_for(make_engine(), 5)
    assert where(engine) == "paused/waiting wait"
    engine.run_until_idle()
    assert where(engine) == "completed done"


def test_a_round_that_has_taken_long_enough_leaves_the_rest_to_the_next(engine, monkeypatch):
    monkeypatch.setattr(decider, "_DECIDING_SECONDS", 0)
    work = Script()
    register(engine, {"a": {"run": "work", "next": "work"}, **WORK}, {"work": work})
    engine.start_many("p", [{}] * 10)
    engine.run_until_idle()
    assert (engine.instances(status="completed").count(), work.count) == (10, 20)


def test_rounds_begin_small_and_grow_while_they_are_full(engine):
    everyone = threading.Barrier(50)
    register(engine, {"work": {"run": "work", "next": "done"}}, {"work": lambda: everyone.wait(PATIENCE)})
    engine.start_many("p", [{}] * 50)
    sizes, commit = [], Committer.commit

    def noting(committer, round):
        commit(committer, round)
        sizes.append(len(round.begun))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Committer, "commit", noting)
        engine.run_until_idle()
    assert sizes[:3] == [8, 16, 26]
    assert engine.instances(status="completed").count() == 50
