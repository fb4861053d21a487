"""The form of a task: a control for each field of an event, and the event's data from what was typed."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from fsm_engine.definition.schema import FieldSpec
from fsm_engine.errors import FsmError
from fsm_engine.web import faults
from fsm_engine.web.pages import buttons
from fsm_engine.web.readable import label

Fields = Mapping[str, FieldSpec]

_INPUT_TYPES = {
    **dict.fromkeys(("int", "float", "decimal"), "number"),
    "date": "date",
    "datetime": "datetime-local",
}
_LONGEST_LINE = 100


@dataclass(frozen=True)
class Control:
    event: str
    path: tuple[str, ...]
    """The declared fields of a dict have a control each."""
    spec: FieldSpec
    is_in_optional_group: bool = False

    @property
    def kind(self) -> str:
        """An input's type, or one of choice, ticks, lines, prose and json."""
        spec = self.spec
        if buttons.choices(spec):
            return "choice"
        if spec.items and spec.items.type not in buttons.TYPED_AS_JSON:
            return "ticks" if spec.items.enum else "lines"
        if spec.type == "str":
            is_short = spec.pattern or (spec.max_length or _LONGEST_LINE + 1) <= _LONGEST_LINE
            return "text" if is_short else "prose"
        return _INPUT_TYPES.get(spec.type, "json")

    @property
    def name(self) -> str:
        return buttons.field_name(self.event, ".".join(self.path), self._of_one_value)

    @property
    def label(self) -> str:
        return ": ".join(map(label, self.path))

    @property
    def choices(self) -> dict[str, str]:
        """What each is shown as."""
        words = {"true": "Yes", "false": "No"} if self._of_one_value.type == "bool" else {}
        return {each: words.get(each, each) for each in buttons.choices(self._of_one_value)}

    @property
    def default(self) -> str:
        """In words, if leaving it blank gives something."""
        value = self.spec.default
        if isinstance(value, bool):
            return "Yes" if value else "No"
        return "" if value is None or isinstance(value, list | dict) else str(value)

    @property
    def is_required(self) -> bool:
        return not self.spec.has_default

    @property
    def _of_one_value(self) -> FieldSpec:
        return self.spec.items if self.spec.items and self.kind in ("ticks", "lines") else self.spec

    def tick(self, position: int) -> str:
        return f"{self.name}[{position}]"

    def read(self, values: Mapping[str, Any]) -> list[Any]:
        """Its value, or none if it was left blank."""
        if self.kind == "ticks":
            items = [values[name] for name in map(self.tick, range(len(self.choices))) if name in values]
        elif self.kind == "lines":
            items = [*filter(None, map(str.strip, values.get(self.name, "").splitlines()))]
        else:
            return [values[self.name]] if self.name in values else []
        return [items] if items or self.is_required else []


def controls(
    event: str, fields: Fields, path: tuple[str, ...] = (), is_optional: bool = False
) -> Iterator[Control]:
    for name, spec in fields.items():
        if _is_a_group(spec):
            yield from controls(event, spec.fields or {}, (*path, name), is_optional or spec.has_default)
        else:
            yield Control(event, (*path, name), spec, is_optional)


def data_of(event: str, fields: Fields, form: Mapping[str, str]) -> dict[str, Any]:
    """Raises Faults. The engine checks the values."""
    return _gathered(event, fields, (), buttons.values_in(form, "fire", event))


def _gathered(event: str, fields: Fields, path: tuple[str, ...], values: Mapping[str, Any]) -> dict[str, Any]:
    data = dict[str, Any]()
    for name, spec in fields.items():
        if not _is_a_group(spec):
            if given := Control(event, (*path, name), spec).read(values):
                data[name] = given[0]
        elif not spec.has_default or any(
            any(each.read(values)) for each in controls(event, spec.fields or {}, (*path, name))
        ):
            data[name] = _gathered(event, spec.fields or {}, (*path, name), values)
    return data


def marks(refusal: FsmError, event: str, fields: Fields) -> dict[str, str]:
    """By control, what is wrong with it. There it needs no word on where it is."""
    places = {f"{event}: data.{'.'.join(each.path)}": each.name for each in controls(event, fields)}
    found = faults.by_field(refusal, places | {name: name for name in ("note", "actor", "roles")})
    place = re.compile(rf"^({'|'.join(map(re.escape, places))})(\[\d+\])?: (.)", re.MULTILINE)
    return {name: place.sub(lambda match: match[3].upper(), text) for name, text in found.items()}


def _is_a_group(spec: FieldSpec) -> bool:
    return bool(spec.fields) and not spec.enum
