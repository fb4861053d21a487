"""What a tenant and a priority may be."""

from contextlib import suppress
from decimal import Decimal

from fsm_engine.support.text import brief, is_printable, tidied
from fsm_engine.values import kind_of

PRIORITIES = range(1, 10)
USUAL_PRIORITY = 5
_LONGEST_TENANT = 255


def valid_tenant(value: object, *, quoting: bool = True) -> str:
    """As it is stored, so that 7, 7.0 and "7" are one tenant. Raises ValueError."""
    text = tidied("".join(value)) if isinstance(value, str) else _number_as_text(value)
    if not text.strip() or len(text) > _LONGEST_TENANT or not is_printable(text):
        rule = f"a number, or text of 1 to {_LONGEST_TENANT} printable characters"
        got = f"{len(text):,} characters" if len(text) > _LONGEST_TENANT else _shown(value, quoting)
        raise ValueError(f"a tenant must be {rule}, not {got}")
    return text


def valid_priority(value: object, *, quoting: bool = True) -> int:
    """Raises ValueError."""
    text = _number_as_text(value)
    if text not in map(str, PRIORITIES):
        raise ValueError(f"a priority must be a whole number from 1 to 9, not {_shown(value, quoting)}")
    return int(text)


def _number_as_text(value: object) -> str:
    """Empty for anything else."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        with suppress(ValueError, ArithmeticError):
            number = Decimal(str(value))
            if number.is_finite() and abs(number.adjusted()) < _LONGEST_TENANT:
                text = format(number, "f")
                return text.rstrip("0").removesuffix(".") if "." in text else text
    return ""


def _shown(value: object, quoting: bool) -> str:
    """A message that may be stored quotes none of the user's values."""
    return brief(value) if quoting and value is not None else kind_of(value)
