"""Steps per second beside DBOS Transact, and beside the floor. Exits 1 if a target is missed.

The three take turns, each in a new process and a new database, and the ratios are the medians of those of each
round. A run is timed from its first start to its last durable completion. Where steps sleep, the floor is
the most that sleeping allows.
"""

import importlib.metadata
import statistics
from dataclasses import replace

from tests.benchmarks import floor, ours, peer
from tests.benchmarks.databases import MOST_MEGABYTES, afresh, on_each_database
from tests.benchmarks.workloads import WORKLOADS

ROUNDS = 5
IN_FLIGHT = (1, 2, 4, 8, 32)
# On PostgreSQL, DBOS cannot start with a single connection.
CONNECTIONS = {"SQLite": (1, 2, 4, 8, 55), "PostgreSQL": (4, 8, 16, 55)}
ENOUGH_OF_THE_CEILING = 0.8


def fastest_settings(name, empty_database, workload):
    """For DBOS: how many workflows in flight, and how many connections."""
    if workload.instances == 1:
        return 1, 3
    if workload.at_a_time:
        choices = [(workload.at_a_time, count) for count in CONNECTIONS[name]]
    else:
        choices = [(count, count + 2) for count in IN_FLIGHT]
    sample = replace(workload, instances=200)
    tries = [{each: afresh(empty_database, peer.rate, sample, *each) for each in choices} for _ in range(2)]
    rates = {each: max(rates[each] for rates in tries) for each in choices}
    print("DBOS by (in flight, connections):", ", ".join(f"{each} {rate:,.0f}" for each, rate in rates.items()))
    return max(rates, key=rates.get)


def for_the_peer(workload):
    """DBOS has no other way to start many, so one run serves for both."""
    return replace(workload, name="", targets=(), starts_at_once=False)


def one_round(empty_database, settings):
    """For each workload: our rate and memory, DBOS's rate and the floor's."""
    theirs, results = {}, {}
    for workload in WORKLOADS:
        alike = for_the_peer(workload)
        theirs[alike] = theirs.get(alike) or afresh(empty_database, peer.rate, alike, *settings[alike])
        rate, memory, batch_size = afresh(empty_database, ours.figures, workload)
        bare = workload.ceiling or afresh(empty_database, floor.rate, workload, batch_size)
        results[workload] = rate, memory, theirs[alike], bare
    return results


def compare(name, empty_database):
    print(f"\n{name}")
    settings = {
        each: fastest_settings(name, empty_database, each) for each in dict.fromkeys(map(for_the_peer, WORKLOADS))
    }
    rounds = [one_round(empty_database, settings) for _ in range(ROUNDS)]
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
