"""Beginning an attempt, or queueing for one."""

from fsm_engine.clock import Micros
from fsm_engine.definition.expressions.operations import as_text
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.machine.decision import Call
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.lifecycle import Phase
from fsm_engine.machine.steps.attempts import BackingOff, HeldBack, InFlight, LookupDue, Queued, Work
from fsm_engine.machine.steps.needs import Company, Need
from fsm_engine.machine.steps.overdue import running
from fsm_engine.machine.steps.retries import Policy
from fsm_engine.machine.table import Table, qualified
from fsm_engine.machine.triggers import Slot
from fsm_engine.models import Trigger
from fsm_engine.support.text import is_printable
from fsm_engine.values import Value

_LONGEST_KEY = 255


def own_step(draft: Draft) -> Work:
    progress = draft.progress
    progress.step = progress.step or Work("run", draft.instance.state, progress.visit, Queued(progress.entered.at))
    return progress.step


def request(draft: Draft, **names: Value) -> tuple[str, dict[str, Value]]:
    """The key and the arguments of this visit's step, if its first attempt began now."""
    node = draft.node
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
    instance, owner, slot = draft.instance, draft.table_for(work), draft.trigger.slot
    policy = owner.policy(work)
    move = _beside_overdue_attempts(draft, work, policy)
    if move is None:
        draft.stop_at("back off")
        return
    assert isinstance(work.stage, Queued | BackingOff | LookupDue)
    step = qualified(owner.process, policy.step)
    lookup = policy.lookup and qualified(owner.process, policy.lookup)
    need = Need(step, lookup, _argument_names(owner, draft, work), takes_all=work.kind == "run")
    company = _company(work, policy)
    not_before: Micros = max(work.stage.not_before, draft.earliest_attempt)
    instance.pool = policy.pool
    if not_before <= draft.now and slot and slot.covers(need, policy.pool, company):
        _begin(owner, draft, work, move, slot)
        return
    if draft.decision.before.ready_at is None:
        # It joins the queue at its end, where workers look, however long ago its step became due.
        not_before = max(not_before, draft.now)
    work.move("queue", not_before=not_before)
    instance.ready_at, instance.step, instance.lookup = not_before, step, lookup
    instance.signature, instance.company = need.signature, company and company.value
    draft.move("queue" if not_before <= draft.now else "back off")


def _argument_names(owner: Table, draft: Draft, work: Work) -> tuple[str, ...]:
    """Stored arguments outlast a change of revision. Without one, the table tells the same with no read."""
    if work.key and (draft.progress.first_revision or work.origin):
        return tuple(sorted(draft.arguments(work.visit)))
    return owner.nodes[work.state].arguments


def _company(work: Work, policy: Policy) -> Company | None:
    return Company.SUSPECT if work.is_suspect else Company.FRAGILE if policy.at_most_once else None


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


def _begin(owner: Table, draft: Draft, work: Work, move: str, slot: Slot) -> None:
    instance, policy = draft.instance, owner.policy(work)
    if instance.link or instance.is_bare:
        draft.context()
    if not work.key:
        work.key, draft.decision.arguments[work.visit] = request(draft)
    is_harmless = work.kind == "lookup" or qualified(owner.process, policy.step) in slot.transactional
    work.move(move, is_harmless=is_harmless)
    is_attempt = isinstance(work.stage, InFlight)
    if is_attempt:
        work.attempt += 1
        work.began_at = draft.now
        if work.attempt == 1:
            work.first_began_at, work.first_version = draft.now, instance.version
    instance.lease, instance.due_at = slot.lease, slot.until

    lookup, step = policy.lookup if work.last_error else None, policy.step if is_attempt else None
    if work.kind == "lookup":
        lookup, step = step, None
    undone = draft.result_of(*draft.visit_of(work)) if work.kind == "undo" else None
    args, company = draft.arguments(work.visit), _company(work, policy)
    draft.decision.call = Call(work, policy, owner.process, owner.revision, lookup, step, args, undone, company)

    if not draft.decision.records or draft.open_record.actor != draft.trigger.actor:
        draft.record(Trigger.BEGIN)
    began = {"step": step or lookup, "attempt": work.attempt}
    draft.open_record.detail["began"] = began | {"of": work.origin.id} if work.origin else began
    if draft.phase is not Phase.EXECUTING:
        draft.move("begin")
