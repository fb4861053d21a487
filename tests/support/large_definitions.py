"""Definitions of many states, in the shapes that are slowest to load."""

import json

from ruamel.yaml import YAML

STEPS = {"work": lambda n=0: None, "undo": lambda: None}


def _chain(size, state, **top):
    states = {f"s{n}": state(n) for n in range(size)}
    return {"name": "p", "initial": "s0", "states": {**states, f"s{size}": {"end": "completed"}}, **top}


def plain(size):
    def state(n):
        return {"run": "work", "args": {"n": f"=input.n + {n}"}, "on": {"stop": f"s{size}"}, "next": f"s{n + 1}"}

    return _chain(size, state)


def guarded(size):
    def state(n):
        back = {"when": f"steps.s{n}.n > {n} and vars.k < 9", "set": {"k": f"=vars.k + {n}"}, "to": f"s{n // 2}"}
        return {"run": "work", "next": [back, {"to": f"s{n + 1}"}]}

    return _chain(size, state, vars={"k": 0})


def shared_rows(size):
    rows = {f"e{n}": {"when": f"event.data.n > {n}", "to": f"s{n % size}"} for n in range(50)}
    return _chain(size, lambda n: {"run": "work", "next": f"s{n + 1}"}, on=rows)


def typed_events(size):
    events = {f"e{n}": {"count": "int", "note": "str"} for n in range(size)}
    return _chain(size, lambda n: {"on": {f"e{n}": f"s{n + 1}"}}, events=events)


def written(definition, file):
    if file.suffix == ".json":
        file.write_text(json.dumps(definition, indent=1))
    else:
        YAML().dump(definition, file)
    return file
