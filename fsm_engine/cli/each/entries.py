"""What every form of the file comes to: an input and an id for each instance, or the faults with their lines."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from fsm_engine.definition.schema import FieldSpec
from fsm_engine.errors import InvalidInput
from fsm_engine.runtime.arguments import instance_id
from fsm_engine.support.text import composed

_MOST_REPORTED = 20
_BETWEEN_WORDS = re.compile(r"[\s_-]+")


class Entry(NamedTuple):
    line: int
    id: str | None
    input: dict[str, Any]


class Contents(NamedTuple):
    entries: list[Entry]
    skipped: Mapping[int, str]
    """The lines that are neither empty nor part of the table, by their numbers."""


@dataclass(frozen=True)
class Expected:
    fields: Mapping[str, FieldSpec] | None
    """None if the process takes any object."""
    id_column: str | None
    """As the user gave it."""
    decimal_mark: str | None = None

    @property
    def id_name(self) -> str:
        return "id" if self.id_column is None else self.id_column


def folded(name: str) -> str:
    """`Order ID`, `order_id` and `orderId` are one name."""
    return _BETWEEN_WORDS.sub("", composed(name).casefold())


def meant(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that is spelled so, or else the only one that folds to the same."""
    wanted = folded(name)
    alike = [each for each in known if folded(each) == wanted]
    return alike[0] if len(alike) == 1 else name if name in alike else None


class Faults:
    """Gathers them, so that one run names many bad rows."""

    def __init__(self, file: str) -> None:
        self._file = file
        self._messages: list[str] = []
        self._count = 0

    def add(self, line: int, cause: object, column: str | None = None) -> None:
        self._count += 1
        if self._count <= _MOST_REPORTED:
            place = "" if column is None else f", column {column!r:.60}"
            self._messages.append(f"{self._file}, line {line}{place}: {cause}")

    def raise_any(self) -> None:
        if self._count:
            more = [f"and {self._count - _MOST_REPORTED:,} more"] if self._count > _MOST_REPORTED else []
            raise InvalidInput("\n".join(self._messages + more))


class Ids:
    """Those met so far in one file."""

    def __init__(self) -> None:
        self._lines: dict[str, int] = {}

    def claim(self, text: str, line: int) -> str:
        """Raises ValueError. A repeat is refused even with the same input: it may be meant as a second payment."""
        try:
            id = instance_id(text)
        except InvalidInput as error:
            raise ValueError(str(error)) from None
        if id in self._lines:
            raise ValueError(f"the id {id!r} is on line {self._lines[id]} too; remove one, or give it its own id")
        self._lines[id] = line
        return id
