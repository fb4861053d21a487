"""Counting the branches' reports, and what a join comes to."""

from collections.abc import Collection, Sequence

from fsm_engine.machine import visits
from fsm_engine.machine.branches import orders
from fsm_engine.machine.branches.tree import (
    COUNTED,
    STUCK,
    SURPLUS,
    UNFINISHED,
    UNSUCCESSFUL,
    BranchMessage,
    BranchRow,
    BranchStatus,
    Join,
    Report,
)
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Failure, Halt
from fsm_engine.machine.instance import Work
from fsm_engine.machine.reader import Stored
from fsm_engine.machine.steps import attempts, undo
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Ending, Outcome
from fsm_engine.values import Value


def tally(draft: Draft, fan: Join, letters: Sequence[BranchMessage]) -> None:
    """Exactly the first completions count, in the order in which they were reported."""
    reports = [(each, each.body) for each in letters if isinstance(each.body, Report)]
    reports = [(letter, report) for letter, report in reports if report.visit == fan.visit]
    if not reports:
        return
    positions = tuple(report.position for _, report in reports)
    members = {
        each.position: each for each in draft.read(Stored.members_at, draft.instance.uid, fan.visit, positions)
    }
    for letter, report in reports:
        member, standing = members[report.position], report.standing
        if member.uid != letter.sender or member.standing not in UNFINISHED:
            continue
        if standing is COUNTED:
            standing = SURPLUS if fan.is_closing or fan.met_at is not None else COUNTED
            undo.adopt(draft, member.uid, report, is_urgent=standing is SURPLUS)
        member = members[report.position] = orders.restate(draft, fan, member, standing, report.failure)
        draft.count_branches(_LOGGED_AS.get(standing, "failed"))
        if report.has_rested:
            draft.rest()
        if standing in UNSUCCESSFUL:
            fan.has_abandoned |= report.is_abandoned
            fan.first_failed = fan.first_failed or member
        elif standing is COUNTED:
            fan.output_size += report.size
            fan.counted_at = max(fan.counted_at, report.at)
            if fan.count(COUNTED) == fan.needed:
                fan.met_at, draft.as_of = fan.counted_at, min(draft.as_of, fan.counted_at)


_LOGGED_AS = {
    BranchStatus.LIVE: "resumed",
    BranchStatus.CANCELLED: "cancelled",
    COUNTED: "completed",
    SURPLUS: "completed_late",
}


def first_failed(draft: Draft, fan: Join) -> BranchRow:
    fan.first_failed = fan.first_failed or first_of(draft, fan, UNSUCCESSFUL)
    return fan.first_failed


def first_of(draft: Draft, fan: Join, standings: Collection[BranchStatus]) -> BranchRow:
    page, last = orders.members(draft, fan, standings, -1, 1)
    while not page and last is not None:
        page, last = orders.members(draft, fan, standings, last, 500)
    return page[0]


def failure_of(member: BranchRow) -> Failure:
    assert member.failure is not None
    return member.failure


def blocked_by(draft: Draft, fan: Join, member: BranchRow) -> Halt:
    fan.is_blocking, fan.first_failed = True, member
    draft.unrecorded["branch"] = member.id
    return Halt(failure_of(member))


def have_ended(draft: Draft, fan: Join) -> bool:
    """Of branches that are being cancelled. Halts if only a person can end the rest."""
    if fan.count(STUCK) and fan.count(STUCK) == fan.count(*UNFINISHED) and not fan.retry:
        raise blocked_by(draft, fan, first_of(draft, fan, [STUCK]))
    return not fan.count(*UNFINISHED)


def fire(table: Table, draft: Draft, fan: Join) -> None:
    """The join is met and its losers are undone, so the outputs become the state's result."""
    fan_out = table.nodes[fan.state].fan_out
    assert fan_out is not None
    draft.need_values()
    size = fan.output_size + fan.size
    visits.check_context_size(table, {**draft.instance.sizes, f"steps/{fan.state}": size})
    result: Value
    if fan_out.is_detached:
        result = {"id": fan.detached_id}
    elif fan_out.process:
        result = _outputs(draft, fan)[0]
    elif fan_out.items:
        outputs = _outputs(draft, fan)
        result = [outputs.get(position) for position in range(fan.size)]
    else:
        names = draft.frame(draft.instance.uid, fan.items)
        result = {names[position]: output for position, output in sorted(_outputs(draft, fan).items())}
    checkpoint(table, draft, fan.visit, Outcome(Ending.RETURNED, result, size))


def _outputs(draft: Draft, fan: Join) -> dict[int, Value]:
    if not fan.count(COUNTED):
        return {}
    changed = draft.decision.members.items()
    just_counted = tuple(at for (visit, at), each in changed if visit == fan.visit and each.standing is COUNTED)
    return draft.read(Stored.outputs, draft.instance.uid, fan.visit, just_counted)


def checkpoint(table: Table, draft: Draft, visit: int, outcome: Outcome) -> None:
    """Like a step's, so that a join fires once and its result is stored once."""
    key, began_at = f"{draft.instance.nonce}-{visit}", draft.progress.entered_at
    attempts.checkpoint(
        table, draft, Work("run", draft.instance.state, visit, key, {}, began_at=began_at), outcome
    )
