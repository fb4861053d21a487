"""Taking a row: assigning its variables, leaving one visit and entering the next."""

from dataclasses import dataclass

from fsm_engine.definition.exits import Kind
from fsm_engine.definition.expressions.operations import kind_of
from fsm_engine.definition.expressions.templates import ExpressionError, Scope, Template
from fsm_engine.machine.branches import orders
from fsm_engine.machine.commands import cancel
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.instance import Mark
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.machine.sizes import check_context_size, storable_value
from fsm_engine.machine.steps import undo
from fsm_engine.machine.table import Table
from fsm_engine.models import Trigger
from fsm_engine.values import Value, size_of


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
    for verb, template in ("set", set), ("append", append):
        for name, value in (template(scope) if template else {}).items():
            if verb == "append" and name in seen and name not in variables:
                # A branch makes the inherited list its own.
                whole = with_changes({name: seen[name]}, {"append": {name: value}})[name]
                changes.setdefault("set", {})[name] = storable_value(table, whole, f"vars.{name}")
            else:
                changes.setdefault(verb, {})[name] = storable_value(table, value, f"vars.{name}")
    if not changes:
        return Chosen(to, {}, variables, None)
    variables = with_changes(variables, changes)
    if (size := size_of(variables)) > draft.instance.sizes.get("vars", 0):
        check_context_size(table, {**draft.instance.sizes, "vars": size})
    return Chosen(to, changes, variables, size)


def with_changes(variables: dict[str, Value], changes: dict[str, Value]) -> dict[str, Value]:
    """The variables after a row's `set` and `append`, which is also how the audit log replays them."""
    changed = {**variables, **changes.get("set", {})}
    for name, element in changes.get("append", {}).items():
        elements = changed.get(name, [])
        if not isinstance(elements, list):
            raise ExpressionError(f"cannot append to vars.{name}, which is {kind_of(elements)}")
        changed[name] = [*elements, element]
    return changed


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
    undo.leave_visit(table, draft)
    if progress.join:
        orders.dismiss(draft, f"{draft.instance.id!r} left {progress.join.state!r}")
    if progress.visit:
        draft.open_record.stayed = draft.now - progress.entered.at
    progress.entered = Mark(draft.now, draft.instance.version)
    if state != draft.open_record.from_state:
        progress.arrived = progress.entered
    draft.instance.state = draft.open_record.to_state = state
    progress.visit += 1
    progress.timers = None
    if node.settles:
        undo.forgive(table, draft)
        progress.settled_visit = progress.visit
    if draft.phase is Phase.WAITING or draft.phase is Phase.CHILDREN:
        draft.move("queue")


def finish(table: Table, draft: Draft) -> None:
    """The instance is in an end state."""
    node, scope = table.nodes[draft.instance.state], draft.scope()
    for requirement in node.requirements:
        if not requirement(scope):
            raise Halt.named("RequirementNotMet", f"`{requirement.source}` does not hold")
    draft.instance.output = storable_value(table, node.output(scope), "output")
    if node.end == "completed":
        if draft.instance.root_uid is None:
            undo.forgive(table, draft)
        draft.progress.cancel = None
        draft.move("complete")
    else:
        cancel.accept(table, draft)
