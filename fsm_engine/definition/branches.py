"""Each branch as a definition of its own, so that whatever works on a process works on a branch."""

from collections.abc import Collection, Iterator

from fsm_engine.definition.schema import Branch, Definition, Row, State, Work

EACH = "do"
"""The name of the one branch that a `for_each` declares."""

_NOT_INHERITED: dict[str, object] = {"vars": {}, "on": {}, "schedule": [], "identifiers": {}, "labels": {}}
_NOT_INHERITED |= {"invariants": {}, "deadline": None, "tenant": None, "priority": None}


def declared(state: Work) -> dict[str, Branch]:
    """In written order."""
    return state.parallel or ({EACH: state.do} if state.do else {})


def written_at(state: Work, name: str) -> tuple[str, ...]:
    """The keys that lead from a state to one of its branches."""
    return ("parallel", name) if state.parallel else (EACH,)


def as_definition(parent: Definition, state: str, name: str) -> Definition:
    """The branch `name` of the parent's `state`. One that is just a work mapping gets two states."""
    branch = declared(parent.states[state])[name]
    if branch.states is not None:
        initial, states = branch.initial, branch.states
    else:
        initial = name if parent.states[state].parallel else state
        end = "done" if initial != "done" else "finished"
        work = {key: getattr(branch, key) for key in branch.model_fields_set & Work.model_fields.keys()}
        states = {
            initial: State.model_construct(**work, next=[Row(to=end)]),
            end: State(end="completed", output=f"=steps[{initial!r}]"),
        }
    return parent.model_copy(update={**_NOT_INHERITED, "initial": initial, "states": states})


def nested(definition: Definition) -> Iterator[Definition]:
    """The definition itself, and every branch in it at any depth."""
    yield definition
    for name, state in definition.states.items():
        for branch in declared(state):
            yield from nested(as_definition(definition, name, branch))


def steps_of(definition: Definition, *, external: bool) -> set[str]:
    """Those that are external, or those that need a function, at any depth."""
    states = [state for table in nested(definition) for state in table.states.values()]
    return {step for state in states for step in state.steps(external=external).values()}


def callees(definition: Definition) -> set[str]:
    return {state.call for table in nested(definition) for state in table.states.values() if state.call}


def around_external_steps(definitions: Collection[Definition]) -> set[str]:
    """The processes that have one, and all that these call or are called by, directly or not."""
    found = {each.name for each in definitions if steps_of(each, external=True)}
    calls = [{each.name, callee} for each in definitions for callee in callees(each)]
    while more := {name for pair in calls if pair & found for name in pair} - found:
        found |= more
    return found
