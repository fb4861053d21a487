"""JSON as a person or another program wrote it: no digit is lost, and an error names its place."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any, NoReturn

from fsm_engine.errors import InvalidInput

NOT_UTF8 = 'not UTF-8 text; save the file as UTF-8 (Excel: "CSV UTF-8"; PowerShell: -Encoding utf8)'

_SPACE = re.compile(r"[ \t\r\n]*")
_TOKEN = re.compile(r"""(?P<text>"(?>[^"\\]|\\.)*+")(?P<colon>\s*:)?|[{}]|NaN|-?Infinity""")
# By what stands where the decoder stopped.
_SLIPS = {
    "```": "remove the ``` lines around it",
    "[\u201c\u201d\u201e\u2018\u2019]": "it has curly quotes; use straight ones",
    "'": "use double quotes",
    "//|/[*]|#": "JSON has no comments",
    "(?i:true|false|null|none)\\b": "write true, false and null, in lower case",
    "[\xa0\u202f\u200b\ufeff]": "there is a no-break space or an invisible character here; remove it",
    "\0": "save the file as UTF-8",
    r"\\": r"write a backslash as \\",
}
_LAST_COMMA = re.compile(r",\s*([\]}]|\Z)")


def parse_json(text: str, source: str, *, first_line: int = 1, hint: str = "") -> Any:
    try:
        return _DECODER.decode(text)
    except _FAILURES as error:
        raise _explained(error, text, source, first_line, hint) from None


def parse_json_values(text: str, source: str) -> Iterator[tuple[int, Any]]:
    """The elements of one array, or else values that follow each other, each with the line where it begins."""
    position = _after_space(text, 0)
    end, is_array = len(text), text.startswith("[", position)
    if is_array:
        # Once it is known to be sound, its commas can just be stepped over.
        parse_json(text, source)
        position, end = _after_space(text, position + 1), text.rindex("]")
    line, counted_to = 1, 0
    while position < end:
        line, counted_to = line + text.count("\n", counted_to, position), position
        try:
            value, position = _DECODER.raw_decode(text, position)
        except _FAILURES as error:
            raise _explained(error, text, source, 1, "") from None
        yield line, value
        position = _after_space(text, position)
        if is_array:
            position = _after_space(text, position + 1)


def advice_on(error: json.JSONDecodeError) -> str:
    """A suffix for a message, empty unless the mistake is a common one."""
    for sign, advice in _SLIPS.items():
        if re.compile(sign).match(error.doc, error.pos):
            return f"; {advice}"
    # Some versions of Python point at the comma, and others at what follows it.
    comma = _LAST_COMMA.match(error.doc, max(error.doc.rfind(",", 0, error.pos + 1), 0))
    is_at_fault = comma and error.pos < comma.end() and (comma[1] or error.msg == "Extra data")
    return "; remove the last comma" if is_at_fault else ""


def first_forbidden(text: str) -> tuple[int, str]:
    """The line and cause of a repeated key, NaN or Infinity that the decoder met: it gives no position."""
    open_objects: list[set[str]] = []
    for token in _TOKEN.finditer(text):
        cause = None
        if token[0] == "{":
            open_objects.append(set())
        elif token[0] == "}":
            open_objects.pop()
        elif not token["text"]:
            cause = f"{token[0]} is not a JSON number"
        elif token["colon"]:
            key = json.loads(token["text"])
            cause = f"duplicate key {key!r:.60}" if key in open_objects[-1] else None
            open_objects[-1].add(key)
        if cause:
            return text.count("\n", 0, token.start()) + 1, cause
    raise AssertionError("the decoder refused text that has nothing forbidden")


def _after_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _explained(error: Exception, text: str, source: str, first_line: int, hint: str) -> InvalidInput:
    if isinstance(error, json.JSONDecodeError):
        place = f"line {first_line + error.lineno - 1}, column {error.colno}"
        cause = error.msg.removesuffix(" at")
        return InvalidInput(f"{source}, {place}: not valid JSON: {cause}{advice_on(error)}{hint}")
    if isinstance(error, _Forbidden):
        line, cause = first_forbidden(text)
        return InvalidInput(f"{source}, line {first_line + line - 1}: {cause}")
    cause = "the JSON is nested too deeply" if isinstance(error, RecursionError) else "a number is too large"
    # The decoder gives no position for these.
    place = "" if "\n" in text else f", line {first_line}"
    return InvalidInput(f"{source}{place}: {cause}")


class _Forbidden(Exception):
    pass


_FAILURES = (_Forbidden, ValueError, ArithmeticError, RecursionError)


def _number(text: str) -> float | Decimal:
    """A float, unless that would read back as another number than the one written."""
    written, nearest = Decimal(text), float(text)
    return nearest if Decimal(repr(nearest)) == written else written


def _constant(name: str) -> NoReturn:
    raise _Forbidden


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _Forbidden
    return mapping


_DECODER = json.JSONDecoder(parse_float=_number, parse_constant=_constant, object_pairs_hook=_object)
