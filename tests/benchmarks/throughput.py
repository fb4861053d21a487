"""Steps per second beside DBOS Transact, and beside the floor. Exits 1 if a target is missed.

The three take turns, each in a new process and a new database, and the ratios are the medians of those of each
round. A run is timed from its first start to its last durable completion.
"""

import importlib.metadata
import statistics
from dataclasses import replace

from tests.benchmarks import floor, ours, peer
from tests.benchmarks.databases import MOST_MEGABYTES, afresh, on_each_database, own_megabytes
from tests.benchmarks.workloads import WORKLOADS

ROUNDS = 5
IN_FLIGHT = (1, 2, 4, 8, 32)
ENOUGH_OF_THE_CEILING = 0.8


def fastest_in_flight(empty_database):
    sample = replace(WORKLOADS[0], instances=200)
    rates = {count: max(afresh(empty_database, peer.rate, sample, count) for _ in "12") for count in IN_FLIGHT}
    print("DBOS by workflows in flight:", ", ".join(f"{count}: {rate:,.0f}" for count, rate in rates.items()))
    return max(rates, key=rates.get)


def rate_and_memory(url, workload):
    return ours.rate(url, workload), own_megabytes()


def one_round(empty_database, in_flight):
    """For each workload: our rate and memory, DBOS's rate and the floor's."""
    theirs, results = {}, {}
    for workload in WORKLOADS:
        # DBOS has no other way to start many, so one run serves for both.
        alike = workload.instances, workload.steps, workload.sleep
        if alike not in theirs:
            theirs[alike] = afresh(empty_database, peer.rate, workload, workload.at_a_time or in_flight)
        rate, memory = afresh(empty_database, rate_and_memory, workload)
        results[workload] = rate, memory, theirs[alike], afresh(empty_database, floor.rate, workload)
    return results


def compare(name, empty_database):
    print(f"\n{name}")
    in_flight = fastest_in_flight(empty_database)
    rounds = [one_round(empty_database, in_flight) for _ in range(ROUNDS)]
    print(
        f"{'steps/s':<24}{'ours':>7}{'DBOS':>7}{'ratio':>7}{'(range)':>14}{'target':>7}{'of floor':>10}{'MB':>5}"
    )
    met = {}
    for workload in WORKLOADS:
        rates, memory, theirs, floors = zip(*(each[workload] for each in rounds), strict=True)
        ratios = [rate / other for rate, other in zip(rates, theirs, strict=True)]
        share = statistics.median(rate / other for rate, other in zip(rates, floors, strict=True))
        rate, ratio, target = (
            statistics.median(rates),
            statistics.median(ratios),
            workload.targets[name != "SQLite"],
        )
        figures = f"{rate:>7,.0f}{statistics.median(theirs):>7,.0f}{ratio:>7.1f}"
        spread = f"({min(ratios):.1f}-{max(ratios):.1f})"
        print(f"{workload.name:<24}{figures}{spread:>14}{target:>7}{share:>10.0%}{max(memory):>5.0f}", flush=True)
        is_at_ceiling = workload.ceiling and rate >= ENOUGH_OF_THE_CEILING * workload.ceiling
        met[f"{workload.name} at {target} times DBOS"] = ratio >= target or is_at_ceiling
        met[f"{workload.name} under {MOST_MEGABYTES} MB"] = max(memory) < MOST_MEGABYTES
    bare = statistics.median(1 / afresh(empty_database, floor.seconds_a_move) for _ in range(ROUNDS))
    batched = statistics.median(each[WORKLOADS[1]][0] for each in rounds)
    print(
        f"A bare loop with a commit for each step makes {bare:,.0f}; start_many is {batched / bare:.1f} times that"
    )
    return met | {"start_many beats a bare loop": batched > bare}


if __name__ == "__main__":
    print(f"Beside DBOS {importlib.metadata.version('dbos')}; medians of {ROUNDS} rounds")
    on_each_database(compare)
