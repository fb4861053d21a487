"""The commands that get an instance out of an error, its own or its branches'."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from itertools import takewhile
from typing import TYPE_CHECKING

from fsm_engine.cli.target import Target
from fsm_engine.cli.tree import unfinished_under
from fsm_engine.machine.failures import BRANCH_CANCELLED, OUTCOME_UNKNOWN
from fsm_engine.models import AuditRecord, BranchCounts, Instance, Trigger

if TYPE_CHECKING:
    from fsm_engine.engine import Engine
    from fsm_engine.queries.particulars import Particulars

# After these, the engine refuses a plain resume.
NEEDS_CONFIRMATION = (OUTCOME_UNKNOWN, "InvalidResult")
# These follow from the instance's own data, so a resume alone meets them again.
NEEDS_A_REPAIR = (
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
STARTS_ANEW = "start ALL branches anew under new keys, completed ones too"
_MOST_FAILED = 3


def after_error(engine: Engine, target: Target, instance: Instance, error: str) -> dict[str, str]:
    line, id, counts = target.command_line, instance.id, instance.branches
    facts, history = engine._insight.particulars(instance.id), engine.history(id)
    since_failure = takewhile(lambda record: record.trigger is not Trigger.FAIL, reversed(history))
    is_repaired = any(record.trigger is Trigger.REPAIR for record in since_failure)
    going_on = STARTS_ANEW if starts_anew(instance, facts, history) else "go on"
    causes = failed_under(engine, unfinished_under(engine, instance))
    has_failed_undo = facts.is_at_an_undo or any(is_undo(engine, each) for each in causes[:_MOST_FAILED])
    commands = show_each(engine, target, instance, causes)
    if facts.is_at_an_undo:
        commands |= {
            line("resume", id, options="--force" * facts.needs_confirmation): "an undo failed; run it again",
            line("resume", id, options="--result null"): "or it was undone by hand",
        }
    elif counts and counts.closing and causes and has_failed_undo:
        commands[line("resume", id)] = "run the failed undos again" + (
            "" if facts.is_cancelling else f", then {going_on}"
        )
    elif counts and counts.closing and (facts.is_blocked_by_branch or is_repaired):
        commands = {line("resume", id): going_on}
    elif counts and facts.is_blocked_by_branch:
        commands |= _after_its_branches(engine, target, instance, counts, causes)
    elif facts.needs_confirmation:
        commands |= {
            line("resume", id, options="--result JSON"): "the step did happen",
            line("resume", id, options="--force"): "run it again",
        }
    elif is_repaired:
        commands[line("resume", id)] = going_on
    else:
        commands |= _after_its_own_work(target, instance, error)
    if facts.is_cancelling:
        return commands
    if has_failed_undo:
        # A plain cancel would stop at the same undo.
        return commands | {line("cancel", id, options="--no-undo"): "give up, and undo nothing more"}
    return commands | {line("cancel", id): "give up"}


def starts_anew(instance: Instance, facts: Particulars, history: Sequence[AuditRecord]) -> bool:
    had_branches = any("fan" in record.detail and record.to_state == instance.state for record in history)
    return facts.will_open_branches and had_branches


def _after_its_own_work(target: Target, instance: Instance, error: str) -> dict[str, str]:
    line, id = target.command_line, instance.id
    item = [] if instance.index is None else [line("repair", id, options="--item JSON")]
    if error not in NEEDS_A_REPAIR:
        return {line("resume", id): "try again"} | dict.fromkeys(item, "first, if its item is wrong")
    return dict.fromkeys(item, "mend its item") | {
        line("repair", id, options="--input JSON"): "or its input" if item else "mend its input",
        line("repair", id, options="--vars JSON"): "or its variables",
        line("repair", id, options="--goto STATE"): "or move it",
        line("resume", id): "once it is repaired",
    }


def _after_its_branches(
    engine: Engine, target: Target, parent: Instance, counts: BranchCounts, causes: Sequence[Instance]
) -> dict[str, str]:
    line, id, commands = target.command_line, parent.id, {}
    errors = {each.error.type for each in causes if each.error}
    if errors & {*NEEDS_CONFIRMATION, BRANCH_CANCELLED}:
        return {line("resume", id): "once each such branch is resumed with --result or --force"}
    if causes and causes[0].index is not None and not is_undo(engine, causes[0]):
        commands[line("repair", causes[0].id, options="--item JSON")] = "if its item is wrong"
    if lacks_branches(counts):
        also = ", and run the failed ones again" if errors else ""
        commands[line("resume", id, options="--force")] = f"start the cancelled branches anew{also}"
        if counts.completed + counts.cancelled == counts.started:
            commands[line("resume", id, options="--result JSON")] = "or stand in for the whole state"
    elif errors & {*NEEDS_A_REPAIR}:
        commands[line("resume", id)] = "once each such branch is repaired"
    elif errors:
        commands[line("resume", id)] = "run only the failed branches again"
    else:
        commands[line("resume", id)] = "nothing is failing now, but it waits to be resumed too"
    return commands


def lacks_branches(counts: BranchCounts) -> bool:
    """So many were cancelled that the rest cannot meet the join."""
    return not counts.closing and counts.total - counts.cancelled < counts.needed


def failed_under(engine: Engine, below: Sequence[Instance]) -> list[Instance]:
    """Those whose error is their own, and not the echo of a branch's, present or past."""

    def is_echo(each: Instance) -> bool:
        if each.branches is None or each.branches.failed:
            return each.branches is not None
        return not lacks_branches(each.branches) and engine._insight.particulars(each.id).is_blocked_by_branch

    return [each for each in below if each.error and not is_echo(each)]


def is_undo(engine: Engine, failed: Instance) -> bool:
    return engine._insight.particulars(failed.id).is_at_an_undo


def show_each(engine: Engine, target: Target, parent: Instance, causes: Sequence[Instance]) -> dict[str, str]:
    commands = {
        target.command_line("show", each.id): f"{'an undo ' * is_undo(engine, each)}failed with {each.error.type}"
        for each in causes[:_MOST_FAILED]
        if each.error
    }
    if len(causes) > _MOST_FAILED:
        commands[list_under(target, parent, "error")] = "all that failed"
    return commands


def list_under(target: Target, parent: Instance, status: str) -> str:
    return target.command_line("list", options=f"--parent {shlex.quote(parent.id)} --status {status}")


def why_outdated(engine: Engine, instance: Instance) -> str | None:
    """An instance keeps its error until it is resumed, even one that came from a branch that has moved on."""
    if not (instance.error and instance.branches):
        return None
    failures = (record for record in reversed(engine.history(instance.id)) if record.trigger is Trigger.FAIL)
    source = next((record.detail.get("branch") for record in failures), None)
    if source is None or instance.error.type == BRANCH_CANCELLED:
        return None
    if (present := engine.get(source).error) and present.type == instance.error.type:
        return None
    return f"That was the error of its branch {source}, which no longer has it."
