"""What can be done next, as commands to paste."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from fsm_engine.cli.output import console, safe
from fsm_engine.cli.target import Target
from fsm_engine.cli.tree import MOST_UNFINISHED, unfinished_under, waiting_ancestors
from fsm_engine.cli.views.layout import heading
from fsm_engine.models import AuditRecord, BranchCounts, Instance, Reason, Status, Trigger

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

# After these, the engine refuses a plain resume.
NEEDS_A_WORD = ("OutcomeUnknown", "InvalidResult")
# These follow from the instance's own data, so a resume alone meets them again.
NEEDS_A_REPAIR = (
    "ContextTooLarge",
    "ExpressionError",
    "InvalidArguments",
    "NoTransition",
    "NotAList",
    "QuorumTooLarge",
    "RequirementNotMet",
    "TooDeep",
    "TooManyBranches",
    "TransitionLoop",
)
BRANCH_CANCELLED = "BranchCancelled"
_MOST_FAILED = 3


def section(commands: Mapping[str, str]) -> list[Text]:
    """Each command with its purpose as a shell comment: beside it if all fit, else above it."""
    if not commands:
        return []
    widest = max(map(cell_len, commands))
    fits = widest + max(map(cell_len, commands.values())) + 6 <= console().width
    lines = heading("Next")
    for command, purpose in commands.items():
        typed, comment = Text(f"  {safe(command)}", "cyan"), Text(f"  # {safe(purpose)}", "dim")
        if not purpose:
            lines.append(typed)
        elif fits:
            lines.append(Text.assemble(typed, " " * (widest - cell_len(command)), comment))
        else:
            lines += [comment, typed]
    return lines


def for_instance(engine: Engine, target: Target, instance: Instance) -> dict[str, str]:
    """Commands, each with its purpose."""
    return _for_itself(engine, target, instance) | _for_its_ancestors(engine, target, instance)


def _for_itself(engine: Engine, target: Target, instance: Instance) -> dict[str, str]:
    line, id = target.command_line, instance.id
    if instance.status in (Status.COMPLETED, Status.CANCELLED):
        return {}
    if instance.error:
        return _after_error(engine, target, instance, instance.error.type)
    if instance.reason is Reason.OPERATOR:
        return _while_held(engine, target, instance)
    if instance.reason is Reason.WAITING:
        timer = {line("worker"): "fire its timer when due"} if instance.wake_at else {}
        return _events(engine, target, instance) | timer
    if instance.reason is Reason.CHILDREN:
        return _while_branches_last(engine, target, instance)
    if instance.reason is Reason.EXECUTING:
        return {line("show", id): "a worker has begun its step; look again"}
    work = "its undos" if instance.reason is Reason.UNDOING else "its steps"
    is_later = any(each.wake_at for each in [instance, *unfinished_under(engine, instance)])
    return {line("worker", options="" if is_later else "--until-idle"): f"run {work}, unless a worker is up"}


def _for_its_ancestors(engine: Engine, target: Target, instance: Instance) -> dict[str, str]:
    """Resuming the highest one in error resumes those between."""
    failed = list(takewhile(lambda each: each.error, waiting_ancestors(engine, instance)))
    if not failed:
        return {}
    top, who = failed[-1], "its parent" if len(failed) == 1 else "this ancestor"
    if instance.error or any(each.branches and _lacks_branches(each.branches) for each in failed):
        return {target.command_line("show", top.id): f"{who} is in error too"}
    return {target.command_line("resume", top.id): f"{who} stays in error until it is resumed too"}


def _lacks_branches(counts: BranchCounts) -> bool:
    return counts.total - counts.cancelled < counts.needed


def _while_held(engine: Engine, target: Target, instance: Instance) -> dict[str, str]:
    line, id = target.command_line, instance.id
    holders = _holders(engine.history(id)) if instance.parent_id else []
    commands = {
        line("resume", each): "continue" if each == id else "it is held through this one" for each in holders
    }
    return (commands or {line("resume", id): "continue"}) | {line("cancel", id): "give up"}


def _holders(history: Sequence[AuditRecord]) -> list[str]:
    holders: dict[str, None] = {}
    for record in history:
        if record.trigger is Trigger.PAUSE or "held_through" in record.detail:
            holders[record.detail.get("held_through", record.instance_id)] = None
        elif record.trigger is Trigger.RESUME or "lifted_through" in record.detail:
            holders.pop(record.detail.get("lifted_through", record.instance_id), None)
    return list(holders)


def _while_branches_last(engine: Engine, target: Target, instance: Instance) -> dict[str, str]:
    line, below = target.command_line, unfinished_under(engine, instance)
    commands = _failed_branches(target, instance, below)
    if held := next((each for each in below if each.reason is Reason.OPERATOR), None):
        commands[line("resume", held.id)] = "this branch is held"
    if len(below) < MOST_UNFINISHED:
        commands |= _events(engine, target, instance, below)
    elif waiting := next((each for each in below if each.reason is Reason.WAITING), None):
        # The parent would try its branches one by one.
        commands |= _events(engine, target, waiting)
        commands[line("list", options=_under(instance, "--status paused"))] = "address each branch by its id"
    at_work = [each for each in below if each.status in (Status.STARTED, Status.RUNNING)]
    if at_work or not below:
        options = "" if any(each.wake_at for each in at_work) else "--until-idle"
        commands[line("worker", options=options)] = "run its branches, unless a worker is up"
    elif any(each.wake_at for each in [instance, *below]):
        commands[line("worker")] = "fire the timers when due"
    return commands


def _under(parent: Instance, filters: str) -> str:
    return f"--parent {shlex.quote(parent.id)} {filters}"


def _causes(below: Sequence[Instance]) -> dict[str, str]:
    """The error of each that failed by itself, and not through a branch of its own."""
    return {
        each.id: each.error.type for each in below if each.error and not (each.branches and each.branches.failed)
    }


def _failed_branches(target: Target, parent: Instance, below: Sequence[Instance]) -> dict[str, str]:
    causes = list(_causes(below).items())
    commands = {target.command_line("show", id): f"failed with {error}" for id, error in causes[:_MOST_FAILED]}
    if len(causes) > _MOST_FAILED:
        commands[target.command_line("list", options=_under(parent, "--status error"))] = "all that failed"
    return commands


def _after_its_branches(engine: Engine, target: Target, parent: Instance, counts: BranchCounts) -> dict[str, str]:
    line, id, below = target.command_line, parent.id, unfinished_under(engine, parent)
    commands, errors = _failed_branches(target, parent, below), set(_causes(below).values())
    if errors & {*NEEDS_A_WORD, BRANCH_CANCELLED}:
        commands[line("resume", id)] = "once each such branch is resumed with --result or --force"
    elif errors & {*NEEDS_A_REPAIR}:
        commands[line("resume", id)] = "once each such branch is repaired"
    elif errors:
        commands[line("resume", id)] = "run only the failed branches again"
    elif not _lacks_branches(counts):
        commands[line("resume", id)] = "no branch is in error now, but it waits to be resumed too"
    # Beside a failed branch, `force` would do more than this, and the cancelled ones may be mere losers.
    if _lacks_branches(counts) and not errors:
        commands[line("resume", id, options="--force")] = "start the cancelled branches anew"
        if not below:
            commands[line("resume", id, options="--result JSON")] = "or stand in for the whole state"
    return commands


def _after_error(engine: Engine, target: Target, instance: Instance, error: str) -> dict[str, str]:
    line, id = target.command_line, instance.id
    history = engine.history(id)
    failure = next((record.detail for record in reversed(history) if record.trigger is Trigger.FAIL), {})
    commands = {line("resume", id): "try again"}
    if instance.branches and "branch" in failure:
        commands = _after_its_branches(engine, target, instance, instance.branches)
    elif error in NEEDS_A_WORD:
        commands = {
            line("resume", id, options="--result JSON"): "the step did happen",
            line("resume", id, options="--force"): "run it again",
        }
    elif error in NEEDS_A_REPAIR:
        commands = {
            line("repair", id, options="--input JSON"): "mend its input",
            line("repair", id, options="--vars JSON"): "or its variables",
            line("repair", id, options="--goto STATE"): "or move it",
            line("resume", id): "once it is repaired",
        }
    if not (
        any(record.trigger is Trigger.CANCEL for record in history) or _is_at_a_cancelled_end(engine, instance)
    ):
        commands[line("cancel", id)] = "give up"
    return commands


def _is_at_a_cancelled_end(engine: Engine, instance: Instance) -> bool:
    from fsm_engine.definition.branches import nested

    own, *of_branches = nested(engine.definition(instance.process))
    tables = [own] if instance.branch is None and instance.index is None else of_branches
    return any(
        instance.state in table.states and table.states[instance.state].end == "cancelled" for table in tables
    )


def _events(engine: Engine, target: Target, instance: Instance, below: Sequence[Instance] = ()) -> dict[str, str]:
    # A called child declares its own events. The instance's own come last, and so win.
    processes = dict.fromkeys(each.process for each in [instance, *below])
    declared = {
        name: fields for each in reversed(processes) for name, fields in engine.definition(each).events.items()
    }
    commands = {}
    for event in engine.allowed_events(instance.id):
        fields = declared.get(event, {}).items()
        required = {name: f"<{spec.type}>" for name, spec in fields if "default" not in spec.model_fields_set}
        # Not valid JSON until it is filled in, so pasting it unchanged cannot store a placeholder.
        blanks = ", ".join(f"{json.dumps(name)}: {blank}" for name, blank in required.items())
        options = f"--data {shlex.quote('{' + blanks + '}')}" if required else ""
        commands[target.command_line("fire", instance.id, event, options=options)] = ""
    return commands
