"""From plain data to a Definition, going on past mistakes so that all are reported at once."""

from collections.abc import Iterator, Mapping
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.fields import explain
from fsm_engine.definition.loading.damage import Damage
from fsm_engine.definition.loading.extent import is_within_limits
from fsm_engine.definition.loading.source import Source
from fsm_engine.definition.schema import Branch, Definition, Part, State
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import Limits
from fsm_engine.support.text import brief, listing, misspelt
from fsm_engine.values import admit

# Lets the checks go on when a required key is missing; nothing built on these is ever returned.
_STAND_INS: dict[str, Any] = {"name": "?", "initial": "?", "states": {}}
# A bad element of a list is replaced, not removed, so that those after it keep their lines.
_LISTS_OF_TEXT = ("keep", "require", "from", "never_on", "also_on")
_STAND_IN_TEXT = "null"
_TYPES_BY_OTHER_NAMES = {
    "string": "str",
    "text": "str",
    "integer": "int",
    "number": "decimal",
    "array": "list",
    "object": "dict",
    "timestamp": "datetime",
}


def parse_definition(source: Source, limits: Limits) -> tuple[Definition | None, Damage]:
    """The sound part of the definition. Every mistake in its shape is reported to `source`."""
    damage = Damage()
    data = _plain(source, limits)
    if data is None:
        return None, damage
    # Editors write it, and it is no part of the table.
    data.pop("$schema", None)
    for place, left_out in source.duplicates.items():
        damage.add(place, left_out)
    is_first_pass = True
    while True:
        try:
            return Definition.model_validate(data, by_name=False), damage
        except ValidationError as error:
            details = error.errors(include_url=False)
        if is_first_pass:
            _report(source, details)
        is_first_pass = False
        # The deepest first, and in a list the last, while the way to them is still there.
        places = {_written(data, detail["loc"]) for detail in details}
        for place in sorted(places, key=lambda each: (len(each), isinstance(each[-1], int) and each[-1]))[::-1]:
            _leave_out(data, place, damage)


def _plain(source: Source, limits: Limits) -> dict[str, Any] | None:
    """A private copy of the data, within the limits."""
    if not is_within_limits(source, limits):
        return None
    given = source.data.model_dump() if isinstance(source.data, Definition) else source.data
    if not isinstance(given, Mapping):
        source.report((), f"a definition is a mapping with `name`, `initial` and `states`, not {brief(given)}")
        return None
    if source.lines:
        return dict(given)
    try:
        size_limit = limits.model_copy(update={"value_bytes": limits.definition_bytes})
        return dict(admit(given, "the definition", size_limit))
    except InvalidInput as error:
        source.report((), str(error))
        return None


def _report(source: Source, details: list[ErrorDetails]) -> None:
    meant: set[Path] = set()
    for detail in details:
        if detail["type"] == "extra_forbidden":
            *parent, key = detail["loc"]
            model = _model_at(parent)
            known = [info.alias or name for name, info in model.model_fields.items()]
            home = _home_of(str(key)) if model is Branch else None
            match = None if home else misspelt(str(key), known)
            meant.add((*parent, match or ""))
            hint = f"; did you mean {match!r}?" if match else f"; the keys here are: {listing(known)}"
            if detail["input"] is None and any(bracket in str(key) for bracket in ")]"):
                hint = "; inside { }, YAML splits at commas: quote this expression"
            source.report(detail["loc"], f"unknown key {key!r}{home or hint}")
    for detail in details:
        if detail["type"] == "missing" and detail["loc"] not in meant:
            source.report(detail["loc"][:-1], f"`{detail['loc'][-1]}` is required")
        elif detail["type"] not in ("missing", "extra_forbidden"):
            choices = detail["ctx"]["expected"].split("'")[1::2] if detail["type"] == "literal_error" else []
            match = _choice_meant(str(detail["input"]), choices) if choices else None
            hint = f"; did you mean {match!r}?" if match else _indented_too_far(detail)
            source.report(detail["loc"], explain(detail) + hint)


def _choice_meant(word: str, choices: list[str]) -> str | None:
    usual = _TYPES_BY_OTHER_NAMES.get(word.casefold())
    return usual if usual in choices else misspelt(word, choices)


def _indented_too_far(detail: ErrorDetails) -> str:
    """Under `parallel`, a key of the state reads as the name of a branch."""
    *way, key = detail["loc"] or ("",)
    if detail["type"] == "model_type" and way[-1:] == ["parallel"] and key in State.model_fields:
        return f"; here `{key}` names a branch: move it out, to the same level as `parallel`"
    return ""


def _home_of(key: str) -> str | None:
    """Where a key that was written on a branch belongs."""
    if key in State.model_fields:
        return "; it belongs to a state: the one that has this branch, or one in the branch's `states`"
    return "; it belongs to the top level" if key in Definition.model_fields else None


def _model_at(location: list[str | int]) -> type[BaseModel]:
    model: type[BaseModel] = Definition
    levels_to_skip = 0
    for key in location:
        if levels_to_skip:
            levels_to_skip -= 1
        else:
            [(model, levels_to_skip)] = _parts_in(model.model_fields[str(key)].annotation, 0)
    return model


def _parts_in(annotation: Any, levels: int) -> Iterator[tuple[type[Part], int]]:
    """The model inside an annotation, and how many lists and mappings surround it."""
    if isinstance(annotation, type) and issubclass(annotation, Part):
        yield annotation, levels
    is_container = getattr(annotation, "__origin__", None) in (list, dict) and not hasattr(
        annotation, "__metadata__"
    )
    for inner in get_args(annotation):
        yield from _parts_in(inner, levels + is_container)


def _written(data: Any, location: Path) -> Path:
    """The part of a model's location that exists in the data, which may use shorthands."""
    place: Path = ()
    for key in location:
        is_there = key in data if isinstance(data, dict) else isinstance(data, list) and isinstance(key, int)
        if is_there:
            data, place = data[key], (*place, key)
        elif key != 0:
            break
    return place or location[:1]


def _leave_out(data: dict[str, Any], place: Path, damage: Damage) -> None:
    holder: Any = data
    *way, last = place
    for key in way:
        holder = holder[key]
    if isinstance(holder, list):
        left_out = holder[int(last)]
        holder[int(last)] = _STAND_IN_TEXT if way[-1] in _LISTS_OF_TEXT else {}
        if holder[int(last)] == left_out:
            del holder[int(last)]
        left_out = [left_out, _STAND_IN_TEXT]
    else:
        left_out = holder.pop(last, None)
    if not way and last in _STAND_INS:
        data[str(last)] = _STAND_INS[str(last)]
    damage.add(place, left_out)
