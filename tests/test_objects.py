"""A model, a dataclass or a container comes back equal under its own hint, or is refused by name."""

import dataclasses
import itertools
import os
import subprocess
import sys
from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Required, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from pydantic import Field, PlainSerializer, SecretStr, StrictInt, ValidationError, create_model
from sqlmodel import Session, create_engine

from fsm_engine import AlreadyExists, Definition, DefinitionError, InvalidInput, State
from fsm_engine.definition.signatures import InvalidArguments, StepFunction
from fsm_engine.values import admit
from fsm_engine.values.records import is_record
from tests.support import objects
from tests.support.objects import (
    CARRIED,
    CONVERTED,
    ON,
    PAYMENT,
    REFUSED,
    Options,
    Payment,
    Quote,
    assigned,
    holding,
    model,
)
from tests.support.processes import register, run
from tests.support.routes import EVERY_ROUTE, arrivals, under


def with_hint(case):
    return case if type(case) is tuple else (case, type(case))


@pytest.mark.parametrize("name", CARRIED)
def test_it_comes_back_under_its_own_hint(name):
    value, hint = with_hint(CARRIED[name])
    assert under(hint, value) == value


def test_it_comes_back_by_every_route(engine):
    values, hints = zip(*map(with_hint, CARRIED.values()), strict=True)
    assert arrivals(engine, values, tuple[hints]) == dict.fromkeys(EVERY_ROUTE, values)


@pytest.mark.parametrize("name", CONVERTED)
def test_what_was_never_validated_is_converted_by_its_hint(name):
    given, expected = CONVERTED[name]
    assert under(type(given), given) == expected


def test_it_is_converted_on_every_route(engine):
    given, expected = zip(*CONVERTED.values(), strict=True)
    assert arrivals(engine, given, tuple[*map(type, given)]) == dict.fromkeys(EVERY_ROUTE, expected)


@pytest.mark.parametrize("name", REFUSED)
def test_what_would_come_back_changed_is_refused_by_name(name):
    value, message = REFUSED[name]
    with pytest.raises(InvalidInput, match=f"^it{message}"):
        admit(value, "it")


def beside_an_invalid_field(hint, value):
    return model(count=int, x=hint).model_construct(count=None, x=value)


@pytest.mark.parametrize("name", [name for name, (value, _) in REFUSED.items() if is_record(value)])
def test_an_invalid_field_does_not_excuse_the_object_beside_it(name):
    value, _ = REFUSED[name]
    with pytest.raises(InvalidInput, match=r"^it(\.x\[0\]|: .*cannot write it)"):
        admit(beside_an_invalid_field(list[type(value)], [value]), "it")


@pytest.mark.parametrize(
    ("hint", "value", "message"),
    [
        (Options, objects.MoreOptions(force=True), "MoreOptions would come back as Options"),
        (Annotated[str, Field(exclude=True)], "x", "exclude=True"),
        (Annotated[str, PlainSerializer(lambda card: "***")], "4111", "a serializer"),
    ],
)
def test_nor_does_it_excuse_another_field(hint, value, message):
    with pytest.raises(InvalidInput, match=rf"^it\.x: .*{message}"):
        admit(beside_an_invalid_field(hint, value), "it")


# pydantic does not write these three in full inside a model.
@pytest.mark.parametrize("name", sorted(CARRIED.keys() - {"in a set", "models as keys", "init=False"}))
def test_nor_does_it_get_the_object_beside_it_refused(name):
    value, hint = with_hint(CARRIED[name])
    stored = admit(beside_an_invalid_field(hint, value), "it")
    assert stored["count"] is None and under(hint, stored["x"]) == value


def test_a_row_that_has_expired_is_refused_until_it_is_refreshed():
    database = create_engine("sqlite://")
    Payment.metadata.create_all(database)
    with Session(database) as session:
        session.add(row := Payment(**PAYMENT.model_dump()))
        session.commit()
        for value, place in ((row, ""), (objects.plain(list[Payment], [row]), r"\.x\[0\]")):
            with pytest.raises(InvalidInput, match=rf"^it{place}\.id: .*commit.*session\.refresh"):
                admit(value, "it")
        session.refresh(row)
        assert under(Payment, row) == row == PAYMENT
    database.dispose()


def test_converting_a_field_does_not_repeat_the_records_inside_it():
    chain = objects.Chain()
    for _ in range(40):
        chain = assigned(objects.Chain(), links=[chain, {}])
    assert under(objects.Chain, chain).links[1] == objects.Chain()


def test_a_secret_is_refused_on_every_route(engine):
    secret, advice = {"key": SecretStr("x")}, r"\.key: a secret is never stored.*resources"
    states = {"a": {"run": "leak", "next": "b"}, "b": {"on": {"go": {"to": "done", "set": {"v": 1}}}}}
    failed = run(engine, states, {"leak": lambda: secret})
    assert failed.error.type == "InvalidResult"
    assert failed.error.message.startswith("the result.key: a secret")
    for give in (
        lambda: engine.start("p", secret),
        lambda: engine.send("i", "go", secret),
        lambda: engine.resume("i", result=secret),
        lambda: engine.repair("i", vars={"v": secret}),
        lambda: engine.repair("i", input=secret),
    ):
        with pytest.raises(InvalidInput, match=advice):
            give()
    with pytest.raises(DefinitionError, match=advice):
        register(engine, {"a": {"end": "completed", "output": secret}})
    with pytest.raises(ValidationError, match=advice):
        Definition(name="q", initial="a", states={"a": State(end="completed", output=secret)})


def test_expressions_read_a_model_as_it_writes_itself():
    assert admit(Quote(discountCents=500), "it") == {"discount_cents": 500, "is_free": True}
    assert admit(objects.TwoWays(**{"in": 3}), "it") == {"out": 3}
    assert admit(holding(Annotated[date, PlainSerializer(str)], date(2030, 1, 2)), "it") == {"x": "2030-01-02"}
    assert admit(CARRIED["json"], "it") == {"a": {"n": 1}, "b": "s", "c": {"dry_run": True}}


@pytest.mark.parametrize(
    ("hint", "given", "expected"),
    [
        (Options, {"dryRun": True}, ON),
        (Options, {"dry_run": True}, ON),
        (Options, {"dry_run": False, "dryRun": True}, ON),
        (Sequence[objects.WithInit], [{"dry_run": True}], [objects.WithInit(dryRun=True)]),
        (objects.Contested, {"uuid": "new", "id": "old"}, objects.Contested(uuid="new", id="old")),
        (objects.Contested, {"legacy_id": "old"}, objects.Contested(id="old")),
        (objects.Contested, {"id": "old"}, objects.Contested(id="old")),
        (objects.Paths, {"town": "Bonn", "first": "a"}, objects.Paths.model_construct(city="Bonn", first="a")),
        (objects.Row, {"rowId": str(objects.ID)}, {"row_id": objects.ID}),
        (dict[str, bool] | Options, {"dry_run": True}, {"dry_run": True}),
        (Options | dict[str, int], {"dry_run": True, "other": "x"}, ON),
    ],
)
def test_a_plain_mapping_may_have_names_or_aliases(hint, given, expected):
    assert under(hint, given) == expected


@pytest.mark.parametrize(
    ("hint", "given"),
    [
        (StrictInt, "5"),
        (StrictInt | tuple[int], "5"),
        (model(config={"strict": True}, x=tuple[int]), {"x": ["5"]}),
        (model(config={"strict": True}, x=tuple[int]), {"x": [True]}),
        (Quote, {"discount": 500}),
        (objects.Order, {"total": None}),
        (model(x=(int, Field(0, gt=0))), {"x": 0}),
    ],
)
def test_a_hint_is_no_less_strict_than_it_says(hint, given):
    with pytest.raises(InvalidArguments):
        under(hint, given)


def test_what_does_not_fit_its_hint_is_stored_as_it_is():
    @dataclasses.dataclass
    class Loose:
        count: int

    assert admit(Loose("5"), "it") == {"count": "5"}
    assert admit(Loose(None), "it") == {"count": None}
    with pytest.raises(InvalidArguments, match=r"x\.count"):
        under(Loose, Loose(None))
    assert admit(model(a=(Path, "/a"), b=(Sequence[int], ()))(), "it") == {"a": "/a", "b": []}


def test_a_lock_that_a_model_makes_for_itself_is_no_data():
    assert admit(objects.Private(), "it") == {}


@pytest.mark.parametrize("fold", [0, 1])
def test_a_time_in_the_hour_that_repeats_keeps_its_moment(fold):
    moment = datetime(2030, 11, 3, 1, 30, fold=fold, tzinfo=ZoneInfo("America/New_York"))
    given = holding(dict[datetime, set[datetime]], {moment: {moment}})
    [(key, [member])] = under(type(given), given).x.items()
    assert key == member == datetime(2030, 11, 3, 5 + fold, 30, tzinfo=UTC)


def test_an_endless_field_is_refused():
    with pytest.raises(InvalidInput, match=r"it\.x: .*make it a list"):
        admit(holding(Iterable[int], itertools.count()), "it")


def through(hint, value):
    def step(x: hint): ...

    return StepFunction("step", step).bind({"x": admit(value, "x")}, takes_all=True)["x"]


@pytest.mark.parametrize("kind", ["model", "dataclass"])
def test_a_union_of_classes_gives_the_one_that_was_given_or_says_that_it_cannot_tell(kind):
    def declared(name, *fields):
        if kind == "dataclass":
            return dataclasses.make_dataclass(name, fields)
        return create_model(name, **{field: (hint, *(default or [...])) for field, hint, *default in fields})

    approved, declined = declared("Approved", ("ref", str)), declared("Declined", ("ref", str))
    noted, numbered = declared("Noted", ("ref", str), ("note", str, "")), declared("Numbered", ("ref", int))
    for given in declined(ref="7"), noted(ref="7"), numbered(ref=7):
        for members in itertools.permutations([declined, noted, numbered]):
            assert through(list[members[0] | members[1] | members[2] | None], [given]) == [given]
    with pytest.raises(InvalidArguments, match="it fits Approved and Declined alike"):
        through(approved | declined, declined(ref="7"))


def test_a_typed_dict_of_the_standard_library_converts_its_values():
    class Line(TypedDict, total=False):
        id: Required[UUID]
        tags: set[str]

    class Order(TypedDict):
        lines: Annotated[list[Line | None], "a note"]

    order = Order(lines=[Line(id=UUID(int=1), tags={"a"}), Line(id=UUID(int=2)), None])
    assert through(Order | None, order) == order
    with pytest.raises(InvalidArguments, match=r"x\.lines\[0\]\.id"):
        through(Order, {"lines": [{}]})


def test_unions_within_unions_are_followed_once():
    deep = {"sub_trees": []}
    for _ in range(12):
        deep = {"sub_trees": [deep]}
    assert under(objects.Tree, deep).model_dump() == deep


def test_a_model_may_name_one_that_is_defined_after_the_step_is_registered():
    early = model(x="Later")

    def step(x: early): ...

    function = StepFunction("step", step)
    early.model_rebuild(_types_namespace={"Later": Annotated[int, Field(gt=0)]})
    assert function.bind({"x": {"x": "1"}}, takes_all=True) == {"x": early(x=1)}


START_WITH_SETS = """
import sys
from pydantic import BaseModel
from fsm_engine import Definition, Engine

class Order(BaseModel):
    tags: set[str]

words = set("abcdefgh")
with Engine(sys.argv[1], notify=[]) as engine:
    states = {"a": {"end": "completed", "output": words}}
    engine.register({"name": "p", "initial": "a", "states": states}, {})
    built = Definition(name="q", input={"x": {"type": "str", "enum": words}}, initial="a", states=states)
    assert engine.register(built) == 1
    given = {"order": Order(tags=words), "mixed": {*words, None, 1, (2, "x"), frozenset(words)}}
    print(engine.start("p", given, id="same").revision, engine.start("p", given).input)
"""


def test_sets_are_stored_alike_in_every_process(engine, url):
    def start(seed):
        command, env = [sys.executable, "-c", START_WITH_SETS, url], os.environ | {"PYTHONHASHSEED": seed}
        return subprocess.run(command, env=env, stdout=subprocess.PIPE, text=True, check=True).stdout

    first = start("1")
    assert first.startswith(f"1 {{'order': {{'tags': {list('abcdefgh')}}}")
    assert start("2") == first


NOON = datetime(2030, 1, 1, 12, tzinfo=UTC)


@pytest.mark.parametrize(
    ("pairs", "are_equal"),
    [
        (
            [
                ({"a": 1, "b": 2}, {"b": 2, "a": 1}),
                (Decimal("1.0"), Decimal("1.00")),
                (NOON, NOON.astimezone(timezone(timedelta(hours=2)))),
                ({(Decimal("1.0"), "b"), (Decimal("1"), "a")}, {(Decimal("1"), "b"), (Decimal("1.00"), "a")}),
                # As the first release stored sets: in any order.
                (["b", "c", "a"], {"a", "b", "c"}),
                ({"x": [["b", "a"]]}, holding(list[set[str]], [{"a", "b"}])),
                ({"2": [3, 1], "1": [1]}, {1: [1], 2: {1, 3}}),
                ([["c"], ["b", "a"]], {frozenset("ab"), frozenset("c")}),
            ],
            True,
        ),
        ([([1, 2], [2, 1]), ([[2, 1]], {(1, 2)}), ([1, 1, 2], {1, 2}), ([1], {True}), ([], {})], False),
    ],
    ids=["equal", "unequal"],
)
def test_a_repeated_start_is_refused_only_if_its_input_differs(engine, pairs, are_equal):
    register(engine, {"a": {"end": "completed"}})
    for number, (first, again) in enumerate(pairs):
        started = engine.start("p", {"x": first}, id=str(number))
        if are_equal:
            assert engine.start("p", {"x": again}, id=started.id) == started
        else:
            with pytest.raises(AlreadyExists):
                engine.start("p", {"x": again}, id=started.id)
