"""Audit records on stdout, streamed a row at a time."""

import csv
import io
import sys
from collections.abc import Iterable

from fsm_engine.cli.output import safe
from fsm_engine.models import AuditRecord
from fsm_engine.narration import export


def write_json_lines(records: Iterable[AuditRecord], *, flush: bool) -> None:
    for record in records:
        print(export.json_line(record), flush=flush)
    sys.stdout.flush()


def write_csv(records: Iterable[AuditRecord], *, flush: bool) -> None:
    is_terminal = sys.stdout.isatty()
    if isinstance(sys.stdout, io.TextIOWrapper) and not is_terminal:
        # A file must not depend on the locale, nor have its line ends translated.
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace", newline="")
    writer = csv.writer(sys.stdout)
    writer.writerow(export.HEADINGS)
    sys.stdout.flush()
    for record in records:
        cells = export.cells(record)
        writer.writerow(map(safe, cells) if is_terminal else cells)
        if flush:
            sys.stdout.flush()
    sys.stdout.flush()
