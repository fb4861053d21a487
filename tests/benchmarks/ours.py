"""Our side of the benchmark: the default worker, running from before the first start."""

import threading
import time

from fsm_engine import Engine
from tests.benchmarks.workloads import Steps


def chain(steps, name="chain"):
    states = {f"s{n}": {"run": "step", "next": f"s{n + 1}"} for n in range(steps)}
    return {"name": name, "initial": "s0", "states": {**states, f"s{steps}": {"end": "completed"}}}


def rate(url, workload):
    with Engine(url, notify=[print]) as engine:
        result = rate_on(engine, workload)
        assert engine.verify() == []
    return result


def rate_on(engine, workload):
    steps, all_called = Steps(workload), threading.Event()

    def step(ctx):
        steps.run(ctx.instance_id, ctx.state)
        if len(steps.called) == workload.calls:
            all_called.set()

    engine.register(chain(workload.steps), {"step": step})
    before = engine.instances(process="chain", status="completed").count()
    with engine.worker():
        await_first_pass(engine)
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


def await_first_pass(engine):
    """Starting up is not timed, for either engine."""
    while engine.health().last_pass_at is None:
        time.sleep(0.01)
