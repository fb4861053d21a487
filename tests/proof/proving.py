"""Tables in a few lines of YAML. Each starts in its first state, and has `done` and `off` if it names them."""

import re

from ruamel.yaml import YAML

from fsm_engine import Limits
from fsm_engine.definition.loading.loader import examine
from fsm_engine.definition.schema import Definition
from fsm_engine.definition.signatures import step_functions
from fsm_engine.machine.proof.timeline import timeline
from fsm_engine.runtime.proving import proved

STEPS = {"work": lambda: {"ok": True}, "undo": lambda: None}
_ENDS = {"done": {"end": "completed"}, "off": {"end": "cancelled"}}


def read(text):
    return YAML(typ="safe").load(text)


def table(states, *invariants, name="p", **top):
    """The invariants are named `rule`, `rule 2` and so on."""
    rules = {f"rule {number}".removesuffix(" 1"): read(each) for number, each in enumerate(invariants, 1)}
    top = {key: read(value) if isinstance(value, str) else value for key, value in top.items()}
    return {"name": name, **_with_ends(read(states), repr(top)), **top, "invariants": rules}


def _with_ends(states, elsewhere=""):
    """A branch that has only `states` gets the same help."""
    rows = [elsewhere]
    for state in states.values():
        rows += [repr(value) for key, value in state.items() if key in ("next", "on", "after", "catch")]
        for branch in [*state.get("parallel", {}).values(), state.get("do", {})]:
            branch |= _with_ends(branch["states"]) if "states" in branch else {}
    ends = {name: end for name, end in _ENDS.items() if re.search(f"'{name}'", " ".join(rows))}
    return {"initial": next(iter(states)), "states": {**states, **ends, **states}}


class Stored:
    def __init__(self, *tables):
        self._definitions = {each["name"]: Definition.model_validate(each) for each in tables}

    def processes(self):
        return list(self._definitions)

    def definition(self, process):
        return self._definitions[process]


def findings(data, *callees, limits=None):
    limits = limits or Limits()
    return proved(examine(data, step_functions(STEPS), limits, stored=Stored(*callees)), limits)


def verdict(states, invariant, callees=(), limits=None, **top):
    found, verdicts = findings(table(states, invariant, **top), *callees, limits=limits)
    assert verdicts, found.problems
    [only] = verdicts["p"]
    return only


def holds(states, invariant, **top):
    outcome = verdict(states, invariant, **top).outcome
    assert outcome != "not proved"
    return outcome == "holds"


def story(states, invariant, **top):
    return [line for line, _ in timeline(verdict(states, invariant, **top).run)]
