"""What ten times the size costs, up to the limits: a value, a definition, an expression, kept events, a CSV file.

Each figure comes from a new process. The time is its processor time, which a busy machine changes least. The
memory is the most that Python held at once, from a second run, as tracing it is slow.
"""

import gc
import multiprocessing
import statistics
import sys
import tempfile
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from fsm_engine import Engine
from fsm_engine.cli.each import read_entries
from fsm_engine.cli.each.entries import Expected
from fsm_engine.definition.expressions.templates import parse
from fsm_engine.definition.loading.loader import examine_path
from fsm_engine.definition.schema import FieldSpec
from tests.support import large_definitions
from tests.support.processes import register

ROUNDS, MOST_RATIO = 3, 12
STATES, LONGEST_LOAD = 1_990, 2.0
SHAPES = (
    large_definitions.plain,
    large_definitions.guarded,
    large_definitions.shared_rows,
    large_definitions.typed_events,
)
WAYS = ("yaml", "json", "register", "check")


def rows(count):
    return [{"sku": f"SKU-{number:06}", "price": number % 90 + 0.5, "count": 2} for number in range(count)]


# Each case prepares, and returns the work to measure.
def value(engine, folder, size):
    register(engine, {"wait": {"on": {"go": "done"}}})
    given = {"rows": rows(size)}
    return lambda: engine.get(engine.start("p", given).id)


def definition(engine, folder, size):
    state = "  s{0}: {{run: work, args: {{n: =input.n + {0}}}, on: {{stop: s{2}}}, next: s{1}}}\n"
    states = "".join(state.format(number, number + 1, size) for number in range(size))
    (folder / "p.yaml").write_text(f"name: p\ninitial: s0\nstates:\n{states}  s{size}: {{end: completed}}\n")
    return partial(engine.load, folder / "p.yaml", {"work": lambda n: None})


def loading(shape, way, engine, folder, size):
    """`check` is what `fsm check` does once Python has started."""
    if way == "register":
        return partial(engine.register, shape(size), large_definitions.STEPS)
    file = large_definitions.written(shape(size), folder / ("p.json" if way == "json" else "p.yaml"))
    return partial(examine_path if way == "check" else engine.load, file, large_definitions.STEPS)


def expression(engine, folder, size):
    total = parse("sum(row.price * row.count for row in input.rows if row.count > 0)")
    return partial(total, {"input": {"rows": rows(size)}})


def kept_events(engine, folder, size):
    take = {"on": {"note": {"to": "take", "set": {"taken": "=vars.taken + 1"}}, "stop": "done"}}
    register(engine, {"wait": {"on": {"go": "take"}}, "take": take}, vars={"taken": 0})

    def keep_and_take():
        id = engine.start("p").id
        for _ in range(size):
            engine.send(id, "note")
        assert engine.fire(id, "go").vars["taken"] == size

    return keep_and_take


def sheet(engine, folder, size):
    fields = {"amount": FieldSpec(type="decimal"), "due": FieldSpec(type="date")}
    text = "id,amount,due\n" + "".join(f"order-{number},{number}.50,2030-01-31\n" for number in range(size))
    return partial(read_entries, Path("orders.csv"), text, Expected(fields, None))


# The smaller size of each. Ten times as much is near a limit, if there is one.
CASES = {
    "a value of 8,000 rows": (value, 8_000),
    "a definition of 199 states": (definition, 199),
    "an expression over 8,000 rows": (expression, 8_000),
    "1,000 kept events": (kept_events, 1_000),
    "a CSV file of 5,000 rows": (sheet, 5_000),
}


def seconds(work):
    began = time.process_time()
    work()
    return time.process_time() - began


def megabytes(work):
    tracemalloc.start()
    work()
    return tracemalloc.get_traced_memory()[1] / 1e6


def measure(gauge, case, size):
    # Syncs are not what is measured, so the temporary folder will do.
    with tempfile.TemporaryDirectory() as folder, Engine(f"sqlite:///{folder}/fsm.db", notify=[]) as engine:
        # What is done once in a process would flatter the ratio.
        case(engine, Path(folder), 2)()
        work = case(engine, Path(folder), size)
        # Or only the larger size would meet a full collection, and pay for walking every imported module.
        gc.freeze()
        gc.collect()
        return gauge(work)


def forked(*arguments):
    """Importing again would take longer than most of the work."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
        return process.submit(measure, *arguments).result()


def medians(rounds, gauge, case, size):
    """At `size` and at ten times that, in turns, so that both meet the same changes in the machine's speed."""
    figures = [[forked(gauge, case, each) for each in (size, 10 * size)] for _ in range(rounds)]
    return map(statistics.median, zip(*figures, strict=True))


if __name__ == "__main__":
    print(f"Sizes, on SQLite; times are medians of {ROUNDS} rounds\n")
    print(f"{'':<31}{'seconds':>8}{'x 10':>8}{'ratio':>7}{'MB':>8}{'x 10':>8}{'ratio':>7}")
    missed = []
    for title, (case, size) in CASES.items():
        line = f"{title:<31}"
        for gauge, rounds in (seconds, ROUNDS), (megabytes, 1):
            small, large = medians(rounds, gauge, case, size)
            line += f"{small:>8.2f}{large:>8.2f}{large / small:>7.1f}"
            if large / small > MOST_RATIO:
                missed.append(f"ten times {title} takes at most {MOST_RATIO} times the {gauge.__name__}")
        print(line, flush=True)
    print(f"\n{f'seconds to load {STATES:,} states':<31}" + "".join(f"{way:>10}" for way in WAYS))
    for shape in SHAPES:
        times = [forked(seconds, partial(loading, shape, way), STATES) for way in WAYS]
        print(f"{shape.__name__:<31}" + "".join(f"{each:>10.2f}" for each in times), flush=True)
        if max(times) >= LONGEST_LOAD:
            missed.append(f"{STATES:,} states ({shape.__name__}) load in under {LONGEST_LOAD} s")
    print("".join(f"\nMISSED {target}" for target in missed) or "\nEvery target measured is met.")
    sys.exit(1 if missed else 0)
