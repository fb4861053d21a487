"""How long it takes to prove all the invariants of a definition, and to judge a repair."""

import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from fsm_engine import Engine, InvalidTransition, Limits
from fsm_engine.definition.loading.loader import examine_path
from fsm_engine.definition.schema import Definition
from fsm_engine.runtime.proving import verdicts_on

EXAMPLES = Path(__file__).parents[2] / "definitions"
ROUNDS, LONGEST_FOR_AN_EXAMPLE, LONGEST_FOR_200_STATES = 5, 1, 5
STAGES, BRANCHES = 49, 10_000


def large():
    """200 states. Each stage has a step, a guard, a review with a timer, two branches and a counted way back."""
    states = {}
    for n in range(STAGES):
        onward, again = (
            f"work{n + 1}" if n + 1 < STAGES else "sign",
            {"to": f"work{n}", "set": {"n": "=vars.n + 1"}},
        )
        states[f"work{n}"] = {
            "run": "work",
            "undo": "undo",
            "catch": {"Declined": "refused"},
            "next": [{"when": f"input.flag{n}", "to": f"review{n}"}, {"to": f"both{n}"}],
        }
        states[f"review{n}"] = {
            "on": {"approved": f"both{n}", "again": f"count{n}"},
            "after": {"delay": "1d", "to": "refused"},
        }
        states[f"count{n}"] = {"next": [{"when": "vars.n < 3", **again}, {"to": "refused"}]}
        states[f"both{n}"] = {"parallel": {"a": {"run": "work"}, "b": {"run": "work"}}, "next": onward}
    states["sign"] = {"on": {"signed": "pay"}, "after": {"delay": "1d", "to": "refused"}}
    states |= {
        "pay": {"run": "work", "next": "done"},
        "done": {"end": "completed"},
        "refused": {"end": "cancelled"},
    }
    invariants = {
        "signed": {"state": "pay", "only_after": {"state": "sign", "event": "signed"}},
        "bounded": {"state": "work24", "at_most": 4},
        "either": {"state": "refused", "never_with": "pay"},
        "undone": {"state": "work0", "undone_if_cancelled": True},
        "ends": {"ends_within": "60d"},
    }
    top = {"input": {f"flag{n}": "bool" for n in range(STAGES)}, "vars": {"n": 0}, "invariants": invariants}
    assert len(states) == 200
    return Definition.model_validate({"name": "large", "initial": "work0", "states": states, **top})


def seconds(work):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began

    return statistics.median(once() for _ in range(ROUNDS))


def refused_repair(folder, branches):
    """Of a root whose branches have all completed."""
    states = {
        "all": {"for_each": "=input.items", "do": {"run": "work"}, "next": "wait"},
        "wait": {"on": {"go": "done"}},
        "done": {"end": "completed"},
    }
    with Engine(f"sqlite:///{folder}/{branches}.db", notify=[]) as engine:
        table = {
            "name": "p",
            "initial": "all",
            "states": states,
            "invariants": {"once": {"state": "all", "at_most": 1}},
        }
        engine.register(table, {"work": lambda: None})
        engine.start("p", {"items": [0] * branches}, id="i")
        engine.run_until_idle()
        engine.pause("i")

        def repair():
            try:
                engine.repair("i", goto="all")
            except InvalidTransition:
                return
            raise AssertionError("the repair was accepted")

        return seconds(repair)


def main():
    found = {each.definition.name: each.definition for each in examine_path(EXAMPLES, with_steps=False).processes}
    cases = [(found[name], LONGEST_FOR_AN_EXAMPLE) for name in ("checkout", "payout", "loan")]
    has_missed = False
    for definition, longest in [*cases, (large(), LONGEST_FOR_200_STATES)]:
        prove = partial(verdicts_on, definition, found.get, Limits())
        verdicts, took = prove(), seconds(prove)
        is_met = took < longest and {each.outcome for each in verdicts} == {"holds"}
        has_missed |= not is_met
        size = f"{len(verdicts)} rules, {sum(each.states for each in verdicts):,} states searched"
        target = f"target: under {longest} s" + ", MISSED" * (not is_met)
        print(f"{definition.name}: {size}, {took * 1000:,.1f} ms ({target})")
    with tempfile.TemporaryDirectory() as folder:
        for branches in 0, BRANCHES // 10, BRANCHES:
            print(
                f"judging a repair beside {branches:,} branches: {refused_repair(folder, branches) * 1000:,.0f} ms"
            )
    return has_missed


if __name__ == "__main__":
    sys.exit(main())
