"""Taking a row: assigning its variables, leaving one visit and entering the next."""

from dataclasses import dataclass

from fsm_engine.definition.exits import Kind
from fsm_engine.definition.expressions.operations import kind_of
from fsm_engine.definition.expressions.templates import ExpressionError, Scope, Template
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import show_size
from fsm_engine.machine.branches import orders
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Failure, Halt
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.machine.steps import undo
from fsm_engine.machine.table import Table
from fsm_engine.models import Trigger
from fsm_engine.values import Value, admit_with_size, encode


class Unstorable(ExpressionError):
    """An expression gave a value that is past a limit."""


@dataclass
class Chosen:
    """A row whose guard holds, with all its values computed, so that taking it cannot fail."""

    to: str | None
    changes: dict[str, dict[str, Value]]
    vars: dict[str, Value]
    vars_size: int | None
    row: int | None = None


def choose(table: Table, draft: Draft, kind: Kind, key: str = "", **names: Value) -> Chosen | None:
    state = draft.instance.state
    scope = draft.scope(**names) if table.nodes[state].rows_read else {}
    transition = table.choose(state, kind, key, scope)
    if transition is None:
        return None
    if not (transition.set or transition.append):
        return Chosen(transition.to, {}, draft.instance.vars, None, transition.row)
    chosen = compute(table, draft, transition.to, scope, transition.set, transition.append)
    chosen.row = transition.row
    return chosen


def compute(
    table: Table, draft: Draft, to: str | None, scope: Scope, set: Template | None, append: Template | None
) -> Chosen:
    seen = draft.context().vars
    variables, changes = draft.instance.vars, dict[str, dict[str, Value]]()
    size = draft.instance.sizes.get("vars", 0)
    for verb, template in ("set", set), ("append", append):
        for name, value in (template(scope) if template else {}).items():
            if verb == "append" and name in seen and name not in variables:
                # A branch makes the inherited list its own.
                whole = with_changes({name: seen[name]}, {"append": {name: value}})[name]
                changes.setdefault("set", {})[name], added = _admitted(table, whole, f"vars.{name}")
            else:
                changes.setdefault(verb, {})[name], added = _admitted(table, value, f"vars.{name}")
            is_replaced = verb == "set" and name in variables
            size += added - (len(encode(variables[name]).encode()) if is_replaced else 0)
    if not changes:
        return Chosen(to, {}, variables, None)
    if size > draft.instance.sizes.get("vars", 0):
        check_context_size(table, {**draft.instance.sizes, "vars": size})
    return Chosen(to, changes, with_changes(variables, changes), max(size, 0))


def with_changes(variables: dict[str, Value], changes: dict[str, Value]) -> dict[str, Value]:
    """The variables after a row's `set` and `append`, which is also how the audit log replays them."""
    changed = {**variables, **changes.get("set", {})}
    for name, element in changes.get("append", {}).items():
        elements = changed.get(name, [])
        if not isinstance(elements, list):
            raise ExpressionError(f"cannot append to vars.{name}, which is {kind_of(elements)}")
        changed[name] = [*elements, element]
    return changed


def storable_value(table: Table, value: Value, what: str) -> Value:
    return _admitted(table, value, what)[0]


def _admitted(table: Table, value: Value, what: str) -> tuple[Value, int]:
    try:
        return admit_with_size(value, what, table.limits)
    except InvalidInput as error:
        raise Unstorable(str(error)) from None


def check_context_size(table: Table, sizes: dict[str, int]) -> None:
    if sum(sizes.values()) > table.limits.context_bytes:
        limit = show_size(table.limits.context_bytes)
        raise Halt(Failure.named("ContextTooLarge", f"input, vars and steps together pass the limit of {limit}"))


def take(
    table: Table,
    draft: Draft,
    chosen: Chosen,
    trigger: Trigger,
    *,
    actor: str | None = None,
    note: str | None = None,
    **detail: Value,
) -> None:
    draft.record(trigger, actor=actor, note=note, **detail)
    if chosen.row is not None:
        draft.open_record.detail["row"] = chosen.row
    assign(draft, chosen)
    if chosen.to is not None:
        undo.abandon_work(table, draft)
        enter(table, draft, chosen.to)


def assign(draft: Draft, chosen: Chosen) -> None:
    if chosen.vars_size is not None:
        draft.instance.vars = chosen.vars
        draft.thaw("vars")
        draft.instance.sizes = {**draft.instance.sizes, "vars": chosen.vars_size}
        detail = draft.open_record.detail
        detail.update({verb: detail.get(verb, {}) | values for verb, values in chosen.changes.items()})


def enter(table: Table, draft: Draft, state: str) -> None:
    progress, node = draft.progress, table.nodes[state]
    if progress.fan:
        orders.dismiss(draft, f"{draft.instance.id!r} left {progress.fan.state!r}")
    if progress.visit:
        draft.open_record.stayed = draft.now - progress.entered_at
    if state != draft.open_record.from_state:
        progress.state_since, progress.state_version = draft.now, draft.instance.version
    draft.instance.state = draft.open_record.to_state = state
    progress.visit += 1
    progress.entered_at = progress.not_before = draft.now
    progress.entered_version = draft.instance.version
    progress.timers = None
    progress.is_done = False
    if node.settles:
        undo.forgive(draft)
    if draft.phase is Phase.WAITING or draft.phase is Phase.CHILDREN:
        draft.move("queue")


def finish(table: Table, draft: Draft) -> None:
    """The instance is in an end state."""
    node, scope = table.nodes[draft.instance.state], draft.scope()
    for requirement in node.requirements:
        if not requirement(scope):
            raise Halt(Failure.named("RequirementNotMet", f"`{requirement.source}` does not hold"))
    draft.instance.output = storable_value(table, node.output(scope), "output")
    if node.end == "completed":
        if draft.instance.root_uid is None:
            undo.forgive(draft)
        draft.move("complete")
    else:
        undo.accept_cancel(draft)
