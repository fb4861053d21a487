"""Taking a row: assigning its variables, leaving one visit and entering the next."""

from collections.abc import Iterable
from typing import NamedTuple

from fsm_engine.definition.exits import Kind
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.machine import pieces
from fsm_engine.machine.branches import orders
from fsm_engine.machine.commands import cancel
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.instance import Mark
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.machine.steps import undo
from fsm_engine.machine.table import Transition
from fsm_engine.models import Trigger
from fsm_engine.values import Value, kind_of, size_of


class Assignment(NamedTuple):
    """By verb, the values that a row sets or appends, and the variables that they lead to."""

    changes: dict[str, dict[str, Value]]
    vars: dict[str, Value]
    size: int
    layout: pieces.Layout | None
    """None if no list is or may come to be stored in pieces."""


class Chosen(NamedTuple):
    """A row whose guard holds, with all its values computed, so that taking it cannot fail."""

    transition: Transition
    assignment: Assignment | None


def choose(draft: Draft, kind: Kind, key: str = "", **names: Value) -> Chosen | None:
    scope = draft.scope(**names) if draft.node.rows_read else {}
    transition = draft.table.choose(draft.instance.state, kind, key, scope)
    if transition is None:
        return None
    changes = ((verb, template(scope)) for verb, template in transition.changes.items())
    return Chosen(transition, prepare(draft, changes) if transition.changes else None)


def prepare(draft: Draft, given: Iterable[tuple[str, dict[str, Value]]]) -> Assignment | None:
    seen = draft.context().vars
    variables, changes = draft.instance.vars, dict[str, dict[str, Value]]()
    for verb, values in given:
        for name, value in values.items():
            if verb == "append" and name in seen and name not in variables:
                # A branch makes the inherited list its own.
                whole = with_changes({name: seen[name]}, {"append": {name: value}})[name]
                changes.setdefault("set", {})[name] = draft.storable(whole, f"vars.{name}")
            else:
                changes.setdefault(verb, {})[name] = draft.storable(value, f"vars.{name}")
    if not changes:
        return None
    variables, sealed = with_changes(variables, changes), draft.instance.sealed
    layout = pieces.after(sealed or {}, variables, changes) if sealed or "append" in changes else None
    if (size := layout.size if layout else size_of(variables)) > draft.instance.sizes.get("vars", 0):
        draft.check_context_size("vars", size)
    return Assignment(changes, variables, size, layout)


def with_changes(variables: dict[str, Value], changes: dict[str, Value]) -> dict[str, Value]:
    """The variables after a row's `set` and `append`, which is also how the audit log replays them."""
    changed = {**variables, **changes.get("set", {})}
    for name, element in changes.get("append", {}).items():
        elements = changed.get(name, [])
        if not isinstance(elements, list):
            raise ExpressionError(f"cannot append to vars.{name}, which is {kind_of(elements)}")
        changed[name] = [*elements, element]
    return changed


def take(draft: Draft, chosen: Chosen, trigger: Trigger, **detail: Value) -> None:
    draft.record(trigger, **detail)
    if chosen.transition.row is not None:
        draft.open_record.detail["row"] = chosen.transition.row
    assign(draft, chosen.assignment)
    if chosen.transition.to is not None:
        enter(draft, chosen.transition.to)


def assign(draft: Draft, assignment: Assignment | None) -> None:
    if assignment:
        draft.instance.vars = assignment.vars
        if layout := assignment.layout:
            draft.instance.sealed = layout.sealed
            draft.decision.pieces = {**(draft.decision.pieces or {}), **layout.writes}
        draft.changed("vars", {"vars": assignment.size})
        detail = draft.open_record.detail
        detail.update({verb: detail.get(verb, {}) | values for verb, values in assignment.changes.items()})


def enter(draft: Draft, state: str) -> None:
    progress, node = draft.progress, draft.table.nodes[state]
    undo.leave_visit(draft)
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
        undo.forgive(draft)
        progress.settled_visit = progress.visit
    if draft.phase is Phase.WAITING or draft.phase is Phase.CHILDREN:
        draft.move("queue")


def finish(draft: Draft) -> None:
    """The instance is in an end state."""
    node, scope = draft.node, draft.scope()
    for requirement in node.requirements:
        if not requirement(scope):
            raise Halt.named("RequirementNotMet", f"`{requirement.source}` does not hold")
    draft.instance.output = draft.storable(node.output(scope), "output")
    if node.end == "completed":
        if draft.instance.root_uid is None:
            undo.forgive(draft)
        draft.progress.cancel = None
        draft.move("complete")
    else:
        cancel.accept(draft)
