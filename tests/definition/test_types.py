"""The warnings about types. Each is held against what the evaluator and the validators really do."""

import functools
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict
from uuid import UUID

import pytest
from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    PlainSerializer,
    RootModel,
    StrictInt,
    computed_field,
    field_serializer,
    model_serializer,
    model_validator,
)

from fsm_engine.definition.expressions.templates import ExpressionError, parse
from fsm_engine.definition.fields import FieldTable
from fsm_engine.definition.loading.loader import examine
from fsm_engine.definition.schema import Definition
from fsm_engine.definition.signatures import InvalidArguments, step_functions
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import DEFAULT_LIMITS
from fsm_engine.values import admit
from tests.definition.marked import assert_marked_problems, whole

DAY, MIDNIGHT = date(2030, 1, 1), datetime(2030, 1, 1, tzinfo=UTC)
FIELDS = {
    "text": ("str", ["", "5", "1", "1.5", "true", "EUR", "2030-01-01", "PT1H", "09:30", str(UUID(int=1))]),
    "whole": ("int", [0, 1, 5, -1, 1987]),
    "real": ("float", [0, 1, 5, 1.5, -1, 1987]),
    "money": ("decimal", [0, 1, 5, "1.5", -1, 1987]),
    "flag": ("bool", [True, False]),
    "day": ("date", [DAY]),
    "moment": ("datetime", [MIDNIGHT, MIDNIGHT + timedelta(hours=1)]),
    "list": ("list", [[], [5], ["5", 1, True, "true", "EUR", "EURO", None]]),
    "mapping": ("dict", [{}, {"n": 1}, {"id": "x", "total": 1}]),
    "currency": ({"type": "str", "enum": ["EUR", "USD"]}, ["EUR", "USD"]),
    "level": ({"type": "decimal", "enum": [1, "1.5"]}, [1, "1.5"]),
    "maybe": ({"type": "int", "default": None}, [None, 0, 1, 5, -1, 1987]),
    "anything": ("any", [None, 1, "5"]),
}
"""Each with enough values to equal any literal below, and to fit any hint below, that a value of it can."""
INPUT = {name: spec for name, (spec, _) in FIELDS.items()}
END = {"z": {"end": "completed"}}


def problems_of(states, steps=None, **keys):
    functions = step_functions(steps) if steps else None
    findings = examine(
        {"name": "p", "initial": next(iter(states)), "states": states | END, **keys}, functions, DEFAULT_LIMITS
    )
    assert findings.processes, findings.problems
    return findings.problems


def table_of(fields):
    return FieldTable(Definition(name="p", initial="z", states=END, input=fields).input)


@functools.cache
def values_of(name):
    spec, given = FIELDS[name]
    table = table_of({"x": spec})
    return [table.validate({"x": each}, "input", DEFAULT_LIMITS)["x"] for each in given]


def outcome(source, scope):
    try:
        return parse(source)(scope)
    except ExpressionError:
        return "error"


def passes(attempt, *arguments):
    try:
        attempt(*arguments)
    except (InvalidArguments, InvalidInput):
        return False
    return True


LITERALS = ["'5'", "5", "1.5", "-1", "true", "'true'", "null", "'EUR'", "'2030-01-01'", "2030-12-31", "[5]"]
LITERALS += ["datetime('2030-01-01')", "duration('1h')", "{'n': 1}"]


@pytest.mark.parametrize("form", ["{} == {}", "{1} != {0}", "{} > {}", "{} in [{}]", "{} in {}", "{1} in {0}"])
def test_a_comparison_is_warned_of_just_when_the_evaluator_agrees(form):
    cases = [(name, form.format(f"input.{name}", literal)) for name in FIELDS for literal in LITERALS]
    states = {"a": {"end": "completed", "require": [source for _, source in cases]}}
    findings = examine({"name": "p", "initial": "a", "input": INPUT, "states": states}, {}, DEFAULT_LIMITS)
    warned = {each.path: each.message for each in findings.problems}
    for position, (name, source) in enumerate(cases):
        message = warned.get(f"states.a.require[{position}]")
        outcomes = {outcome(source, {"input": {name: each}}) for each in values_of(name) if each is not None}
        if message:
            assert outcomes == {"error" if "fails when it runs" in message else "!=" in form}, (source, message)
        elif name not in ("anything", "list"):
            assert outcomes != {"error"}, source
            if "==" in form and "null" not in source:
                assert True in outcomes, source


class Colour(Enum):
    RED = "red"


class Level(IntEnum):
    LOW = 1


class Mood(Enum):
    UNKNOWN = "unknown"

    @classmethod
    def _missing_(cls, value):
        return cls.UNKNOWN


class Order(BaseModel):
    id: str
    total: Decimal


class Lenient(Order):
    @model_validator(mode="before")
    @classmethod
    def _of_an_id(cls, given):
        return given if isinstance(given, dict) else {"id": str(given), "total": 0}


@dataclass
class Count:
    n: int


class Tally(TypedDict):
    n: int
    note: NotRequired[str]


HINTS = [str, int, float, Decimal, bool, date, datetime, timedelta, UUID, bytes, list, dict, None, Any, StrictInt]
HINTS += [int | None, str | list[int], set[int], tuple[int, ...], Literal["EUR", "GBP"], Literal[1], Level]
HINTS += [Mood, Order, Lenient, Count, Tally, Annotated[str, BeforeValidator(str)], Annotated[int, Field(gt=0)]]


def taking(hint):
    def take(x): ...

    take.__annotations__ = {"x": hint}
    return take


def in_a_row(works):
    names = [*works, "z"]
    return {name: {**works[name], "next": after} for name, after in pairwise(names)}


@pytest.mark.parametrize("hint", HINTS, ids=str)
def test_an_argument_is_warned_of_just_when_the_hint_refuses_every_value(hint):
    steps = {"take": taking(hint)}
    states = in_a_row({name: {"run": "take", "args": {"x": f"=input.{name}"}} for name in FIELDS})
    warned = {each.path.split(".")[1] for each in problems_of(states, steps, input=INPUT)}
    convert = step_functions(steps)["take"].convert
    for name in FIELDS.keys() - {"anything"}:
        fits = any(passes(convert, "x", each) for each in values_of(name) if each is not None)
        assert (name in warned) == (not fits), name
    assert "anything" not in warned


@pytest.mark.parametrize("theirs", FIELDS)
def test_a_calls_input_is_warned_of_just_when_the_field_refuses_every_value(theirs):
    # It calls itself, so every other field needs a value too.
    given = {name: f"=input.{name}" for name in FIELDS}
    calls = {name: {"call": "p", "input": given | {theirs: f"=input.{name}"}} for name in FIELDS}
    states = {"wait": {"on": {"go": "text"}}} | in_a_row(calls)
    warned = {each.path.split(".")[1] for each in problems_of(states, input=INPUT)}
    validate = table_of({"x": INPUT[theirs]}).validate
    for name in FIELDS.keys() - {"anything"}:
        values = [each for each in values_of(name) if each is not None]
        fits = any(passes(validate, {"x": each}, "input", DEFAULT_LIMITS) for each in values)
        # A field's kind is held against its type, and only a known value against its `enum`.
        is_judged = theirs not in ("currency", "level") or name in ("currency", "level")
        assert (name in warned) == (not fits) or not (is_judged or name in warned), name


class Point(NamedTuple):
    n: int


class Aliased(BaseModel):
    n: int = Field(alias="N")

    @computed_field
    @property
    def twice(self) -> int:
        return 2 * self.n


class ByAlias(BaseModel, serialize_by_alias=True):
    n: int = Field(alias="N")


class Open(BaseModel, extra="allow"):
    n: int


class Rewritten(BaseModel):
    n: int
    total: Annotated[int, PlainSerializer(str)]

    @field_serializer("n")
    def _as_text(self, n):
        return str(n)


class Renamed(BaseModel):
    n: int = Field(validation_alias="N")

    @model_serializer
    def _renamed(self):
        return {"N": self.n}


@dataclass
class Base:
    n: int


@dataclass
class Derived(Base):
    total: int = 1


@dataclass
class Tree:
    n: int
    children: "list[Tree]" = field(default_factory=list)


RESULTS = [
    (Order, Order(id="x", total=1), ["id", "total"]),
    (Count | None, Count(1), ["n"]),
    (Tally, {"n": 1, "note": "x"}, ["n", "note"]),
    (Count | Tally, {"n": 1, "note": "x"}, ["n", "note"]),
    (Tree, Tree(1), ["n"]),
    (Point, Point(1), []),
    (Aliased, Aliased(N=1), ["n", "twice"]),
    (Base, Derived(1), ["n", "total"]),
    (ByAlias, ByAlias(N=1), ["N"]),
    (RootModel[list[int]], RootModel[list[int]]([1]), []),
    (Rewritten, Rewritten(n=1, total=1), ["n", "total"]),
    (None, None, []),
    (int, 1, []),
    (str, "x", []),
    (UUID, UUID(int=1), []),
    (Colour, Colour.RED, []),
    (date, DAY, ["year"]),
    (list[Count], [Count(1)], []),
    (BaseModel, Open(n=1), None),
    (Open, Open(n=1, note="x"), None),
    (Renamed, Renamed(N=1), None),
    (dict[str, int], {"n": 1}, None),
    (Path, Path("x"), None),
    ("Unknown", {"n": 1}, None),
]
"""A return type, a value of it, and the fields that it may have, or None if it may have any."""
KEYS = ["id", "total", "n", "N", "note", "twice", "root", "year"]


def returning(hint):
    def give(): ...

    give.__annotations__ = {"return": hint}
    return give


@pytest.mark.parametrize(("hint", "value", "fields"), RESULTS, ids=[str(hint) for hint, *_ in RESULTS])
def test_a_read_of_a_result_is_held_against_what_is_stored(hint, value, fields):
    reads = [f"steps.a.{key}" for key in KEYS]
    sources = [*reads, *(f"{read} > {literal}" for read in ("steps.a", *reads) for literal in ("0", "''"))]
    states = {"a": {"run": "give", "next": "b", "on": {"go": "z"}}, "b": {"end": "completed", "require": sources}}
    warned = {each.path for each in problems_of(states, {"give": returning(hint)})}
    scope = {"steps": {"a": admit(value, "the result")}}
    found = [source for position, source in enumerate(sources) if f"states.b.require[{position}]" in warned]
    assert [source for source in found if outcome(source, scope) != "error"] == []
    assert [key for key in KEYS if f"steps.a.{key}" not in found] == [
        key for key in KEYS if fields is None or key in fields
    ]


def quote() -> Order: ...
def count() -> Count: ...
def find() -> Tally | None: ...
def orders() -> list[Order]: ...
async def colour() -> Colour: ...
def mail(to: str = "", copies: int = 1) -> None: ...
def ship(order: Order, tags: list[str] | None = None): ...
def recall(to: date): ...


@functools.wraps(quote)
def decorated():
    return {"wrapped": quote()}


STEPS = {each.__name__: each for each in (quote, count, find, orders, colour, mail, ship, recall)}
STEPS |= {"decorated": decorated, "made": Count, "partial": functools.partial(quote)}
DECLARED = """---
input:
  amount: decimal
  zip: str
  rush: bool
  due: date
  currency: {type: str, enum: [EUR, USD]}
  note: {type: str, default: null}
  buyer: {type: dict, fields: {id: int, name: str}}
  lines: {type: list, items: {type: dict, fields: {sku: str, n: int}}}
  codes: {type: list, items: int}
"""
CASES = {
    "literals": """
        a:
          next:
            - {to: z, when: input.amount > "5"}  # warning: > '5'` fails when it runs; write 5 instead
            - {to: z, when: 0 < input.amount < '9.5'}  # warning: write 9.5 instead of '9.5'
            - {to: z, when: input.zip == 10115}  # warning: `input.zip` is text, so
            - {to: z, when: input.zip > 10115}  # warning: write `decimal(input.zip)`, or declare it as a number
            - {to: z, when: input.rush == 'yes'}  # warning: so it is never 'yes'; write true instead of 'yes'
            - {to: z, when: input.due > '2030-12-31'}  # warning: write datetime('2030-12-31') instead of
            - {to: z, when: input.due > 2030-12-31}  # warning: write datetime('2030-12-31') instead of
            - {to: z, when: input.due.year == '2030'}  # warning: write 2030 instead of '2030'
            - {to: z, when: input.buyer.id != '7'}  # warning: `input.buyer.id` is a whole number
            - {to: z, when: "input.lines[0].n > '1'"}  # warning: `input.lines[0].n` is a whole number
            - {to: z, when: input.lines > 3}  # warning: write `len(input.lines)`
            - {to: z, when: input.zip == null}  # warning: declare it with `default: null`
            - {to: z, when: input.zip.code}  # warning: `input.zip` is text, which has no field 'code'
            - {to: z, when: input.lines.sku}  # warning: pick an element first
            - {to: z, when: input.note == null or input.due >= now or str(input.amount) == '5'}
            - {to: z, when: "any(input.amount == 'x' for input in input.lines)"}
            - z
    """,
    "enums and lists": """
        a:
          next:
            - when: input.currency == 'EURO'  # warning: is one of 'EUR', 'USD', so it is never 'EURO'
              to: z
            - when: input.currency not in ['USD', 'eur', null]  # warning: never 'eur'; did you mean 'EUR'?
              to: z
            - when: input.buyer.id in (1, '2')  # warning: so it is never '2'; write 2 instead of '2'
              to: z
            - when: input.zip == ['1', '2']  # warning: write `in`
              to: z
            - when: ('7' in input.codes)  # warning: each element of `input.codes` is a whole number
              to: z
            - when: input.currency in ['EUR', 'USD'] and 7 in input.codes and 'x' in input.zip
              to: z
            - z
    """,
    "events": """
        a:
          on:
            paid: {when: event.data.sum >= '5', to: z}  # warning: `event.data.sum` is a number
            noted: {when: event.data.sum >= '5', to: z}
        ---
        events: {paid: {sum: float}, voted: {for: {type: any, enum: [1, all]}}}
        on:
          voted: {when: "event.data['for'] == 2", to: z}  # warning: is one of 1, 'all', so it is never 2
    """,
    "arguments": """
        a: {run: mail, args: {to: =input.amount}, next: b}  # warning: text; write `=str(input.amount)`
        b: {run: mail, args: {to: =input.note, copies: =input.zip}, next: c}
        c: {run: mail, args: {copies: =input.currency}, next: d}  # warning: 'USD', but the parameter copies
        d: {run: mail, args: {to: =input.currency}, undo: recall, next: e}  # warning: of 'recall' takes a date
        e: {run: ship, args: {order: =input.buyer}, next: f}  # warning: has no field 'total', but the
        f:
          run: ship
          args:
            order:
              id: =input.buyer.id  # warning: the parameter order.id of 'ship' takes text
              total: lots  # warning: this is 'lots', but the parameter order.total of 'ship' takes a number
            tags: =input.codes  # warning: `input.codes[0]` is a whole number, but the parameter tags[0]
          next: g
        g: {run: mail, external: true, args: {to: =input.amount}, next: z}
    """,
    "results": """
        a: {run: quote, next: b}
        b: {run: mail, args: {to: =steps.a.total}, next: c}  # warning: 'quote', `steps.a.total` is a number
        c: {run: count, lookup: find, next: d}
        d: {run: colour, next: e}
        e: {run: decorated, next: f}
        f: {run: made, args: {n: 1}, next: g}
        g: {run: partial, next: h}
        h: {run: quote, external: true, next: i}
        i:
          next:
            - {to: z, when: steps.a.totl > 5}  # warning: `steps.a` has no field 'totl'; did you mean 'total'?
            - {to: z, when: steps.a.total > '5'}  # warning: write 5 instead of '5'
            - {to: z, when: steps.b.sent}  # warning: `steps.b` is null, which has no field 'sent'; return a value
            - {to: z, when: steps.b}  # warning: by the return type of 'mail', `steps.b` is always null
            - {to: z, when: steps.c.zzz}  # warning: 'count' and 'find', `steps.c` has no field 'zzz'
            - {to: z, when: steps.d == 'RED'}  # warning: did you mean 'red'?
            - {to: z, when: steps.g.zzz}  # warning: its fields are: id, total
            - {to: z, when: steps.a != null and steps.c.note and steps.e.wrapped and steps.f.n and steps.h.zzz}
            - z
    """,
    "branches": """
        a:
          for_each: =input.lines
          do: {run: mail, args: {to: =item.n, copies: =index}}  # warning: `item.n` is a whole number
          next: b
        b: {run: orders, next: c}
        c:
          for_each: =steps.b
          do:
            parallel:
              price: {run: quote, when: item.totl > 5}  # warning: 'orders', `item` has no field 'totl'
              own:
                initial: b
                states:
                  b: {run: count, next: y}
                  y: {end: completed, output: "=[steps.b.n, input.amount < '1']"}  # warning: write 1 instead
          next: d
        d: {for_each: =input.buyer, do: {run: count}, next: e}  # warning: `input.buyer` is a mapping: entering
        e:
          next:
            - {to: z, when: "steps.c[0].price.cost"}  # warning: of 'quote', `steps.c[0].price` has no field 'cost'
            - {to: z, when: "steps.c[0].own.cost or steps.c == null"}
            - {to: z, when: steps.c.price}  # warning: `steps.c` is a list, which has no field 'price'
            - z
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_each_warning_names_its_place_and_what_to_write(examine_text, case):
    text = whole(CASES[case]) + DECLARED.removeprefix("---\n")
    assert_marked_problems(examine_text(text, STEPS), text)


def test_a_calls_input(examine_text, tmp_path):
    fields = "{id: str, n: {type: int, ge: 1}, buyer: {type: dict, fields: {id: int}}, odd: {type: str, gt: 1}}"
    (tmp_path / "bill.yaml").write_text(
        f"name: bill\ninput: {fields}\ninitial: z\nstates: {{z: {{end: completed}}}}"
    )
    text = whole(
        """
        a:
          call: bill
          input:
            id: =input.amount  # warning: the input.id of 'bill' takes text; write `=str(input.amount)`
            n: 0  # warning: this is 0, but the input.n of 'bill' takes a whole number from 1
            buyer: =input.buyer  # warning: has the field 'name', but the input.buyer of 'bill' does not take it
            odd: x
          next: b
        b: {call: bill, input: =input, next: z}  # warning: no field 'id', but the input of 'bill' needs it
        """
    )
    text += DECLARED.removeprefix("---\n")
    assert_marked_problems(examine_text(text), text)


def test_no_validator_of_the_users_is_called():
    seen = []
    hint = Annotated[int, BeforeValidator(seen.append)] | Lenient
    states = in_a_row({"a": {"run": "take", "args": {"x": "=input.day"}}})
    assert (problems_of(states, {"take": taking(hint)}, input=INPUT), seen) == ([], [])
