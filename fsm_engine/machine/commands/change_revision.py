"""Moving an instance to another revision. It keeps all that it has, or it is refused."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress

from msgspec.structs import replace

from fsm_engine.clock import Micros
from fsm_engine.definition.exits import reachable
from fsm_engine.definition.expressions.templates import ExpressionError
from fsm_engine.definition.schema import Timer
from fsm_engine.errors import AlreadyExists, InvalidInput, InvalidTransition
from fsm_engine.machine import indexing
from fsm_engine.machine.advance import advance
from fsm_engine.machine.branches import inherited
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.events import fire_and_send, mailbox, tasks, timers
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import ACTIVE, FINAL, WAITING
from fsm_engine.machine.table import Node, Table
from fsm_engine.machine.triggers import Revise
from fsm_engine.models import Trigger
from fsm_engine.values import Value, size_of

Names = Mapping[str, str]


class _WouldLose(Exception):
    """Its text follows "revision N"."""


def revise(draft: Draft, trigger: Revise) -> None:
    instance, old, target = draft.instance, draft.table, trigger.targets[draft.instance.process]
    require_at_rest(instance)
    if draft.arrivals.messages:
        raise InvalidTransition(f"{instance.id!r} has yet to read a message from its parent or a branch")
    try:
        new = _branch_in(target, instance.path, trigger.states)
        names = {was: now for was, now in trigger.states.items() if was in old.nodes and now in new.nodes}
        _move(old, new, draft, trigger, names)
    except _WouldLose as loss:
        whose = f", for its branch {instance.id!r}," if instance.path else ""
        raise InvalidTransition(f"revision {target.revision}{whose} {loss}") from None
    if draft.phase is WAITING:
        draft.move("queue")
    advance(draft)


def require_at_rest(instance: Snapshot) -> None:
    progress = instance.progress
    if instance.phase in FINAL:
        raise InvalidTransition(f"{instance.id!r} is {instance.phase}")
    if progress.is_cancelling or (progress.join and progress.join.is_closing):
        raise InvalidTransition(f"{instance.id!r} is undoing, and stays on its revision until that is done")
    if instance.lease or progress.overdue_until is not None:
        raise InvalidTransition(f"{instance.id!r} is executing a step; try again, or pause it first")


def _branch_in(table: Table, path: str | None, states: Names) -> Table:
    parts = path.split("/") if path else []
    for state, name in zip(parts[::2], parts[1::2], strict=True):
        renamed = states[state] if states.get(state) in table.nodes else state
        fan_out = table.nodes[renamed].fan_out if renamed in table.nodes else None
        if fan_out is None or name not in fan_out.guards:
            raise _WouldLose(f"has no branch {name!r} in {renamed!r}")
        table = table.branch(renamed, name)
    return table


def _move(old: Table, new: Table, draft: Draft, trigger: Revise, names: Names) -> None:
    instance, progress = draft.instance, draft.progress
    was, state = instance.state, names.get(instance.state, instance.state)
    if state not in new.nodes:
        raise _WouldLose(f"has no state {state!r}; map it to one")
    targets, names = names, _renamings(old, new, names)
    has_begun = progress.work or progress.join or (progress.is_done and new.nodes[state].has_work)
    if was in targets.keys() - names.keys():
        if has_begun:
            raise _WouldLose(f"would take what was done in {was!r} for the work of {state!r}, which is another")
        if new.nodes[state].has_work and state in renamed_results(instance.steps, names):
            raise _WouldLose(f"would do the work of {state!r} again, under a new key; that is for `repair` to do")
    _keep_work(old, new, draft, state)
    _keep_branches(old, new, draft, state)
    debts = draft.reader.debts([instance.uid]) if progress.undos_owed else ()
    for owed in sorted({debt.state for debt in debts if debt.origin == instance.uid}):
        node = new.nodes.get(names.get(owed, owed))
        if _loses_an_undo(old.nodes.get(owed), node, progress.owes_doubts):
            advice = "" if node or owed in targets else "; if that state was renamed, map it too"
            raise _WouldLose(f"would lose the undo that {owed!r} is owed{advice}")
    takers = fire_and_send.ahead(draft, was) if progress.kept else ()
    takeable = {name for _, ahead in takers for name in ahead}
    absent = {names.get(name, name) for name in _absent_results(draft)}

    record = draft.record(Trigger.REVISE, note=trigger.note, from_revision=old.revision, to_revision=new.revision)
    record.detail |= {"renamed": dict(names)} if names else {}
    if not instance.path and trigger.states != names:
        # Branches that have ended get no record, and their visits must still be known by the new names.
        record.detail["mapped"] = dict(trigger.states)
    record.detail |= {"from_path": old.path} if old.path != new.path else {}
    progress.first_revision = progress.first_revision or old.revision
    instance.revision, instance.path, instance.state, record.to_state = new.revision, new.path, state, state
    draft.table = new
    draft.decision.renamed, instance.steps = names, renamed_results(instance.steps, names)
    draft.changed("steps", {"steps": sum(map(size_of, instance.steps.values()))})
    _inherit(draft, trigger)
    try:
        _fit_values(old, new, draft)
        _keep_timers(old, new, draft, was, targets)
        _keep_task(draft, is_merged=was != state and state in old.nodes.keys() - targets.keys())
    except (ExpressionError, Halt) as error:
        raise _WouldLose(f"cannot work out a starting value, a timer or a task: {error}") from None
    _keep_events(new, draft, takeable)
    for name in sorted(_absent_results(draft) - absent):
        raise _WouldLose(f"would come to read steps.{name}, which this instance has passed by")
    try:
        indexing.after_a_change_of_revision(draft, old)
    except (AlreadyExists, InvalidInput) as error:
        raise _WouldLose(f"gives it an identifier that it cannot hold: {error}") from None


def _loses_an_undo(was: Node | None, now: Node | None, may_be_in_doubt: bool) -> bool:
    if was is None or was.undo is None:
        return False
    return now is None or now.undo is None or (may_be_in_doubt and was.undoes_in_doubt and not now.undoes_in_doubt)


def _renamings(old: Table, new: Table, names: Names) -> Names:
    """Without the states that merge into one with other work, which must not inherit their results or undos."""

    def work_of(node: Node) -> object:
        return node.run and node.run.step, node.undo and node.undo.step, node.fan_out and node.fan_out.name

    sources = Counter(names.get(state, state) for state in old.nodes)
    return {
        was: now
        for was, now in names.items()
        if sources[now] == 1 or work_of(old.nodes[was]) == work_of(new.nodes[now])
    }


def _keep_work(old: Table, new: Table, draft: Draft, state: str) -> None:
    if draft.progress.step:
        draft.progress.step.state = state
    if (work := draft.progress.work) is None:
        return
    policy = new.nodes[state].run
    if policy is None:
        raise _WouldLose(f"runs no step in {state!r}, and would lose the attempts made under the key {work.key}")
    if not policy.pool:
        work.expiry = None
    if work.awaits_lookup and not policy.lookup:
        raise _WouldLose(f"has no `lookup` in {state!r}, and one is still to be asked")
    if policy.at_most_once and work.effect and not (work.has_failed or work.awaits_lookup or work.is_forced):
        raise _WouldLose(f"makes {policy.step} `at_most_once`, and an attempt at it is in doubt")
    was, now = old.nodes[draft.instance.state], new.nodes[state]
    if work.effect and (_loses_an_undo(was, now, True) or (was.is_at_most_once and not policy.at_most_once)):
        raise _WouldLose(f"drops the `undo`, `even_if_failed` or `at_most_once` of {state!r}, which is in doubt")


def _keep_branches(old: Table, new: Table, draft: Draft, state: str) -> None:
    if (join := draft.progress.join) is None:
        return
    was, now = old.nodes[join.state].fan_out, new.nodes[state].fan_out
    assert was is not None
    if now is None or (now.name, now.process, now.is_detached) != (was.name, was.process, was.is_detached):
        raise _WouldLose(f"has other work in {state!r}, and would lose the {was.name} that is under way")
    for name in draft.frame(draft.instance.uid, join.items) if was.name == "parallel" else ():
        if name not in now.guards:
            raise _WouldLose(f"has no branch {name!r} in {state!r}")
    if join.started and _covered(old.nodes[join.state]) != _covered(new.nodes[state]):
        raise _WouldLose(f"changes which events the task of {state!r} covers, and its branches are under way")
    join.state = state


def _covered(node: Node) -> set[str]:
    return set(node.task.events if node.task else ())


def _absent_results(draft: Draft) -> set[str]:
    """Those that a state ahead reads, and that neither exist nor can come."""
    ahead = reachable(draft.table.exits, [draft.instance.state])
    read = {name for state in ahead for name in draft.table.results_read.get(state, ())}
    return read - ahead - draft.context().steps.keys()


def renamed_results(steps: dict[str, Value], names: Names) -> dict[str, Value]:
    """Of two that come to share a name, the later stays."""
    renamed: dict[str, Value] = {}
    for name, result in steps.items():
        renamed.pop(names.get(name, name), None)
        renamed[names.get(name, name)] = result
    return renamed


def _inherit(draft: Draft, trigger: Revise) -> None:
    """A branch reads what it inherited under the new names too, and the values that its root has gained."""
    instance = draft.instance
    if instance.link is None or instance.path is None:
        return
    references = [
        (instance.uid, part, inherited.freeze(draft.decision, new)) for part, new in trigger.gained.items()
    ]
    for uid, part, digest in instance.link.frames:
        references.append((uid, part, digest))
        results = draft.frame(uid, digest) if part == "steps" else {}
        staying = results.keys() - trigger.states.keys()
        if renamed := {
            now: results[was] for was, now in trigger.states.items() if was in results and now not in staying
        }:
            references.append((instance.uid, part, inherited.freeze(draft.decision, renamed)))
    instance.link = replace(instance.link, frames=tuple(references), state=instance.path.split("/")[-2])
    instance.inherited = None


def _fit_values(old: Table, new: Table, draft: Draft) -> None:
    """New input fields get their defaults, and new variables their starting values."""
    instance, progress = draft.instance, draft.progress
    if instance.path is None:
        try:
            input = new.input.revalidate(instance.input, {}, new.limits)
        except InvalidInput as error:
            raise _WouldLose(f"refuses its input: {'; '.join(str(error).splitlines())}") from None
        if changed := {name: value for name, value in input.items() if _differs(instance.input, name, value)}:
            draft.set_input(input)
            draft.open_record.detail["input"] = changed
    if progress.setup == "done":
        if progress.deadline is not None and not new.deadline:
            raise _WouldLose("has no `deadline`, and would lose the one that is pending")
        timers.start_variables(draft)
        if new.deadline and not old.deadline:
            progress.deadline = timers.time_of(new.deadline, draft, instance.created_at)


def _differs(values: dict[str, Value], name: str, value: Value) -> bool:
    # By spelling, since 1 == Decimal(1).
    return name not in values or repr(values[name]) != repr(value)


def _keep_timers(old: Table, new: Table, draft: Draft, was: str, names: Names) -> None:
    """Each timer hands its time to its like. Those that are new count from when the state was entered."""
    progress, state = draft.progress, draft.instance.state
    if progress.timers is None:
        return
    before = {
        at: timer.model_copy(update={"to": timer.to and names.get(timer.to, timer.to)})
        for at, timer in enumerate(old.definition.states[was].after)
    }
    after = dict(enumerate(new.definition.states[state].after))
    times: dict[int, Micros | None] = {}
    for likeness in _LIKENESSES:
        for at, timer in list(before.items()):
            with suppress(StopIteration):
                heir = next(each for each in after if likeness(after[each]) == likeness(timer))
                times[heir] = progress.timers[at]
                del before[at], after[heir]
    if len(before) == len(after):
        times |= {heir: progress.timers[at] for at, heir in zip(before, after, strict=True)}
    elif any(progress.timers[at] is not None for at in before):
        raise _WouldLose(f"would lose a timer of {was!r} that is pending")
    progress.timers = [
        times[at] if at in times else timers.time_of(alarm, draft, progress.entered.at)
        for at, alarm in enumerate(new.nodes[state].alarms)
    ]


_LIKENESSES: list[Callable[[Timer], object]] = [
    lambda timer: (timer.to, timer.delay, timer.at),
    lambda timer: timer.to,
    lambda timer: (timer.delay, timer.at),
]


def _keep_task(draft: Draft, *, is_merged: bool) -> None:
    """Approvals count only for the task that they were given to."""
    progress, rules = draft.progress, draft.node.task
    for event in progress.task.approvals if progress.task else ():
        if is_merged or not tasks.covers(draft, event):
            raise _WouldLose(
                f"has no such task in {draft.instance.state!r}, and would lose the approvals of {event!r}"
            )
    if is_merged or rules is None:
        progress.task = None
    elif progress.task:
        # The new revision may word it otherwise.
        progress.task.approved_title = ""
    if rules and draft.phase in ACTIVE:
        tasks.keep_open(draft)


def _keep_events(new: Table, draft: Draft, takeable: set[str]) -> None:
    for event in mailbox.own(draft, takeable):
        for table, ahead in fire_and_send.ahead(draft, draft.instance.state):
            with suppress(InvalidInput):
                if event.name in ahead:
                    table.event_fields(event.name).validate(event.data, "data", new.limits)
                    break
        else:
            raise _WouldLose(f"has no row ahead that takes the kept event {event.name!r}, and would lose it")
