"""What the tests in tests/fuzz share: how long they search, and awkward things to feed a parser."""

import os
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

_SCALE = int(os.environ.get("FSM_TEST_EXAMPLES", 4))


def searching(weight):
    """`weight` examples for each of FSM_TEST_EXAMPLES. The profile in tests/conftest.py seeds them."""
    return settings(max_examples=weight * _SCALE, suppress_health_check=list(HealthCheck))


def spliced(pieces, most=8):
    return st.lists(st.sampled_from(pieces), max_size=most).map(pieces[0][:0].join)


def nested(levels):
    value = []
    for _ in range(levels - 1):
        value = [value]
    return value


ODD_TEXT = [
    *("", " ", "\0", "\ud800", "\n", "\xa0", "\u202e", "\u0130", "\xdf", "\xb2", "\u0663", "\U0001f600"),
    *("=", "$date", "a/b", "..", "%", "{0}", "'", '"', "\\", "x" * 300, "9" * 5_000, "nan", "1e999999999"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2030-01-01", "365000d", "0.001ms"),
]
ODD_NUMBERS = [0, 1, -1, 2**31, 2**63, -(2**63) - 1, 10**400, 0.5, -0.0, 1e308, 5e-324]
ODD_TYPED = [
    *map(Decimal, ["19.90", "-0", "1e999", "1e-999", "0e3999", "9" * 3_000]),
    *(date.min, date.max, datetime.min, datetime.max, datetime(2030, 1, 31, tzinfo=UTC)),
    datetime.min.replace(tzinfo=timezone(timedelta(hours=23))),
    datetime.max.replace(tzinfo=timezone(-timedelta(hours=23, microseconds=1))),
    *(timedelta.min, timedelta.max, timedelta(), timedelta(hours=9)),
]
# By name, because Python cannot print some of them.
_NOT_VALUES = {
    "nan": float("nan"),
    "infinity": float("-inf"),
    "signalling": Decimal("sNaN"),
    "huge decimal": Decimal("1e999999999"),
    "huge integer": 10**5_000,
    "in a list": [10**5_000],
    "as a key": {10**5_000: 1},
    "deep": nested(5_000),
    "bytes": b"\xff",
    "complex": 1j,
    "object": object(),
    "class": int,
    "odd keys": {None: 1, (1, 2): 2, 1.5: 3},
}

SCALARS = st.sampled_from([None, True, False, *ODD_TEXT, *ODD_NUMBERS, *ODD_TYPED])
NOT_VALUES = st.sampled_from(list(_NOT_VALUES)).map(lambda name: _NOT_VALUES[name])


def trees(leaves, keys):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=6
    )


ANYTHING = SCALARS | NOT_VALUES | trees(SCALARS | NOT_VALUES, st.sampled_from(ODD_TEXT))
