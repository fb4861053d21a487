"""Keeping the invariants true under the commands that the proof does not explore.

Such a command is decided first. Then each invariant is proved again, from where the decision leaves the tree and
with what its log says has happened. If that fails, the command is refused, or with `force` recorded as forced.
"""

from collections.abc import Callable
from functools import cache

from fsm_engine.errors import InvalidTransition
from fsm_engine.machine.decision import Decision, Record
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.proof import past
from fsm_engine.machine.proof.guards import Guards
from fsm_engine.machine.proof.names import Names
from fsm_engine.machine.proof.promises import promises
from fsm_engine.machine.proof.prover import Verdict
from fsm_engine.machine.proof.timeline import in_words, timeline
from fsm_engine.machine.table import Node, Table
from fsm_engine.machine.triggers import BaseTrigger, Cancel, Repair, Resume, Revise, Start
from fsm_engine.runtime.lives import guarded_values, read_lives, table_of
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.support.text import listing, storable

_LONGEST_RUN = 1_500
_ACTIONS = {Start: "adopt", Repair: "repair", Cancel: "cancel", Resume: "give a result to"}


def protect(reader: StoreReader, decision: Decision, trigger: BaseTrigger) -> None:
    """Raises InvalidTransition. A change of revision is checked once, when its whole tree is decided."""
    if decision.has_recorded(trigger.name) and CHECKED[type(trigger)](reader, decision, trigger):
        protect_tree(reader, decision, trigger)


def _adopts(reader: StoreReader, decision: Decision, trigger: BaseTrigger) -> bool:
    return isinstance(trigger, Start) and (trigger.state is not None or bool(trigger.vars))


def _changes_what_guards_read(reader: StoreReader, decision: Decision, trigger: BaseTrigger) -> bool:
    table = table_of(reader, decision.after)
    names = Names(table.root.definition)

    def what_counts(instance: Snapshot) -> object:
        known = Guards(table.root, names, names.all).of_an_instance(guarded_values(reader, instance))
        return instance.progress.entered, instance.progress.timers, instance.progress.deadline, known

    return what_counts(decision.before) != what_counts(decision.after)


def _stands_in_for_branches(reader: StoreReader, decision: Decision, trigger: BaseTrigger) -> bool:
    node = _node_of(reader, decision, trigger)
    return isinstance(trigger, Resume) and trigger.stand_in is not None and bool(node and node.fan_out)


def _cancels_where_none_is_due(reader: StoreReader, decision: Decision, trigger: BaseTrigger) -> bool:
    node = None if decision.before.damage else _node_of(reader, decision, trigger)
    return node is not None and not node.is_cancellable and decision.after.progress.is_cancelling


def _node_of(reader: StoreReader, decision: Decision, trigger: BaseTrigger) -> Node | None:
    """Where the command found the instance, which may first have read its messages and moved on."""
    return table_of(reader, decision.after).nodes.get(_record_of(decision, trigger).from_state or "")


def _record_of(decision: Decision, trigger: BaseTrigger) -> Record:
    return next(each for each in decision.records if each.trigger == trigger.name)


CHECKED: dict[type[BaseTrigger], Callable[[StoreReader, Decision, BaseTrigger], bool]] = {
    Start: _adopts,
    Repair: _changes_what_guards_read,
    Resume: _stands_in_for_branches,
    Cancel: _cancels_where_none_is_due,
}


def protect_tree(reader: StoreReader, decision: Decision, trigger: BaseTrigger) -> None:
    is_forced, is_dry_run = getattr(trigger, "force", False), reader.locks == "none"
    # Of the dry runs with `force`, only that of a change of revision tells which invariants it overrides.
    is_unread = is_forced and is_dry_run and not isinstance(trigger, Revise)
    owners, counts_waits = ([], False) if is_unread else _owners(reader, decision)
    if not owners:
        return
    instance = decision.after
    if (instance.root_uid or instance.progress.join) and not (is_dry_run or isinstance(trigger, Revise)):
        # Two repairs in one tree may each be harmless alone. A change of revision has locked the whole tree.
        reader.transaction.take_turn("prover")
    lives = read_lives(reader, owners[0], decision, counts_waits=counts_waits)

    @cache
    def callee(process: str) -> Table | None:
        table = reader.callee(process)
        return table if isinstance(table, Table) else None

    verdicts = [
        past.judge(life, promise, callee)
        for life in (lives[each.uid] for each in owners)
        for promise in promises(life.log, life.stored)
        # A caller's other invariants are about its own states.
        if life.instance.uid == owners[-1].uid or promise.claim.longest_wait is not None
    ]
    if not (failed := [each for each in verdicts if each.outcome != "holds"]):
        return
    if not is_forced:
        overridden = {name for each in lives.values() for record, _ in each.log for name in forced_past(record)}
        raise _refusal(decision.before, trigger, failed, overridden)
    _record_of(decision, trigger).detail |= {
        "forced": True,
        "invariants": list(dict.fromkeys(each.claim.invariant for each in failed)),
    }


def forced_past(record: Record) -> list[str]:
    return list(record.detail.get("invariants", ()))


def _owners(reader: StoreReader, decision: Decision) -> tuple[list[Snapshot], bool]:
    """The callers that have an `ends_within`, and then the top of the tree. Also whether any has that rule.

    There are none if no invariant is at stake.
    """
    after = decision.after
    above = [reader.relative(uid) for uid in after.link.ancestors] if after.link and after.root_uid else []
    *callers, (top, table) = [each for each in (*above, (after, table_of(reader, after))) if each[0].path is None]
    owners = [caller for caller, its_table in callers if _limits_waits(its_table)]
    tables = [table, table_of(reader, decision.before).root]
    if not (owners or any(each.definition.invariants for each in tables)):
        return [], False
    return [*owners, top], bool(owners) or any(map(_limits_waits, tables))


def _limits_waits(table: Table) -> bool:
    return any(each.ends_within is not None for each in table.definition.invariants.values())


def _refusal(
    instance: Snapshot, trigger: BaseTrigger, failed: list[Verdict], overridden: set[str]
) -> InvalidTransition:
    first, others = failed[0], {each.claim.invariant for each in failed[1:]} - {failed[0].claim.invariant}
    how = first.claim.breach if first.outcome == "broken" else in_words(first)
    if first.run:
        how += f" ({storable('; '.join(line for line, _ in timeline(first.run)), _LONGEST_RUN)})"
    also = f"; also {listing(map(repr, sorted(others)))}" if others else ""
    if first.claim.invariant in overridden:
        also += "; it has been forced past that invariant before, which may be the cause"
    way_out = "`repair` it with `goto` and `force`" if isinstance(trigger, Resume) else "pass `force`"
    # A change of revision gives its refusals as reasons to skip, which name no instance.
    what = (
        "the change" if isinstance(trigger, Revise) else f"cannot {_ACTIONS[type(trigger)]} {instance.id!r}: that"
    )
    risk = f"could break the invariant {first.claim.invariant!r}: {how}{also}"
    return InvalidTransition(f"{what} {risk}; {way_out} if you mean that")
