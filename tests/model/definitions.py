"""Random definitions. A state's name begins with its kind and is unique across branches. Times are seconds."""

from copy import deepcopy

from hypothesis import strategies as st

PROCESS = "p"
OTHER_PROCESS = {"name": "other", "initial": "end", "states": {"end": {"end": "completed"}}}
EVENTS = ["go", "leave", "count"]
COUNT = {"n": "=vars.n + 1"}
# Worked out anew, `at` would differ from one attempt to the next.
ARGS = {"n": "=vars.n", "at": "=now"}
KINDS = ["step", "step", "step", "step", "wait", "choice"]
TIMEOUT = 20
ROLE, EXCLUDED = "clerk", "bo"
# What `find` and `send_to` ask for.
VALUES = [("customer", 2), ("customer", 0), ("customer", 1), ("round", 2), ("round", 3)]
KEPT = ["n"]
_FOR_A_MINUTE = {"attempts": "unlimited", "within": 60, "delay": 10}
_CAUGHT = ("Declined", "any", "OutcomeUnknown", "ConnectionError", "StepTimeout")
_STAKES = [
    {"undo": "undo"},
    {"undo": {"run": "undo", "even_if_failed": True}},
    {"undo": "undo", "delivery": "at_most_once"},
    {"delivery": "at_most_once"},
]
_OF_A_POOL = {"per_tenant": [{"concurrency": 1}], "breaker": [{"failures": 1, "probe": 10}]}
_RARE = [
    *({}, {"delivery": "at_most_once"}, {"delivery": "at_most_once"}, {"pool": "few"}, {"undo": "undo"}),
    *({"settle": True}, {"cancellable": False}, {"no_effect_on": "Unreachable"}),
]


def some_of(**options):
    """Each key half of the time, with one of its values."""
    return st.fixed_dictionaries(
        {key: st.sampled_from([None] * len(values) + values) for key, values in options.items()}
    ).map(lambda drawn: {key: value for key, value in drawn.items() if value is not None})


def exits(targets):
    return some_of(
        after=[{"delay": delay, "to": to} for delay in (20, 3600) for to in targets],
        on=[{"leave": to} for to in targets],
    )


@st.composite
def steps(draw, targets):
    undos = ["undo", {"run": "undo", "even_if_failed": True, "pool": "few"}]
    state = {"run": "act", "args": ARGS} | draw(
        some_of(
            retry=[False, {"attempts": 2}, {"never_on": "ConnectionError"}, _FOR_A_MINUTE],
            undo=undos,
            timeout=[TIMEOUT],
            lookup=["find"],
            catch=[{error: to} for error in _CAUGHT for to in targets],
        )
    )
    return state | draw(st.sampled_from(_RARE)) | draw(st.sampled_from(_RARE))


@st.composite
def fans(draw, name, targets, kinds):
    options = draw(some_of(join=["any"], catch=[{"any": to} for to in targets]))
    if draw(st.booleans()):
        return {"parallel": {side: draw(tables(f"{name}{side}", kinds)) for side in "xy"}, **options}
    return {"for_each": [0, 1, 2], "max_parallel": 2, "do": draw(tables(f"{name}x", kinds)), **options}


def ways_on(following):
    """One row divides by zero until `n` has risen or is repaired."""
    rows = [following, {"to": following, "set": COUNT}, [{"when": "1 / vars.n > 0", "to": following}]]
    return st.sampled_from([*({"next": row} for row in rows), {"next": following}, {"on": {"go": following}}])


@st.composite
def tables(draw, branch="", kinds=KINDS):
    """Each state leads to the next, so all are reachable. Other rows may lead back."""
    sizes = {"min_size": 1, "max_size": 2} if branch else {"min_size": 2, "max_size": 5}
    drawn = draw(st.lists(st.sampled_from(kinds if branch else [*kinds, "fan"]), **sizes))
    names = [f"{kind}{branch}{number}" for number, kind in enumerate(drawn)]
    states, end = {}, f"end{branch}"
    for kind, name, following in zip(drawn, names, [*names[1:], end], strict=True):
        targets = [each for each in [end, *names] if each != name and not each.startswith("choice")]
        if kind == "choice":
            row = {"when": "vars.n % 2 == 1", "to": draw(st.sampled_from(targets)), "set": COUNT}
            states[name] = {"next": [row, following]}
            continue
        state = draw(exits(targets))
        if kind == "task":
            title = "Approve" if branch else "=f'Round {vars.n}'"
            state["task"] = {"title": title, "roles": [ROLE], "exclude": [EXCLUDED], "approvals": {"go": 2}}
        elif kind != "wait":
            state |= draw(steps(targets) if kind == "step" else fans(names.index(name), targets, kinds))
        way_on = {"on": {"go": following}} if kind in ("wait", "task") else draw(ways_on(following))
        on = state.get("on", {}) | way_on.get("on", {})
        states[name] = state | way_on | ({"on": on} if on else {})
    states[end] = {"end": draw(st.sampled_from(["completed", "completed", "cancelled"]))}
    return {"initial": names[0], "states": states}


@st.composite
def payments(draw, branch=""):
    """Every step has something at stake and can time out, so that few runs pass with no doubt."""
    names, end = [f"step{branch}{number}" for number in range(draw(st.integers(1, 3)))], f"end{branch}"
    states = {}
    for name, following in zip(names, [*names[1:], end], strict=True):
        states[name] = {"run": "act", "args": ARGS, "timeout": TIMEOUT, "next": following}
        states[name] |= draw(st.sampled_from(_STAKES)) | draw(
            some_of(
                retry=[False, {"never_on": "ConnectionError"}],
                lookup=["find"],
                pool=["few"],
                catch=[{error: following} for error in ("ConnectionError", "StepTimeout", "any")],
            )
        )
    states[end] = {"end": draw(st.sampled_from(["completed", "cancelled"]))}
    if not branch and draw(st.integers(0, 2)) == 2:
        sides = {side: draw(payments(side)) for side in "xy"}
        states["fan"] = {"parallel": sides, "next": names[0], **draw(some_of(join=["any"]))}
    return {"initial": "fan" if "fan" in states else names[0], "states": states}


@st.composite
def definitions(draw, tables):
    return {
        "name": PROCESS,
        "input": {"n": "int"},
        "vars": {"n": "=input.n"},
        "labels": {"n": "=vars.n"},
        "on": {"count": {"set": COUNT}},
        "watchdog": {"error": 0, "paused": 0},
        "pools": {"few": {"concurrency": draw(st.integers(1, 2)), **draw(some_of(**_OF_A_POOL))}},
        **draw(some_of(tenant=["=input.n"], priority=["=input.n + 1"])),
        **draw(tables),
        **draw(some_of(deadline=[{"delay": 7200}, {"delay": 100, "to": "end"}])),
    }


def secret_of(id):
    return f"the secret of {id}." if id else "the secret of"


def input_of(id, n):
    """For the definitions below. The first two instances are of different customers."""
    return {"n": n, "customer": n + (id in ("i2", "i3")), "secret": secret_of(id)}


def _with_records(definition):
    """Its secret is copied to a variable, a label and each branch, so that an erasure must find it there."""
    return definition | {
        "input": {"n": "int", "customer": "int", "secret": "str"},
        "vars": {"n": "=input.n", "secret": "=input.secret"},
        "labels": {"n": "=vars.n", "secret": "=input.secret"},
        "erase": {"after": "100w", "keep": KEPT},
    }


def businesses():
    identifiers = {"customer": "=input.customer", "round": "=vars.n if vars.n > 1 else null"}
    with_tasks = definitions(tables(kinds=["task", "task", "step", "step", "wait", "choice"]))
    return with_tasks.map(lambda definition: _with_records(definition) | {"identifiers": identifiers})


@st.composite
def shared(draw):
    """Some of its steps are external. Those are named for their states, which an item does not tell."""
    definition = _with_records(deepcopy(draw(definitions(payments() | tables(kinds=["step"])))))
    for name, state in all_states(definition).items():
        if "run" in state and draw(st.sampled_from([True, False])):
            state["pool"] = "few"
        if "run" in state and draw(st.sampled_from([True, False])):
            state |= {"run": f"act_{name}", "external": True}
            if "lookup" in state:
                state["lookup"] = f"find_{name}"
            if undo := state.get("undo"):
                state["undo"] = (undo if isinstance(undo, dict) else {}) | {"run": f"undo_{name}"}
    return definition


def revised(definition):
    """With one more variable, and one more choice at the start."""
    name = f"choice_{len(definition['states'])}"
    states = {name: {"next": definition["initial"]}, **definition["states"]}
    return definition | {"initial": name, "states": states, "vars": {**definition["vars"], name: 0}}


def all_states(table):
    """By name, with those of the branches."""
    found = dict(table["states"])
    for state in table["states"].values():
        for branch in [*state.get("parallel", {}).values(), *([state["do"]] if "do" in state else [])]:
            found |= all_states(branch)
    return found
