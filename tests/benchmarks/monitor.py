"""What the Monitor's pages cost with ten thousand finished instances and with a million, and the server's memory.

Each database has its own `fsm serve`. The engine makes a thousand finished instances, and SQL copies them into the
past. Beside them are a thousand live ones, one with 10,000 records, and one with 10,000 branches.
"""

import logging
import os
import re
import statistics
import subprocess
import time
from contextlib import ExitStack, contextmanager

import httpx

from fsm_engine import Engine, PermanentError
from tests.benchmarks.copies import multiply, vacuum
from tests.benchmarks.databases import in_new_process, megabytes, on_each_database
from tests.benchmarks.growth import loop
from tests.support.commands import FSM
from tests.support.monitor import load_loan

SEED, SMALL, LARGE, LONG = 1_000, 10_000, 1_000_000, 10_000
ROUNDS, MOST_RATIO, MOST_MEGABYTES, MOST_PAGE_BYTES = 21, 3, 200, 200_000
FAN = {"fan": {"for_each": "=input.rows", "do": {"run": "step"}, "next": "done"}, "done": {"end": "completed"}}
PAGES = [
    "/",
    "/processes/loan",
    "/instances",
    "/instances?status=completed",
    "/instances?finished=false",
    "/instances?process=fan&status=completed&ended_since=1h",
    "/instances?process=loan",
    "/instances?process=loan&state=score&status=error",
    "/instances?q=loan-7",
    "/instances?q=customer%3D7",
    "/bulk/resume?status=error",
    "/instances/loan-7",
    "/instances/long",
    "/instances/long?version=100",
    "/instances/wide",
    "/alerts",
    "/workers",
    "/audit",
    "/audit?instance=loan-7",
    "/audit?process=loop&since=1d",
    "/metrics",
]


def score_risk(ctx):
    if ctx.input["amount"] == 1:
        raise PermanentError("the bureau is down")


def fill(url, finished):
    logging.disable(logging.ERROR)
    with Engine(url, notify=[lambda notification: None]) as engine:
        load_loan(engine, score_risk=score_risk)
        for _ in range(SEED):
            engine.start("loan", {"applicant": "earlier", "amount": 500}, state="close")
        engine.run_until_idle()
        multiply(engine, SEED, finished // SEED)
        assert engine.instances(status="completed").count() == finished
        for number in range(1000):
            input = {"applicant": "now", "amount": 1 if number < 100 else 20_000}
            engine.start("loan", input, id=f"loan-{number}", labels={"customer": str(number % 50)})
        for definition in loop(LONG), {"name": "fan", "initial": "fan", "states": FAN}:
            engine.register(definition, {"step": lambda: None})
        engine.start("loop", id="long")
        engine.start("fan", {"rows": list(range(LONG))}, id="wide")
        engine.run_until_idle()
        assert len(engine.run_watchdog()) == 100
        vacuum(engine)


@contextmanager
def server(url, peaks):
    # Started afresh and not forked as in tests, so that its memory is what a user's server takes.
    command = [*FSM, "serve", "--db", url, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            address = re.search(r"http\S+\d", process.stdout.readline())[0]
            with httpx.Client(base_url=address, timeout=120, trust_env=False) as client:
                yield client
        finally:
            process.terminate()
        peaks.append(megabytes(os.wait4(process.pid, 0)[2]))


def milliseconds(client, path):
    began = time.perf_counter()
    response = client.get(path)
    assert response.status_code == 200 and len(response.content) < MOST_PAGE_BYTES, path
    return (time.perf_counter() - began) * 1000


def compare(name, empty_database):
    targets, peaks = {}, []
    with ExitStack() as stack:
        urls = [stack.enter_context(empty_database()) for _ in range(2)]
        for url, finished in zip(urls, (SMALL, LARGE), strict=True):
            in_new_process(fill, url, finished)
        clients = [stack.enter_context(server(url, peaks)) for url in urls]
        print(f"\n{name:<50} {f'{SMALL:,}':>10} {f'{LARGE:,}':>10} {'ratio':>6}")
        for path in PAGES:
            rounds = [[milliseconds(client, path) for client in clients] for _ in range(ROUNDS)]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            print(f"{path:<50} {small:>7.1f} ms {large:>7.1f} ms {large / small:>6.2f}", flush=True)
            targets[f"{path} costs at most {MOST_RATIO} times as much"] = large / small <= MOST_RATIO
    print(f"the server's peak memory: {max(peaks):.0f} MB", flush=True)
    return targets | {f"the server stays under {MOST_MEGABYTES} MB": max(peaks) < MOST_MEGABYTES}


if __name__ == "__main__":
    print(f"The Monitor by the number of finished instances; medians of {ROUNDS} rounds")
    on_each_database(compare)
