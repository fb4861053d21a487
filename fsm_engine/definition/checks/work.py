"""Checks of a state's work and its branches: one kind of work, with only the options that suit it."""

from collections.abc import Iterable

from fsm_engine.definition.checks.literals import expression_meant
from fsm_engine.definition.checks.subject import Origin, Subject, means_to_work
from fsm_engine.definition.exits import Exit
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.schema import Branch, Row, State, Work
from fsm_engine.definition.schema_types import is_expression

_KINDS = ("run", "parallel", "for_each", "call")
_OPTIONS = {
    ("run",): (
        "external",
        "args",
        "retry",
        "timeout",
        "delivery",
        "idempotency_key",
        "lookup",
        "no_effect_on",
        "undo",
        "pool",
    ),
    ("parallel", "for_each"): ("join",),
    ("for_each",): ("max_parallel",),
    ("call",): ("input", "detach"),
}
# Even at its default, one of these shows that the author expects branches.
_NEVER_IDLE = ("join", "max_parallel")


def check(subject: Subject) -> None:
    if subject.origin:
        _check_branch(subject, subject.origin)
    for name, state in subject.states.items():
        if not state.end:
            _check_kind(subject, name, state)
            _check_values(subject, name, state)
    if subject.is_in_for_each:
        _check_event_guards(subject)


def given(part: Work, keys: Iterable[str]) -> list[str]:
    """Those of the keys that say something."""
    fields = type(part).model_fields
    return [
        key
        for key in keys
        if key in part.model_fields_set
        and (key in _NEVER_IDLE or getattr(part, key) != fields[key].get_default(call_default_factory=True))
    ]


def check_guard_is_given(subject: Subject, path: Path, part: Row | Branch) -> None:
    # In a file this is a guard that went missing, say behind a `#`. In Python, None is how to say "no guard".
    if subject.source.file and part.when is None and "when" in part.model_fields_set:
        subject.error((*path, "when"), "`when` is empty: give it an expression, or remove it")


def _check_branch(subject: Subject, origin: Origin) -> None:
    parent, branch, here = origin.parent, origin.branch, origin.path
    work, table = given(branch, Work.model_fields), given(branch, ("initial", "states"))
    if here[2] == "do" and branch.when is not None:
        advice = "filter the list, as in `=[x for x in input.rows if x.due]`"
        parent.error((*here, "when"), f"`when` belongs to a branch of `parallel`, not to `do`; {advice}")
    else:
        check_guard_is_given(parent, here, branch)
    if work and table:
        advice = "a branch has either `initial` and `states`, or just one kind of work"
        parent.error((*here, work[0]), f"`{work[0]}` is not allowed beside `{table[-1]}`: {advice}")
    elif table == ["states"] and not subject.damage.words & {"initial", *subject.named_states}:
        parent.error(here, "a branch with `states` needs `initial`")
    elif table == ["initial"] and not subject.damage.words:
        parent.error(here, "a branch with `initial` needs `states`")
    elif not (table or means_to_work(branch) or subject.damage.words):
        parent.error(here, f"a branch needs `initial` and `states`, or one of {_either(_KINDS)}")


def _check_kind(subject: Subject, name: str, state: State) -> None:
    here = ("states", name)
    kinds = given(state, _KINDS)
    if len(kinds) > 1:
        written = " and ".join(f"`{kind}`" for kind in kinds)
        subject.error(here, f"more than one kind of work: {written}; give each a state or a branch of its own")
    # A key that was left out can make others look misplaced, and a branch with no work is reported as that.
    if subject.damage.near(*here) or (subject.is_shorthand and not means_to_work(state)):
        return
    if state.do and "for_each" not in kinds:
        subject.error((*here, "do"), "`do` needs `for_each`, the list to run it over")
        kinds.append("for_each")
    elif "for_each" in kinds and not state.do:
        subject.error((*here, "for_each"), "`for_each` needs `do`, the branch to run for each element")
    holder = "branch" if subject.is_shorthand else "state"
    for owners, options in _OPTIONS.items():
        hint = _where_steps_are(kinds) if owners == ("run",) else ""
        for key in given(state, options) if set(owners).isdisjoint(kinds) else ():
            subject.error((*here, key), f"`{key}` belongs to a {holder} with {_either(owners)}{hint}")
    if state.catch and not kinds:
        subject.error((*here, "catch"), f"`catch` belongs to a state with {_either(_KINDS)}")


def _where_steps_are(kinds: list[str]) -> str:
    places = {"for_each": "under `do`", "parallel": "into the branch", "call": "into the called process"}
    return next((f"; move it {places[kind]}, beside the `run` it is for" for kind in kinds if kind in places), "")


def _check_values(subject: Subject, name: str, state: State) -> None:
    here = ("states", name)
    if not isinstance(state.for_each, list | None):
        _require_expression(subject, (*here, "for_each"), state.for_each, "a list")
    if state.call and not isinstance(state.input, dict | None):
        _require_expression(subject, (*here, "input"), state.input, "a mapping")
    branches = len(state.for_each if isinstance(state.for_each, list) else state.parallel or ())
    if isinstance(state.join, int) and 0 < branches < state.join and not subject.damage.near(*here):
        outcome = "entering this state is the error QuorumTooLarge"
        subject.warn((*here, "join"), f"`join` needs {state.join} branches out of {branches}: {outcome}")


def _require_expression(subject: Subject, path: Path, value: object, literal: str) -> None:
    if not is_expression(value):
        meant = isinstance(value, str) and expression_meant(subject, value)
        hint = f"for its value, write `={meant}`" if meant else "an expression starts with `=`"
        subject.error(path, f"`{path[-1]}` takes {literal} or an expression, not {value!r:.60}; {hint}")


def _is_for_its_own_people(subject: Subject, exit: Exit) -> bool:
    """A task's roles can tell the branches apart, as a guard would."""
    task = subject.states[str(exit.path[1])].task if exit.path[0] == "states" else None
    return task is not None and any(map(is_expression, task.roles))


def _check_event_guards(subject: Subject) -> None:
    for exit in subject.written_rows():
        is_for_anyone = exit.kind == "on" and exit.row.when is None and not _is_for_its_own_people(subject, exit)
        if is_for_anyone and not subject.damage.near(*exit.path):
            advice = "add a guard such as `when: event.data.who == item`"
            subject.warn(exit.path, f"any branch of the `for_each` would take {exit.key!r}; {advice}")


def _either(keys: Iterable[str]) -> str:
    *others, last = (f"`{key}`" for key in keys)
    return f"{', '.join(others)} or {last}" if others else last
