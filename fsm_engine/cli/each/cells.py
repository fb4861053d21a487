"""A cell's text as a value of its field's type. The field's other rules are the engine's to check."""

import re

from fsm_engine.cli.each.artefacts import refuse_artefact
from fsm_engine.cli.each.dates import read_date
from fsm_engine.cli.each.numbers import NUMBER_TYPES, SHORTENED, DecimalMark, read_number
from fsm_engine.cli.each.sheet import KeptText
from fsm_engine.clock import parse_time
from fsm_engine.errors import InvalidInput
from fsm_engine.support.json_text import parse_json

_TRUTHS = {
    **dict.fromkeys(("true", "yes", "y", "t", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "f", "off", "0"), False),
}
_LONG_NUMBER_AS_EXCEL_SHOWS_IT = re.compile(r"\d([.,]\d+)?[Ee]\+\d{2,3}")
_JSON_FORMS = {"list": ("[", '["a", "b"]'), "dict": ("{", '{"name": "value"}')}


def read_cell(text: str, type: str, decimal_mark: DecimalMark) -> object:
    """Raises ValueError with the value and the fix."""
    is_kept = isinstance(text, KeptText)
    if not is_kept:
        refuse_artefact(text)
    if type in NUMBER_TYPES:
        return read_number(text, type, decimal_mark)
    if type in ("date", "datetime"):
        return read_date(text)
    if type == "bool":
        if text.lower() not in _TRUTHS:
            raise ValueError(f"{text!r:.60} is neither true nor false; write TRUE, FALSE, yes or no")
        return _TRUTHS[text.lower()]
    if type in _JSON_FORMS and not text.startswith(_JSON_FORMS[type][0]):
        raise ValueError(f"{text!r:.60} is not a {type}; write it as JSON, such as {_JSON_FORMS[type][1]}")
    if type != "str" and text.startswith(("[", "{")):
        try:
            return parse_json(text, f"in {text!r:.60}")
        except InvalidInput as error:
            raise ValueError(str(error)) from None
    if not is_kept and _LONG_NUMBER_AS_EXCEL_SHOWS_IT.fullmatch(text):
        raise ValueError(f"{text!r:.60} {SHORTENED}")
    return str(text)


def as_id(value: object, type: str) -> str:
    """One spelling for each value, so that a number or date that is saved in another format keeps its id."""
    if type in ("date", "datetime"):
        moment = parse_time(value)
        return (moment.date() if type == "date" else moment).isoformat()
    text = str(value)
    return text.rstrip("0").removesuffix(".") if type in NUMBER_TYPES and "." in text else text
