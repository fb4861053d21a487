"""A real instance with its log and its branches, and what that log says of its visits and its waits."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from math import inf

from fsm_engine.clock import Micros, to_micros
from fsm_engine.definition.expressions.templates import Scope
from fsm_engine.machine.decision import Record
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.proof.renaming import Log
from fsm_engine.machine.table import Table
from fsm_engine.models import Status, Trigger

DETAILS_READ = frozenset(
    {"checkpoint", "left_in_doubt", "awaits_more", "fan", "due_at", "pending", "renamed", "mapped"}
    | {"from_revision", "from_path", "invariants"}
)
"""With the name of a record's event, they are all that is needed of its detail."""
_ENDED = (Status.COMPLETED, Status.CANCELLED)


@dataclass
class Life:
    """An instance, a branch or a called child, as a command would leave it."""

    instance: Snapshot
    table: Table
    log: Log
    stored: int
    """How many of them came before the command."""
    now: Micros
    scope: Scope = field(default_factory=dict)
    branch_names: Sequence[str] = ()
    """Those that its `parallel` chose when it opened, if some have yet to start."""
    children: "list[Life]" = field(default_factory=list)

    def visits_with_branches(self) -> "Iterator[list[Life]]":
        def visit(child: Life) -> int:
            return child.instance.link.visit if child.instance.link else 0

        return (list(group) for _, group in groupby(sorted(self.children, key=visit), visit))


def not_replaced(children: list[Life]) -> dict[int, Life]:
    """Of one visit, by position. A forced resume starts a cancelled branch anew."""
    oldest_first = sorted(children, key=lambda each: each.instance.uid)
    return {each.instance.link.position: each for each in oldest_first if each.instance.link}


def begins_a_visit(record: Record, was: str) -> bool:
    """The record that ends an instance also says how long its last visit took."""
    return was != record.to_state or (record.stayed is not None and record.to_status not in _ENDED)


def accepts_a_cancel(record: Record) -> bool:
    return record.to_status is Status.CANCELLED or (
        record.trigger is Trigger.CANCEL and "pending" not in record.detail
    )


def starts_branches(record: Record) -> bool:
    return "fan" in record.detail and not record.detail["fan"].get("detached")


def waited_by(life: Life) -> tuple[float, float]:
    """Before this visit, and in it. It leaves out steps, a pause, and the time by which a timer was seen late."""
    total = visit = 0.0
    groups, is_held, is_up_to_branches, before = life.visits_with_branches(), False, False, None
    for record, table in life.log:
        detail = record.detail
        if before and before.to_status is Status.PAUSED and not (is_held or is_up_to_branches):
            visit += max(min(record.at, to_micros(detail["due_at"]) if "due_at" in detail else inf) - before.at, 0)
        is_up_to_branches &= "checkpoint" not in detail
        if (
            record.from_state
            and record.trigger is not Trigger.REVISE
            and begins_a_visit(record, record.from_state)
        ):
            total, visit, is_up_to_branches = total + visit, 0, False
        if starts_branches(record):
            children, most = next(groups, []), table.definition.states[record.to_state].max_parallel
            # If they had to take turns, the clock tells more than the slowest of them.
            is_up_to_branches = isinstance(most, int) and len(children) <= most
            # It may have waited for the branches of the visit before.
            total += visit
            visit = max((sum(waited_by(each)) for each in children), default=0) * is_up_to_branches
        is_held = record.trigger is Trigger.PAUSE or (is_held and record.trigger is not Trigger.RESUME)
        before = record
    if before and before.to_status is Status.PAUSED and not (is_held or is_up_to_branches):
        visit += max(life.now - before.at, 0)
    return total, visit
