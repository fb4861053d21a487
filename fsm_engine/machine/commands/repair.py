"""Changing an instance by hand: its variables, its input, a result that was given by hand, or its state."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar

from fsm_engine.clock import Micros
from fsm_engine.definition.exits import reachable
from fsm_engine.definition.expressions.templates import ExpressionError, Scope
from fsm_engine.errors import InvalidInput
from fsm_engine.machine import indexing, visits
from fsm_engine.machine.branches import addresses, start
from fsm_engine.machine.branches.tree import DOUBTFUL
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events import task_terms, tasks, timers
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.lifecycle import ACTIVE
from fsm_engine.machine.ranking import rank
from fsm_engine.machine.steps import calls, overdue, undo
from fsm_engine.machine.steps.attempts import Effect
from fsm_engine.machine.table import Alarm, Table
from fsm_engine.machine.triggers import Repair
from fsm_engine.models import Trigger
from fsm_engine.support.text import did_you_mean, listing
from fsm_engine.values import Value, admit, encode, size_of

Computed = TypeVar("Computed")


def repair(draft: Draft, trigger: Repair) -> None:
    """It takes no transition: the instance stays held or in error until it is resumed."""
    if draft.phase in ACTIVE:
        raise draft.refusal("repair", "only one that a person has paused, or that is in error, can be repaired")
    draft.check("repair")
    if draft.instance.lease:
        raise draft.refusal("repair", "its attempt is still in flight")
    if trigger.goto is not None and draft.progress.is_cancelling:
        raise draft.refusal("repair", "it is being cancelled, so it cannot be moved")
    if not (trigger.vars or trigger.input or trigger.item or trigger.results or trigger.goto):
        raise InvalidInput("there is nothing to repair: give vars, input, results or goto")
    before = draft.scope()
    draft.record(Trigger.REPAIR, note=trigger.note)
    _patch_input(draft, trigger.input)
    set_vars(draft, trigger.vars)
    _correct_results(draft, trigger.results)
    if trigger.item:
        _replace_item(draft, *trigger.item)
    if trigger.input or trigger.item or trigger.results:
        tasks.void_approvals(draft, trigger.actor)
    if draft.progress.is_cancelling:
        return
    if (join := draft.progress.join) and not (join.started or join.is_closing):
        # No branch has seen the old values, so they are all worked out again.
        draft.progress.join, draft.progress.decide_again = None, False
    elif join and not join.is_closing and _if_changed(before, lambda **names: _source(draft, **names)):
        start.refresh_items(draft, join)
    if trigger.goto is not None:
        target = known_state(draft.table, trigger.goto)
        _guard_against_a_repeat(draft, target, trigger.force)
        _leave_work(draft, trigger.force)
        visits.enter(draft, target)
    elif _has_new_arguments(draft, before):
        # A key stands for one request, and this is another.
        _leave_work(draft, trigger.force)
        draft.progress.visit += 1
        draft.open_record.detail["new_visit"] = True
    if trigger.force and not draft.progress.step and overdue.running(draft):
        calls.own_step(draft).move("hold back")
    _move_timers(draft, before)
    if draft.progress.task:
        _if_changed(before, lambda **names: task_terms.terms(draft, **names))
        with suppress(ExpressionError):
            tasks.keep_open(draft)
    indexing.after_a_repair(draft, before)


def known_state(table: Table, state: str) -> str:
    if state not in table.nodes:
        hint = did_you_mean(state, table.nodes) or f"; the states are: {listing(table.nodes)}"
        raise InvalidInput(f"revision {table.revision} of {table.process!r} has no state {state!r}{hint}")
    return state


def set_vars(draft: Draft, given: object) -> None:
    if given is None:
        return
    values, known = _mapping(given, "vars", draft.table), draft.table.variables
    for name in values.keys() - known:
        hint = did_you_mean(name, known) or f"; the variables are: {listing(sorted(known))}"
        raise InvalidInput(f"vars.{name}: {draft.table.process!r} has no such variable{hint}")
    try:
        visits.assign(draft, visits.prepare(draft, [("set", values)]))
    except Halt as halt:
        raise InvalidInput(f"vars: {halt}") from None


def _patch_input(draft: Draft, given: object) -> None:
    if given is None:
        return
    instance, patch = draft.instance, _mapping(given, "input", draft.table)
    whole = draft.table.input.revalidate(draft.context().input, patch, draft.table.limits)
    # A branch keeps only what differs from the input that it inherits.
    draft.set_input({name: whole[name] for name in instance.input | patch} if instance.path else whole)
    if draft.progress.setup == "lacks input":
        draft.progress.setup = "due"
        rank(draft.table, instance)
    draft.open_record.detail["input"] = {name: instance.input[name] for name in patch}


def _correct_results(draft: Draft, given: object) -> None:
    if given is None:
        return
    if not isinstance(given, Mapping):
        raise InvalidInput(f"results must map states to their results, not {given!r:.60}")
    instance = draft.instance
    for state, value in given.items():
        stored = draft.reader.provenance(instance.uid, state) if state in instance.steps else None
        if stored is None:
            known = f"; the states with one are: {listing(instance.steps)}" if instance.steps else ""
            raise InvalidInput(f"results: {instance.id!r} has no result of {state!r:.60}{known}")
        if not stored.by_hand:
            raise InvalidInput(f"results.{state}: only a result that was given by hand can be corrected")
        new = draft.decision.corrections[stored.visit] = admit(value, f"results.{state}", draft.table.limits)
        change = {"visit": stored.visit, "old": instance.steps[state], "new": new}
        draft.open_record.detail.setdefault("results", {})[state] = change
        draft.changed("steps", {"steps": draft.size_of_steps_with(state, size_of(new))})
        instance.steps = {**instance.steps, state: new}
    try:
        draft.check_context_size()
    except Halt as halt:
        raise InvalidInput(f"results: {halt}") from None


def _replace_item(draft: Draft, given: object) -> None:
    instance = draft.instance
    if instance.link is None or instance.link.index is None:
        raise InvalidInput(f"{instance.id!r} has no item: only a branch of a `for_each` has one")
    old, instance.item = instance.item, admit(given, "item", draft.table.limits)
    draft.open_record.detail["item"] = {"old": old, "new": instance.item}
    addresses.forget(draft)


def _source(draft: Draft, **names: Value) -> Value:
    """What the state's branches are given."""
    fan_out = draft.node.fan_out
    return fan_out and (fan_out.items or fan_out.input)(draft.scope(**names))


def _mapping(given: object, what: str, table: Table) -> dict[str, Value]:
    if not isinstance(given, Mapping):
        raise InvalidInput(f"{what} must be a mapping of names to values, not {given!r:.60}")
    return dict(admit(given, what, table.limits))


def _has_new_arguments(draft: Draft, before: Scope) -> bool:
    def request(**names: Value) -> str:
        return encode(list(calls.request(draft, **names)))

    work = draft.progress.work
    return work is not None and work.kind == "run" and _if_changed(before, request) is not None


def _move_timers(draft: Draft, before: Scope) -> None:
    def moved(alarm: Alarm, start: Micros, due: Micros | None) -> Micros | None:
        return due and (_if_changed(before, lambda **names: timers.time_of(alarm, draft, start, **names)) or due)

    progress = draft.progress
    if draft.table.deadline:
        progress.deadline = moved(draft.table.deadline, draft.instance.created_at, progress.deadline)
    if progress.timers:
        pairs = zip(draft.node.alarms, progress.timers, strict=True)
        progress.timers = [moved(alarm, progress.entered.at, due) for alarm, due in pairs]


def _if_changed(before: Scope, compute: Callable[..., Computed]) -> Computed | None:
    """The new value, if the patch alters it. Both are computed now, or any use of `now` would differ."""
    try:
        old = compute(**before)
    except ExpressionError:
        old = None
    try:
        new = compute()
    except ExpressionError as error:
        if old is None:
            return None
        raise InvalidInput(f"the repair would break an expression: {error}") from None
    return None if new == old else new


def _guard_against_a_repeat(draft: Draft, target: str, force: bool) -> None:
    # One that it would come back to anyway is in a loop, and is meant to be repeated.
    reopened = reachable(draft.table.exits, [target]) - reachable(draft.table.exits, [draft.instance.state])
    for state in sorted({target, *reopened} & draft.context().steps.keys()):
        if (policy := draft.table.nodes[state].run) and policy.at_most_once:
            if not force:
                fact = f"{policy.step} is `at_most_once` and has happened, and this would run it again"
                raise draft.refusal("repair", f"{fact}; pass `force` if you mean that")
            draft.open_record.detail["forced"] = True


def _leave_work(draft: Draft, force: bool) -> None:
    work, join = draft.progress.work, draft.progress.join
    if join and not join.is_closing and join.count(DOUBTFUL) and not force:
        fact = f"this cancels {join.count(DOUBTFUL):,} of its branches, whose steps may have happened"
        raise draft.refusal("repair", f"{fact}; see to them, or pass `force`")
    if work and work.kind == "run" and work.effect:
        if not force:
            step = draft.policy(work).step
            how = "did happen" if work.effect is Effect.HAPPENED else "may have happened"
            fact = f"{step} {how} under the key {work.key}, and this leaves that key behind"
            raise draft.refusal("repair", f"{fact}; check with the other side, then pass `force`")
        draft.open_record.detail["forced"] = True
    undo.leave_visit(draft)
