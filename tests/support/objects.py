"""Models and dataclasses that are hard to store, and some that cannot be."""

import dataclasses
import enum
import functools
import re
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar
from uuid import UUID, uuid4
from zoneinfo import ZoneInfo

import pydantic
from pydantic import (
    AfterValidator,
    AliasChoices,
    AliasPath,
    BaseModel,
    ConfigDict,
    Field,
    InstanceOf,
    Json,
    PlainSerializer,
    PrivateAttr,
    RootModel,
    Secret,
    SecretBytes,
    SecretStr,
    computed_field,
    create_model,
    model_serializer,
    model_validator,
)
from pydantic.alias_generators import to_camel
from sqlalchemy.orm import registry
from sqlmodel import Field as Column
from sqlmodel import SQLModel
from typing_extensions import TypedDict

T = TypeVar("T")
ID = UUID(int=7)


def model(name="Model", /, config=None, **fields):
    return create_model(name, __config__=ConfigDict(**config or {}), **fields)


def holding(hint, value, **config):
    """A model whose one field is `x`."""
    return model(config=config, x=hint)(x=value)


class Options(BaseModel):
    dry_run: bool = Field(False, alias="dryRun")


class Quote(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")
    discount_cents: int = 0

    @computed_field
    def is_free(self) -> bool:
        return self.discount_cents >= 500


class OpenQuote(Quote):
    model_config = ConfigDict(extra="allow")


class WithInit(Options):
    def __init__(self, **fields):
        super().__init__(**fields)


class Wrapped(Options):
    @model_validator(mode="wrap")
    @classmethod
    def _reads_the_alias(cls, given, validate):
        assert isinstance(given, cls) or "dryRun" in given
        return validate(given)


class Paths(BaseModel):
    first: str = Field("", validation_alias=AliasPath("names", 0))
    last: str = Field("", validation_alias=AliasPath("names", -1))
    city: str = Field("", validation_alias=AliasChoices(AliasPath("address", "city"), "town"))


class Contested(BaseModel):
    id: str = Field("", alias="uuid")
    legacy_id: str = Field("", alias="id")


class TwoWays(BaseModel):
    model_config = ConfigDict(serialize_by_alias=True)
    count: int = Field(0, validation_alias="in", serialization_alias="out")


class Cat(BaseModel):
    kind: Literal["cat"] = Field("cat", alias="Kind")
    age: int = Field(0, alias="catYears")


class Dog(BaseModel):
    kind: Literal["dog"] = Field("dog", alias="Kind")
    age: int = Field(0, alias="dogYears")


class Tree(BaseModel):
    sub_trees: "list[Tree | Options | Bush]" = Field([], alias="subTrees")


class Bush(BaseModel):
    sub_trees: "list[Tree | Bush]" = Field(alias="twigs")
    thorns: int


class Chain(BaseModel):
    links: "list[Chain]" = []


class Colour(enum.Enum):
    RED = 1


class Corner(enum.Enum):
    TOP = (0, 1)


class Pair(NamedTuple):
    options: Options
    id: UUID


class Row(TypedDict):
    row_id: Annotated[UUID, Field(alias="rowId")]


@pydantic.dataclasses.dataclass(config=ConfigDict(alias_generator=to_camel, extra="forbid"))
class Line:
    unit_price: Decimal = Decimal(0)


@dataclasses.dataclass(frozen=True)
class Ticket:
    title: str
    id: UUID = dataclasses.field(init=False, default_factory=uuid4)
    code: UUID = dataclasses.field(init=False)

    def __post_init__(self):
        object.__setattr__(self, "code", uuid4())


@dataclasses.dataclass
class Stamped:
    id: UUID = dataclasses.field(init=False, default_factory=uuid4)


@dataclasses.dataclass
class Page(Generic[T]):
    items: list[T]


@dataclasses.dataclass
class Salted:
    salt: dataclasses.InitVar[str]


class Frozen(BaseModel, frozen=True):
    the_id: int = Field(alias="theId")


class Private(BaseModel):
    _seen: int = 0
    _lock: Any = PrivateAttr(default_factory=threading.Lock)


class MoreOptions(Options):
    force: bool = False


class Status(enum.Enum):
    NEW = "new"
    PAID = "paid"


class Order(BaseModel):
    status: Status = Status.NEW
    total: Decimal = Decimal(0)
    items: list[Options] = []
    note: str = None


class Account(BaseModel):
    name: str
    pin: int

    @model_serializer
    def _without_the_pin(self):
        return {"name": self.name}


class Doubling(BaseModel):
    n: int

    @model_validator(mode="after")
    def _double(self):
        self.n *= 2
        return self


class Tables(SQLModel, registry=registry()):
    """Apart from the tables of other tests."""


class Payment(Tables, table=True):
    id: UUID = Column(default_factory=uuid4, primary_key=True)
    status: Status = Status.NEW
    due: date
    amount: Decimal = Column(max_digits=8, decimal_places=2)


def plain(hint, value):
    """A dataclass whose one field is `x`."""
    return _dataclass_of(hint)(value)


@functools.cache
def _dataclass_of(hint):
    return dataclasses.make_dataclass("Plain", [("x", hint)])


def assigned(record, **fields):
    return record.model_copy(update=fields)


def _seen_twice():
    private = Private()
    private._seen = 2
    return private


def _written(kind, write):
    return Annotated[kind, PlainSerializer(write)]


ON = Options(dryRun=True)
STRICT = {"strict": True}
PAYMENT = Payment(status=Status.PAID, due=date(2030, 1, 2), amount=Decimal("19.90"))
_BY_VALUE = model(config={"use_enum_values": True}, x=(Status, Status.NEW))
_BY_VALUE_INSIDE = model(config={"use_enum_values": True}, x=_dataclass_of(Status))
_STRIPPED = model(config={"str_strip_whitespace": True}, x=(str, " a"))
_ROWS = model(x=Sequence[int])
_OR_EMPTY = model(x=(Annotated[list[int], pydantic.BeforeValidator(lambda given: given or [])], None))
_HUNDREDS = model(x=(Annotated[Decimal, AfterValidator(lambda n: n * 100)], 5))

# Each comes back equal under its own class, or under the hint beside it.
CARRIED = {
    "alias": ON,
    "alias generator, computed field, extras forbidden": Quote(discountCents=500),
    "computed field, extras allowed": OpenQuote(discountCents=500, more=1),
    "its own __init__": WithInit(dryRun=True),
    "a validator that reads the alias": Wrapped(dryRun=True),
    "alias paths": Paths(names=["a", "b", "c"], address={"city": "Bonn"}),
    "an alias that is another field's name": Contested(uuid="new", id="old"),
    "one alias in and another out": TwoWays(**{"in": 3}),
    "aliases turned off": model(config={"validate_by_alias": False}, x=(int, Field(0, alias="y")))(x=1),
    "in a sequence": ([ON], Sequence[Options]),
    "in a deque": (deque([ON]), deque[Options]),
    "in tuples": ((1, (ON, ON)), tuple[int, tuple[Options, ...]]),
    "in a named tuple": Pair(ON, ID),
    "in mappings": (OrderedDict(a=defaultdict(list, b=[ON])), OrderedDict[str, defaultdict[str, list[Options]]]),
    "in a root model": RootModel[list[Options]]([ON]),
    "in a union": ([Dog(dogYears=3), Cat(catYears=4), None], list[Cat | Dog | None]),
    "in a tagged union": (Dog(dogYears=3), Annotated[Cat | Dog, Field(discriminator="kind")]),
    "in a set": ({Frozen(theId=1), Frozen(theId=2)}, set[Frozen]),
    "in itself": Tree(subTrees=[Bush(twigs=[Tree(subTrees=[ON])], thorns=1)]),
    "pydantic dataclass": Line(unitPrice=Decimal("19.90")),
    "typed dict": ({"row_id": ID}, Row),
    "init=False": Ticket("a"),
    "init=False, written by a model's aliases": holding(
        Stamped, Stamped(), alias_generator=str.upper, serialize_by_alias=True, validate_by_name=True
    ),
    "generic dataclass": (Page([ON]), Page[Options]),
    "json": model(a=Json[dict[str, int]], b=Json[str], c=Json[Options])(a='{"n": 1}', b='"s"', c='{"dryRun": 1}'),
    "strict": model(config=STRICT, a=tuple[int, ...], b=Colour, c=UUID, d=set[bytes], e=dict[int, Line])(
        a=(1,), b=Colour.RED, c=ID, d={b"x", b"y"}, e={1: Line()}
    ),
    "a serializer that loses nothing": holding(_written(Decimal, float), Decimal("19.5")),
    "a default of None that its hint refuses": ([Order()], list[Order]),
    "the same in a dataclass": dataclasses.make_dataclass("Note", [("text", str, None)])(),
    "a default of None that its validator refuses": model(
        x=(Annotated[str | None, AfterValidator(lambda text: text.lower())], None)
    )(),
    "a row": PAYMENT,
    "a row in a model": holding(list[Payment], [PAYMENT]),
    "an excluded field at its default": model(x=(int, Field(1, exclude=True)))(),
    "bytes": holding(bytes, "é".encode()),
    "keys": holding(dict[tuple[int, date] | None, dict[Colour, int]], {(1, date.min): {Colour.RED: 1}, None: {}}),
    "models as keys": ({Frozen(theId=1): 2}, dict[Frozen, int]),
    "an enum of tuples": Corner.TOP,
    "a time in a zone": holding(datetime, datetime(2030, 7, 1, tzinfo=ZoneInfo("Europe/Paris"))),
    "a path": (Path("a/b"), Path),
}

# What was never validated, and what its hint makes of it.
CONVERTED = {
    "an enum default with use_enum_values": (_BY_VALUE(), _BY_VALUE(x="new")),
    "a dataclass inside such a model": (
        _BY_VALUE_INSIDE(x=plain(Status, Status.NEW)),
        _BY_VALUE_INSIDE(x={"x": "new"}),
    ),
    "text that its model strips": (_STRIPPED(), _STRIPPED(x="a")),
    "text for an enum": (assigned(Order(), status="paid"), Order(status=Status.PAID)),
    "a float for a Decimal": (assigned(Order(), total=19.99), Order(total=Decimal("19.99"))),
    "a mapping for a model": (assigned(Order(), items=[ON, {"dry_run": True}]), Order(items=[ON, ON])),
    "a tuple in a Sequence": (_ROWS(x=(1, 2)), _ROWS(x=[1, 2])),
    "a None that a validator replaces": (_OR_EMPTY(), _OR_EMPTY(x=[])),
    "a tuple for a list": (plain(list[int], (1, 2)), plain(list[int], [1, 2])),
    "a set for a list": (
        plain(dict[str, list[str]], {"a": set("fedcba")}),
        plain(dict[str, list[str]], {"a": list("abcdef")}),
    ),
    "a UUID for text": (plain(str, ID), plain(str, str(ID))),
    "a model for a mapping": (plain(dict | None, ON), plain(dict | None, {"dry_run": True})),
    "text for a number": (plain(int, "007"), plain(int, 7)),
    "text in a row": (Payment(id=str(PAYMENT.id), status="paid", due="2030-01-02", amount=19.9), PAYMENT),
}

_SERIALIZER = r".*a serializer.*`model_dump\(\)` if the serialized form"
# With the place, and a part of the advice.
REFUSED = {
    "secret": (SecretStr("x"), r": a secret is never stored.*resources"),
    "secret, deep": ({"a": [SecretBytes(b"x")]}, r"\.a\[0\]: a secret"),
    "secret key": ({Secret[int](1): 1}, ": a secret"),
    "secret in a model": (holding(list[SecretStr], ["x"]), r"\.x\[0\]: a secret"),
    "secret in a dataclass": (Page([SecretStr("x")]), r"\.items\[0\]: a secret"),
    "secret, written masked": (holding(_written(SecretStr, str), "x"), r"\.x: a secret"),
    "excluded": (model(x=(int, Field(0, exclude=True)))(x=1), r"\.x: .*exclude=True"),
    "excluded and required": (model(x=(int, Field(exclude=True)))(x=1), r"\.x: .*exclude=True"),
    "masked": (holding(_written(str, lambda card: f"*{card[-1]}"), "4111"), r"\.x: .*a serializer"),
    "a masked number": (holding(_written(int, lambda ssn: "***"), 123), rf"\.x: {_SERIALIZER}"),
    "a masked date": (holding(_written(date, lambda born: None), date.min), rf"\.x: {_SERIALIZER}"),
    "masked against its pattern": (
        holding(_written(Annotated[str, Field(pattern=r"^\d+$")], lambda card: f"*{card[-1]}"), "4111"),
        rf"\.x: {_SERIALIZER}",
    ),
    "masked in a union": (holding(_written(int | str, lambda ssn: "***"), 123), rf"\.x: {_SERIALIZER}"),
    "masked keys": (holding(dict[_written(int, lambda ssn: "***"), int], {123: 1}), rf"\.x: {_SERIALIZER}"),
    "omitted by a serializer": (Account(name="a", pin=1234), rf"\.pin: {_SERIALIZER}"),
    "rounded": (holding(_written(Decimal, float), Decimal("0.12345678901234567890")), rf"\.x: {_SERIALIZER}"),
    "in another format": (
        holding(_written(date, lambda day: f"{day:%d/%m/%Y}"), date.max),
        rf"\.x: {_SERIALIZER}",
    ),
    "an enum by its name": (holding(_written(Status, lambda each: each.name), "new"), rf"\.x: {_SERIALIZER}"),
    "valid only as an instance": (holding(InstanceOf[UUID], ID), rf"\.x: {_SERIALIZER}"),
    "text for a secret": (assigned(holding(SecretStr | None, None), x="hunter2"), r"\.x: a secret"),
    "converted, and then changed": (_HUNDREDS(), r"\.x: .*a validator"),
    "changed in a converted field": (plain(list[Doubling], (Doubling(n=1),)), r"\.x\[0\]\.n: .*a validator"),
    "a subclass in a converted field": (
        assigned(holding(dict[str, Options], {}), x={ID: MoreOptions(force=True)}),
        r"\.x\[\.\.\.\]: .*MoreOptions .* as Options",
    ),
    "a set of models": (holding(set[Frozen], {Frozen(theId=1)}), ": .*pydantic cannot write it"),
    "validated again": (holding(Annotated[int, AfterValidator(lambda n: n * 100)], 5), r"\.x: .*a validator"),
    "aliases swapped": (
        model(a=(int, Field(alias="b")), b=(int, Field(alias="a")))(a=1, b=2),
        r"\.a: .*an alias",
    ),
    "private": (_seen_twice(), r"\._seen: a private attribute"),
    "InitVar": (Salted("x"), r"\.salt: .*InitVar"),
    "subclass": (holding(list[Options], [MoreOptions(force=True)]), r"\.x\[0\]: .*MoreOptions .* as Options"),
    "a union that text fits": (holding(str | UUID, ID), r"\.x: .*UUID would come back as str"),
    "no type": (holding(dict[str, Any], {"a": (1,)}), r"\.x\.a: .*tuple would come back as list"),
    "keys of no type": (holding(dict[int | str, int], {1: 1}), r"\.x: its keys"),
    "json in json": (holding(Json[Any], '"1"'), rf"\.x: {_SERIALIZER}"),
    "binary": (holding(bytes, b"\xff"), r"\.x: .*base64"),
    "a time of day in a zone": (time(9, tzinfo=ZoneInfo("Europe/Paris")), ": .*time would come back changed"),
    "a pattern's flags": (re.compile("a", re.IGNORECASE), ": .*Pattern would come back changed"),
}
