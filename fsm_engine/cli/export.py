"""Audit records for other programs, streamed a row at a time."""

import csv
import io
import json
import re
import sys
from collections.abc import Iterable

from pydantic_core import to_jsonable_python

from fsm_engine.cli.output import safe
from fsm_engine.models import AuditRecord

# Spreadsheets skip leading spaces, and some take the full-width signs for the plain ones.
_FORMULA = re.compile(r"\s*[=+\-@\t\r\uff1d\uff0b\uff0d\uff20]")


def write_json_lines(records: Iterable[AuditRecord], *, flush: bool) -> None:
    for record in records:
        print(json.dumps(to_jsonable_python(record)), flush=flush)
    sys.stdout.flush()


def write_csv(records: Iterable[AuditRecord], *, flush: bool) -> None:
    is_terminal = sys.stdout.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper) and not is_terminal:
        # A file must not depend on the locale, nor have its line ends translated.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    writer = csv.writer(sys.stdout)
    writer.writerow(AuditRecord.model_fields)
    sys.stdout.flush()
    for record in records:
        cells = map(_cell, to_jsonable_python(record).values())
        writer.writerow(map(safe, cells) if is_terminal else cells)
        if flush:
            sys.stdout.flush()
    sys.stdout.flush()


def _cell(value: object) -> str:
    if value is None:
        return ""
    text = value if isinstance(value, str) else json.dumps(value)
    return f"'{text}" if _FORMULA.match(text) else text
