"""The buttons on an instance's page: which there are, and what they do."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from fsm_engine.definition.schema import FieldSpec
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput
from fsm_engine.models import Action, NextActions, Wait
from fsm_engine.support.json_text import parse_json
from fsm_engine.support.text import listing
from fsm_engine.web.given import number_in

DONE = {
    "applied": "The event was applied.",
    "kept": "The event is kept until a state takes it.",
    "pause": "Paused. An attempt in flight still ends, and is checkpointed.",
    "resume": "Resumed.",
    "force": "Resumed: the step will run again.",
    "result": "Resumed with your result: the step will not run again.",
    "cancel": "The cancel is accepted.",
    "repair": "Repaired. Check it, and then resume it.",
}
_PATCHES = ("input", "vars", "item", "results")


@dataclass(frozen=True)
class Offered:
    """An instance's next actions, by the button that each gets."""

    pause: Action | None
    resume: Action | None
    force: Action | None
    result: Action | None
    cancel: Action | None
    """The one that runs the undos."""
    repair: dict[str, Action]
    """By the part that it changes."""
    fire: dict[str, Action]
    send: dict[str, Action]
    """Only the events that would be kept for later."""
    asked: Wait | None
    """What it needs a person for."""


def offered(found: NextActions) -> Offered | None:
    def of(command: str) -> list[Action]:
        return [action for action in found.actions if action.command == command]

    if not found.actions:
        return None
    fire = {action.event: action for action in of("fire") if action.event}
    return Offered(
        pause=next(iter(of("pause")), None),
        resume=next((action for action in of("resume") if not (action.options or action.needs)), None),
        force=next((action for action in of("resume") if action.options), None),
        result=next((action for action in of("resume") if action.needs), None),
        cancel=next((action for action in of("cancel") if "undo" not in action.options), None),
        repair={part: action for action in of("repair") for part in action.needs},
        fire=fire,
        send={action.event: action for action in of("send") if action.event and action.event not in fire},
        asked=next((wait for wait in found.waits_for if wait.cause), None),
    )


def field_name(event: str, name: str, field: FieldSpec) -> str:
    """The engine reads text as the field's type. Anything that is not plain is typed as JSON."""
    return f"{'json' if field.type in ('list', 'dict', 'any') else 'text'}/{event}/{name}"


def press(engine: Engine, id: str, form: Mapping[str, str], actor: str | None) -> str:
    """Returns a key of DONE."""
    version = number_in(form.get("expected_version"), "expected_version")
    signed: dict[str, Any] = {"expected_version": version, "actor": actor, "note": form.get("note")}
    command, _, event = form.get("command", "").partition("/")
    filled_in = [name for name in (*_PATCHES, "goto", "result") if form.get(name, "").strip()]
    if command in ("resume", "force") and filled_in:
        raise InvalidInput(f"this would run the step without your {listing(filled_in)}: apply that, or clear it")
    match command:
        case "fire":
            engine.fire(id, event, _data(form, event), **signed)
            return "applied"
        case "send":
            return engine.send(id, event, _data(form, event), **signed).outcome
        case "pause":
            engine.pause(id, **signed)
        case "resume" | "force":
            engine.resume(id, force=command == "force", **signed)
        case "result":
            engine.resume(id, result=_json(form, "result", "the result"), **signed)
        case "cancel":
            engine.cancel(id, undo="no_undo" not in form, force="force_cancel" in form, **signed)
        case "repair":
            patches = {name: _json(form, name, name) for name in _PATCHES if name in filled_in}
            engine.repair(id, goto=form.get("goto"), force="force" in form, **patches, **signed)
        case _:
            raise InvalidInput(f"there is no command {command!r:.60}")
    return command


def _data(form: Mapping[str, str], event: str) -> Any:
    if f"data/{event}" in form:
        return _json(form, f"data/{event}", "the event's data")
    data = {}
    for key, text in form.items():
        if key.startswith((f"text/{event}/", f"json/{event}/")):
            kind, _, name = key.split("/", 2)
            data[name] = _json(form, key, name) if kind == "json" else text
    return data


def _json(form: Mapping[str, str], key: str, what: str) -> Any:
    text = form.get(key, "")
    return parse_json(text, what) if text.strip() else None
