"""What can be done next, as commands to paste."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from fsm_engine.cli.output import console, safe
from fsm_engine.cli.target import Target
from fsm_engine.cli.tree import MOST_UNFINISHED, unfinished_under, waiting_ancestors
from fsm_engine.cli.views import remedies, takers
from fsm_engine.cli.views.layout import heading
from fsm_engine.cli.views.offers import Offers
from fsm_engine.errors import StorageError
from fsm_engine.models import Instance, NextActions, OpenTask, Reason, Status, WaitCause, WaitKind
from fsm_engine.narration.waits import BESIDE_THE_STATUS

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_MOST_ASKED, _MOST_PENDING, _MOST_TASKS = 20, 3, 3


@dataclass(frozen=True)
class Suggestions:
    commands: dict[str, str]
    """Each with its purpose."""
    next_actions: NextActions | None
    """What they were made from, unless that cannot be read."""
    task: OpenTask | None = None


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


def for_instance(engine: Engine, target: Target, instance: Instance) -> Suggestions:
    try:
        offers = Offers(engine, target, instance.id)
        commands = _for_itself(engine, target, instance, offers)
        commands |= offers.cancel() if WaitKind.CANCEL in offers.waits_for else {}
        return Suggestions(commands | _for_its_ancestors(engine, target, instance), offers.found, offers.task)
    except StorageError as error:
        # What has been read, or done, is still worth showing.
        return Suggestions({target.command_line("verify"): str(error)}, None)


def _for_itself(engine: Engine, target: Target, instance: Instance, offers: Offers) -> dict[str, str]:
    line, waits_for = target.command_line, offers.waits_for.difference(BESIDE_THE_STATUS)
    if WaitKind.PERSON in waits_for:
        return remedies.after_error(engine, target, instance, offers)
    if WaitKind.HOLD in waits_for:
        return _while_held(target, instance, offers)
    if WaitKind.ATTEMPT in waits_for:
        return {line("show", instance.id): "a worker has begun its step; look again"}
    if WaitKind.OVERDUE in offers.waits_for and not waits_for - {WaitKind.TIMER}:
        return offers.events() | {line("show", instance.id): "an attempt is still running; look again"}
    if WaitKind.BRANCHES in waits_for and instance.reason is not Reason.UNDOING:
        return _while_branches_last(engine, target, instance, offers)
    if waits_for <= {WaitKind.EVENT, WaitKind.TIMER}:
        timer = {line("worker"): "fire its timer when due"} if WaitKind.TIMER in waits_for else {}
        return offers.events() | timer
    if offers.waits_only_for_a_pool:
        look = {line("workers"): "see what the workers and the pools are doing"}
        return takers.commands(engine, target, [instance], {}) | offers.retry_now() | look
    work = "its undos" if instance.reason is Reason.UNDOING else "its steps"
    below = unfinished_under(engine, instance)
    options = "" if any(each.wake_at for each in [instance, *below]) else "--until-idle"
    pending = _with_pending_cancels(engine, target, below)
    commands = pending | offers.events() if pending else {}
    worker = {line("worker", options=options): f"run {work}, unless a worker is up"}
    return commands | takers.commands(engine, target, [instance, *below], worker) | offers.retry_now()


def _with_pending_cancels(engine: Engine, target: Target, below: Sequence[Instance]) -> dict[str, str]:
    """They hold up their parent until they have left a state that is not cancellable."""
    asked = [each for each in below if each.reason is not Reason.UNDOING][:_MOST_ASKED]
    pending = [each for each in asked if WaitKind.CANCEL in Offers(engine, target, each.id).waits_for]
    return {target.command_line("show", each.id): "its cancel is pending" for each in pending[:_MOST_PENDING]}


def _for_its_ancestors(engine: Engine, target: Target, instance: Instance) -> dict[str, str]:
    """Resuming the highest one in error resumes those between."""
    failed = list(takewhile(lambda each: each.error, waiting_ancestors(engine, instance)))
    if not failed:
        return {}
    top, who = failed[-1], "its parent" if len(failed) == 1 else "this ancestor"
    if not instance.error:
        offers = [Offers(engine, target, each.id) for each in failed]
        # With any other cause a resume is not enough, or the ancestor goes on by itself.
        if all(each.cause is WaitCause.FAILED_BRANCHES for each in offers) and (resume := offers[-1].resume()):
            return dict.fromkeys(resume, f"{who} stays in error until it is resumed too")
    return {target.command_line("show", top.id): f"{who} is in error too"}


def _while_held(target: Target, instance: Instance, offers: Offers) -> dict[str, str]:
    commands: dict[str, str] = {}
    for holder in offers.holders:
        through = {target.command_line("resume", holder): "it is held through this one"}
        commands |= offers.resume() if holder == instance.id else through
    return commands | offers.repair_results() | offers.cancel()


def _for_tasks_below(engine: Engine, target: Target, below: Sequence[Instance]) -> dict[str, str]:
    """Each by its own id, since the parent would give the event to whichever branch takes it first."""
    waiting = [each for each in below if each.reason is Reason.WAITING][:_MOST_ASKED]
    offered = (Offers(engine, target, each.id) for each in waiting)
    found = list(islice(((each.task, each) for each in offered if each.task), _MOST_TASKS + 1))
    commands = {
        command: f"{task.title}: {purpose}"
        for task, offers in found[:_MOST_TASKS]
        for command, purpose in offers.decisions().items()
    }
    if len(found) > _MOST_TASKS:
        roles = dict.fromkeys(role for task, _ in found for role in task.roles[:1])
        options = shlex.join(word for role in roles for word in ("--role", role))
        commands[target.command_line("tasks", options=options)] = "more of its branches have tasks"
    return commands


def _while_branches_last(engine: Engine, target: Target, instance: Instance, offers: Offers) -> dict[str, str]:
    line, below = target.command_line, unfinished_under(engine, instance)
    commands = remedies.show_each(engine, target, instance, remedies.failed_under(engine, target, below))
    if instance.branches and instance.branches.closing:
        commands = _with_pending_cancels(engine, target, below) | commands
    if held := next((each for each in below if each.reason is Reason.OPERATOR), None):
        commands |= dict.fromkeys(Offers(engine, target, held.id).resume(), "this branch is held")
    tasks = _for_tasks_below(engine, target, below) if offers.has_tasks_below else {}
    commands |= tasks
    if len(below) < MOST_UNFINISHED:
        commands |= offers.events(with_tasks_below=not tasks)
    elif waiting := next((each for each in below if each.reason is Reason.WAITING), None):
        # The parent would try its branches one by one.
        commands |= Offers(engine, target, waiting.id).events()
        commands[remedies.list_under(target, instance, "paused")] = "address each branch by its id"
    at_work = [each for each in below if each.status in (Status.STARTED, Status.RUNNING)]
    if at_work or not below:
        options = "" if any(each.wake_at for each in at_work) else "--until-idle"
        worker = {line("worker", options=options): "run its branches, unless a worker is up"}
        commands |= takers.commands(engine, target, at_work, worker)
    elif any(each.wake_at for each in [instance, *below]):
        commands[line("worker")] = "fire the timers when due"
    return commands
