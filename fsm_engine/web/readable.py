"""An instance's values for someone who does not read JSON: named fields, lists and plain words."""

from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from fsm_engine.narration import phrases

_MOST_VALUES, _MOST_CHARACTERS, _DEEPEST, _LONGEST_NAME = 2_000, 200_000, 6, 200


@dataclass
class Node:
    kind: Literal["text", "nothing", "fields", "list"]
    text: str = ""
    parts: list[tuple[str, "Node"]] = field(default_factory=list)
    left_out: int = 0
    """How many more parts it has, or characters."""


class Reading:
    """It is bounded, and `is_whole` says whether that has cost anything."""

    def __init__(self, value: Any) -> None:
        self.is_whole, self._values, self._characters = True, _MOST_VALUES, _MOST_CHARACTERS
        self.top = self._read(value, 0)

    def _read(self, value: Any, depth: int) -> Node:
        self._values -= 1
        if value is None or (isinstance(value, str | list | dict) and not value):
            return Node("nothing")
        if isinstance(value, dict | list) and depth < _DEEPEST:
            node = Node("fields" if isinstance(value, dict) else "list")
            for name, each in value.items() if isinstance(value, dict) else enumerate(value):
                if self._values <= 0:
                    break
                node.parts.append((label(str(name)), self._read(each, depth + 1)))
            node.left_out = len(value) - len(node.parts)
        else:
            # One long text leaves room for those that follow it.
            text, room = _in_words(value), max(self._characters // 2, _LONGEST_NAME)
            node = Node("text", text[:room], left_out=max(len(text) - room, 0))
            self._characters -= len(node.text)
        self.is_whole &= not node.left_out
        return node


def label(name: str) -> str:
    """A name from a definition, as the beginning of a sentence. Any other may be data, and stays as it is."""
    if not (name.isidentifier() and name.islower()):
        return name[:_LONGEST_NAME] + "…" * (len(name) > _LONGEST_NAME)
    return name[:_LONGEST_NAME].replace("_", " ").strip().capitalize()


def _in_words(value: Any) -> str:
    match value:
        case bool():
            return "Yes" if value else "No"
        case datetime():
            return f"{phrases.moment(value)} UTC"
        case timedelta():
            return f"-{phrases.length(-value)}" if value < timedelta() else phrases.length(value)
        case Decimal():
            return f"{value:f}"
        case str() | int() | float() | date():
            return str(value)
    return phrases.value(value, _MOST_CHARACTERS)
