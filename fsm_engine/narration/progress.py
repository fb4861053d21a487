"""What a step has saved of its progress. It may be any value, so only some make a bar."""

from collections.abc import Mapping
from decimal import MAX_EMAX, MIN_EMIN, ROUND_DOWN, Context, Decimal
from typing import Any, NamedTuple

_DIGITS = 15
# Rounded down, so that work which is not over never shows as whole.
_ROUGHLY = Context(prec=_DIGITS, rounding=ROUND_DOWN, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])


class Bar(NamedTuple):
    percent: int
    text: str
    rest: dict[str, Any]
    """The value's other keys."""


def bar_of(value: Any) -> Bar | None:
    """None unless its `done` and `total` are amounts, and there is something to do."""
    if not isinstance(value, Mapping):
        return None
    done, total = _amount(value.get("done")), _amount(value.get("total"))
    if done is None or not total:
        return None
    percent = 100 if done >= total else int(_ROUGHLY.multiply(_ROUGHLY.divide(done, total), 100))
    text = f"{_shown(done)} of {_shown(total)}" + (f" ({percent}%)" if done <= total else "")
    return Bar(percent, text, {name: each for name, each in value.items() if name not in ("done", "total")})


def _amount(value: object) -> Decimal | None:
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    number = Decimal(repr(value) if isinstance(value, float) else value)
    return number.copy_abs() if number.is_finite() and number >= 0 else None


def _shown(amount: Decimal) -> str:
    amount = _ROUGHLY.normalize(amount)
    return f"{amount:,f}" if abs(amount.adjusted()) < _DIGITS else f"{amount:.3g}"
