"""Durations, rates, times and cron lines are read, or refused in our own words."""

from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from fsm_engine.clock import parse_time
from fsm_engine.definition.cron import tick_after, valid_cron
from fsm_engine.definition.schema import Pool
from fsm_engine.durations import LONGEST, parse_duration, parse_rate, show_duration
from tests.support.fuzzing import ANYTHING, ODD_TEXT, searching, spliced

AMOUNTS = ["1", "0", "30", ".5", "1.5", "-1", "1e3", "9" * 20, "999999999999.9999", "0.0000001", "\u0663", ""]
UNITS = ["s", "ms", "m", "M", "h", " days", "w", "mo", "y", ", ", ""]
PARTS = [amount + unit for amount in AMOUNTS for unit in UNITS]
DURATIONS = spliced(PARTS, 2) | spliced(["P", "T", *AMOUNTS, *UNITS, *ODD_TEXT])
RATES = st.tuples(st.sampled_from(AMOUNTS), st.sampled_from(["/", " per ", ""]), DURATIONS).map("".join)
TIMES = spliced(["2030-01-31", "0001-01-01", "20300131", "-W05", "T", " ", "23:59", ":60", ".5", "Z", "+23:59"])
CRON_FIELDS = st.sampled_from(["*", "1", "2", "*/7", "1-5"]) | spliced(
    ["*", "/", "-", ",", "#", "L", "W", "0", "5", "7", "29", "31", "60", "FEB", "SUN", "\xb2", "\u0663", "\0"], 3
)


def read(parse, value, *own_words):
    try:
        return parse(value)
    except ValueError as error:
        assert any(words in str(error) for words in own_words) and len(str(error)) < 300
        return None


@searching(20)
@given(DURATIONS | ANYTHING)
def test_a_duration_is_in_range_and_reads_back(value):
    duration = read(parse_duration, value, "a duration", "months")
    if duration is not None:
        assert timedelta() <= duration <= LONGEST
        assert parse_duration(show_duration(duration)) == duration


@searching(20)
@given(RATES | ANYTHING)
def test_a_rate_is_the_same_after_a_definition_has_stored_it(value):
    if rate := read(parse_rate, value, "is not a rate"):
        assert parse_rate(Pool(rate=value).rate) == rate


@searching(10)
@given(TIMES | ANYTHING)
def test_a_time_has_an_offset(value):
    if moment := read(parse_time, value, "a date or time"):
        assert moment.utcoffset() is not None


@searching(20)
@given(
    st.lists(CRON_FIELDS, min_size=5, max_size=5).map(" ".join) | spliced(["@daily", "* ", *ODD_TEXT]),
    st.sampled_from(["UTC", "America/Sao_Paulo", "Australia/Lord_Howe", "Pacific/Apia"]),
    st.datetimes(datetime(2000, 1, 1), datetime(2100, 1, 1), timezones=st.just(UTC)),
)
def test_a_cron_line_has_a_next_tick(line, zone, moment):
    if spelt := read(valid_cron, line, "cron line"):
        assert valid_cron(spelt) == spelt
        assert tick_after(spelt, zone, moment) > moment
