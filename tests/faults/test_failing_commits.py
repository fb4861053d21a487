"""When the database fails under a worker, the commit is tried again and the step is not."""

import itertools
from contextlib import contextmanager

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, StorageError, step
from tests.support import postgres
from tests.support.processes import PATIENCE, Gate, Script, launch, register, triggers
from tests.support.proxy import Proxy

TWO_STEPS = {
    "a": {"run": "work", "delivery": "at_most_once", "next": "b"},
    "b": {"run": "work", "delivery": "at_most_once", "on": {"go": "done"}},
}


@pytest.mark.parametrize("does_commit", [True, False], ids=["reply lost", "rolled back"])
def test_each_commit_in_turn_fails_once(engine, monkeypatch, does_commit):
    work, begin = Script(), engine._database._begin
    register(engine, TWO_STEPS, {"work": work})
    # The first commit of all is the one in which the worker says that it is live.
    for doomed in 0, *range(3):
        id, writes_so_far = engine.start("p").id, itertools.count()

        @contextmanager
        def failing(*, writes, doomed=doomed, writes_so_far=writes_so_far, **options):
            error = sa.exc.OperationalError("COMMIT", None, OSError("connection lost"))
            is_doomed = writes and next(writes_so_far) == doomed
            with begin(writes=writes, **options) as transaction:
                yield transaction
                if is_doomed and not does_commit:
                    raise error
            if is_doomed:
                raise error

        with monkeypatch.context() as patch:
            patch.setattr(engine._database, "_begin", failing)
            engine.run_until_idle()
        assert next(writes_so_far) > 3
        assert triggers(engine, id) == "start begin next checkpoint"
    assert work.count == len(set(work.keys)) == 8


def test_each_reply_to_a_commit_in_turn_is_really_lost(on_postgres):
    work = Script()
    with Proxy(on_postgres) as proxy, Engine(proxy.url) as engine:
        register(engine, TWO_STEPS, {"work": work})
        for doomed in 0, *range(3):
            id, proxy.commits_until_cut = engine.start("p").id, doomed
            engine.run_until_idle()
            assert (proxy.commits_until_cut, triggers(engine, id)) == (None, "start begin next checkpoint")
        assert work.count == len(set(work.keys)) == 8

        # A caller is told, and its id or key makes the repeat safe.
        for call in lambda: engine.start("p", id="i"), lambda: engine.send("i", "go", key="k"):
            proxy.commits_until_cut = 0
            with pytest.raises(StorageError):
                call()
            call()
        assert (triggers(engine), engine.verify()) == ("start keep", [])


def test_a_transactional_step_whose_commit_has_no_reply_is_not_repeated(on_postgres):
    @step(transactional=True)
    def work(ctx):
        calls.append(ctx.attempt)
        proxy.commits_until_cut = 0

    calls = []
    with Proxy(on_postgres) as proxy, Engine(proxy.url) as engine:
        launch(engine, {"a": {"run": "work", "next": "b"}, "b": {"on": {"go": "done"}}}, {"work": work})
        engine.run_until_idle()
        assert (calls, proxy.commits_until_cut, triggers(engine)) == ([1], None, "start begin next")


def test_postgres_crashes_while_a_step_is_in_flight(own_server):
    gate = Gate("charged")
    work = Script(gate, "second")
    with postgres.empty_database(own_server.url) as url, Engine(url) as engine:
        launch(engine, {**TWO_STEPS, "b": {"run": "work", "next": "done"}}, {"work": work})
        with engine.worker(poll=0.05):
            assert gate.reached.wait(PATIENCE)
            own_server.crash()
            gate.opened.set()
            with pytest.raises(StorageError):
                engine.get("i")
            own_server.start()
            assert engine.wait("i", PATIENCE).steps == {"a": "charged", "b": "second"}
        assert (work.count, engine.verify()) == (2, [])
