"""Each action of `next_actions`, in words. Whether it applies is decided there."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from fsm_engine.definition.exits import Exit
from fsm_engine.definition.schema import Definition, Row, State
from fsm_engine.models import Action, BranchCounts, FinishedStep, Instance, OpenTask, WaitCause
from fsm_engine.narration.phrases import counted_steps

BAD_DATA = (
    "ContextTooLarge",
    "ExpressionError",
    "InvalidArguments",
    "InvalidInput",
    "NoTransition",
    "NotAList",
    "QuorumTooLarge",
    "RequirementNotMet",
    "TooDeep",
    "TooManyBranches",
    "TransitionLoop",
)
"""The errors that follow from an instance's own data. A resume is accepted, but meets them again."""

_REPAIRS = {
    "item": "Replace its item",
    "input": "Replace the fields of its input that you name",
    "vars": "Set the variables that you name",
    "goto": "Move it to another state",
}
_MOST_ROWS, _LONGEST_GUARD = 5, 200


@dataclass(frozen=True)
class Facts:
    """What the sentences need to know about an instance."""

    instance: Instance
    cause: WaitCause | None
    step: str | None
    """The step or the undo at hand."""
    key: str | None
    """The idempotency key of that step, once an attempt has begun."""
    is_undo: bool
    is_cancelling: bool
    holders: list[str]
    """The ids of the instances through which it is paused."""
    repeats_branches: bool
    """Going on starts the branches of a state that has had branches before."""

    @property
    def work(self) -> str:
        return f"the {'undo' if self.is_undo else 'step'} {self.step}"


def pause(facts: Facts) -> Action:
    who = "it and its branches" if facts.instance.branches else "it"
    return Action(command="pause", effect=f"Hold {who} until it is resumed. An attempt in flight still ends.")


def resume(facts: Facts, *, force: bool) -> Action:
    effect = _going_on(facts, force)
    if others := [holder for holder in facts.holders if holder != facts.instance.id]:
        effect += f", once {others[0]} is resumed too"
    return Action(command="resume", options={"force": True} if force else {}, effect=f"{effect}.")


def retry_now(facts: Facts) -> Action:
    return Action(command="retry_now", effect=f"End the backoff, so that {facts.work} is due at once.")


def _going_on(facts: Facts, force: bool) -> str:
    counts, cause = facts.instance.branches, facts.cause
    onward = "start ALL branches anew under new keys, completed ones too" if facts.repeats_branches else "go on"
    if cause and facts.key:
        risk = ", although it may have happened" if force else ""
        return f"Run {facts.work} again under the key {facts.key}{risk}"
    if cause is WaitCause.FAILED_UNDO:
        return "Run the failed undos again" + ("" if facts.is_cancelling else f", then {onward}")
    if counts and not counts.closing and cause in (WaitCause.FAILED_BRANCHES, WaitCause.CANCELLED_BRANCHES):
        return _with_branches(counts, force)
    if cause in (WaitCause.ERROR, WaitCause.BAD_DATA) and not facts.repeats_branches:
        return "Try again"
    return onward[0].upper() + onward[1:]


def _with_branches(counts: BranchCounts, force: bool) -> str:
    risk = "even those whose steps may have happened"
    if force and counts.cancelled:
        also = f", and run the failed ones again, {risk}" if counts.failed else ""
        return f"Start the cancelled branches anew{also}"
    if force:
        return f"Run the failed branches again, {risk}"
    if counts.failed:
        return "Run only the failed branches again"
    return "Go on: nothing is failing now, but it waits to be resumed too"


def stand_in(facts: Facts) -> Action:
    if facts.is_undo:
        effect = f"Record that {facts.work} was done by hand, and go on."
    elif facts.step:
        effect = f"Record that {facts.work} did happen, with your result, and go on."
    else:
        effect = f"Take your result for the whole of the state {facts.instance.state}, and go on."
    return Action(command="resume", needs=["result"], effect=effect)


def repair(part: Literal["item", "input", "vars", "goto"], *, force: bool = False) -> Action:
    risk = ", although a step may have happened" if force else ""
    options = {"force": True} if force else {}
    return Action(command="repair", options=options, needs=[part], effect=f"{_REPAIRS[part]}{risk}.")


def correction(states: Sequence[str]) -> Action:
    effect = f"Correct the result that was given by hand in {' or '.join(states)}."
    return Action(command="repair", needs=["results"], effect=effect)


def cancel(
    undoes: Sequence[FinishedStep], stays: Sequence[FinishedStep], unsettled: str, *, undo: bool, force: bool
) -> Action:
    effect = "Give up for good" + (", although this state is not cancellable" if force else "")
    if not undo:
        effect += ", and undo nothing more"
    elif undoes:
        effect += f", and undo {counted_steps(undoes)}"
    if stays:
        effect += f"; what stays done: {counted_steps(stays)}"
    effect += unsettled and f"; {unsettled}"
    options = ({} if undo else {"undo": False}) | ({"force": True} if force else {})
    return Action(command="cancel", options=options, undoes=list(undoes), stays=list(stays), effect=f"{effect}.")


def unsettled(state: State, is_running: bool, is_certain: bool, undo: bool) -> str:
    """What a cancel does about a step that has no checkpoint, and may have had an effect."""
    fact = "is still running" if is_running else "has happened" if is_certain else "may have happened"
    if not (undo and state.undo):
        fate = "nothing will undo it"
    elif is_certain or state.undo.even_if_failed:
        fate = "its undo will run"
    elif state.lookup:
        fate = "its undo runs if its lookup finds it"
    else:
        fate = "its undo runs only if it succeeds" if is_running else "its undo will not run"
    return f"{state.run} {fact}, and {fate}"


def ways_to_give(
    event: str,
    definition: Definition,
    exits: Sequence[tuple[Definition, Exit]],
    task: OpenTask | None,
    *,
    needs_data: bool,
) -> Iterator[Action]:
    """`exits` are those of the states that take events at once. With none for it, the event can only be sent."""
    takers = [(owner, exit) for owner, exit in exits if (exit.kind, exit.key) == ("on", event)]
    rows = [exit.row for _, exit in takers]
    if rows and all(row.refuse for row in rows):
        return
    states = [owner.states[exit.state] for owner, exit in takers]
    is_for_tasks = bool(states) and all(state.task and event in state.on for state in states)
    # A called child declares its own events.
    fields = (takers[0][0] if takers else definition).events.get(event, {})
    required = {name: str(spec.type) for name, spec in fields.items() if not spec.has_default}
    needs = ["data"] if needs_data or required else []
    guards = [_guard(row) for row in rows if not row.refuse]
    guards = list(dict.fromkeys(guards)) if all(guards) else []
    effect = f"Keep {event} until a state takes it."
    if rows:
        effect = _moves(rows) + (f" {of_task(task, event)}." if task else " It decides a task." * is_for_tasks)
        yield Action(
            command="fire", event=event, needs=needs, fields=required, guards=guards, task=task, effect=effect
        )
        effect += " If no guard holds, keep it for later." if guards else ""
    if not (task or is_for_tasks):
        yield Action(command="send", event=event, needs=needs, fields=required, effect=effect)


def of_task(task: OpenTask, event: str) -> str:
    needed, given = task.needed[event], task.approvals.get(event)
    who = f"{needed} different people" if needed > 1 else "a person"
    role = f" with the role {' or '.join(task.roles)}" if task.roles else ""
    return f"It needs {who}{role}" + (f"; so far: {', '.join(given)}" if given else "")


def _moves(rows: Sequence[Row]) -> str:
    moves = list(dict.fromkeys(map(_move, rows)))
    text = "; or ".join(moves[:_MOST_ROWS]) + ("; and so on" if len(moves) > _MOST_ROWS else "")
    return f"{text[0].upper()}{text[1:]}."


def _move(row: Row) -> str:
    guard = _guard(row)
    condition = f" if {guard[:_LONGEST_GUARD]}{'...' * (len(guard) > _LONGEST_GUARD)}" if guard else ""
    return (f"move to {row.to}" if row.to else "be refused" if row.refuse else "stay in the state") + condition


def _guard(row: Row) -> str:
    return " ".join((row.when or "").split())
