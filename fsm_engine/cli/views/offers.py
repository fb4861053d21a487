"""One instance's next actions, as command lines."""

from __future__ import annotations

import json
import shlex
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fsm_engine.cli.target import Target
from fsm_engine.models import Action, WaitKind
from fsm_engine.narration import outlook
from fsm_engine.support.people import Person
from fsm_engine.support.text import composed

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_MOST_GUARDS, _LONGEST_GUARD = 3, 100


class Offers:
    """Each method gives command lines with their purposes, and none for an action that would be refused."""

    def __init__(self, engine: Engine, target: Target, id: str, person: Person | None = None) -> None:
        self.found = found = engine.next_actions(id)
        self._target, self._id, self._actions = target, id, found.actions
        self._person = person or Person()
        self.task = next((action.task for action in found.actions if action.task), None)
        self.waits_for = {wait.kind for wait in found.waits_for}
        self.cause = next((wait.cause for wait in found.waits_for if wait.cause), None)
        self.holders = [wait.name for wait in found.waits_for if wait.kind is WaitKind.HOLD and wait.name]

    @property
    def needs_confirmation(self) -> bool:
        """It can be resumed, but only with --force or --result."""
        return not self.resume() and bool(self.resume(force=True))

    @property
    def waits_only_for_a_pool(self) -> bool:
        """One more worker would not help it."""
        waits = [each for each in self.found.waits_for if each.kind in (WaitKind.POOL, WaitKind.WORKER)]
        return any(each.kind is WaitKind.POOL for each in waits) and all(each.workers != 0 for each in waits)

    def resume(self, *, force: bool = False) -> dict[str, str]:
        resumes = self._all("resume")
        return self._lines([each for each in resumes if not each.needs and ("force" in each.options) == force])

    def retry_now(self) -> dict[str, str]:
        return self._lines(self._all("retry_now"))

    def stand_in(self, result: str = "JSON") -> dict[str, str]:
        return self._lines([each for each in self._all("resume") if each.needs], result)

    def resume_later(self, when: str) -> dict[str, str]:
        """The last step of some advice, which the steps before it make possible."""
        return {self._target.command_line("resume", self._id): when}

    def repairs(self) -> dict[str, str]:
        return self._lines(self._all("repair"))

    def repair_item(self, purpose: str) -> dict[str, str]:
        return dict.fromkeys(self._lines([each for each in self._all("repair") if "item" in each.needs]), purpose)

    def repair_results(self) -> dict[str, str]:
        return self._lines([each for each in self._all("repair") if "results" in each.needs])

    def cancel(self, *, undo: bool = True) -> dict[str, str]:
        return self._lines([each for each in self._all("cancel") if each.options.get("undo", True) == undo])

    def events(self, *, with_tasks_below: bool = True) -> dict[str, str]:
        fires = [each for each in self._all("fire") if with_tasks_below or not self._is_for_task_below(each)]
        return {self._line(each): self._purpose(each) for each in fires}

    def decisions(self) -> dict[str, str]:
        """The events of its own task."""
        return {self._line(each): self._purpose(each) for each in self._all("fire") if each.task}

    def to_fire(self, event: str) -> str | None:
        return next((self._line(each) for each in self._all("fire") if each.event == composed(event)), None)

    @property
    def has_tasks_below(self) -> bool:
        return any(map(self._is_for_task_below, self._all("fire")))

    def _is_for_task_below(self, fire: Action) -> bool:
        """Only the events of tasks cannot be sent."""
        return not fire.task and all(each.event != fire.event for each in self._all("send"))

    def _purpose(self, fire: Action) -> str:
        if fire.task is None:
            return _as_purpose(fire) if self._is_for_task_below(fire) else _only_if(fire.guards)
        event = str(fire.event)
        needs = outlook.of_task(fire.task, event)
        who = "--actor says who you are" if fire.task.needed[event] > 1 and not self._person.actor else ""
        return "; ".join(filter(None, (needs[0].lower() + needs[1:], _only_if(fire.guards), who)))

    def _who(self, fire: Action) -> list[str]:
        """The actor is never a blank to fill in, since pasting it unchanged would count as someone's approval."""
        if fire.task is None:
            return ["--role ROLE"] if self._is_for_task_below(fire) else []
        actor, own = self._person
        roles = [role for role in fire.task.roles if role in own] or fire.task.roles
        options = {"role": roles[0] if roles else None, "actor": actor}
        return [f"--{name} {shlex.quote(value)}" for name, value in options.items() if value is not None]

    def _all(self, command: str) -> list[Action]:
        return [action for action in self._actions if action.command == command]

    def _lines(self, actions: Sequence[Action], value: str = "JSON") -> dict[str, str]:
        return {self._line(each, value): _as_purpose(each) for each in actions}

    def _line(self, action: Action, value: str = "JSON") -> str:
        blanks = {"goto": "STATE", "data": _blank_data(action)}
        options = [f"--{name} {blanks.get(name, value)}" for name in action.needs]
        options += [f"--{name}" if is_on else f"--no-{name}" for name, is_on in action.options.items()]
        options += self._who(action) if action.command == "fire" else []
        if action.command == "resume" and options:
            # Or the same line, pasted again later, would answer the next question too.
            options.append(f"--expected-version {self.found.version}")
        arguments = [self._id] if action.event is None else [self._id, action.event]
        return self._target.command_line(action.command.replace("_", "-"), *arguments, options=" ".join(options))


def _as_purpose(action: Action) -> str:
    return action.effect[0].lower() + action.effect[1:-1]


def _blank_data(action: Action) -> str:
    """Not valid JSON until it is filled in, so pasting it unchanged cannot store a placeholder."""
    blanks = ", ".join(f"{json.dumps(name)}: <{type}>" for name, type in action.fields.items())
    return shlex.quote("{" + blanks + "}") if blanks else "JSON"


def _only_if(guards: Sequence[str]) -> str:
    if not guards:
        return ""
    shown = [text[:_LONGEST_GUARD] + "..." * (len(text) > _LONGEST_GUARD) for text in guards[:_MOST_GUARDS]]
    more = " or ..." if len(guards) > _MOST_GUARDS else ""
    actor = "; give --actor" if any("event.actor" in text for text in guards) else ""
    return f"only if {' or '.join(shown)}{more}{actor}"
