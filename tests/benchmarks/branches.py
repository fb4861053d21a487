"""One `for_each` of 1,000, 10,000 and 100,000 branches, each of one no-op step.

Each measurement has a new process and a new database, and the default worker. It is timed from the start to the
parent's completion. Meanwhile a bystander of one step is started and awaited, ten times a second.
"""

import statistics
import time

from fsm_engine import Engine
from tests.benchmarks.databases import afresh, on_each_database, own_megabytes

ROUNDS = {1_000: 3, 10_000: 3, 100_000: 1}
MOST_GROWTH, MOST_MEGABYTES, LONGEST_WAIT = 12, 400, 1.0
DONE = {"done": {"end": "completed"}}
FAN = {"fan": {"for_each": "=input.rows", "do": {"run": "bill"}, "next": "done"}, **DONE}
BYSTANDER = {"work": {"run": "nothing", "next": "done"}, **DONE}


def fan_out(url, size):
    calls, waits = bytearray(size), []

    def bill(ctx):
        calls[ctx.index] += 1
        return ctx.item["customer"]

    with Engine(url, notify=[print]) as engine:
        engine.register({"name": "fan", "initial": "fan", "states": FAN}, {"bill": bill})
        engine.register({"name": "bystander", "initial": "work", "states": BYSTANDER}, {"nothing": lambda: None})
        with engine.worker():
            engine.start("fan", {"rows": [{"customer": n} for n in range(size)]}, id="parent")
            while engine.instances(process="fan", status="completed").count() == 0:
                bystander = engine.wait(engine.start("bystander").id, 60)
                waits.append((bystander.updated_at - bystander.created_at).total_seconds())
                time.sleep(0.1)
        parent = engine.get("parent")
        seconds = (parent.updated_at - parent.created_at).total_seconds()
        assert (parent.steps["fan"], set(calls)) == (list(range(size)), {1})
    return seconds, own_megabytes(), statistics.median(waits), max(waits)


def compare(name, empty_database):
    print(f"\n{name:<12} {'seconds':>8} {'branches/s':>11} {'peak MB':>8}   bystander ms: median, longest")
    seconds, peaks, longest = {}, {}, {}
    for size, rounds in ROUNDS.items():
        results = [afresh(empty_database, fan_out, size) for _ in range(rounds)]
        times, memory, medians, waits = zip(*results, strict=True)
        seconds[size], peaks[size], longest[size] = statistics.median(times), max(memory), max(waits)
        figures = f"{seconds[size]:>8.2f} {size / seconds[size]:>11,.0f} {peaks[size]:>8.0f}"
        print(
            f"{size:<12,} {figures}   {statistics.median(medians) * 1e3:.0f}, {longest[size] * 1e3:.0f}",
            flush=True,
        )
    return {
        f"ten times the branches take at most {MOST_GROWTH} times as long": seconds[10_000]
        <= MOST_GROWTH * seconds[1_000],
        f"100,000 branches finish under {MOST_MEGABYTES} MB": peaks[100_000] < MOST_MEGABYTES,
        f"no bystander takes over {LONGEST_WAIT} s": max(longest.values()) <= LONGEST_WAIT,
    }


if __name__ == "__main__":
    on_each_database(compare)
