import decimal
import re
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import pytest

from fsm_engine.definition.expressions.templates import ExpressionError, compile_template, parse

SCOPE = {
    "now": datetime(2030, 1, 31, 12, 30, tzinfo=UTC),
    "input": {
        "price": Decimal("19.90"),
        "day": date(2030, 1, 31),
        "items": [{"n": 1}, {"n": 2}],
        "_id": "A1",
        "__class__": "mine",
        "nothing": None,
        "จำนวน": 3,
        "nº": 4,
    },
    "vars": {"many": list(range(50_000)), "text": "x" * 3_000_000},
}
RESULTS = {
    "[1 + 2, 5 - 7, 2 * 3, 7 / 2, 7 // 2, 7 % 2, 2 ** 10, -1, +1]": [3, -2, 6, 3.5, 3, 1, 1024, -1, 1],
    "[1 < 2 <= 2, 2 > 1 >= 3, 1 == 1.0, 1 != 1]": [True, False, True, False],
    "[true and false, null or 'a', not None, false and 1 / 0]": [False, "a", True, False],
    "[1 in [1], 'a' not in 'abc', '_id' in input, '1' in [1, 'a'], 1 in []]": [True, False, True, False, False],
    "[input.nothing is None, 1 is not null, 1 is True, 'a' * 2 is 'aa']": [True, True, False, True],
    "'a' if input.items else 'b'": "a",
    "[input.items[-1].n, input['items'][0]['n'], 'abc'[1:], input._id, input.__class__]": [
        2,
        1,
        "bc",
        "A1",
        "mine",
    ],
    "input.จำนวน + input.nº": 7,
    "(1, 2) == [1, 2]": True,
    "{'a': [1] + [2], **{'b': 'x' * 2}}": {"a": [1, 2], "b": "xx"},
    "[x.n * y for x in input.items for y in [1, 10] if x.n > 1]": [2, 20],
    "{k: v for k, v in [['a', 1]]}": {"a": 1},
    "f'{input._id!r} {input.price:.1f} {now:%Y-%m} {duration(90)}'": "'A1' 19.9 2030-01 1m30s",
    "1 +\n2  # a comment": 3,
    "input.price * 0.1": Decimal("1.990"),
    "[input.price == 19.9, 19.9 in [input.price], input.price > 19.9]": [True, True, False],
    "[len(input.items), len('ab'), abs(-2), any([0, 1]), all([0, 1])]": [2, 2, 2, True, False],
    "[min(2, 1), max([1, 2]), max([], default=0), min(input.price, 0.1)]": [1, 2, 0, 0.1],
    "[sum(x.n for x in input.items), sum([]), sum([0.1, decimal('0.2')])]": [3, 0, Decimal("0.3")],
    "[round(2.5), round(decimal('1.256'), 2)]": [2, Decimal("1.26")],
    "[sorted([2, 0.5, decimal(1)]), sorted('ab', reverse=true)]": [[0.5, Decimal(1), 2], ["b", "a"]],
    "[str(input.price), str(now)]": ["19.90", "2030-01-31T12:30:00+00:00"],
    "[int('12'), int(input.price), float('1.5'), decimal(0.1)]": [12, 19, 1.5, Decimal("0.1")],
    "[get(input, 'x', 1), get(input, '_id'), get(input.nothing, 'x')]": [1, "A1", None],
    "[now.year, now.month, now.day, now.hour, now.minute, now.weekday]": [2030, 1, 31, 12, 30, 3],
    "local(now, 'America/Sao_Paulo').hour": 9,
    "f'{local(now, \"Asia/Tokyo\"):%H:%M %Z}'": "21:30 JST",
    # The clocks of New York go forward on March 10 and back on November 3.
    "[local('2030-11-03T05:30Z', z) < local('2030-11-03T06:10Z', z) for z in ['America/New_York']]": [True],
    "local('2030-11-03T06:10Z', 'America/New_York') == datetime('2030-11-03T06:10Z')": True,
    "[local('2030-03-11', z) - local('2030-03-10', z) for z in ['America/New_York']]": [timedelta(hours=24)],
    "local('2030-03-10', 'America/New_York') + duration('24h') == datetime('2030-03-11')": True,
    "[[19.9] == [input.price], {'a': [19.9]} != {'a': [input.price]}, [19.9] in [[input.price]]]": [
        True,
        False,
        True,
    ],
    "[[1] == [1, 2], [1] == [2], {'a': 1} == {'b': 1}, {'a': 1} == {'a': 2}, ['5'] == [5]]": [False] * 5,
    "[-7 // 2, -7 % 2, decimal(-7) // 2, decimal(-7) % 2]": [-4, 1, Decimal(-3), Decimal(-1)],
    "now - datetime('2030-01-31')": timedelta(hours=12, minutes=30),
    "[input.day < now, max(now, input.day) == now]": [True, True],
    "add_months(input.day, 1)": date(2030, 2, 28),
    "input.day + duration('1d')": date(2030, 2, 1),
    "input.day + duration('9h')": datetime(2030, 1, 31, 9, tzinfo=UTC),
    "duration('1h') * decimal('1.5')": timedelta(minutes=90),
    "sum(x * 2 for x in vars.many if vars.many is not None and len(vars.many))": 49_999 * 50_000,
    "sorted(vars.many, reverse=true)[0]": 49_999,
}
FAILURES = {
    "input.prise": "has no field 'prise'; did you mean 'price'?",
    "input.nothing.a": "input.nothing is null, which has no field 'a'",
    "input.items[2]": "has 2 elements, so there is no [2]",
    "input.day.hour": "a date, which has no field",
    "'5' > 4": "convert it with int() or decimal()",
    "input.price == '19.90'": "convert it with int() or decimal()",
    "'200' in [200, 201]": "convert it with int() or decimal()",
    "max('5', 4)": "convert it with int() or decimal()",
    "now > '2030-01-01'": "convert it with datetime()",
    "input.nothing < 1": "cannot compare null with a number",
    "sorted([{}, {}])": "cannot compare a mapping with a mapping",
    "'a' + 1": "cannot apply + to text and a number",
    "-'a'": "cannot apply - to text",
    "'%s' % 1": "cannot apply %",
    "1 in 2": "`in` needs a list",
    "1 in 'a'": "cannot look for a number in text",
    "1 / 0": "division by zero",
    "input.price / 0": "division by zero",
    "(-1) ** 0.5": "not a real number",
    "1e308 * 10": "out of range",
    "float('nan')": "out of range",
    "int('x')": "the text is not a whole number",
    "decimal('1,5')": "is not a number",
    "decimal(null)": "cannot make a number of null",
    "len(null)": "len() needs a list",
    "sum([[1]])": "sum() needs numbers",
    "min([])": "give it `default=`",
    "round('1')": "round() needs a number",
    "get([], 1)": "get() needs a mapping",
    "add_months('2030', 1)": "needs a date",
    "local(now, '../x')": "unknown time zone",
    "local(now, 'localtime')": "unknown time zone",
    "local(now, 'a.' * 2000 + '/b')": "unknown time zone",
    "local(now, 1)": "needs the name of a time zone",
    "duration('1mo')": "months and years",
    "datetime('1/2/2030')": "year first",
    # Python's own objects stay out of reach.
    "now.__class__": "has no field",
    "now.tzinfo": "has no field",
    "''.join": "has no field",
    "len": "unknown name",
    "__builtins__": "unknown name",
    "(x for x in [1]).gi_frame": "has no field",
    # So does unbounded work.
    "9 ** 9 ** 9": "out of range",
    "int(decimal('1e999999'))": "out of range",
    "round(1, -10 ** 9)": "out of range",
    "'a' * 10 ** 9": "too long",
    "[[0] * 1000] * 1000": "too long",
    "f'{1:999999999}'": "too wide",
    "[0 for x in vars.many if -1 in vars.many or 'y' in vars.text]": "too much work",
    "[vars.text + vars.text for x in vars.many]": "too much work",
    "[0 for x in vars.many if vars.text[1:]]": "too much work",
    "f'" + "{vars.text}" * 500 + "'": "too much work",
    "[0 for m in [{vars.text: 1}] for x in vars.many[:100] if m[vars.text]]": "too much work",
    "[0 for x in vars.many[:100] if get(input, vars.text)]": "too much work",
    "[0 for x in vars.many[:100] if get(key=vars.text, mapping=input)]": "too much work",
    "max(vars.text)": "too much work",
    "[0 for n in [10 ** 3900] for x in vars.many[:5000] if n % n]": "too much work",
    "[0 for n in [10 ** 3900] for d in [decimal(1)] for x in vars.many[:5000] if n == d]": "too much work",
    "[0 for d in [decimal('1e999')] for x in vars.many if d == 1]": "too much work",
    "[0 for x in [[10 ** 3900] + [decimal(1)] * 5000] if x == x]": "too much work",
    "{x * 2305843009213693951: 0 for x in vars.many[:100]}": "share a hash",
    "[a for a in [vars.text] " + "for a in [[a, a]] " * 80 + "]": "too much work",
}
REFUSED = {
    " ": "is empty",
    "1 +": "does not parse",
    "min(1": "quote this expression",
    "1) + (2": "not one expression",
    "input.a > 1, input.b": "not one expression",
    "# nothing": "not one expression",
    "input.a && input.b": "write `and`",
    "input.from": "write ['from']",
    "input.a == \u201cb\u201d": "curly quotes",
    "input.name.upper()": "no method calls",
    "open('x')": "unknown function 'open'",
    "len()": "len(): missing",
    "max([1], key=len)": "unexpected keyword argument 'key'",
    "-" * 200 + "1": "nested more than 100 levels",
    "0x" + "f" * 5_000 + " << 1": "too many digits",
    "[0 for " + "a, " * 21 + "in input.rows]": "at most 20 parts",
    "1" * 10_001: "longer than 10,000",
    **dict.fromkeys(
        ["lambda: 1", "(a := 1)", "1 << 2", "~1", "{1}", "b'a'", "1j", "1e999", "[*a]", "len(**a)", "await a"],
        "is not allowed",
    ),
    "[1 for input.a in [1]]": "is not allowed",
}


def short(source):
    return source[:40]


@pytest.mark.parametrize("source", RESULTS, ids=short)
def test_results(source):
    assert repr(parse(source)(SCOPE)) == repr(RESULTS[source])


@pytest.mark.parametrize("source", FAILURES, ids=short)
def test_failures(source):
    expression = parse(source)
    with pytest.raises(ExpressionError, match=re.escape(FAILURES[source])):
        expression(SCOPE)


@pytest.mark.parametrize("source", REFUSED, ids=short)
def test_what_is_not_in_the_language_is_refused_before_it_runs(source):
    with pytest.raises(ExpressionError, match=re.escape(REFUSED[source])):
        parse(source)


def test_nested_loops_run_out_of_allowance(monkeypatch):
    monkeypatch.setattr("fsm_engine.definition.expressions.allowance._IN_ALL", 100_000)
    with pytest.raises(ExpressionError, match="too much work"):
        parse("[0 for x in vars.many for y in vars.many if false]")(SCOPE)


def test_the_expressions_of_a_template_share_one_allowance():
    copy = "=vars.text + 'y'"
    assert compile_template([copy] * 5)(SCOPE)
    with pytest.raises(ExpressionError, match="too much work"):
        compile_template([copy] * 20)(SCOPE)


def test_the_programs_decimal_precision_changes_nothing():
    with decimal.localcontext(prec=2):
        assert parse("input.price * 3")(SCOPE) == Decimal("59.70")


@pytest.mark.parametrize(
    ("source", "is_the_events_fault"),
    [("event.x", True), ("[each.x for each in event.lines]", True), ("event.lines and input.x", False)],
)
def test_a_failure_says_whose_data_is_at_fault(source, is_the_events_fault):
    with pytest.raises(ExpressionError) as raised:
        parse(source)({**SCOPE, "event": {"lines": [{}]}})
    assert ("event" in raised.value.reads) == is_the_events_fault


def test_a_template_has_expressions_at_any_depth():
    template = compile_template({"a": ["=1 + 1", {"b": "=input._id"}], "=c": "==x", "d": "a=b", "e": None})
    assert template(SCOPE) == {"a": [2, {"b": "A1"}], "=c": "=x", "d": "a=b", "e": None}
