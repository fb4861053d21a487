"""Small random definitions, each with more invariants than can hold."""

import itertools

from fsm_engine.definition.places import places
from fsm_engine.definition.schema import Definition

EVENTS = ("go", "stop", "tick")
ERRORS = ("Declined", "Busy")
INPUT = {"vip": "bool", "kind": {"type": "str", "enum": ["a", "b", "c"]}, "amount": "int", "items": "list"}
CHILD = {
    "name": "child",
    "initial": "work",
    "states": {
        "work": {"run": "work", "delivery": "at_most_once", "next": "rest"},
        "rest": {"on": {"hurry": "done"}, "after": {"delay": "2h", "to": "done"}},
        "done": {"end": "completed"},
    },
}
_GUARDS = (
    *("input.vip", "not input.vip", "input.kind == 'a'", "input.kind != 'b' and not vars.flag"),
    *(
        "vars.flag",
        "not vars.flag",
        "vars.n < 2",
        "vars.n < 2",
        "vars.n >= 1",
        "input.amount > 5",
        "input.amount <= 5",
    ),
    "false",
)
_CHANGES = ({"n": "=vars.n + 1"}, {"n": "=vars.n + 1"}, {"flag": True}, {"flag": "=not vars.flag"}, {"n": 0})


def definition(chance, name):
    table = _Tables(chance).table(depth=0)
    events = {event: {"ok": {"type": "bool", "default": True}} for event in EVENTS}
    whole = {"name": name, "input": INPUT, "events": events, "vars": {"n": 0, "flag": False}, **table}
    if chance.random() < 0.2:
        whole["deadline"] = {"delay": "9h"} | (
            {"to": chance.choice(list(table["states"]))} if chance.random() < 0.6 else {}
        )
    if chance.random() < 0.15:
        whole["on"] = {"stop": chance.choice(list(table["states"]))}
    return whole


def invariants(chance, data, count):
    known = list(places(Definition.model_validate(data)))
    labels, steps = [each.label for each in known], [each.label for each in known if each.state.run]
    with_events = [{"state": each.label, "event": event} for each in known for event in each.state.on]
    kinds = [
        lambda: {"state": chance.choice(labels), "at_most": chance.choice([0, 1, 1, 2, 3])},
        lambda: dict(zip(("state", "never_with"), chance.sample(labels, 2), strict=True)),
        lambda: {"state": chance.choice(labels), "only_after": chance.choice(steps or labels)},
        lambda: {"state": chance.choice(labels), "only_after": chance.choice(with_events or labels)},
        lambda: {"state": chance.choice(steps), "undone_if_cancelled": True} if steps else kinds[0](),
        lambda: {"ends_within": f"{chance.choice([0, 2, 4, 9, 20])}h30m"},
    ]
    return {f"rule {number}": kind() for number, kind in zip(range(count), itertools.cycle(kinds), strict=False)}


class _Tables:
    def __init__(self, chance):
        self.chance = chance
        self.numbers = itertools.count()

    def table(self, depth):
        chance = self.chance
        names = [f"s{next(self.numbers)}" for _ in range(chance.randint(1, 2) if depth else chance.randint(2, 5))]
        ends = {f"done{next(self.numbers)}": {"end": "completed"}}
        if chance.random() < 0.6:
            ends[f"off{next(self.numbers)}"] = {"end": "cancelled"}
        order = [*names, *ends]
        states = {name: self._state(order, at, depth) for at, name in enumerate(names)} | ends
        reached = [names[0]]
        for name in reached:
            reached += [each for each in order if each not in reached and f"'to': {each!r}" in repr(states[name])]
        return {"initial": names[0], "states": {name: states[name] for name in order if name in reached}}

    def _state(self, order, at, depth):
        chance = self.chance

        def row(*, may_stay=False, **more):
            # Mostly forwards, or every invariant would break in a loop.
            to = chance.choice(order[at + 1 :] if chance.random() < 0.85 else order)
            changes = {"set": chance.choice(_CHANGES)} if chance.random() < 0.3 else {}
            return more | changes | ({} if may_stay and chance.random() < 0.25 else {"to": to})

        def rows(guards=_GUARDS, **options):
            guarded = [row(when=chance.choice(guards), **options)] if chance.random() < 0.35 else []
            return [*guarded, row(**options)]

        state = self._work(depth) if chance.random() < 0.65 else {}
        onward = {"to": order[at + 1]}
        if chance.random() < (0.8 if state else 0.15):
            state["next"] = (
                [*rows()[:-1], onward] if state else [row(when=chance.choice(_GUARDS)) | {"to": order[-1]}, onward]
            )
        elif chance.random() < 0.5:
            state["on"] = {"go": [onward]}
        else:
            state["after"] = [{"delay": f"{chance.randint(1, 4)}h", **onward}]
        if chance.random() < 0.35:
            event = chance.choice(EVENTS[1:])
            state.setdefault("on", {})[event] = rows((*_GUARDS, *["event.data.ok"] * 4), may_stay=True)
        if chance.random() < 0.3:
            guard = {"when": chance.choice(_GUARDS)} if chance.random() < 0.2 else {}
            state.setdefault("after", []).append(row(may_stay=True, delay=f"{chance.randint(1, 4)}h", **guard))
        if state.keys() & {"run", "parallel", "for_each", "call"} and chance.random() < 0.45:
            keys = [*ERRORS, "any", "OutcomeUnknown" if "run" in state else "BranchCancelled"]
            state["catch"] = {
                key: rows()[-chance.randint(1, 2) :] for key in chance.sample(keys, chance.randint(1, 2))
            }
        return (
            state
            | ({"settle": True} if chance.random() < 0.12 else {})
            | ({"cancellable": False} if chance.random() < 0.2 else {})
        )

    def _work(self, depth):
        chance, kind = self.chance, self.chance.random()
        if kind < 0.6 or depth > 1:
            options = {"undo": "undo"} if chance.random() < 0.75 else {}
            return {"run": "work", **options, **({"delivery": "at_most_once"} if chance.random() < 0.2 else {})}
        if kind < 0.67:
            return {"call": "child"}
        if kind < 0.8:
            items = chance.choice([[1], [1, 2], "=input.items"])
            join = {"join": "any"} if items == [1, 2] and chance.random() < 0.3 else {}
            return {
                "for_each": items,
                "do": self._branch(depth),
                **join,
                **({"max_parallel": 1} if chance.random() < 0.2 else {}),
            }
        branches = {f"b{next(self.numbers)}": self._branch(depth) for _ in range(chance.randint(1, 3))}
        if len(branches) > 1 and chance.random() < 0.4:
            return {"parallel": branches, "join": chance.choice(["any", 2])}
        for branch in branches.values():
            branch |= {"when": chance.choice(_GUARDS)} if chance.random() < 0.2 else {}
        return {"parallel": branches}

    def _branch(self, depth):
        return self.table(depth + 1) if self.chance.random() < 0.6 else self._work(depth + 1)
