"""What a step and a start cost, in counts that no clock can blur: statements, and calls of the engine's code.

On PostgreSQL each statement is a round trip. A feature that a process does not use must leave these as they are.
"""

from itertools import pairwise
from pathlib import Path
from statistics import median

import pytest

import fsm_engine
from fsm_engine.clock import SECOND
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.committer import Committer
from fsm_engine.worker.rounds.round import Round
from tests.benchmarks import orders
from tests.benchmarks.ours import chain
from tests.support.calls import counted_calls
from tests.support.sql import record_statements

PACKAGE = str(Path(fsm_engine.__file__).parent)
PROCESSES = {
    "chain": (chain(5), {"step": lambda: None}, {}),
    "order": (orders.DEFINITION, orders.STEPS | orders.UNDOS, orders.order(1)),
}


def own(calls):
    # A list of its items could set off the collector, whose callbacks are calls too.
    return sum(count for code, count in dict(calls).items() if code.co_filename.startswith(PACKAGE))


def on(url, sqlite, postgres):
    return sqlite if url.startswith("sqlite") else postgres


def test_a_step_of_a_lone_instance(engine, url, monkeypatch):
    statements, so_far = record_statements(engine, monkeypatch), []
    engine.register(chain(30), {"step": lambda: so_far.append((len(statements), own(calls)))})
    with counted_calls() as calls:
        # The first instance compiles the states.
        for _ in range(2):
            so_far.clear()
            engine.start("chain")
            engine.run_until_idle()
    # The median leaves out the rounds in which the worker also polled.
    each = [median(later - earlier for earlier, later in pairwise(counts)) for counts in zip(*so_far, strict=True)]
    assert each[0] == on(url, 4, 1)
    assert each[1] <= 240


@pytest.mark.parametrize(("process", "most_calls"), [("chain", 112), ("order", 258)])
def test_a_step_among_many(engine, url, monkeypatch, process, most_calls):
    """From the claim to the last checkpoint."""
    definition, steps, input = PROCESSES[process]
    engine.register(definition, steps)
    statements = record_statements(engine, monkeypatch)
    committer = Committer(engine._catalog, "w", 30 * SECOND, None)

    def work_off(count):
        engine.start_many(process, [input] * count)
        agenda, ended, rounds = Agenda(), [], []
        with counted_calls() as calls:
            while ended or not rounds:
                statements.clear()
                round = Round(ended, [], count, takes_timers=True, checks_running=False, agenda=agenda)
                committer.commit(round)
                rounds.append(len(statements))
                ended = [job for job in ended if job not in round.settled] + round.begun
                for job in round.begun:
                    job.outcome = job.returned(job.prepare()())
        return rounds, own(calls) / (5 * count)

    # The first batch lets the rounds grow.
    work_off(32)
    rounds, calls = work_off(32)
    assert engine.instances(status="completed").count() == 64
    assert rounds == on(url, {"chain": [7, 4, 4, 4, 4, 4], "order": [8, 5, 6, 6, 5, 6]}[process], [7, *[1] * 5])
    assert calls <= most_calls


@pytest.mark.parametrize(("process", "on_sqlite", "most_calls"), [("chain", 2, 152), ("order", 3, 585)])
def test_a_start(engine, url, monkeypatch, process, on_sqlite, most_calls):
    definition, steps, input = PROCESSES[process]
    engine.register(definition, steps)
    engine.start(process, input)
    statements = record_statements(engine, monkeypatch)
    with counted_calls() as calls:
        engine.start(process, input)
    assert len(statements) == on(url, on_sqlite, 1)
    assert own(calls) <= most_calls
