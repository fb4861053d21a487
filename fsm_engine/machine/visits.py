"""Taking a row: assigning its variables, leaving one visit and entering the next."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from fsm_engine.definition.exits import Kind
from fsm_engine.definition.expressions.operations import as_text
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.machine import pieces
from fsm_engine.machine.branches import orders
from fsm_engine.machine.commands import cancel
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events.refusals import Refused
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.instance import Mark
from fsm_engine.machine.lifecycle import CHILDREN, WAITING
from fsm_engine.machine.steps import undo
from fsm_engine.machine.table import Transition
from fsm_engine.models import Trigger
from fsm_engine.support.text import storable
from fsm_engine.values import Value, kind_of, size_of

_LONGEST_REFUSAL = 1_000


class Assignment(NamedTuple):
    """By verb, the values that a row sets or appends, and the variables that they lead to."""

    changes: dict[str, dict[str, Value]]
    vars: dict[str, Value]
    size: int
    layout: pieces.Layout | None
    """None if no list is or may come to be stored in pieces."""


class Chosen(Struct):
    """A row whose guard holds, with all its values computed, so that taking it cannot fail."""

    transition: Transition
    assignment: Assignment | None


def choose(draft: Draft, kind: Kind, key: str = "", **names: Value) -> Chosen | None:
    table, state = draft.table, draft.instance.state
    scope = draft.scope(**names) if table.nodes[state].rows_read else {}
    transition = table.choose(state, kind, key, scope)
    if transition is None:
        return None
    if transition.refusal:
        raise refusal(draft, transition.refusal(scope))
    if not transition.changes:
        return Chosen(transition, None)
    return Chosen(transition, prepare(draft, ((verb, each(scope)) for verb, each in transition.changes.items())))


def refusal(draft: Draft, text: Value) -> Refused:
    return Refused(storable(as_text(text), _LONGEST_REFUSAL), draft.node.events, draft.instance)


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
    record, transition = draft.record(trigger, **detail), chosen.transition
    if transition.row is not None:
        record.detail["row"] = transition.row
    if chosen.assignment:
        assign(draft, chosen.assignment)
    if transition.to is not None:
        enter(draft, transition.to)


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
    instance, progress = draft.instance, draft.progress
    if progress.step:
        undo.leave_visit(draft)
    if progress.join:
        orders.dismiss(draft, f"{instance.id!r} left {progress.join.state!r}")
    record = draft.decision.records[-1]
    if progress.visit:
        record.stayed = draft.now - progress.entered.at
    progress.entered = Mark(draft.now, instance.version)
    if state != record.from_state:
        progress.arrived = progress.entered
    instance.state = record.to_state = state
    progress.visit += 1
    progress.timers = progress.task = None
    if draft.table.nodes[state].settles:
        undo.forgive(draft)
        progress.settled_visit = progress.visit
    if instance.phase is WAITING or instance.phase is CHILDREN:
        draft.move("queue")


def finish(draft: Draft) -> None:
    """The instance is in an end state."""
    node = draft.node
    draft.need_values()
    scope = draft.scope() if node.requirements or node.output else {}
    for requirement in node.requirements:
        if not requirement(scope):
            raise Halt.named("RequirementNotMet", f"`{requirement.source}` does not hold")
    draft.instance.output = draft.storable(node.output(scope), "output") if node.output else None
    if node.end == "completed":
        if draft.instance.root_uid is None:
            undo.forgive(draft)
        draft.progress.cancel = None
        draft.move("complete")
    else:
        cancel.accept(draft)
