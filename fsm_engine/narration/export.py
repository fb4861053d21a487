"""Audit records for other programs."""

import json
import re

from pydantic_core import to_jsonable_python

from fsm_engine.models import AuditRecord

HEADINGS = list(AuditRecord.model_fields)
# Spreadsheets skip leading spaces, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")


def json_line(record: AuditRecord) -> str:
    return json.dumps(to_jsonable_python(record))


def cells(record: AuditRecord) -> list[str]:
    return [_cell(value) for value in to_jsonable_python(record).values()]


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value)
    return f"'{text}" if _FORMULA.match(text) else text
