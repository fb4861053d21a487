"""JSON as a person or another program wrote it: no digit is lost, and an error names its place."""

import json
from collections import Counter
from decimal import Decimal
from typing import Any, NoReturn

from fsm_engine.errors import InvalidInput


def parse_json(text: str, source: str, *, first_line: int = 1, hint: str = "") -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        raise InvalidInput(f"{source}, {place}: not valid JSON: {error.msg.removesuffix(' at')}{hint}") from None
    except _Refused as refusal:
        cause = str(refusal)
    except (ValueError, ArithmeticError):
        cause = "a number is too large"
    except RecursionError:
        cause = "the JSON is nested too deeply"
    # The decoder gives no position for these.
    place = "" if "\n" in text else f", line {first_line}"
    raise InvalidInput(f"{source}{place}: {cause}")


class _Refused(Exception):
    pass


def _number(text: str) -> float | Decimal:
    """A float, unless that would read back as another number than the one written."""
    written, nearest = Decimal(text), float(text)
    return nearest if Decimal(repr(nearest)) == written else written


def _constant(name: str) -> NoReturn:
    raise _Refused(f"{name} is not a JSON number")


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise _Refused(f"duplicate key {key!r:.60}")
    return mapping


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=_constant, object_pairs_hook=_object)
