"""Our side of the benchmark: the default worker, running from before the first start."""

import threading
import time
from contextlib import contextmanager

from fsm_engine import Engine
from tests.benchmarks.databases import own_megabytes
from tests.benchmarks.workloads import Steps
from tests.support.sql import execute


def chain(steps, name="chain"):
    states = {f"s{n}": {"run": "step", "next": f"s{n + 1}"} for n in range(steps)}
    return {"name": name, "initial": "s0", "states": {**states, f"s{steps}": {"end": "completed"}}}


def figures(url, workload):
    """Steps a second, the peak memory, and how many instances the worker moved in a commit, on average."""
    with Engine(url, notify=[print]) as engine:
        rate, memory = rate_on(engine, workload), own_megabytes()
        assert engine.verify() == []
        [(moves, commits)] = execute(
            engine, "SELECT count(*), count(DISTINCT at) FROM fsm_audit WHERE version > 1"
        )
    return rate, memory, round(moves / commits)


def rate_on(engine, workload):
    steps, all_called = Steps(workload), threading.Event()

    def step(ctx):
        steps.run(ctx.instance_id, ctx.state)
        if len(steps.called) == workload.calls:
            all_called.set()

    engine.register(chain(workload.steps), {"step": step})
    before = engine.instances(process="chain", status="completed").count()
    with settled_worker(engine):
        began = time.perf_counter()
        if workload.starts_at_once:
            engine.start_many("chain", [{}] * workload.instances)
        else:
            for _ in range(workload.instances):
                engine.start("chain")
        assert all_called.wait(600)
    # A worker that stops has checkpointed every attempt that it began.
    seconds = time.perf_counter() - began
    assert engine.instances(process="chain", status="completed").count() == before + workload.instances
    steps.check_each_ran_once()
    return workload.calls / seconds


@contextmanager
def settled_worker(engine):
    """Starting up is not timed, for either engine."""
    earlier = engine.health().last_pass_at
    with engine.worker():
        while engine.health().last_pass_at == earlier:
            time.sleep(0.01)
        yield
