"""A value as the short text that instances are found by: a tenant, an identifier, a label or a role."""

from contextlib import suppress
from datetime import date
from decimal import Decimal

from fsm_engine.support.text import brief, is_printable, tidied
from fsm_engine.values import kind_of

LONGEST = 255


def short_text_of(value: object, what: str, *, quoting: bool = True) -> str:
    """As it is stored, so that 7, 7.0 and "7" are the same. Raises ValueError, which begins with `what`."""
    text = tidied("".join(value)) if isinstance(value, str) else number_as_text(value)
    text = value.isoformat() if isinstance(value, date) else text
    if not text.strip() or len(text) > LONGEST or not is_printable(text):
        rule = f"a number, or text of 1 to {LONGEST} printable characters"
        got = f"{len(text):,} characters" if len(text) > LONGEST else shown(value, quoting)
        if unprintable := next((char for char in text if not is_printable(char)), None):
            got = f"text with the character {unprintable!r}"
        raise ValueError(f"{what} must be {rule}, not {got}")
    return text


def is_blank(value: object) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def number_as_text(value: object) -> str:
    """Empty for anything else."""
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        with suppress(ValueError, ArithmeticError):
            number = Decimal(str(value))
            if number.is_finite() and abs(number.adjusted()) < LONGEST:
                text = format(number, "f")
                return text.rstrip("0").removesuffix(".") if "." in text else text
    return ""


def shown(value: object, quoting: bool) -> str:
    """A message that may be stored quotes none of the user's values."""
    return brief(value) if quoting and value is not None else kind_of(value)
