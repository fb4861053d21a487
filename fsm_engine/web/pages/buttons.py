"""The buttons on an instance's page: which there are, and what they do."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fsm_engine import admin
from fsm_engine.admin.instances import Sighting
from fsm_engine.definition.schema import FieldSpec
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput
from fsm_engine.models import Action, NextActions, OpenTask, Wait
from fsm_engine.narration import phrases
from fsm_engine.support.json_text import parse_json
from fsm_engine.web import actors
from fsm_engine.web.callers import Caller
from fsm_engine.web.faults import Faults
from fsm_engine.web.receipts import Receipt

TYPED_AS_JSON = ("list", "dict", "any")
_PATCHES = ("input", "vars", "item", "results")
_USED_BY = {**dict.fromkeys((*_PATCHES, "goto"), "repair"), "result": "result"}
CONSENTS = ("force", "force_cancel")
"""The ticks that must be given anew once the instance has changed."""


@dataclass(frozen=True)
class Offered:
    """An instance's next actions, by the button that each gets."""

    pause: Action | None
    resume: Action | None
    retry_now: Action | None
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

    @property
    def commands(self) -> set[str]:
        """As the buttons send them."""
        names = "pause", "resume", "retry_now", "force", "result", "cancel", "repair"
        plain = {name for name in names if getattr(self, name)}
        return plain | {f"fire/{event}" for event in self.fire} | {f"send/{event}" for event in self.send}


def right_for(command: str) -> str:
    return "signal" if command in ("fire", "send") else "operate"


def is_for(task: OpenTask, caller: Caller) -> bool:
    """By its roles. Where nobody signs in, any may be typed."""
    return not (caller.name and task.roles and caller.roles.isdisjoint(task.roles))


def offered(found: NextActions, caller: Caller) -> Offered | None:
    actions = [
        action
        for action in found.actions
        if caller.may(right_for(action.command)) and (action.task is None or is_for(action.task, caller))
    ]

    def of(command: str) -> list[Action]:
        return [action for action in actions if action.command == command]

    if not found.actions:
        return None
    fire = {action.event: action for action in of("fire") if action.event}
    return Offered(
        pause=next(iter(of("pause")), None),
        resume=next((action for action in of("resume") if not (action.options or action.needs)), None),
        retry_now=next(iter(of("retry_now")), None),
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
    return f"{'json' if field.type in TYPED_AS_JSON else 'text'}/{event}/{name}"


def choices(field: FieldSpec) -> list[str]:
    """As they would be typed. Empty if anything may be."""
    values = field.enum or ([True, False] if field.type == "bool" else [])
    is_json = field.type in TYPED_AS_JSON
    return [
        str(each) if not (is_json or isinstance(each, bool)) else phrases.value(each, 10_000)
        for each in values
        if each is not None
    ]


def press(engine: Engine, receipt: Receipt, form: Mapping[str, str], seen: Sighting, caller: Caller) -> None:
    """Give the command, and note on the receipt what it has done."""
    id, command, event = str(receipt.instance_id), receipt.command, str(receipt.event)
    actor, roles = actors.of_form(caller, form), actors.roles_of_form(caller, form)
    signed: dict[str, Any] = {"expected_version": seen, "actor": actor, "note": form.get("note")}
    values = values_in(form, command, event)
    match command:
        case "fire":
            instance, receipt.fate, *_ = admin.commands.fire(
                engine, id, event, _data(values, event), roles=roles, **signed
            )
        case "send":
            sent = engine.send(id, event, _data(values, event), **signed)
            instance, receipt.fate = sent.instance, sent.outcome
        case "pause":
            instance = engine.pause(id, **signed)
        case "resume" | "force":
            instance = engine.resume(id, force=command == "force", **signed)
        case "retry_now":
            instance = engine.retry_now(id, **signed)
        case "result":
            instance = engine.resume(id, result=values.get("result"), **signed)
        case "cancel":
            undo, force = "no_undo" not in form, "force_cancel" in form
            instance, is_in_doubt = admin.commands.cancel(engine, id, undo=undo, force=force, **signed)
            receipt.fate = "cancel in doubt" if is_in_doubt else None
        case "repair":
            instance = engine.repair(id, force="force" in form, **values, **signed)
        case _:
            raise InvalidInput(f"there is no command {command!r:.60}")
    receipt.state = instance.state


def places(form: Mapping[str, str], fields: Iterable[str]) -> dict[str, str]:
    """The field for each place that the engine may name. `fields` are those of the events."""
    event = form.get("command", "").partition("/")[2]
    own = {f"{event}: data.{each.split('/', 2)[2]}": each for each in fields if each.split("/")[1] == event}
    whole = dict.fromkeys([f"{event}: data", "data"], f"data/{event}")
    result = {"result": next((each for each in form if each.startswith("result/")), "result")}
    return {name: name for name in (*_USED_BY, "note", "actor", "roles")} | whole | own | result


def values_in(form: Mapping[str, str], command: str, event: str) -> dict[str, Any]:
    """Those that the command takes, by field. Nothing that was typed for another command is dropped unseen."""
    values, faults = dict[str, Any](), dict[str, str]()
    for field, text in form.items():
        kind, its_event, name = (*field.split("/", 2), "", "")[:3]
        is_data = kind in ("data", "text", "json")
        if not (text.strip() and (is_data or kind in _USED_BY)):
            continue
        if (its_event != event) if is_data else (_USED_BY[kind] != command):
            what = f"the event {its_event}" if is_data else "a result" if kind == "result" else "a repair"
            faults[field] = f"This was typed for {what}, which that button ignores. Send it first, or clear it."
            continue
        try:
            values[kind if kind in _USED_BY else field] = (
                text if kind in ("text", "goto") else parse_json(text, name or kind)
            )
        except InvalidInput as error:
            faults[field] = str(error)
    if faults:
        raise Faults(faults)
    return values


def _data(values: Mapping[str, Any], event: str) -> Any:
    if f"data/{event}" in values:
        return values[f"data/{event}"]
    return {field.split("/", 2)[2]: value for field, value in values.items() if field.count("/") > 1}
