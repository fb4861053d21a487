"""Our side of the benchmark: the default worker, running from before the first start."""

import time
from contextlib import contextmanager

from fsm_engine import Engine
from tests.benchmarks import orders
from tests.benchmarks.databases import own_megabytes
from tests.benchmarks.workloads import LONGEST_SECONDS, Work


def chain(steps, name="chain"):
    states = {f"s{n}": {"run": "step", "next": f"s{n + 1}"} for n in range(steps)}
    return {"name": name, "initial": "s0", "states": {**states, f"s{steps}": {"end": "completed"}}}


def figures(url, workload):
    """Steps a second, and the peak memory."""
    with Engine(url, notify=[print]) as engine:
        rate, memory = rate_on(engine, workload), own_megabytes()
        assert engine.verify() == []
    return rate, memory


def rate_on(engine, workload):
    work = Work(workload)
    if workload.realistic:
        process, inputs = "order", work.inputs
        engine.register(orders.DEFINITION, work.steps)
    else:
        process, inputs = "chain", [{}] * workload.instances
        engine.register(chain(workload.steps), {"step": lambda ctx: work.note(ctx.instance_id, ctx.state)})
    completed = engine.instances(process=process, status="completed")
    before = completed.count()
    with settled_worker(engine):
        began = time.perf_counter()
        if workload.starts_at_once:
            engine.start_many(process, inputs)
        else:
            for number, input in enumerate(inputs, 1):
                engine.start(process, input)
                if workload.one_by_one:
                    work.wait_for(number * workload.steps)
                    wait_until_counted(completed, before + number)
        work.wait_for(workload.calls)
    # A worker that stops has checkpointed every attempt that it began.
    seconds = time.perf_counter() - began
    count = completed.count() - before
    work.check([each.output for each in completed] if workload.realistic else [None] * count)
    return workload.calls / seconds


def wait_until_counted(instances, count):
    deadline = time.monotonic() + LONGEST_SECONDS
    while instances.count() < count:
        assert time.monotonic() < deadline
        time.sleep(0.0002)


@contextmanager
def settled_worker(engine):
    """Starting up is not timed, for either engine."""
    earlier = engine.health().last_pass_at
    with engine.worker():
        while engine.health().last_pass_at == earlier:
            time.sleep(0.01)
        yield
