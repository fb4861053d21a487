"""What the user typed or saved: JSON, labels and the text of a file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import typer

from fsm_engine.errors import InvalidInput
from fsm_engine.queries.filters import named_values
from fsm_engine.support.json_text import NOT_UTF8, parse_json

_WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods", ".numbers")


def json_option(given: str | None, option: str) -> Any:
    """The value of an option that takes JSON or @file. None if it was not given."""
    if given is None:
        return None
    if given.startswith("@"):
        return parse_json(file_text(Path(given[1:])), given[1:])
    if given.lower().endswith(".json"):
        return parse_json(given, option, hint="; to read a file, put @ before its name")
    has_lost_its_quotes = ":" in given and '"' not in given
    hint = "; if your shell takes the quotes away, use @FILE" if has_lost_its_quotes else ""
    return parse_json(given, option, hint=hint)


def json_object_option(given: str | None, option: str) -> dict[str, Any] | None:
    value: dict[str, Any] | None = json_option(given, option)
    if given is None or isinstance(value, dict):
        return value
    raise InvalidInput(f'{option} must be a JSON object, such as {{"name": "value"}}')


def labels(pairs: list[str]) -> dict[str, str]:
    return named(pairs, "--label", "NAME=VALUE")


def identifier(pair: str) -> tuple[str, str]:
    name, equals, value = pair.partition("=")
    if not (name and equals and value):
        raise typer.BadParameter(f"write an identifier and its value, such as customer=7, not {pair!r:.60}")
    return name, value


def named(pairs: list[str], option: str, form: str) -> dict[str, str]:
    try:
        return named_values(pairs, form)
    except InvalidInput as error:
        raise typer.BadParameter(str(error), param_hint=option) from None


def file_text(file: Path) -> str:
    """With every kind of line end as a newline."""
    if file.suffix.lower() in _WORKBOOKS:
        raise InvalidInput(f'{file} is a workbook, not text; for --each, save the sheet as "CSV UTF-8"')
    # A shell leaves the ~ of @~/file as it is.
    with suppress(RuntimeError):
        file = file.expanduser()
    try:
        return file.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InvalidInput(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{file}, line {line}: {NOT_UTF8}") from None
