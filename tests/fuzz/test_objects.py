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
from hypothesis import given
from hypothesis import strategies as st
from pydantic import AfterValidator, AliasChoices, AliasPath, ConfigDict, Field, PlainSerializer, SecretStr

from fsm_engine import InvalidInput
from fsm_engine.definition.signatures import InvalidArguments
from tests.support.fuzzing import searching
from tests.support.objects import Colour, model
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
# These are checked only as part of the class that declares them.
RISKY_FIELDS = st.one_of(
    cases(Any, st.sampled_from([1, (1,), UUID(int=1), {1: 2}]), True),
    cases(str | UUID, st.uuids() | st.text(max_size=2), True),
    cases(Annotated[int, AfterValidator(abs), PlainSerializer(lambda n: n // 10)], st.integers(0, 99)),
    cases(Annotated[str, PlainSerializer(str.upper)], st.sampled_from("aA"), True),
)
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


def test_so_it_does_through_input_event_data_variables_and_results(engine):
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
