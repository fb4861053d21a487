"""The prover beside the real engine. FSM_TEST_EXAMPLES tries more tables, and FSM_TEST_SEED others."""

import os
import random
from collections import Counter, defaultdict
from contextlib import suppress

import pytest

from fsm_engine import InvalidTransition
from fsm_engine.definition.places import places
from fsm_engine.definition.schema import Definition
from fsm_engine.machine.proof import moves
from fsm_engine.machine.proof.timeline import numbered
from tests.proof import random_tables
from tests.proof.oracle import Oracle
from tests.proof.proving import STEPS, findings, table
from tests.proof.replay import replay
from tests.proof.stage import Stage

EXAMPLES = int(os.environ.get("FSM_TEST_EXAMPLES", 8))
SEED = int(os.environ.get("FSM_TEST_SEED", 0))

# For each kind of move, a table whose invariant no run breaks without one.
_NEVER_BAD = "{state: bad, at_most: 0}"
_BAD = "bad: {end: completed}"
_UNDONE = "{state: a, undone_if_cancelled: true}"
ONLY_BROKEN_BY = {
    "succeed": (f"a: {{run: work, next: bad}}\n{_BAD}", _NEVER_BAD),
    "next": (f"a: {{next: bad}}\n{_BAD}", _NEVER_BAD),
    "event": (f"a: {{on: {{go: bad}}}}\n{_BAD}", _NEVER_BAD),
    "timer": (f"a: {{after: {{delay: 1h, to: bad}}}}\n{_BAD}", _NEVER_BAD),
    "fail": (f"a: {{run: work, catch: {{any: bad}}, next: done}}\n{_BAD}", _NEVER_BAD),
    "doubt": (
        "a: {run: work, delivery: at_most_once, cancellable: false, catch: {OutcomeUnknown: off}, next: done}",
        _UNDONE,
    ),
    "deadline": (f"a: {{on: {{tick: {{}}}}}}\n{_BAD}", _NEVER_BAD),
    "cancel": ("a: {run: work, cancellable: false, next: b}\nb: {after: {delay: 9999h, to: b}}", _UNDONE),
    "end": (f"a: {{parallel: {{b: {{states: {{s: {{on: {{go: done}}}}}}}}}}, next: bad}}\n{_BAD}", _NEVER_BAD),
    "branch": ("a: {parallel: {bad: {run: work}}, next: done}", _NEVER_BAD),
    "join": (f"a: {{parallel: {{b: {{run: work}}}}, next: bad}}\n{_BAD}", _NEVER_BAD),
    "miss": (f"a: {{parallel: {{b: {{run: work}}}}, catch: {{any: bad}}, next: done}}\n{_BAD}", _NEVER_BAD),
    "park": (
        """
        a:
          parallel:
            one: {states: {x: {cancellable: false, on: {tick: {}}}}}
            two: {states: {bad: {on: {go: done}}}}
          next: done
        """,
        "{state: bad, never_with: x}",
    ),
}


def written(kind):
    top = {"deadline": {"delay": "1h", "to": "bad"}} if kind == "deadline" else {}
    return table(*ONLY_BROKEN_BY[kind], name=kind, **top)


def compare(engine, clock, data, chance, runs):
    """Returns how much was compared."""
    definition, counts = Definition.model_validate(data), Counter()
    verdicts = findings(data, random_tables.CHILD)[1][definition.name]
    held = {each.claim.invariant for each in verdicts if each.outcome == "holds"}
    engine.register(random_tables.CHILD, STEPS)
    engine.register(data | {"invariants": {name: data["invariants"][name] for name in held}}, STEPS)

    def broken_in(stage):
        oracle = Oracle(engine, stage.id, stage.waited)
        broken = {name for name, each in definition.invariants.items() if oracle.is_broken(definition, each)}
        assert not broken & held, f"{broken & held} was proved of {data}"
        return broken

    for verdict in (each for each in verdicts if each.run and not any(move.assumed for move in each.run)):
        stage = replay(engine, clock, definition.name, verdict.run)
        assert verdict.claim.invariant in broken_in(stage), f"{numbered(verdict.run)} does not replay on {data}"
        counts["replays"] += 1
    states = defaultdict(list, {("child", None): list(random_tables.CHILD["states"])})
    for path, state in (each.place for each in places(definition)):
        states[definition.name, path].append(state)
    for run in range(runs if held else 0):
        input = {"vip": chance.random() < 0.5, "kind": chance.choice("abc"), "amount": chance.choice([1, 9])}
        adoption = {"state": chance.choice(list(definition.states))} if run % 4 == 3 else {}
        with suppress(InvalidTransition):
            stage = Stage(
                engine, clock, definition.name, input | {"items": [0] * chance.randint(0, 3)}, **adoption
            )
            for _ in range(30):
                if not stage.do_something(chance, states, by_hand=run % 4 > 1 and "input" in data):
                    break
            stage.hear_late_successes()
            stage.catch_up()
            broken_in(stage)
            counts["proofs tried"] += len(held)
    return counts


def test_what_is_proved_is_never_broken_and_each_counterexample_replays(engine, clock, url):
    counts, first = Counter(), SEED + EXAMPLES * url.startswith("postgres")
    for seed in range(first, first + (EXAMPLES // 2 if url.startswith("postgres") else EXAMPLES)):
        chance = random.Random(seed)
        data = random_tables.definition(chance, f"p{seed}")
        data["invariants"] = random_tables.invariants(chance, data, 12)
        counts += compare(engine, clock, data, chance, runs=4)
    for kind in moves.MOVES:
        counts += compare(engine, clock, written(kind), random.Random(SEED), runs=40)
    assert min(counts["replays"], counts["proofs tried"]) > 2 * EXAMPLES


@pytest.mark.parametrize("kind", moves.MOVES)
def test_that_test_fails_if_the_search_lacks_a_kind_of_move(kind, embedded, clock, monkeypatch):
    monkeypatch.setitem(moves.MOVES, kind, lambda world, at: ())
    with pytest.raises(AssertionError, match="was proved of"):
        compare(embedded, clock, written(kind), random.Random(0), runs=40)
