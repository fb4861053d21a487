"""Counting the branches' reports, and what a join comes to."""

from collections.abc import Collection

from msgspec.structs import replace

from fsm_engine.machine.branches import orders, tree
from fsm_engine.machine.branches.join import Join, OutOfReach, Waiting
from fsm_engine.machine.branches.tree import COUNTED, STUCK, SURPLUS, UNFINISHED, BranchRow, BranchStatus, Report
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.steps import calls, checkpoints, undo
from fsm_engine.machine.steps.attempts import Checkpointed, Work
from fsm_engine.values import Value


def tally(draft: Draft, join: Join) -> None:
    """Exactly the first completions count, in the order in which they were reported."""
    reports = [(each, each.body) for each in draft.arrivals.messages if isinstance(each.body, Report)]
    reports = [(message, report) for message, report in reports if report.visit == join.visit]
    if not reports:
        return
    positions = tuple(report.position for _, report in reports)
    rows = {each.position: each for each in draft.reader.branch_rows_at(draft.instance.uid, join.visit, positions)}
    for message, report in reports:
        row, status = rows[report.position], report.status
        if row.uid != message.sender or row.status not in UNFINISHED:
            continue
        if status is COUNTED:
            status = COUNTED if isinstance(join.stage, Waiting | OutOfReach) else SURPLUS
            undo.adopt(draft, row.uid, report, is_urgent=status is SURPLUS)
        row = rows[report.position] = orders.restate(draft, join, row, status, report.failure)
        draft.count_branches(_LOGGED_AS.get(status, "failed"))
        draft.has_recovered |= report.has_recovered
        if report.has_rested:
            draft.rest()
        if status in tree.UNSUCCESSFUL:
            join.has_abandoned |= report.is_abandoned
            join.first_failed = join.first_failed or row
        elif status is COUNTED and isinstance(join.stage, Waiting | OutOfReach):
            join.output_size += report.size
            counted_at, is_met = max(join.stage.counted_at, report.at), join.count(COUNTED) == join.needed
            join.move("meet" if is_met else "count", counted_at=counted_at)
            if is_met:
                draft.as_of = min(draft.as_of, counted_at)


_LOGGED_AS = {
    BranchStatus.LIVE: "resumed",
    BranchStatus.CANCELLED: "cancelled",
    COUNTED: "completed",
    SURPLUS: "completed_late",
}


def first_failed(draft: Draft, join: Join) -> BranchRow:
    join.first_failed = join.first_failed or first_of(draft, join, tree.UNSUCCESSFUL)
    return join.first_failed


def first_of(draft: Draft, join: Join, statuses: Collection[BranchStatus]) -> BranchRow:
    page, last = orders.branch_rows(draft, join, statuses, -1, 1)
    while not page and last is not None:
        page, last = orders.branch_rows(draft, join, statuses, last, 500)
    return page[0]


def blocked_by(draft: Draft, join: Join, row: BranchRow) -> Halt:
    join.first_failed = row
    draft.unrecorded["branch"] = row.id
    assert row.failure is not None
    return Halt(replace(row.failure, branch=row.id))


def have_ended(draft: Draft, join: Join) -> bool:
    """Of branches that are being cancelled. Halts if only a person can end the rest."""
    if join.count(STUCK) and join.count(STUCK) == join.count(*UNFINISHED) and not join.retry:
        raise blocked_by(draft, join, first_of(draft, join, [STUCK]))
    return not join.count(*UNFINISHED)


def fire(draft: Draft, join: Join) -> None:
    """The join is met and its losers are undone, so the outputs become the state's result."""
    fan_out = draft.table.nodes[join.state].fan_out
    assert fan_out is not None
    draft.need_values()
    # Before the outputs are read, since they may be far too many.
    draft.check_context_size("steps", draft.size_of_steps_with(join.state, join.output_size + join.size))
    result: Value
    if fan_out.is_detached:
        result = {"id": join.detached_id}
    elif fan_out.process:
        result = _outputs(draft, join)[0]
    elif fan_out.items:
        outputs = _outputs(draft, join)
        result = [outputs.get(position) for position in range(join.size)]
    else:
        names = draft.frame(draft.instance.uid, join.items)
        result = {names[position]: output for position, output in sorted(_outputs(draft, join).items())}
    checkpoint(draft, join.visit, result)


def _outputs(draft: Draft, join: Join) -> dict[int, Value]:
    if not join.count(COUNTED):
        return {}
    changed = draft.decision.branch_rows.items()
    just_counted = tuple(at for (visit, at), each in changed if visit == join.visit and each.status is COUNTED)
    return draft.reader.outputs(draft.instance.uid, join.visit, just_counted)


def checkpoint(draft: Draft, visit: int, result: Value) -> None:
    """Like a step's, so that a join fires once and its result is stored once."""
    state, progress = draft.instance.state, draft.progress
    fan_out, key = draft.table.nodes[state].fan_out, calls.default_key(draft, visit)
    assert fan_out is not None
    progress.step = Work("run", state, visit, Checkpointed(), key, began_at=progress.entered.at)
    checkpoints.store(draft, progress.step, result, fan_out.name)
