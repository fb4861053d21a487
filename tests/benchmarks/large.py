"""The peak memory of whatever reads many instances or records, when each of them is large.

Each command is a process of its own, and so is the server.
"""

import os
import subprocess
import time

from fsm_engine import Engine
from fsm_engine.limits import MIB
from tests.benchmarks.databases import in_new_process, megabytes, on_each_database
from tests.benchmarks.monitor import server
from tests.support.commands import FSM

INSTANCES, EVENTS, BYTES, MOST_MEGABYTES = 100, 60, 3 * MIB, 200
STATES = {"wait": {"on": {"note": "wait", "go": "last"}}, "last": {"on": {"later": "done"}}}
DEFINITION = {"name": "large", "initial": "wait", "states": STATES | {"done": {"end": "completed"}}}
PAGES = [
    "/api/v1/instances",
    "/api/v1/audit?newest_first=true",
    "/api/v1/instances/large-0/history",
    "/instances",
    "/instances/large-0",
    "/instances/large-0?version=60",
    "/bulk/pause?process=large",
    "/audit",
]
COMMANDS = [
    "list",
    "list --json",
    "pause --all --dry-run",
    "audit --format jsonl",
    "verify",
    "change-revision --all --to 2 --yes",
    "cancel --all --yes",
    "prune --older-than 0s --yes",
]


def fill(url):
    """The first instance also has large events: half of them in its log alone, and half kept."""
    value = {"rows": ["x" * 1021] * (BYTES // 1024)}
    with Engine(url, notify=[]) as engine:
        engine.register(DEFINITION)
        for number in range(INSTANCES):
            engine.start("large", value, id=f"large-{number}")
        for event in ["note", "later"] * (EVENTS // 2):
            engine.send("large-0", event, value)
        engine.register(DEFINITION | {"description": "The second revision."})


def peak_of_command(url, command):
    with subprocess.Popen(
        [*FSM, *command.split(), "--db", url], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return megabytes(usage)


def peak_of_server(url, path):
    peaks = []
    # A child's peak starts from its parent's, so the answer is not kept.
    with server(url, peaks) as client, client.stream("GET", path) as response:
        assert response.status_code == 200 and sum(map(len, response.iter_bytes())), path
    return peaks[0]


def measure(name, empty_database):
    targets = {}
    with empty_database() as url:
        in_new_process(fill, url)
        print(f"\n{name}")
        for prefix, peak_of, cases in ("GET", peak_of_server, PAGES), ("fsm", peak_of_command, COMMANDS):
            for case in cases:
                began, peak = time.perf_counter(), peak_of(url, case)
                print(f"{prefix} {case:<40} {peak:>6.0f} MB {time.perf_counter() - began:>5.1f} s", flush=True)
                targets[f"{prefix} {case} stays under {MOST_MEGABYTES} MB"] = peak < MOST_MEGABYTES
    return targets


if __name__ == "__main__":
    print(f"Peak memory with {INSTANCES} inputs and {EVENTS} events of {BYTES // MIB} MiB each")
    on_each_database(measure)
