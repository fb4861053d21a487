"""Steps a second beside DBOS Transact and Absurd. Exits 1 if a target is missed.

A short search finds each peer's fastest settings. Then the engines take turns, each run in a new process and a new
database, timed from its first start to its last durable completion.
"""

import argparse
import importlib.metadata
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from tests.benchmarks import chart, ours, peer_absurd, peer_dbos, results
from tests.benchmarks.databases import DATABASES, afresh, conclude, each_database
from tests.benchmarks.results import OURS, Row
from tests.benchmarks.workloads import WORKLOADS

PEERS = (peer_dbos, peer_absurd)
ROUNDS, SAMPLE = 3, 200


def fastest_settings(database, empty_database, peer, workload):
    choices = peer.choices(database, workload)
    if len(choices) == 1:
        return choices[0]
    sample = replace(workload, instances=SAMPLE)
    rates = {each: afresh(empty_database, peer.rate, sample, each) for each in choices}
    tried = "; ".join(f"{tuple(each)} {rate:,.0f}" for each, rate in rates.items())
    note(f"{database}, {workload.key}: {peer.NAME} by ({', '.join(choices[0]._fields)}): {tried}")
    return max(rates, key=rates.get)


def measure(database, empty_database, workloads, engines, rounds):
    rows = [Row(workload, database) for workload in workloads]
    peers = [peer for peer in PEERS if peer.NAME in engines and database in peer.DATABASES]
    settings_for = cache(partial(fastest_settings, database, empty_database))
    for number in range(1, rounds + 1):
        # Where two workloads are the same to a peer, one run serves for both.
        run_peer = cache(partial(afresh, empty_database))
        for row in rows:
            if OURS in engines:
                rate, memory = afresh(empty_database, ours.figures, row.workload)
                row.add(OURS, rate)
                row.megabytes = max(row.megabytes, memory)
            for peer in peers:
                given = peer.as_given(row.workload)
                row.add(peer.NAME, run_peer(peer.rate, given, settings_for(peer, given)))
            rates = ", ".join(f"{engine} {rates[-1]:,.0f}" for engine, rates in row.rates.items())
            note(f"{database}, {row.workload.key}, round {number}: {rates}")
    return [row for row in rows if row.rates]


def note(progress):
    print(progress, file=sys.stderr)


def options():
    parser = argparse.ArgumentParser(description=__doc__)
    for option, names in {
        "--only": [OURS, *(peer.NAME for peer in PEERS)],
        "--workload": [workload.key for workload in WORKLOADS],
        "--database": DATABASES,
    }.items():
        spelled = {name.lower(): name for name in names}
        parser.add_argument(
            option,
            nargs="+",
            choices=names,
            default=names,
            type=lambda text, spelled=spelled: spelled.get(text.lower(), text),
        )
    parser.add_argument("--rounds", type=int, default=ROUNDS, choices=range(1, 100), metavar="N")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the figures, as SVG")
    given = parser.parse_args()
    if given.chart and not given.chart.parent.is_dir():
        parser.error(f"{given.chart.parent} is not a folder")
    return given


def main():
    given = options()
    versions = [
        f"{peer.NAME} {importlib.metadata.version(peer.PACKAGE)}" for peer in PEERS if peer.NAME in given.only
    ]
    workloads = [workload for workload in WORKLOADS if workload.key in given.workload]
    rows = [
        row
        for database, empty_database in each_database(given.database)
        for row in measure(database, empty_database, workloads, given.only, given.rounds)
    ]
    if not rows:
        sys.exit("Nothing was measured: none of these engines runs on these databases.")
    rows.sort(key=lambda row: WORKLOADS.index(row.workload))
    print("\n" + "; ".join([f"Steps a second, the median of {given.rounds}", *versions]))
    print(f"\n{results.table(rows)}\n")
    if given.chart:
        given.chart.write_text(chart.svg(rows), encoding="utf-8")
    checks = [check for row in rows for check in results.checks(row, rows)]
    for check in checks:
        print(check.text)
    conclude([check.text for check in checks if not check.is_met])


if __name__ == "__main__":
    main()
