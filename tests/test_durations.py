import decimal
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fsm_engine.clock import parse_time, to_datetime, to_micros
from fsm_engine.durations import LONGEST, parse_duration, parse_rate, show_duration


@pytest.mark.parametrize(
    ("seconds", "spellings"),
    [
        (0, [0, "0", "0s"]),
        (0.5, [0.5, "500ms", ".5s", "PT0.5S", decimal.Decimal("0.5")]),
        (30, [30, "30", "30s", " 30 Seconds ", "30\u00a0s", timedelta(seconds=30)]),
        (300, ["5m", "5 min", "PT5M"]),
        (5400, ["1h30m", "1h 30m", "1.5h", "1 hour, 30 minutes", "1H30M", "PT1H30M"]),
        (3 * 86400, ["3d", "3 days", "P3D", "P2DT24H"]),
        (7 * 86400, ["1w", "P1W"]),
    ],
)
def test_spellings(seconds, spellings):
    assert {parse_duration(spelling) for spelling in spellings} == {timedelta(seconds=seconds)}


@pytest.mark.parametrize(
    ("advice", "values"),
    [
        ("is not a duration", ["", "soon", "5x", "1h30", "1,5h", "01:30", "-5s", "P", "PT", True, None, [1]]),
        ("is not a duration", [[10**5_000]]),
        ("months and years vary", ["1 month", "2mo", "1y", "P1M", "P1Y2D"]),
        ("minutes or months", ["3M"]),
        ("between zero and 1,000 years", [-1, 10**5_000, float("nan"), float("inf"), "999999999d", timedelta(-1)]),
    ],
)
def test_refusals_say_what_to_write(advice, values):
    for value in values:
        with pytest.raises(ValueError, match=advice):
            parse_duration(value)


@given(st.timedeltas(timedelta(), LONGEST))
def test_what_is_shown_reads_back(duration):
    assert parse_duration(show_duration(duration)) == duration


@pytest.mark.parametrize("value", ["999999999999.9999/s", "1/s" + " " * 100 + "x", 10**5_000], ids=range(3))
def test_a_rate_is_refused_whole_and_as_it_would_be_stored(value):
    with pytest.raises(ValueError, match="is not a rate"):
        parse_rate(value)


def test_shown_forms():
    assert show_duration(timedelta(minutes=90)) == "1h30m"
    assert show_duration(timedelta(hours=-1)) == "-1h"
    assert show_duration(timedelta(days=1_234_567)) == "1234567d"


def test_the_programs_decimal_precision_changes_nothing():
    with decimal.localcontext(prec=2):
        assert parse_duration("1h30m5s") == timedelta(seconds=5405)


@pytest.mark.parametrize(
    "value", ["2030-01-02", "2030-01-02 00:00", "2030-01-02t00:00:00z", "2030-01-02T02:00+02:00", date(2030, 1, 2)]
)
def test_a_time_with_no_offset_is_utc(value):
    assert parse_time(value) == datetime(2030, 1, 2, tzinfo=UTC)


@pytest.mark.parametrize("value", ["01/02/2030", "tomorrow", "2030-02-30", 1893456000, None])
def test_an_ambiguous_time_is_refused(value):
    with pytest.raises(ValueError, match="2030-12-31"):
        parse_time(value)


@given(st.datetimes(timezones=st.just(UTC)))
def test_microseconds_lose_nothing(moment):
    assert to_datetime(to_micros(moment)) == moment
