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
from fsm_engine.cli.views import remedies
from fsm_engine.cli.views.layout import heading
from fsm_engine.models import AuditRecord, Instance, Reason, Status, Trigger

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_MOST_GUARDS, _LONGEST_GUARD = 3, 100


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
        return remedies.after_error(engine, target, instance, instance.error.type)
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
    counts = [each.branches for each in failed if each.branches]
    # One that waits only for an undo goes on by itself.
    if instance.error or any(each.closing or remedies.lacks_branches(each) for each in counts):
        return {target.command_line("show", top.id): f"{who} is in error too"}
    return {target.command_line("resume", top.id): f"{who} stays in error until it is resumed too"}


def _while_held(engine: Engine, target: Target, instance: Instance) -> dict[str, str]:
    line, id = target.command_line, instance.id
    history = engine.history(id)
    holders = _holders(history) if instance.parent_id else []
    is_anew = remedies.starts_anew(instance, engine._insight.particulars(instance.id), history)
    going_on = remedies.STARTS_ANEW if is_anew else "continue"
    commands = {
        line("resume", each): going_on if each == id else "it is held through this one" for each in holders
    }
    return (commands or {line("resume", id): going_on}) | {line("cancel", id): "give up"}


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
    commands = remedies.show_each(engine, target, instance, remedies.failed_under(engine, below))
    if held := next((each for each in below if each.reason is Reason.OPERATOR), None):
        commands[line("resume", held.id)] = "this branch is held"
    if len(below) < MOST_UNFINISHED:
        commands |= _events(engine, target, instance, below)
    elif waiting := next((each for each in below if each.reason is Reason.WAITING), None):
        # The parent would try its branches one by one.
        commands |= _events(engine, target, waiting)
        commands[remedies.list_under(target, instance, "paused")] = "address each branch by its id"
    at_work = [each for each in below if each.status in (Status.STARTED, Status.RUNNING)]
    if at_work or not below:
        options = "" if any(each.wake_at for each in at_work) else "--until-idle"
        commands[line("worker", options=options)] = "run its branches, unless a worker is up"
    elif any(each.wake_at for each in [instance, *below]):
        commands[line("worker")] = "fire the timers when due"
    return commands


def _events(engine: Engine, target: Target, instance: Instance, below: Sequence[Instance] = ()) -> dict[str, str]:
    # A called child declares its own events. The instance's own come last, and so win.
    processes = dict.fromkeys(each.process for each in [instance, *below])
    declared = {
        name: fields for each in reversed(processes) for name, fields in engine.definition(each).events.items()
    }
    commands, guards = {}, _guards(engine, [instance, *below])
    for event in engine.allowed_events(instance.id):
        fields = declared.get(event, {}).items()
        required = {name: f"<{spec.type}>" for name, spec in fields if "default" not in spec.model_fields_set}
        # Not valid JSON until it is filled in, so pasting it unchanged cannot store a placeholder.
        blanks = ", ".join(f"{json.dumps(name)}: {blank}" for name, blank in required.items())
        options = f"--data {shlex.quote('{' + blanks + '}')}" if required else ""
        commands[target.command_line("fire", instance.id, event, options=options)] = _only_if(
            guards.get(event, [])
        )
    return commands


def _guards(engine: Engine, instances: Sequence[Instance]) -> dict[str, list[str | None]]:
    """By event, the `when` of each row that these have for it."""
    alike = {(each.process, each.revision, each.parent_state, each.branch, each.state): each for each in instances}
    guards: dict[str, list[str | None]] = {}
    for each in alike.values():
        for exit in engine._insight.particulars(each.id).exits:
            if exit.kind == "on":
                guards.setdefault(exit.key, []).append(exit.row.when)
    return guards


def _only_if(guards: Sequence[str | None]) -> str:
    if not guards or None in guards:
        return ""
    texts = list(dict.fromkeys(" ".join(guard.split()) for guard in guards if guard))
    shown = [text[:_LONGEST_GUARD] + "..." * (len(text) > _LONGEST_GUARD) for text in texts[:_MOST_GUARDS]]
    more = " or ..." if len(texts) > _MOST_GUARDS else ""
    actor = "; give --actor" if any("event.actor" in text for text in texts) else ""
    return f"only if {' or '.join(shown)}{more}{actor}"
