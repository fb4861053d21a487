"""One `for_each` of 1,000, 10,000 and 100,000 branches, each of one no-op step.

Each measurement has a new process and a new database, and the default worker. It is timed from the start to the
parent's completion. Meanwhile a bystander of one step is started and awaited, ten times a second.

Then nested trees: one that is past the limit, and one that is watched for its first seconds. Last, an event for
the last of 500 and of 5,000 branches that wait.
"""

import math
import statistics
import time
from contextlib import suppress

from fsm_engine import Engine, InvalidTransition
from tests.benchmarks.databases import afresh, on_each_database, own_megabytes

ROUNDS = {1_000: 3, 10_000: 3, 100_000: 1}
MOST_GROWTH, MOST_MEGABYTES, LONGEST_WAIT = 12, 400, 0.5
WATCHED_SECONDS, SOON, LONGEST_NESTED_WAIT, MOST_EVENT_RATIO = 5, 3.0, 1.0, 2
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


def nested(url, size):
    """Seconds to the refusal and to the first leaf, if any, the longest wait of a bystander, and the instances."""
    leaves, waits, do = [], [], {"run": "leaf"}
    for _ in range(2):
        do = {"for_each": "=input.rows", "do": do}
    with Engine(url, notify=[print]) as engine:
        states = {"fan": {**FAN["fan"], "do": do}, **DONE}
        engine.register(
            {"name": "fan", "initial": "fan", "states": states}, {"leaf": lambda: leaves.append(time.monotonic())}
        )
        engine.register({"name": "bystander", "initial": "work", "states": BYSTANDER}, {"nothing": lambda: None})
        with engine.worker():
            began = time.monotonic()
            parent = engine.start("fan", {"rows": list(range(size))})
            while parent.status != "error" and time.monotonic() < began + WATCHED_SECONDS:
                asked = time.monotonic()
                with suppress(TimeoutError):
                    engine.wait(engine.start("bystander").id, WATCHED_SECONDS)
                waits.append(time.monotonic() - asked)
                time.sleep(0.1)
                parent = engine.get(parent.id)
        refused = (parent.updated_at - parent.created_at).total_seconds() if parent.error else math.inf
        count = engine.instances(process="fan", branches=True).count()
    return refused, min(leaves, default=math.inf) - began, max(waits, default=0), count


def last_branch(url, size):
    """The median seconds for an event that is taken, and for one that no branch takes."""
    wait = {"on": {"paid": {"when": "event.data.id == item", "to": "done"}}}
    fan = {**FAN["fan"], "do": {"initial": "wait", "states": {"wait": wait, **DONE}}, "max_parallel": size}

    def seconds(item):
        began = time.perf_counter()
        with suppress(InvalidTransition):
            engine.fire("parent", "paid", {"id": item})
        return time.perf_counter() - began

    with Engine(url, notify=[print]) as engine:
        engine.register({"name": "fan", "initial": "fan", "states": {"fan": fan, **DONE}})
        engine.start("fan", {"rows": list(range(size))}, id="parent")
        engine.run_until_idle()
        figures = [statistics.median(seconds(size - n) for n in range(1, 22)) for _ in range(2)]
        assert engine.get("parent").branches.completed == 21
        return figures


def compare_nested(empty_database):
    refused, _, _, count = afresh(empty_database, nested, 1_000)
    print(f"three nested over 1,000 items: refused in {refused:.1f} s, with {count:,} instances")
    _, first, longest, _ = afresh(empty_database, nested, 50)
    print(f"three nested over 50 items: the first leaf in {first:.1f} s; longest bystander {longest * 1e3:.0f} ms")
    return {
        f"a tree that is too large is refused within {SOON} s": refused <= SOON,
        f"the first leaf of a nested tree runs within {SOON} s": first <= SOON,
        f"no bystander of a nested tree takes over {LONGEST_NESTED_WAIT} s": longest <= LONGEST_NESTED_WAIT,
    }


def compare_events(empty_database):
    few, many = (afresh(empty_database, last_branch, size) for size in (500, 5_000))
    for what, short, long in zip(("for the last", "for none"), few, many, strict=True):
        print(f"an event {what} of 500 and 5,000 branches: {short * 1e3:.1f}, {long * 1e3:.1f} ms", flush=True)
    target = f"an event among ten times the branches takes at most {MOST_EVENT_RATIO} times as long"
    return {target: many[0] <= MOST_EVENT_RATIO * few[0]}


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
        **compare_nested(empty_database),
        **compare_events(empty_database),
    }


if __name__ == "__main__":
    on_each_database(compare)
