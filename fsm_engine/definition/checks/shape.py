"""Checks of each state, row and field by itself: which keys go together."""

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.exits import Exit
from fsm_engine.definition.expressions import Path
from fsm_engine.definition.fields import BadField, check_field
from fsm_engine.definition.schema import FieldSpec, State, Timer
from fsm_engine.text import did_you_mean

_STEP_OPTIONS = ("args", "retry", "timeout", "delivery", "idempotency_key", "lookup", "undo", "catch")
_WORK_AND_EXITS = ("run", "next", "on", "after", *_STEP_OPTIONS)
_END_OPTIONS = ("require", "output")


def check(subject: Subject) -> None:
    definition = subject.definition
    for name, spec in (definition.input or {}).items():
        _check_field(subject, ("input", name), spec)
    for event, fields in definition.events.items():
        for name, spec in fields.items():
            _check_field(subject, ("events", event, name), spec)
    for name, state in definition.states.items():
        if not subject.damage.near("states", name):
            _check_state(subject, name, state)
        _check_order(subject, subject.exits[name])
    for exit in subject.all_exits():
        _check_row(subject, exit)
    handled = {exit.key for exit in subject.all_exits() if exit.kind == "on"}
    for event in definition.events:
        if event not in handled and event not in subject.damage.words:
            subject.warn(("events", event), f"no row takes the event {event!r}{did_you_mean(event, handled)}")


def _check_field(subject: Subject, path: Path, spec: FieldSpec) -> bool:
    parts: dict[Path, FieldSpec] = {("fields", name): field for name, field in (spec.fields or {}).items()}
    if spec.items:
        parts["items",] = spec.items
    are_sound = [_check_field(subject, (*path, *place), part) for place, part in parts.items()]
    if not all(are_sound):
        return False
    try:
        check_field(spec)
    except BadField as error:
        subject.error((*path, error.key), str(error))
        return False
    return True


def _check_state(subject: Subject, name: str, state: State) -> None:
    def refuse(keys: tuple[str, ...], why: str) -> None:
        for key in keys:
            if getattr(state, key) != State.model_fields[key].get_default(call_default_factory=True):
                subject.error(("states", name, key), f"`{key}` {why}")

    if state.end:
        refuse(_WORK_AND_EXITS, f"is not allowed here: {name!r} is an end state, which has no work or exits")
        return
    refuse(_END_OPTIONS, "belongs to an end state")
    if not state.run:
        refuse(_STEP_OPTIONS, "belongs to a state with `run`")
    can_leave = any(exit.kind != "catch" and (exit.row.to or exit.kind == "next") for exit in subject.exits[name])
    if not can_leave and not _is_meant_to_stay(subject, name) and not subject.damage.near("on"):
        subject.error(("states", name), f"the state {name!r} has no exit: give it `next`, `on`, `after` or `end`")
    if state.next and state.next[-1].when is not None and all(row.when for row in state.next):
        subject.warn(
            ("states", name, "next"), "`next` has no unguarded last row: if no `when` holds, that is an error"
        )


def _is_meant_to_stay(subject: Subject, name: str) -> bool:
    """A state that only collects events is a machine that never finishes, which is a mere warning."""
    return any(exit.kind == "on" for exit in subject.exits[name])


def _check_order(subject: Subject, exits: list[Exit]) -> None:
    guards: dict[tuple[str, str, bool], set[str | None]] = {}
    for exit in exits:
        # A state's own row is meant to override a shared one, so the two are kept apart.
        earlier = guards.setdefault((exit.kind, exit.key, exit.path[0] == "on"), set())
        is_partly_shared = exit.path[0] == "on" and _is_alive_elsewhere(subject, exit)
        if (None in earlier or exit.row.when in earlier) and not is_partly_shared:
            subject.warn(exit.path, "this row is never taken: an earlier row shadows it")
        earlier.add(exit.row.when)


def _is_alive_elsewhere(subject: Subject, exit: Exit) -> bool:
    """Whether some state has this shared row without an earlier one that shadows it."""
    *earlier, row = subject.definition.on[exit.key][: int(exit.path[-1]) + 1]
    shadowing = [other for other in earlier if other.when in (None, row.when)]
    if any(other.from_ is None for other in shadowing):
        return False
    shadowed = {name for other in shadowing for name in other.from_ or ()}
    live_states = (name for name, state in subject.definition.states.items() if not state.end)
    return any(name not in shadowed for name in row.from_ or live_states)


def _check_row(subject: Subject, exit: Exit) -> None:
    row = exit.row
    if subject.damage.near(*exit.path[:2]):
        return
    if exit.kind in ("next", "catch") and row.to is None:
        subject.error(exit.path, f"a row of `{exit.kind}` needs `to`")
    if isinstance(row, Timer) and (row.delay is None) == (row.at is None):
        subject.error(exit.path, "a timer needs either `delay` or `at`")
    for name in row.set.keys() & row.append.keys():
        subject.error((*exit.path, "append", name), f"one row cannot both set {name!r} and append to it")
