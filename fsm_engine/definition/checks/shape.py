"""Checks of each state, row and field by itself: which keys go together."""

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.checks.work import check_guard_is_given, given
from fsm_engine.definition.exits import Exit
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.fields import BadField, check_field
from fsm_engine.definition.schema import FieldSpec, State, Timer, Work

_WORK_AND_EXITS = (*Work.model_fields, "next", "on", "after", "catch", "task")
_END_OPTIONS = ("require", "output")
# Pydantic takes many stack frames for each level.
_DEEPEST_FIELD = 20


def check_fields(root: Subject) -> None:
    for name, spec in (root.definition.input or {}).items():
        _check_field(root, ("input", name), spec)
    for event, fields in root.definition.events.items():
        for name, spec in fields.items():
            _check_field(root, ("events", event, name), spec)


def check(subject: Subject) -> None:
    for name, state in subject.named_states.items():
        # A key that was left out can make others look misplaced, but nothing is in place beside `end`.
        if state.end or not subject.damage.near("states", name):
            _check_state(subject, name, state)
    _check_order(subject)
    for exit in subject.written_rows():
        _check_row(subject, exit)


def _check_field(subject: Subject, path: Path, spec: FieldSpec, depth: int = 1) -> bool:
    if depth > _DEEPEST_FIELD:
        subject.error(path, f"fields are nested deeper than the limit of {_DEEPEST_FIELD} levels")
        return False
    parts: dict[Path, FieldSpec] = {("fields", name): field for name, field in (spec.fields or {}).items()}
    if spec.items:
        parts["items",] = spec.items
    are_sound = [_check_field(subject, (*path, *place), part, depth + 1) for place, part in parts.items()]
    if not all(are_sound) or subject.damage.near(*path):
        return False
    try:
        check_field(spec)
    except BadField as error:
        subject.error((*path, error.key), str(error))
        return False
    return True


def _check_state(subject: Subject, name: str, state: State) -> None:
    def refuse(keys: tuple[str, ...], why: str) -> None:
        for key in given(state, keys):
            subject.error(("states", name, key), f"`{key}` {why}")

    if state.end:
        refuse(_WORK_AND_EXITS, f"is not allowed here: {name!r} is an end state, which has no work or exits")
        refuse(("alert_after",), f"is not allowed here: nothing waits in the end state {name!r}")
        return
    refuse(_END_OPTIONS, "belongs to an end state")
    can_leave = any(exit.kind != "catch" and (exit.row.to or exit.kind == "next") for exit in subject.exits[name])
    if not can_leave and not _is_meant_to_stay(subject, name) and not _may_lack_shared_rows(subject):
        subject.error(("states", name), f"the state {name!r} has no exit: give it `next`, `on`, `after` or `end`")
    if state.next and all(row.when is not None for row in state.next):
        subject.warn(
            ("states", name, "next"), "`next` has no unguarded last row: if no `when` holds, that is an error"
        )


def _is_meant_to_stay(subject: Subject, name: str) -> bool:
    """A state that only collects events is a machine that never finishes, which is a mere warning."""
    return any(exit.kind == "on" and exit.row.refuse is None for exit in subject.exits[name])


def _may_lack_shared_rows(subject: Subject) -> bool:
    return subject.has_stray_rows or bool(subject.damage.near("on") or subject.damage.near("deadline"))


def _check_order(subject: Subject) -> None:
    is_ever_tried: dict[Path, bool] = {}
    for exits in subject.exits.values():
        guards: dict[Path, set[str | None]] = {}
        for exit in exits:
            if exit.kind in ("after", "deadline") or subject.damage.near(*exit.path):
                continue
            # By list, since a state's own row is meant to override a shared one.
            earlier = guards.setdefault(exit.path[:-1], set())
            is_tried = None not in earlier and exit.row.when not in earlier
            is_ever_tried[exit.path] = is_tried or is_ever_tried.get(exit.path, False)
            earlier.add(exit.row.when)
    for path, is_tried in is_ever_tried.items():
        if not is_tried:
            subject.warn(path, "this row is never taken: an earlier row shadows it")


def _check_row(subject: Subject, exit: Exit) -> None:
    row = exit.row
    if subject.damage.near(*exit.path):
        return
    check_guard_is_given(subject, exit.path, row)
    if row.refuse is not None and exit.kind != "on":
        subject.error((*exit.path, "refuse"), "only a row of `on` can `refuse`, since only an event has a caller")
    elif row.refuse is not None and (row.to or row.set or row.append):
        subject.error((*exit.path, "refuse"), "a row that refuses changes nothing: drop `to`, `set` and `append`")
    elif exit.kind in ("next", "catch") and row.to is None:
        subject.error(exit.path, f"a row of `{exit.kind}` needs `to`")
    if isinstance(row, Timer) and (row.delay is None) == (row.at is None):
        subject.error(exit.path, "a timer needs either `delay` or `at`")
    for name in sorted(row.set.keys() & row.append.keys()):
        subject.error((*exit.path, "append", name), f"one row cannot both set {name!r} and append to it")
