import re
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from fsm_engine import Definition, InvalidInput, Limits
from fsm_engine.definition.fields import FieldTable
from fsm_engine.definition.loading.loader import examine

LINES = {"type": "list", "items": {"type": "dict", "fields": {"sku": "str", "n": {"type": "int", "default": 1}}}}


def validate(fields, data):
    table = FieldTable(Definition(name="p", initial="a", states={}, input=fields).input)
    return table.validate(data, "input", Limits())


@pytest.mark.parametrize(
    ("field", "given", "expected"),
    [
        ("str", " a\0", " a\0"),
        ("int", "12", 12),
        ("int", 12.0, 12),
        ("float", 1, 1.0),
        ("decimal", "19.90", Decimal("19.90")),
        ("decimal", 0.1, Decimal("0.1")),
        ("bool", "false", False),
        ("date", "20301231", date(2030, 12, 31)),
        ("datetime", "2030-12-31 09:30", datetime(2030, 12, 31, 9, 30, tzinfo=UTC)),
        ("list", (1, Decimal(2)), [1, Decimal(2)]),
        ("dict", {"b": 1, "a": None}, {"b": 1, "a": None}),
        ("any", None, None),
        ({"type": "int", "ge": 1, "le": 1}, 1, 1),
        ({"type": "decimal", "enum": [0.1]}, "0.10", Decimal("0.10")),
        ({"type": "int", "gt": 0, "default": None}, None, None),
        (LINES, [{"sku": "a"}], [{"sku": "a", "n": 1}]),
    ],
)
def test_accepted(field, given, expected):
    assert repr(validate({"x": field}, {"x": given})) == repr({"x": expected})


@pytest.mark.parametrize(
    ("field", "given", "message"),
    [
        ("str", 1, "input.x: should be a valid string"),
        ("str", None, "valid string"),
        ("int", 1.5, "valid integer"),
        ("int", True, "not true or false"),
        ("float", "nan", "not a finite number"),
        ("decimal", "1,5", "valid decimal"),
        ("decimal", "1e999999999", "too many digits"),
        ("bool", 2, "valid boolean"),
        ("date", "01/02/2030", "year first"),
        ("date", "2030-01-02T10:00", "no time of day"),
        ("datetime", 1893456000, "expected a date or time"),
        ("list", "ab", "valid list"),
        ("dict", [], "should be a mapping"),
        ({"type": "decimal", "gt": 0}, "0", "greater than 0"),
        ({"type": "float", "lt": 1}, 1, "less than 1"),
        ({"type": "date", "ge": "2030-01-02"}, "2030-01-01", "greater than or equal to 2030-01-02"),
        ({"type": "datetime", "le": "2030-01-01"}, "2030-01-01T00:00:01", "less than or equal"),
        ({"type": "str", "min_length": 2}, "a", "at least 2"),
        ({"type": "list", "max_length": 1}, [1, 2], "at most 1"),
        ({"type": "dict", "fields": {}, "min_length": 1}, {}, "at least 1"),
        ({"type": "str", "pattern": "^(a+)+$"}, "a" * 99 + "b", "match pattern"),
        ({"type": "str", "enum": ["a", "b"]}, "c", "one of a, b"),
        ({"type": "any", "enum": [0, 1]}, True, "one of 0, 1"),
        (LINES, [{"sku": "a", "skuu": 1}], "input.x[0].skuu: unknown field; did you mean 'sku'?"),
    ],
)
def test_refused(field, given, message):
    with pytest.raises(InvalidInput, match=re.escape(message)):
        validate({"x": field}, {"x": given})


def test_every_field_at_fault_is_named():
    with pytest.raises(InvalidInput) as raised:
        validate({"a": "str", "b": "int"}, {"b": 1, "field_0": "x"})
    assert str(raised.value).splitlines() == [
        "input.a: this field is required",
        "input.field_0: unknown field; the fields are: a, b",
    ]


def test_fields_keep_the_given_order_and_may_have_any_name():
    data = dict.fromkeys(["_id", "copy", "model_config", "order id", "field_0", "$x", ""], 1)
    fields = {"last": {"type": "list", "default": []}, **dict.fromkeys(reversed(data), "int")}
    assert list(validate(fields, data).items()) == [*data.items(), ("last", [])]


def test_with_no_table_any_object_passes_and_with_an_empty_one_no_field_does():
    assert validate(None, {"a": 1}) == {"a": 1}
    assert validate({}, None) == {}
    with pytest.raises(InvalidInput, match="must be an object"):
        validate(None, [1])
    with pytest.raises(InvalidInput, match="unknown field"):
        validate({}, {"a": 1})


@pytest.mark.parametrize(("levels", "is_sound"), [(10, True), (90, False)])
def test_fields_nest_only_so_deep(levels, is_sound):
    field = "int"
    for _ in range(levels):
        field = {"type": "list", "items": field, "default": None}
    data = {"name": "p", "initial": "a", "states": {"a": {"end": "completed"}}, "input": {"x": field}}
    assert bool(examine(data, {}, Limits()).processes) == is_sound
