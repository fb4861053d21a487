"""What a long history costs: the same reads with ten thousand finished instances, and with a million.

The engine makes a thousand finished instances, and SQL copies them into the past. The records that the
queries look for are the newest, so a query that walked the log from its start would be caught.
"""

import os
import statistics
import subprocess
import time
from contextlib import ExitStack

from fsm_engine import Engine
from tests.benchmarks.copies import multiply, vacuum
from tests.benchmarks.databases import MOST_MEGABYTES, megabytes, on_each_database
from tests.support.commands import FSM

SEED, SMALL, LARGE, EXPORTED = 1_000, 10_000, 1_000_000, 1_000_000
ROUNDS, MOST_RATIO, MOST_RATIO_OF_INSTANCES = 101, 2, 3
DEFINITION = {
    "name": "bench",
    "initial": "review",
    "states": {
        "review": {"on": {"approve": "done", "appeal": "appeal"}},
        "appeal": {"on": {"reject": "declined"}, "alert_after": 0},
        "done": {"end": "completed"},
        "declined": {"end": "cancelled"},
    },
}
READS = {
    "watchdog pass": (lambda engine: engine.run_watchdog(), 0),
    "page by instance": (lambda engine: engine.audit(instance="recent-0").page().items, 3),
    "page by actor": (lambda engine: engine.audit(actor="auditor").page().items, 100),
    "page by from_state": (lambda engine: engine.audit(from_state="appeal").page().items, 100),
    "page by to_state": (lambda engine: engine.audit(to_state="declined").page().items, 100),
    "page by time": (lambda engine: engine.audit(since="12h").page().items, 100),
}
OF_INSTANCES = {
    "in a live state": (lambda engine: engine.instances(state="appeal").page().items, 100),
    "in a rare end state": (lambda engine: engine.instances(state="declined").page().items, 100),
    "in the usual one": (lambda engine: engine.instances(state="done").page(newest_first=True).items, 100),
    "count in a state": (lambda engine: range(engine.instances(state="declined").count()), 150),
    "started lately": (lambda engine: engine.instances(since="12h").page().items, 100),
    "count of those": (lambda engine: range(engine.instances(since="12h").count()), SEED + 1000),
    "started long ago": (lambda engine: engine.instances(until="3650d").page().items, 0),
    "long in one status": (lambda engine: engine.instances(older_than="3650d").page().items, 0),
    "stats": (lambda engine: engine.stats().groups, 4),
    "stats of a process": (lambda engine: engine.stats("bench").groups, 4),
}


def fill(engine, finished):
    engine.register(DEFINITION)
    for instance in engine.start_many("bench", [{}] * SEED):
        engine.fire(instance.id, "approve")
    multiply(engine, SEED, finished // SEED)
    # 150 are declined, 100 are stuck with an open alert, and 750 wait.
    ids = [f"recent-{number}" for number in range(1000)]
    engine.start_many("bench", [{}] * len(ids), ids=ids)
    for id in ids[:250]:
        engine.fire(id, "appeal")
    for id in ids[:150]:
        engine.fire(id, "reject", actor="auditor")
    assert len(engine.run_watchdog()) == 100
    assert engine.instances(status="completed").count() == finished
    vacuum(engine)


def milliseconds(read, expected, engine):
    began = time.perf_counter()
    assert len(read(engine)) == expected
    return (time.perf_counter() - began) * 1000


def export(url, format):
    """The seconds that `fsm audit` takes, and its peak memory."""
    command = [*FSM, "audit", "--db", url, "--format", format, "--limit", str(EXPORTED)]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        lines = sum(1 for _ in process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    assert (status, lines) == (0, EXPORTED + (format == "csv"))
    return time.perf_counter() - began, megabytes(usage)


def compare(name, empty_database):
    targets = {}
    with ExitStack() as stack:
        urls = [stack.enter_context(empty_database()) for _ in range(2)]
        engines = [stack.enter_context(Engine(url, notify=[lambda notification: None])) for url in urls]
        for engine, finished in zip(engines, (SMALL, LARGE), strict=True):
            fill(engine, finished)
        print(f"\n{name:<20} {f'{SMALL:,}':>10} {f'{LARGE:,}':>10} {'ratio':>6}")
        for title, (read, expected) in (READS | OF_INSTANCES).items():
            rounds = [[milliseconds(read, expected, engine) for engine in engines] for _ in range(ROUNDS)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            print(f"{title:<20} {small:>7.2f} ms {large:>7.2f} ms {large / small:>6.2f}", flush=True)
            most = MOST_RATIO if title in READS else MOST_RATIO_OF_INSTANCES
            targets[f"{title} costs at most {most} times as much"] = large / small <= most
        for format in ("jsonl", "csv"):
            seconds, peak = export(urls[1], format)
            print(f"export of {EXPORTED:,} records as {format}: {seconds:.0f} s, peak {peak:.0f} MB", flush=True)
            targets[f"the {format} export stays under {MOST_MEGABYTES} MB"] = peak < MOST_MEGABYTES
    return targets


if __name__ == "__main__":
    print(f"Reads by the number of finished instances; medians of {ROUNDS} rounds")
    on_each_database(compare)
