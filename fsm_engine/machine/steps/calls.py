"""Beginning an attempt, or queueing for one."""

from fsm_engine.clock import Micros, span
from fsm_engine.definition.expressions.operations import as_text
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.machine.decision import Call
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.lifecycle import EXECUTING
from fsm_engine.machine.steps.attempts import (
    READY_TO_BEGIN,
    BackingOff,
    Checking,
    Cleared,
    HeldBack,
    InFlight,
    LookupDue,
    Queued,
    Work,
)
from fsm_engine.machine.steps.lanes import Lane, name_of
from fsm_engine.machine.steps.needs import Company, Need
from fsm_engine.machine.steps.overdue import running
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Ended, Slot
from fsm_engine.models import Trigger
from fsm_engine.support.text import is_printable
from fsm_engine.values import Value

_LONGEST_KEY = 255
LONGEST_STREAK = 100
"""After so many attempts in a row an instance goes to the back of its lane, so a loop starves nobody."""


def own_step(draft: Draft) -> Work:
    progress = draft.progress
    progress.step = progress.step or Work("run", draft.instance.state, progress.visit, Queued(progress.entered.at))
    return progress.step


def request(draft: Draft, **names: Value) -> tuple[str, dict[str, Value]]:
    """The key and the arguments of this visit's step, if its first attempt began now."""
    node = draft.table.nodes[draft.instance.state]
    args = draft.storable(node.args(draft.scope(**names)), "args") if node.args else {}
    if not node.key:
        return default_key(draft, draft.progress.visit), args
    key = node.key(draft.scope(**names))
    text = as_text(key)
    if key is None or not 0 < len(text) <= _LONGEST_KEY or not is_printable(text):
        got = "null" if key is None else f"{len(text):,} characters" if is_printable(text) else "unprintable text"
        raise ExpressionError(
            f"`{node.key.source}` gave {got}, but a key is 1 to {_LONGEST_KEY} printable characters"
        )
    return text, args


def default_key(draft: Draft, visit: int) -> str:
    return f"{draft.instance.nonce}-{visit}"


def begin_or_queue(draft: Draft, work: Work) -> None:
    instance, progress, now, slot = draft.instance, draft.progress, draft.now, draft.trigger.slot
    owner = draft.table_for(work)
    policy, need = owner.policy(work), owner.need(work)
    is_alone = progress.overdue_until is None and type(work.stage) is not HeldBack
    move = "begin" if is_alone else _beside_overdue_attempts(draft, work, policy)
    if move is None:
        draft.stop_at("back off")
        return
    assert isinstance(work.stage, READY_TO_BEGIN)
    if policy.is_split:
        if move == "begin" and work.last_error and isinstance(work.stage, Queued | BackingOff):
            move = "check"
        need = owner.need(work, asks=move != "begin" or isinstance(work.stage, LookupDue))
    if work.key and (progress.first_revision or work.origin):
        # Stored arguments outlast a change of revision. Without one, the table tells the same with no read.
        need = need._replace(arguments=tuple(sorted(draft.arguments(work.visit))))
    company = Company.SUSPECT if work.is_suspect else Company.FRAGILE if policy.at_most_once else None
    not_before: Micros = max(work.stage.not_before, draft.earliest_attempt)
    instance.pool = policy.pool
    is_risky = policy.at_most_once and bool(policy.pool) and move == "begin" and type(work.stage) is not LookupDue
    if not_before <= now and slot and slot.covers(need, policy.pool, company, is_risky):
        if instance.link or instance.is_bare:
            draft.context()
        if not work.key:
            work.key, draft.decision.arguments[work.visit] = request(draft)
        if policy.pool or slot.is_external:
            _take_place(draft, work, policy, slot)
        is_new = type(work.stage) is not Cleared
        work.move(move, is_harmless=work.kind == "lookup" or need.step in slot.transactional)
        instance.lease = slot.lease
        instance.due_at = min(slot.until, work.times_out_at) if slot.is_external else slot.until
        _begin(owner, draft, work, policy, company, slot.actor or draft.trigger.actor, is_new)
    else:
        _queue(draft, work, need, company, is_risky, not_before)


def _queue(
    draft: Draft, work: Work, need: Need, company: Company | None, is_risky: bool, not_before: Micros
) -> None:
    instance, trigger, now = draft.instance, draft.trigger, draft.now
    process, _, step = need.step.partition("/")
    external_step, has_tenants = step if need.is_external else None, instance.tenant is not None
    lane = name_of(Lane(process, instance.priority, instance.pool, external_step, has_tenants, is_risky))
    if draft.decision.before.ready_at is None and not_before <= now:
        # It joins its lane at the end, where workers look, however long ago its step became due. But one that
        # has only made way for others is not put behind all those that it was ahead of.
        has_made_way = not work.attempt and draft.progress.visit <= LONGEST_STREAK
        fronts = trigger.fronts if type(trigger) is Ended and has_made_way else None
        not_before = fronts.get(lane, now) if fronts else now
    work.move("queue", not_before=not_before)
    instance.ready_at, instance.lane, instance.step, instance.lookup = not_before, lane, need.step, need.lookup
    instance.signature, instance.company = need.signature, company and company.value
    draft.move("queue" if not_before <= now else "back off")


def _take_place(draft: Draft, work: Work, policy: Policy, slot: Slot) -> None:
    """What only a call in a pool, or by an external worker, needs to remember."""
    work.watch = slot.watch if policy.pool else ""
    work.times_out_at = draft.now + span(policy.timeout) if slot.is_external else 0
    if policy.pool and work.attempt and not work.effect:
        # With no doubt there is no key whose life `within` must guard, so the wait for the pool does not count.
        work.first_began_at += max(draft.now - (draft.decision.before.ready_at or draft.now), 0)


def _beside_overdue_attempts(draft: Draft, work: Work, policy: Policy) -> str | None:
    """The move that begins its next call, or None if that would overtake an attempt which is still running."""
    overdue = running(draft)
    if isinstance(work.stage, HeldBack):
        if overdue:
            return None
        work.move("ask" if work.stage.failure else "queue", not_before=draft.now)
    if not overdue:
        return "begin"
    alike = [each for each in overdue if (each.instance_uid, each.state) == (draft.instance.uid, work.state)]
    if policy.lookup and any(each.visit == work.visit for each in alike):
        return "peek"
    is_new_undo = work.kind != "run" and not work.last_error
    if not work.awaits_lookup and (is_new_undo or (policy.at_most_once and alike)):
        work.move("hold back")
        return None
    return "begin"


def _begin(
    owner: Table, draft: Draft, work: Work, policy: Policy, company: Company | None, actor: str, is_new: bool
) -> None:
    instance, decision, stage = draft.instance, draft.decision, type(work.stage)
    if stage is InFlight or stage is Checking:
        work.attempt += is_new
        work.began_at = draft.now
        if work.attempt == 1 and is_new:
            work.first_began_at, work.first_version = draft.now, instance.version

    step = policy.step if stage is InFlight else None
    lookup = policy.lookup if work.last_error and not (step and policy.is_split) else None
    if work.kind == "lookup":
        lookup, step = step, None
    undone = draft.result_of(*draft.visit_of(work)) if work.kind == "undo" else None
    args = draft.arguments(work.visit)
    saved = draft.reader.saved_progress(instance.uid, work.visit, work.kind == "undo") if work.last_error else None
    decision.call = Call(
        work, policy, owner.process, owner.revision, lookup, step, args, undone, company, saved and saved.value
    )

    if not decision.records or decision.records[-1].actor != actor:
        draft.record(Trigger.BEGIN, actor=actor)
    began = decision.records[-1].detail["began"] = {"step": step or lookup, "attempt": work.attempt}
    if work.origin:
        began["of"] = work.origin.id
    if instance.phase is not EXECUTING:
        draft.move("begin")
