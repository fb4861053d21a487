"""The throughput benchmark runs without its peers, and each of its targets can be missed."""

import json
from dataclasses import replace

import pytest

from tests.benchmarks import orders, ours, results
from tests.benchmarks.results import Row
from tests.benchmarks.workloads import WORKLOADS, Work

BY_KEY = {workload.key: workload for workload in WORKLOADS}


@pytest.mark.parametrize("key", BY_KEY)
def test_our_side_runs_each_workload(url, key):
    rate, _ = ours.figures(url, replace(BY_KEY[key], instances=2))
    assert rate > 0


def test_an_order_is_about_2_kb():
    assert 2_000 <= len(json.dumps(orders.order(1), default=str, separators=",:")) < 2_200


def test_a_step_that_ran_twice_is_noticed():
    work = Work(replace(BY_KEY["start"], instances=1, steps=2))
    work.note(0, 0)
    work.note(0, 0)
    with pytest.raises(AssertionError):
        work.check([None])


def row(key, ours, dbos, absurd, megabytes=100):
    return Row(BY_KEY[key], "PostgreSQL", {"ours": [ours], "DBOS": [dbos], "Absurd": [absurd]}, megabytes)


@pytest.mark.parametrize(
    ("rows", "missed"),
    [
        ([row("start", 4_000, 1_000, 1_600)], []),
        ([row("start", 4_000, 1_010, 1_600)], ["start: 3.96 times DBOS, target 4.00"]),
        ([row("start", 4_000, 1_000, 1_600, megabytes=150)], ["start: 150 MB, target under 150"]),
        ([row("sleep", 1_870, 900, 900)], ["sleep: 74.8% of the limit of 2,500, target 75%"]),
        ([row("sleep", 1_900, 900, 1_900)], ["sleep: 1.00 times Absurd, target 1.00"]),
        (
            [row("start", 5_000, 1_000, 1_000), row("order", 2_900, 900, 1_000)],
            ["order: 2.90 times Absurd, target 3.00"],
        ),
    ],
)
def test_the_targets(rows, missed):
    checks = [check for each in rows for check in results.checks(each, rows)]
    assert [check.text.removeprefix("PostgreSQL, ") for check in checks if not check.is_met] == missed
