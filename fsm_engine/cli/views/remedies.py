"""The commands that get an instance out of an error, its own or its branches'.

`next_actions` says why it is stuck and what is accepted. This only chooses which of those to show first.
"""

from __future__ import annotations

import ast
import re
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fsm_engine.cli.target import Target
from fsm_engine.cli.tree import unfinished_under
from fsm_engine.cli.views.offers import Offers
from fsm_engine.machine.failures import BRANCH_CANCELLED
from fsm_engine.machine.indexing import IDENTIFIER_TAKEN
from fsm_engine.models import Instance, Trigger, WaitCause
from fsm_engine.narration.outlook import BAD_DATA

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_MOST_FAILED = 3
_HOLDER = re.compile(r"""is held by ('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")$""")


def after_error(engine: Engine, target: Target, instance: Instance, offers: Offers) -> dict[str, str]:
    failed = failed_under(engine, target, unfinished_under(engine, instance))
    commands = show_each(engine, target, instance, failed)
    match offers.cause:
        case WaitCause.FAILED_UNDO:
            commands |= offers.resume() | offers.resume(force=True) | offers.stand_in("null")
            commands |= offers.repair_results()
        case WaitCause.FAILED_BRANCHES | WaitCause.CANCELLED_BRANCHES:
            commands |= _after_its_branches(engine, target, offers, failed)
        case WaitCause.DOUBT:
            commands |= offers.stand_in() | offers.resume(force=True)
        case WaitCause.BAD_DATA:
            commands |= offers.repairs() | offers.resume_later("once it is repaired")
        case WaitCause.REPAIRED:
            commands = offers.resume()
        case WaitCause.ERROR if instance.error and instance.error.type == IDENTIFIER_TAKEN:
            commands |= _after_a_clash(target, instance.error.message, offers)
        case WaitCause.ERROR:
            commands |= (
                offers.resume() | offers.repair_item("first, if its item is wrong") | offers.repair_results()
            )
    # A plain cancel would stop at the same undo.
    has_failed_undo = offers.cause is WaitCause.FAILED_UNDO or any(
        _is_undo(engine, target, each) for each in failed[:_MOST_FAILED]
    )
    return commands | offers.cancel(undo=not has_failed_undo)


def _after_a_clash(target: Target, message: str, offers: Offers) -> dict[str, str]:
    """The error's message is all that names the holder."""
    named = _HOLDER.search(message)
    holder = {target.command_line("show", ast.literal_eval(named[1])): "the holder of the value"} if named else {}
    return holder | offers.resume_later("once the holder has ended, or this one is repaired") | offers.repairs()


def _after_its_branches(
    engine: Engine, target: Target, parent: Offers, failed: Sequence[Instance]
) -> dict[str, str]:
    # One of each error type speaks for the rest, which may be hundreds.
    examples = {each.error.type: each for each in reversed(failed) if each.error}
    branches = {each.id: Offers(engine, target, each.id) for each in examples.values()}
    if any(each.needs_confirmation for each in branches.values()):
        return parent.resume_later("once each such branch is resumed with --result or --force")
    commands: dict[str, str] = {}
    if failed and (first := branches[failed[0].id]).cause is not WaitCause.FAILED_UNDO:
        commands |= first.repair_item("if its item is wrong")
    if parent.cause is WaitCause.CANCELLED_BRANCHES:
        return commands | parent.resume(force=True) | parent.stand_in()
    if examples.keys() & BAD_DATA:
        return commands | parent.resume_later("once each such branch is repaired")
    return commands | (parent.resume() or parent.resume(force=True))


def failed_under(engine: Engine, target: Target, below: Sequence[Instance]) -> list[Instance]:
    """Those whose error is their own, and not the echo of a branch's, present or past."""

    def is_echo(each: Instance) -> bool:
        if each.branches is None or each.branches.failed:
            return each.branches is not None
        return Offers(engine, target, each.id).cause is WaitCause.FAILED_BRANCHES

    return [each for each in below if each.error and not is_echo(each)]


def _is_undo(engine: Engine, target: Target, failed: Instance) -> bool:
    return Offers(engine, target, failed.id).cause is WaitCause.FAILED_UNDO


def show_each(engine: Engine, target: Target, parent: Instance, failed: Sequence[Instance]) -> dict[str, str]:
    commands = {}
    for each in failed[:_MOST_FAILED]:
        if each.error:
            what = "an undo failed" if _is_undo(engine, target, each) else "failed"
            commands[target.command_line("show", each.id)] = f"{what} with {each.error.type}"
    if len(failed) > _MOST_FAILED:
        commands[list_under(target, parent, "error")] = "all that failed"
    return commands


def list_under(target: Target, parent: Instance, status: str) -> str:
    return target.command_line("list", options=f"--parent {shlex.quote(parent.id)} --status {status}")


def why_outdated(engine: Engine, instance: Instance) -> str | None:
    """An instance keeps its error until it is resumed, even one that came from a branch that has moved on."""
    if not (instance.error and instance.branches):
        return None
    failures = engine.audit(instance=instance.id, trigger=Trigger.FAIL).page(1, newest_first=True).items
    source = next((record.detail.get("branch") for record in failures), None)
    if source is None or instance.error.type == BRANCH_CANCELLED:
        return None
    if (present := engine.get(source).error) and present.type == instance.error.type:
        return None
    return f"That was the error of its branch {source}, which no longer has it."
