import enum
import uuid
from collections import OrderedDict, deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from fsm_engine import InvalidInput, Limits
from fsm_engine.support.text import closest, storable, valid_name
from fsm_engine.values import admit, admit_with_size, decode, encode

TEXT = st.text(max_size=8) | st.sampled_from(["$", "$$", "$decimal", "$$date", "$microseconds", '"$', "\0"])
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.decimals(-(10**30), 10**30)
    | st.dates()
    | st.datetimes(timezones=st.sampled_from([None, UTC, timezone(timedelta(hours=5, minutes=45))])).map(
        lambda moment: moment.replace(fold=0)
    )
    | st.timedeltas()
    | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=10,
)


class Receipt(BaseModel):
    amount: Decimal = Decimal("19.90")
    day: date = date(2030, 1, 2)
    rate: float = 0.5


@dataclass
class Point:
    x: float


class Colour(enum.StrEnum):
    RED = "red"


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


@given(VALUES)
def test_a_value_comes_back_from_storage_exactly(value):
    # Unlike ==, repr tells 1 from 1.0 and 19.9 from 19.90, and shows the order of keys.
    assert repr(decode(encode(admit(value, "it")))) == repr(value)


@pytest.mark.parametrize(
    "value",
    [
        {"$decimal": "1"},
        {"$$decimal": Decimal("1.0")},
        {"b": 1, "a": 2},
        {"\0": "a\0b"},
        [1, 1.0, -0.0, 1e22, 10**40, True, Decimal("1E+3"), Decimal("-0.00")],
        nested(100),
    ],
)
def test_awkward_values_come_back_exactly(value):
    text = encode(admit(value, "it"))
    assert "\0" not in text
    assert repr(decode(text)) == repr(value)


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (Receipt(), {"amount": Decimal("19.90"), "day": date(2030, 1, 2), "rate": 0.5}),
        (Point(1.5), {"x": 1.5}),
        (Colour.RED, "red"),
        ((1, {2}), [1, [2]]),
        (deque([Decimal("1.0")]), [Decimal("1.0")]),
        ({"a": 1}.values(), [1]),
        (OrderedDict(b=1, a=2), {"b": 1, "a": 2}),
        ({1: "a", date(2030, 1, 2): "b", None: "c"}, {"1": "a", "2030-01-02": "b", "null": "c"}),
        (uuid.UUID(int=0), "00000000-0000-0000-0000-000000000000"),
        (
            datetime(2030, 7, 1, tzinfo=ZoneInfo("Europe/Paris")),
            datetime(2030, 7, 1, tzinfo=timezone(timedelta(hours=2))),
        ),
    ],
)
def test_other_types_become_values_on_the_way_in(value, expected):
    assert repr(admit(value, "it")) == repr(expected)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": [1, float("nan")]}, r"it\.a\[1\]: nan is not a finite number"),
        (Receipt(rate=float("nan")), r"it\.rate: nan is not a finite"),
        ([Point(float("inf"))], r"it\[0\]\.x: inf is not a finite"),
        (Decimal("sNaN"), "not a finite"),
        (Decimal("1e999999999"), "too many digits"),
        ([10**4000], "too many digits"),
        ({"a": "\ud800"}, r"it\.a: .*lone surrogate"),
        ({"\udc00": 1}, "lone surrogate"),
        ({1: "a", "1": "b"}, "two of its keys read alike"),
        (object(), "type object cannot be stored"),
        (b"\xff", "type bytes cannot be stored"),
        (iter([1]), "make it a list"),
        (nested(101), "limit of 100 levels"),
        (["x" * 1024] * 4096, "limit of 4 MiB"),
    ],
)
def test_what_cannot_be_stored_is_refused_by_its_place(value, message):
    with pytest.raises(InvalidInput, match=message):
        admit(value, "it")


def test_a_value_that_holds_itself_or_doubles_at_each_level_is_refused():
    loop = []
    loop.append(loop)
    with pytest.raises(InvalidInput, match="levels"):
        admit(loop, "it")
    doubled = ["x"]
    for _ in range(60):
        doubled = [doubled, doubled]
    with pytest.raises(InvalidInput, match="limit of 1,000 bytes"):
        admit(doubled, "it", Limits(value_bytes=1000))


def test_size_is_counted_in_bytes():
    assert admit_with_size("é" * 4, "it", Limits(value_bytes=10))[1] == 10
    with pytest.raises(InvalidInput):
        admit("é" * 5, "it", Limits(value_bytes=10))


def test_size_includes_escapes():
    assert admit_with_size('\0"', "it", Limits())[1] == len(r'"\u0000\""')


def test_a_slip_among_thousands_of_names_is_still_recognised():
    names = [f"{verb} order {number}" for verb in ("pack", "ship") for number in range(2_000)]
    assert [closest(slip, names) for slip in ("shp order 1234", "pack order 1234x")] == [
        "ship order 1234",
        "pack order 1234",
    ]


def test_the_admitted_value_is_a_private_copy():
    original = {"a": [1]}
    admit(original, "it")["a"].append(2)
    assert original == {"a": [1]}


@pytest.mark.parametrize("name", ["a b", "注文", "क्\u200cष", "x" * 100])
def test_a_name_may_be_in_any_script(name):
    assert valid_name(name) == name


@pytest.mark.parametrize("name", ["", " ", "a/b", "a\n", "a\0", "\ud800", "x" * 101])
def test_bad_names_are_refused(name):
    with pytest.raises(ValueError, match="is not a name"):
        valid_name(name)


def test_any_text_can_be_made_storable():
    assert storable("a\0\ud800", 100) == r"a\x00\ud800"
    assert storable("abcdefgh", 4) == "ab [...] gh"
