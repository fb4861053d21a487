"""The figures of the throughput benchmark: their table, and whether they meet the targets."""

import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from tests.benchmarks.databases import MOST_MEGABYTES
from tests.benchmarks.workloads import LEAST_OF_THE_CEILING, LEAST_OF_THE_NO_OP_RATIO, NO_OP, Workload

OURS = "ours"


@dataclass
class Row:
    workload: Workload
    database: str
    rates: dict[str, list[float]] = field(default_factory=dict)
    """By engine, one for each round."""
    megabytes: float = 0

    def add(self, engine, rate):
        self.rates.setdefault(engine, []).append(rate)

    def rate(self, engine):
        return statistics.median(self.rates[engine])

    @property
    def ratios(self):
        """Our rate over each peer's. It is taken within each round, so that a slow minute slows both."""
        return {
            peer: statistics.median(ours / theirs for ours, theirs in zip(self.rates[OURS], rates, strict=True))
            for peer, rates in self.rates.items()
            if peer != OURS and OURS in self.rates
        }


class Check(NamedTuple):
    text: str
    is_met: bool


def checks(row, rows):
    workload, where = row.workload, f"{row.database}, {row.workload.key}:"
    no_op = next((each.ratios for each in rows if (each.workload, each.database) == (NO_OP, row.database)), {})
    for peer, ratio in row.ratios.items():
        least = workload.targets.get((row.database, peer), 1)
        if workload.realistic and peer in no_op:
            least = max(least, LEAST_OF_THE_NO_OP_RATIO * no_op[peer])
        yield Check(f"{where} {ratio:.2f} times {peer}, target {least:.2f}", ratio >= least and ratio > 1)
    if OURS not in row.rates:
        return
    if workload.ceiling:
        share = row.rate(OURS) / workload.ceiling
        text = f"{where} {share:.1%} of the limit of {workload.ceiling:,.0f}, target {LEAST_OF_THE_CEILING:.0%}"
        yield Check(text, share >= LEAST_OF_THE_CEILING)
    yield Check(f"{where} {row.megabytes:.0f} MB, target under {MOST_MEGABYTES}", row.megabytes < MOST_MEGABYTES)


def table(rows):
    """In Markdown."""
    engines = list(dict.fromkeys(engine for row in rows for engine in row.rates))
    peers = list(dict.fromkeys(peer for row in rows for peer in row.ratios))
    lines = [
        ["workload", "database", *engines, *(f"over {peer}" for peer in peers)],
        ["---", "---", *["--:"] * (len(engines) + len(peers))],
    ]
    for before, row in zip([None, *rows], rows, strict=False):
        name = "" if before and before.workload == row.workload else row.workload.name
        rates = [f"{row.rate(engine):,.0f}" if engine in row.rates else "" for engine in engines]
        ratios = [f"{row.ratios[peer]:.1f}" if peer in row.ratios else "" for peer in peers]
        lines.append([name, row.database, *rates, *ratios])
    return "\n".join(f"| {' | '.join(cells)} |".replace("|  ", "| ") for cells in lines)
