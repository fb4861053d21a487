"""The file of `start --each`, read as the inputs and ids of instances."""

from pathlib import Path

from fsm_engine.cli.each.entries import Contents, Expected
from fsm_engine.cli.each.from_csv import csv_entries
from fsm_engine.cli.each.from_json import json_entries


def read_entries(file: Path, text: str, expected: Expected) -> Contents:
    read = json_entries if _is_json(file.suffix.lower(), text) else csv_entries
    return read(str(file), text, expected)


def _is_json(suffix: str, text: str) -> bool:
    if suffix in (".csv", ".tsv"):
        return False
    return suffix in (".json", ".jsonl", ".ndjson") or text.lstrip()[:1] in ("{", "[", "")
