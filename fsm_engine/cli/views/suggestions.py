"""What can be done next, as commands to paste."""

from __future__ import annotations

import json
import shlex
from collections.abc import Mapping
from typing import TYPE_CHECKING

from rich.cells import cell_len
from rich.text import Text

from fsm_engine.cli.output import console, safe
from fsm_engine.cli.target import Target
from fsm_engine.cli.views.layout import heading
from fsm_engine.models import Instance, Reason, Status, Trigger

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
    "RequirementNotMet",
    "TransitionLoop",
)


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
    line, id = target.command_line, instance.id
    if instance.status in (Status.COMPLETED, Status.CANCELLED):
        return {}
    if instance.error:
        return _after_error(engine, target, instance, instance.error.type)
    if instance.reason is Reason.OPERATOR:
        return {line("resume", id): "continue", line("cancel", id): "give up"}
    if instance.reason is Reason.WAITING:
        timer = {line("worker"): "fire its timer when due"} if instance.wake_at else {}
        return _events(engine, target, instance) | timer
    if instance.reason is Reason.EXECUTING:
        return {line("show", id): "a worker has begun its step; look again"}
    work = "its undos" if instance.reason is Reason.UNDOING else "its steps"
    options = "" if instance.wake_at else "--until-idle"
    return {line("worker", options=options): f"run {work}, unless a worker is up"}


def _after_error(engine: Engine, target: Target, instance: Instance, error: str) -> dict[str, str]:
    line, id = target.command_line, instance.id
    commands = {line("resume", id): "try again"}
    if error in NEEDS_A_WORD:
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
    state = engine.definition(instance.process).states.get(instance.state)
    was_cancelled = any(record.trigger is Trigger.CANCEL for record in engine.history(id))
    if not (was_cancelled or (state and state.end == "cancelled")):
        commands[line("cancel", id)] = "give up"
    return commands


def _events(engine: Engine, target: Target, instance: Instance) -> dict[str, str]:
    declared = engine.definition(instance.process).events
    commands = {}
    for event in engine.allowed_events(instance.id):
        fields = declared.get(event, {}).items()
        required = {name: f"<{spec.type}>" for name, spec in fields if "default" not in spec.model_fields_set}
        # Not valid JSON until it is filled in, so pasting it unchanged cannot store a placeholder.
        blanks = ", ".join(f"{json.dumps(name)}: {blank}" for name, blank in required.items())
        options = f"--data {shlex.quote('{' + blanks + '}')}" if required else ""
        commands[target.command_line("fire", instance.id, event, options=options)] = ""
    return commands
