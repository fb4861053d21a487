"""Random models, dataclasses and containers: each comes back equal under its own hint, or is refused by name."""

import dataclasses
import re
from collections import deque
from collections.abc import Sequence
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, NamedTuple
from uuid import UUID

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, AliasChoices, AliasPath, ConfigDict, Field, PlainSerializer, SecretStr

from fsm_engine import InvalidInput
from fsm_engine.definition.signatures import InvalidArguments
from fsm_engine.values import admit
from tests.support.fuzzing import searching
from tests.support.objects import Colour, MoreOptions, Options, Status, model
from tests.support.routes import EVERY_ROUTE, arrivals, under


class Case(NamedTuple):
    hint: Any
    value: Any
    may_be_refused: bool = False


def cases(hint, values, may_be_refused=False):
    return values.map(lambda value: Case(hint, value, may_be_refused))


KEYS = st.one_of(
    cases(int, st.integers()),
    cases(bool, st.booleans()),
    cases(str, st.text(max_size=3)),
    cases(float, st.floats(allow_nan=False, allow_infinity=False)),
    cases(Decimal, st.decimals(-1000, 1000, places=2)),
    cases(bytes, st.text(max_size=3).map(str.encode)),
    cases(date, st.dates()),
    cases(time, st.times()),
    cases(datetime, st.datetimes(timezones=st.sampled_from([None, UTC]))),
    cases(timedelta, st.timedeltas(timedelta(-9999), timedelta(9999))),
    cases(UUID, st.uuids()),
    cases(Colour, st.just(Colour.RED)),
    cases(int | None, st.none()),
    cases(tuple[int, str], st.tuples(st.integers(), st.text(max_size=3))),
)
LEAVES = KEYS | st.one_of(
    cases(frozenset[str], st.frozensets(st.text(max_size=2), max_size=3)),
    cases(bytes, st.binary(max_size=3), may_be_refused=True),
    cases(SecretStr, st.just(SecretStr("x")), may_be_refused=True),
)
HIDDEN = 987654321


def written(hint, write):
    return Annotated[hint, PlainSerializer(write)]


# These are checked only as part of the class that declares them.
RISKY_FIELDS = st.one_of(
    cases(Any, st.sampled_from([1, (1,), UUID(int=1), {1: 2}]), True),
    cases(str | UUID, st.uuids() | st.text(max_size=2), True),
    cases(Annotated[int, AfterValidator(abs), PlainSerializer(lambda n: n // 10)], st.integers(0, 99), True),
    cases(written(str, str.upper), st.sampled_from("aA"), True),
    cases(written(Status, lambda status: status.name), st.sampled_from(Status), True),
    cases(Options, st.just(MoreOptions(force=True)), True),
)
# Fields of a model that do not write what they hold.
HIDING_FIELDS = st.sampled_from(
    [
        (written(int, lambda ssn: "***"), HIDDEN),
        (written(int, lambda ssn: 0), HIDDEN),
        (written(Decimal | None, lambda salary: None), Decimal(HIDDEN)),
        (written(Annotated[str, Field(pattern=r"^\d+$")], lambda card: f"*{card[-4:]}"), str(HIDDEN)),
        (list[written(int, lambda pin: pin % 10)], [HIDDEN]),
        (Annotated[int, Field(exclude=True)], HIDDEN),
        (Options, pydantic.create_model("WithPin", __base__=Options, pin=int)(pin=HIDDEN)),
    ]
)
# A hint, what an assignment or a dataclass lets it hold, and what arrives.
LOOSE_FIELDS = st.sampled_from(
    [
        (Decimal, 19.99, Decimal("19.99")),
        (float, Decimal("0.1"), 0.1),
        (Status, "paid", Status.PAID),
        (str, UUID(int=1), str(UUID(int=1))),
        (str, Status.NEW, "new"),
        (UUID, str(UUID(int=1)), UUID(int=1)),
        (date, "2030-01-02", date(2030, 1, 2)),
        (list[int], (1, 2), [1, 2]),
        (list[str], set("abcd"), list("abcd")),
        (Sequence[int], (1, 2), [1, 2]),
        (tuple[int, ...], [1, 2], (1, 2)),
        (Options, {"dryRun": True}, Options(dryRun=True)),
    ]
)
FITTING_FIELDS = KEYS.map(lambda case: (case.hint, case.value, case.value))
# One that fits, one that does not, and one at a default that does not.
NOTES = st.sampled_from([(str, "text"), (str, None), ((str, None), None)])
NAMES = ["first_one", "second_one", "third_one"]
ALIASES = [
    lambda name: {},
    lambda name: {"alias": name.upper()},
    lambda name: {"serialization_alias": name.title()},
    lambda name: {"validation_alias": AliasPath("all", NAMES.index(name))},
    lambda name: {"validation_alias": AliasChoices(name[:3], name)},
]
CONFIGS = st.fixed_dictionaries(
    {},
    optional={
        "strict": st.just(True),
        "extra": st.just("forbid"),
        "alias_generator": st.just(pydantic.alias_generators.to_camel),
        "serialize_by_alias": st.just(True),
        "validate_by_name": st.just(True),
    },
)


@st.composite
def containers(draw, inner):
    (hint, value, may_be_refused), key = draw(inner), draw(KEYS)
    choices = [
        (list[hint], [value, value]),
        (Sequence[hint], [value]),
        (deque[hint], deque([value])),
        (tuple[key.hint, hint], (key.value, value)),
        (dict[key.hint, hint], {key.value: value}),
        (hint | None, value),
    ]
    return Case(*choices[draw(st.integers(0, len(choices) - 1))], may_be_refused)


@st.composite
def records(draw, inner):
    parts = dict(zip(NAMES, draw(st.lists(inner | RISKY_FIELDS, min_size=1, max_size=3)), strict=False))
    values, may_be_refused = {name: part.value for name, part in parts.items()}, False
    if draw(st.booleans()):
        fields = {}
        for name, part in parts.items():
            is_excluded = draw(st.integers(0, 9)) == 9
            may_be_refused |= is_excluded
            # With a default, a field that is missed is lost without an error.
            fields[name] = (part.hint, Field(None, exclude=is_excluded, **draw(st.sampled_from(ALIASES))(name)))
        kind = model(config=draw(CONFIGS), **fields)
        record = kind.model_construct(**values)
    else:
        options = {name: dataclasses.field(default=None, init=draw(st.booleans())) for name in parts}
        fields = [(name, part.hint, options[name]) for name, part in parts.items()]
        kind = dataclasses.make_dataclass("Record", fields, kw_only=True)
        if draw(st.booleans()):
            kind = pydantic.dataclasses.dataclass(kind, kw_only=True, config=ConfigDict(extra="forbid"))
        record = object.__new__(kind)
        vars(record).update(values)
    return Case(kind, record, may_be_refused or any(part.may_be_refused for part in parts.values()))


CASES = st.recursive(LEAVES, lambda inner: containers(inner) | records(inner), max_leaves=5)


def assert_named(refusal, case, what):
    assert case.may_be_refused
    assert re.match(rf"{what}(\.\w+|\[[\d.]+\])*: .+; .+", str(refusal))


@searching(50)
@given(CASES)
def test_it_comes_back_equal_or_is_refused_by_name(case):
    try:
        back = under(case.hint, case.value)
    except InvalidInput as refusal:
        assert_named(refusal, case, "it")
    except InvalidArguments as refusal:
        assert case.may_be_refused and str(refusal).startswith("the argument x")
    else:
        assert back == case.value


@st.composite
def nestings(draw, hint, *values):
    """The hint and each value, inside up to two containers or records."""
    for _ in range(draw(st.integers(0, 2))):
        a_model, a_dataclass = model(x=hint), dataclasses.make_dataclass("Record", [("x", hint)])
        choices = [
            (list[hint], [[value] for value in values]),
            (dict[str, hint], [{"key": value} for value in values]),
            (hint | None, values),
            (a_model, [a_model.model_construct(x=value) for value in values]),
            (a_dataclass, [a_dataclass(value) for value in values]),
        ]
        hint, values = choices[draw(st.integers(0, len(choices) - 1))]
    return hint, *values


@searching(25)
@given(st.data(), HIDING_FIELDS, CASES, NOTES)
def test_what_a_model_hides_is_refused_whatever_is_beside_it(data, hiding, other, note):
    kind = model(note=note[0], other=other.hint, secret=hiding[0])
    record = kind.model_construct(note=note[1], other=other.value, secret=hiding[1])
    _, value = data.draw(nestings(kind, record))
    with pytest.raises(InvalidInput, match=None if other.may_be_refused else r"^it\S*\.secret"):
        admit(value, "it")


@searching(40)
@given(st.data(), st.lists(LOOSE_FIELDS | FITTING_FIELDS, min_size=1, max_size=3))
def test_an_ordinary_model_is_never_refused(data, fields):
    nested = [data.draw(nestings(*field)) for field in fields]
    hints, held, expected = (dict(zip(NAMES, each, strict=False)) for each in zip(*nested, strict=True))
    if data.draw(st.booleans()):
        kind = model(config=data.draw(CONFIGS) | {"strict": False}, note=(str, None), **hints)
        build = kind.model_construct
    else:
        kind = build = dataclasses.make_dataclass("Record", [*hints.items(), ("note", str, None)])
    assert under(kind, build(**held)) == build(**expected)


def test_it_comes_back_equal_through_input_event_data_variables_and_results(engine):
    @searching(5)
    @given(records(CASES))
    def travel(case):
        try:
            got = arrivals(engine, case.value, case.hint)
        except InvalidInput as refusal:
            assert_named(refusal, case, r"input\.x")
        else:
            assert got == dict.fromkeys(EVERY_ROUTE, case.value)

    travel()
