"""What a value may be, as far as a declaration tells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from types import NoneType

from fsm_engine.definition.fields import KIND_OF_TYPE, choices_of, is_nullable
from fsm_engine.definition.schema import FieldSpec
from fsm_engine.support.text import brief, listing
from fsm_engine.values import Value
from fsm_engine.values.kinds import KINDS

NUMBERS = frozenset({int, float, Decimal})
_TIMES = date(2030, 1, 1), datetime(2030, 1, 1, tzinfo=UTC), timedelta(seconds=1)
_SAMPLES: list[Value] = [None, True, "1", 1, 1.0, Decimal(1), [], {}, *_TIMES]
SAMPLES = {type(each): each for each in _SAMPLES}
"""One value of each kind, to ask the evaluator and the validators what they do with that kind."""


@dataclass(frozen=True)
class Form:
    """Values of one kind."""

    kind: type
    choices: Sequence[Value] | None = None
    """All of them, if they can be listed."""
    fields: Mapping[str, "Shape"] = field(default_factory=dict)
    is_closed: bool = False
    """A mapping that has no other fields."""
    element: "Shape" = None
    """Each element of a list, or each value of a mapping that `fields` does not name."""

    @property
    def samples(self) -> Sequence[Value]:
        return self.choices or [SAMPLES[self.kind]]


Shape = tuple[Form, ...] | None
"""A value has one of these forms. None if it may be anything."""

NULL = Form(NoneType)


def one_of(choices: Iterable[Value]) -> tuple[Form, ...]:
    by_kind: dict[type, list[Value]] = {}
    for choice in choices:
        by_kind.setdefault(type(choice), []).append(choice)
    return tuple(NULL if kind is NoneType else Form(kind, values) for kind, values in by_kind.items())


def lists_every_member(kind: type[Enum]) -> bool:
    """False of a Flag, and of any other that has a `_missing_` of its own."""
    return all("_missing_" not in vars(base) for base in kind.__mro__ if base is not Enum)


def either(shapes: Iterable[Shape]) -> Shape:
    # Subclasses share the forms of the fields that they inherit.
    forms: dict[int, Form] = {}
    for shape in shapes:
        if shape is None:
            return None
        forms |= {id(form): form for form in shape}
    return tuple(forms.values()) or None


def unless_null(shape: tuple[Form, ...]) -> tuple[Form, ...]:
    """A guard may have ruled out null, so a value is judged by what it is otherwise."""
    return tuple(form for form in shape if form.kind is not NoneType) or shape


def of_field(spec: FieldSpec) -> Shape:
    """Of a sound one."""
    if spec.enum is not None:
        shape = one_of(choices_of(spec))
    elif spec.type == "any":
        return None
    else:
        fields = {name: of_field(each) for name, each in (spec.fields or {}).items()}
        element = of_field(spec.items) if spec.items else None
        shape = (Form(KIND_OF_TYPE[spec.type], None, fields, spec.fields is not None, element),)
    return (*shape, NULL) if is_nullable(spec) else shape


def described(shape: tuple[Form, ...]) -> str:
    """Such as `a number or text`."""
    kinds = [form.kind for form in unless_null(shape)]
    if set(kinds) == {int}:
        return "a whole number"
    return " or ".join(
        dict.fromkeys(KINDS[date if kind is datetime and date in kinds else kind] for kind in kinds)
    )


def choices_in(shape: tuple[Form, ...]) -> list[Value]:
    """Empty unless they are all that it may be, null aside."""
    forms = unless_null(shape)
    return [each for form in forms for each in form.samples] if all(form.choices for form in forms) else []


def described_in_full(shape: tuple[Form, ...]) -> str:
    match [spelt(each) for each in choices_in(shape)]:
        case []:
            return described(shape)
        case [only]:
            return only
        case several:
            return f"one of {listing(several)}"


def spelt(value: Value) -> str:
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return brief(value) if isinstance(value, str | list | dict) else f"{value!s:.60}"
