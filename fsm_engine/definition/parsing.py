"""From plain data to a Definition, going on past mistakes so that all are reported at once."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from fsm_engine.definition.expressions import Path
from fsm_engine.definition.fields import explain
from fsm_engine.definition.schema import Definition, Part
from fsm_engine.definition.source import Source
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import Limits
from fsm_engine.text import closest, did_you_mean, listing
from fsm_engine.values import admit

# Lets the checks go on when a required key is missing; nothing built on these is ever returned.
_STAND_INS: dict[str, Any] = {"name": "?", "initial": "?", "states": {}}


@dataclass
class Damage:
    """What was left out to get a Definition. The checks say nothing that would follow only from that."""

    places: set[Path] = field(default_factory=set)
    words: set[str] = field(default_factory=set)

    def near(self, *path: str | int) -> bool:
        return any(place[: len(path)] == path for place in self.places)


def parse_definition(source: Source, limits: Limits) -> tuple[Definition | None, Damage]:
    """The sound part of the definition. Every mistake in its shape is reported to `source`."""
    damage = Damage()
    data = _plain(source, limits)
    if data is None:
        return None, damage
    is_first_pass = True
    while True:
        try:
            return Definition.model_validate(data), damage
        except ValidationError as error:
            details = error.errors(include_url=False)
        if is_first_pass:
            _report(source, details)
        is_first_pass = False
        # From the end, so that removing an element leaves the positions before it as they are.
        for place in dict.fromkeys(_written(data, detail["loc"]) for detail in reversed(details)):
            _leave_out(data, place, damage)


def _plain(source: Source, limits: Limits) -> dict[str, Any] | None:
    """A private copy of the data, within the limits."""
    given = source.data.model_dump() if isinstance(source.data, Definition) else source.data
    if not isinstance(given, Mapping):
        source.report((), f"a definition is a mapping with `name`, `initial` and `states`, not {given!r:.60}")
        return None
    states = given.get("states")
    if isinstance(states, Mapping) and len(states) > limits.states:
        source.report(("states",), f"{len(states):,} states are more than the limit of {limits.states:,}")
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
            known = _keys_at(parent)
            meant.add((*parent, closest(str(key), known) or ""))
            hint = did_you_mean(str(key), known) or f"; the keys here are: {listing(known)}"
            if detail["input"] is None and any(bracket in str(key) for bracket in ")]"):
                hint = "; inside { }, YAML splits at commas: quote this expression"
            source.report(detail["loc"], f"unknown key {key!r}{hint}")
    for detail in details:
        if detail["type"] == "missing" and detail["loc"] not in meant:
            source.report(detail["loc"][:-1], f"`{detail['loc'][-1]}` is required")
        elif detail["type"] not in ("missing", "extra_forbidden"):
            hint = ""
            if detail["type"] == "literal_error":
                hint = did_you_mean(str(detail["input"]), detail["ctx"]["expected"].split("'")[1::2])
            source.report(detail["loc"], explain(detail) + hint)


def _keys_at(location: list[str | int]) -> list[str]:
    model: type[BaseModel] = Definition
    levels_to_skip = 0
    for key in location:
        if levels_to_skip:
            levels_to_skip -= 1
        else:
            [(model, levels_to_skip)] = _parts_in(model.model_fields[str(key)].annotation, 0)
    return [info.alias or name for name, info in model.model_fields.items()]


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
    try:
        for key in place[:-1]:
            holder = holder[key]
        removed = holder.pop(place[-1])
    except LookupError:
        removed = None
    if place[0] in _STAND_INS:
        data.setdefault(str(place[0]), _STAND_INS[str(place[0])])
    damage.places.add(place)
    damage.words.update(_words({place[-1]: removed}))


def _words(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, list):
        for item in data:
            yield from _words(item)
    else:
        yield str(data)
