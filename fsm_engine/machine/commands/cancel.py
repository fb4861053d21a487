"""Cancelling: accepting a cancel or keeping it pending, saying what stays, and carrying it out."""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import asdict

from fsm_engine.machine.branches import orders, start, tally
from fsm_engine.machine.branches.tree import DOUBTFUL, full_name
from fsm_engine.machine.commands.cancel_stages import STAGES, Draining, Pending, Undoing
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.failures import Halt, Notice
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.staleness import OF_PEOPLE
from fsm_engine.machine.steps import calls, notices, overdue, undo
from fsm_engine.machine.steps.attempts import Stopped
from fsm_engine.machine.triggers import Cancel
from fsm_engine.models import FinishedStep, Trigger
from fsm_engine.values import Value


def command(draft: Draft, trigger: Cancel) -> None:
    draft.check("cancel")
    if not (_is_cancellable(draft) or trigger.force or trigger.is_abandonment):
        why = "that state is not cancellable; wait until it has left, or pass `force`"
        raise draft.refusal("cancel", why, but_for="cancel")
    request(draft, trigger, undo=trigger.undo)


def request(draft: Draft, cancel: Cancel, **detail: Value) -> None:
    """Accept it, unless the state is not cancellable. Then it is kept pending."""
    progress, is_cancellable = draft.progress, _is_cancellable(draft)
    if is_cancellable or cancel.force:
        forced = {} if is_cancellable else {"forced": True}
        draft.record(Trigger.CANCEL, actor=cancel.actor, note=cancel.note, **detail, **forced)
        accept(draft, undo=cancel.undo, is_abandonment=cancel.is_abandonment)
        return
    earlier = progress.cancel if isinstance(progress.cancel, Pending) else None
    if earlier and (cancel.undo or not earlier.undo):
        return
    last_moved = progress.moved
    record = draft.record(Trigger.CANCEL, actor=cancel.actor, note=cancel.note, **detail, pending=True)
    # It is no sign of life, and must not put off an alert.
    progress.moved = last_moved
    first = {**asdict(cancel), "since": record.at, "version": record.version, "notices": tuple(_overtaken(draft))}
    progress.cancel = STAGES.after(earlier, "defer", **({"undo": cancel.undo} if earlier else first))


def accept_pending(draft: Draft) -> bool:
    pending, node = draft.progress.cancel, draft.node
    if not isinstance(pending, Pending) or node.end or not node.is_cancellable:
        return False
    draft.record(Trigger.CANCEL, actor=pending.actor, note=pending.note, undo=pending.undo, was_pending=True)
    accept(draft, undo=pending.undo, is_abandonment=pending.is_abandonment)
    return True


def _is_cancellable(draft: Draft) -> bool:
    node = draft.table.nodes.get(draft.instance.state)
    return node is None or node.is_cancellable or draft.progress.is_cancelling


def accept(draft: Draft, *, undo: bool = True, is_abandonment: bool = False) -> None:
    """As part of the open record."""
    draft.move("cancel")
    progress = draft.progress
    draft.decision.notices += _overtaken(draft)
    if isinstance(progress.cancel, Pending):
        draft.decision.notices += progress.cancel.notices
    if progress.undo and isinstance(progress.undo.stage, Stopped) and progress.error:
        progress.undo.move("fail again", failure=progress.error)
    terms = {"undo": undo, "is_abandonment": is_abandonment, "actor": draft.open_record.actor}
    progress.cancel = STAGES.after(progress.cancel, "accept", **terms)
    progress.holds, progress.error = [], None
    orders.dismiss(draft, f"{draft.instance.id!r} was cancelled", undo=undo)
    if draft.instance.steps or draft.table.has_branches:
        _say_what_stays(draft)


def _overtaken(draft: Draft) -> list[Notice]:
    """A deadline, a timer or an event that came during an attempt is taken at its checkpoint, ahead of `next`."""
    went_on = {record.from_state for record in draft.decision.records if record.trigger is Trigger.NEXT}
    overtaken = [each.work for each in draft.decision.checkpoints if each.work.state not in went_on]
    return [notice for work in overtaken for notice in notices.irreversible(draft, work)]


def _say_what_stays(draft: Draft) -> None:
    decision, progress, table = draft.decision, draft.progress, draft.table
    to_undo, stays = list[FinishedStep](), list[FinishedStep]()
    for each, is_own_debt in draft.reader.finished_steps(draft.instance.uid):
        is_forgiven = decision.debts_forgiven and (is_own_debt or not progress.join)
        is_owed = is_own_debt is not None and not (is_forgiven or progress.skips_undo)
        (to_undo if is_owed else stays).append(each)
    owed = () if progress.skips_undo else {debt.visit for debt in decision.debts_added}
    for new in decision.checkpoints:
        work, node = new.work, table.nodes.get(new.work.state)
        if work.kind == "run" and not (node and node.fan_out):
            state = full_name(table.path, work.state)
            each = FinishedStep(process=table.process, state=state, step=new.step, count=1)
            (to_undo if work.visit in owed else stays).append(each)
    decision.to_undo, decision.stays = added_up(to_undo), added_up(stays)
    if decision.stays:
        draft.open_record.detail["stays"] = [each.model_dump() for each in decision.stays]


def is_in_doubt(instance: Snapshot) -> bool:
    """Whether a cancel would meet a step that has no checkpoint, and may have had an effect."""
    progress, work = instance.progress, instance.progress.work
    if work and work.kind == "run" and (work.effect or instance.lease):
        return True
    has_doubtful_branch = progress.join is not None and progress.join.count(DOUBTFUL) > 0
    return progress.owes_doubts or progress.overdue_until is not None or has_doubtful_branch


def added_up(steps: Iterable[FinishedStep]) -> list[FinishedStep]:
    counts = Counter[tuple[str, str, str]]()
    for each in steps:
        counts[each.process, each.state, each.step] += each.count
    return [
        FinishedStep(process=process, state=state, step=step, count=count)
        for (process, state, step), count in counts.items()
    ]


def carry_out(draft: Draft) -> None:
    """No attempt is in flight."""
    progress = draft.progress
    if progress.skips_undo:
        undo.drop_work(draft)
    elif progress.undo and progress.undo.failure:
        raise Halt(progress.undo.failure)
    draft.record_attempt()
    if progress.join and tally.have_ended(draft, progress.join):
        progress.join = None
    if progress.join or (not progress.undo and overdue.running(draft)):
        progress.cancel = STAGES.after(progress.cancel, "drain")
        if progress.join:
            start.fill_slots(draft, progress.join)
        return
    undo.leave_visit(draft)
    if progress.skips_undo:
        undo.forgive(draft, even_urgent=True)
    work = undo.next_work(draft) if undo.is_owed(draft) else None
    if work or undo.is_owed(draft):
        progress.cancel = STAGES.after(progress.cancel, "undo")
        progress.decide_again = work is None
        if work:
            calls.begin_or_queue(draft, work)
    else:
        _finish(draft)


def _finish(draft: Draft) -> None:
    """The record that ends the instance names who asked, and not whoever happened to run the last undo."""
    cancel, records = draft.progress.cancel, draft.decision.records
    asker = cancel.actor if isinstance(cancel, Draining | Undoing) else None
    if not records or (asker not in (None, records[-1].actor) and records[-1].trigger in OF_PEOPLE):
        draft.record(Trigger.CONTINUE)
    if asker and asker != (last := draft.open_record).actor:
        last.detail["carried_out_by"], last.actor = last.actor, asker
    draft.progress.cancel = STAGES.after(cancel, "finish")
    draft.move("all undone")
