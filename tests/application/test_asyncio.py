import asyncio
import inspect
import threading
from contextlib import asynccontextmanager

import pytest
from fastapi import FastAPI

from fsm_engine import AsyncEngine, AsyncSelection, Engine, NotFound, Selection
from tests.support.monitor import client_of
from tests.support.processes import PATIENCE, Script, launch, register

ONE = {"a": {"run": "work", "next": "done"}}
WAIT = {"a": {"on": {"go": "done"}}}


@pytest.mark.parametrize(("blocking", "twin"), [(Engine, AsyncEngine), (Selection, AsyncSelection)])
def test_every_call_has_its_twin(blocking, twin):
    for name, method in inspect.getmembers(blocking, inspect.isfunction):
        if not name.startswith("_"):
            assert (
                inspect.signature(getattr(twin, name)).parameters.keys()
                == inspect.signature(method).parameters.keys()
            )
            assert inspect.iscoroutinefunction(getattr(twin, name)) != (
                name in ("instances", "audit", "tasks", "early_events", "worker")
            )


def test_commands_reads_and_queries(engine):
    async def main(aio):
        await aio.start_many("p", [{}] * 120)
        assert (
            len([each async for each in aio.instances(process="p")])
            == await (await aio.instances()).count()
            == 120
        )
        assert (await aio.instances(limit=2).pause()).changed == 2
        await aio.start("p", id="i")
        following, waiting = aio.audit(instance="i", limit=2).follow(), asyncio.create_task(aio.wait("i"))
        assert (await anext(following)).trigger == "start"
        with pytest.raises(TimeoutError, match="still paused"):
            await aio.wait("i", 0.01)
        await aio.fire("i", "go")
        assert ([each.trigger async for each in following], (await waiting).status) == (["event"], "completed")
        with pytest.raises(NotFound):
            await aio.get("nobody")

    register(engine, WAIT)
    asyncio.run(main(engine.aio))


def test_the_loop_and_its_reads_go_on_while_writes_wait_for_a_lock(engine, app):
    async def main():
        with app.connect() as holder:
            engine.send("i", "later", connection=holder)
            blocked = [asyncio.create_task(engine.aio.send("i", "later")) for _ in range(20)]
            assert (await engine.aio.get("i")).version == 1
            assert not any(each.done() for each in blocked)
            holder.commit()
        await asyncio.gather(*blocked)

    launch(engine, {"a": {"on": {"go": "b"}}, "b": {"on": {"later": "done"}}})
    asyncio.run(main())
    assert engine.get("i").version == 22


def test_async_steps_share_the_loop_of_a_lifespan_which_ends_only_when_they_have(engine):
    reached = threading.Event()

    async def work(ctx):
        reached.set()
        # A future belongs to one loop, as an async client's connections do.
        return await ctx.resources["answer"]

    @asynccontextmanager
    async def lifespan(api):
        loop = asyncio.get_running_loop()
        engine.resources = {"answer": loop.create_future()}
        async with engine.aio.worker():
            yield
            loop.call_soon(engine.resources["answer"].set_result, "shared")

    api = FastAPI(lifespan=lifespan)

    @api.post("/orders")
    async def place():
        return (await engine.aio.start("p", id="i")).state

    register(engine, ONE, {"work": work})
    with client_of(api) as client:
        assert client.post("/orders").json() == "a"
        assert reached.wait(PATIENCE)
    assert engine.get("i").steps == {"a": "shared"}


def test_run_until_idle_runs_async_steps_on_the_caller_s_loop_and_plain_ones_off_it(engine):
    async def main():
        async def here():
            return asyncio.get_running_loop() is loop

        loop, plain = asyncio.get_running_loop(), Script(lambda ctx: threading.current_thread().name)
        states = {"a": {"run": "here", "next": "b"}, "b": {"run": "plain", "next": "done"}}
        launch(engine, states, {"here": here, "plain": plain})
        await engine.aio.run_until_idle()

    asyncio.run(main())
    assert engine.get("i").steps == {"a": True, "b": "fsm-step"}


def test_a_step_on_the_shared_loop_is_cancelled_when_it_times_out(engine):
    async def main():
        async def work():
            try:
                await asyncio.Event().wait()
            finally:
                cancelled.set()

        cancelled = asyncio.Event()
        launch(engine, {"a": {**ONE["a"], "timeout": "20ms", "retry": False}}, {"work": work})
        async with engine.worker():
            await cancelled.wait()
            return await engine.aio.wait("i", PATIENCE)

    assert asyncio.run(main()).error.type == "StepTimeout"
