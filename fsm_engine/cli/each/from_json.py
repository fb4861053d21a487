"""Entries from JSON Lines, or from an array of objects."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from fsm_engine.cli.each.entries import Contents, Entry, Expected, Faults, Ids, meant
from fsm_engine.errors import InvalidInput
from fsm_engine.support.json_text import parse_json, parse_json_values

_HINT = "; each line must be one whole JSON object"


def json_entries(file: str, text: str, expected: Expected) -> Contents:
    if expected.decimal_mark:
        raise InvalidInput(f"{file} is JSON, whose numbers always have a decimal point; leave out --decimal-mark")
    faults, entries = Faults(file), list[Entry]()
    for line, value in _values(file, text):
        if isinstance(value, dict):
            entries.append(Entry(line, None, value))
        else:
            faults.add(line, f"input must be an object, not {json.dumps(value, default=str):.60}")
    entries = _with_ids(entries, expected, faults)
    faults.raise_any()
    return Contents(entries, {})


def _values(file: str, text: str) -> Iterator[tuple[int, Any]]:
    if text.lstrip().startswith(("[", "{\n")):
        yield from parse_json_values(text, file)
        return
    # Not splitlines(), which also splits at characters that a JSON string may hold.
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            yield number, parse_json(line, file, first_line=number, hint=_HINT)


def _with_ids(entries: list[Entry], expected: Expected, faults: Faults) -> list[Entry]:
    id_key_among = lru_cache(lambda keys: meant(expected.id_name, keys))
    id_keys = [id_key_among(tuple(entry.input)) for entry in entries]
    if expected.id_column is None and not any(id_keys):
        return entries
    ids, identified = Ids(), []
    for (line, _, input), key in zip(entries, id_keys, strict=True):
        if key is None:
            faults.add(line, f"there is no {expected.id_name!r}; every object needs its id")
            continue
        is_also_input = expected.fields is None or key in expected.fields or meant(key, expected.fields)
        id = input[key] if is_also_input else input.pop(key)
        try:
            if type(id) not in (str, int):
                raise ValueError(f"{key!r} must be text or a whole number, not {json.dumps(id, default=str):.60}")
            identified.append(Entry(line, ids.claim(str(id), line), input))
        except ValueError as error:
            faults.add(line, error)
    return identified
