"""Slips that YAML reads as something else: no space after a colon, and a comma in a number or in text."""

import json
import re
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode

from fsm_engine.definition.expressions.templates import Path
from fsm_engine.support.text import storable

_KEY = r"""(?:[^\W\d][\w.-]{0,99}(?: \w[\w.-]{0,99}){0,9}|"[^"]{1,100}"|'[^']{1,100}'|\d{1,20}(?=:\D))"""
_GLUED = re.compile(rf"({_KEY}) ?:(?!\s|//)(.+)", re.DOTALL)
_GLUED_LINE = re.compile(rf"\s*(?:- +)*{_KEY} ?:(?!\s|//|$)(?![^\s{{\[]*:(?:\s|$))")
_GLUED_TO_A_BRACKET = re.compile(rf"(?:^|[{{,] ?)({_KEY}):([{{\[])")
_NEXT_KEY = re.compile(r" [\w.-]{1,100}:")
_DIGITS_AND_COMMAS = re.compile(r"[0-9][0-9.]{0,40}(?:,[0-9][0-9.]{0,40})+")
_QUANTITY = re.compile(rf"[-+]?{_DIGITS_AND_COMMAS.pattern}[ a-zA-Z/]*")
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(?:,[0-9]{2})*(?:,[0-9]{3})+(?:\.[0-9]+)?")
_DECIMAL = re.compile(r"(?:[0-9]+|[1-9][0-9]{0,2}(?:\.[0-9]{3})+),[0-9]+")
_VALUES = frozenset({"args", "set", "append", "vars", "input"})
_MOST_PIECES = 60
# Their commas are meant.
_LISTS_IN_TEXT = ("cron", "schedule", "hours", "holidays", "pattern", "description", "title", "refuse")


class Suspect(NamedTuple):
    """Plain text that looks like a slip. It may well be meant, as in `roles: team:credit`."""

    text: str
    advice: str
    is_alone: bool
    """It stands where a mapping could begin."""

    def hint_for(self, error: str) -> str:
        """A suffix, for an error that is about this text."""
        is_about_it = repr(self.text)[1:-1][:40] in error and (self.is_alone or "a mapping" in error)
        return f"; {self.advice}" if is_about_it else ""

    def warning_at(self, path: Path) -> str | None:
        """Where any value may stand, no error would follow."""
        is_in_a_value = "output" in path or (len(path) > 1 and not _VALUES.isdisjoint(path[:-1]))
        glued = _GLUED.fullmatch(self.text) if self.is_alone and is_in_a_value else None
        if glued and (glued[2].startswith("=") or path[-1] == "output"):
            return f"{self.text!r:.60} is plain text; {self.advice}, or quote it if it is text"
        return None


def in_text(text: str, *, is_alone: bool) -> Suspect | None:
    if _QUANTITY.fullmatch(text):
        advice = _without_commas(text)
        return Suspect(text, advice, True) if advice else None
    advice = _with_a_space(text, "{}" if is_alone else "{{{}}}")
    return Suspect(text, advice, is_alone) if advice else None


def in_keys(mapping: MappingNode, path: Path) -> Iterator[tuple[Node, str]]:
    """Each key that is certain to be a slip, with what to say of it."""
    pairs = mapping.value
    for position, (key, value) in enumerate(pairs):
        if _is_plain(key) and (glued := _GLUED_TO_A_BRACKET.match(key.value)):
            yield key, f"put a space after the colon, as in `{glued[1]}: {glued[2]}`"
        elif mapping.flow_style and _is_bare_key(key, value):
            # An event may be called order:paid, and have no fields.
            if path != ("events",) and (advice := _with_a_space(key.value)):
                yield key, f"YAML reads {key.value:.60} as a key with no value; {advice}"
            elif position and (message := _split_number(pairs, position)):
                yield key, message


def keys_without_a_colon(mapping: MappingNode, path: Path) -> Iterator[tuple[Node, str]]:
    """To YAML, {note: paid, thanks} has a key `thanks` that is null. The first of each run, with a warning."""
    # An event needs no fields.
    if not mapping.flow_style or path == ("events",):
        return
    before: tuple[Node, Node] | None = None
    for are_bare, run in groupby(mapping.value, lambda pair: _is_bare_key(*pair)):
        pairs = list(run)
        if not are_bare:
            before = pairs[-1]
            continue
        key, rest = pairs[0][0], ", ".join(key.value for key, _ in pairs[:_MOST_PIECES])
        fact = f"YAML reads {key.value!r:.60} as a key with no value"
        if before is None or not _is_plain(before[1]) or not before[1].value:
            yield key, f"{fact}; give it one after a colon, or quote the text that it is part of"
        elif not _is_half_an_expression(*before):
            quoted = json.dumps(storable(f"{before[1].value}, {rest}", 100), ensure_ascii=False)
            yield key, f"{fact}, because a comma ends text inside {{ }}; quote the text, as in `{quoted}`"


def lacks_a_space(line: str) -> bool:
    """Of a line at which the parser gave up, or the one before."""
    return bool(_GLUED_LINE.match(line) or _GLUED_TO_A_BRACKET.search(line))


def _with_a_space(text: str, layout: str = "{}") -> str | None:
    if (glued := _GLUED.fullmatch(text)) is None:
        return None
    # Several such lines are read as one text.
    pair = f"{glued[1]}: {_NEXT_KEY.split(glued[2])[0]:.60}"
    return f"put a space after the colon, as in `{layout.format(pair)}`"


def _is_plain(node: Node) -> bool:
    return isinstance(node, ScalarNode) and not node.style


def _is_bare_key(key: Node, value: Node) -> bool:
    """With not even a colon after it."""
    if not (_is_plain(key) and _is_plain(value)) or value.value:
        return False
    end = key.end_mark
    return not (end.buffer or "")[end.pointer : end.pointer + 20].lstrip().startswith(":")


def _split_number(pairs: list[tuple[Node, Node]], position: int) -> str | None:
    """To YAML, {price: 19,90} is the price 19 and a key 90."""
    name, first = pairs[position - 1]
    pieces = [first]
    for key, value in pairs[position : position + _MOST_PIECES]:
        last = pieces[-1]
        is_adjacent = _is_plain(last) and key.start_mark.index == last.end_mark.index + 1
        if not (is_adjacent and _is_bare_key(key, value) and (last.value[-1:] + key.value[0]).isdecimal()):
            break
        pieces.append(key)
    # In `=min(1,5)` the comma is meant, and the expression's own error says to quote it.
    if len(pieces) == 1 or not first.value or _is_unclosed(first.value):
        return None
    text = ",".join(piece.value for piece in pieces)
    meant = None if name.value in _LISTS_IN_TEXT else _without_commas(text)
    advice = f"{meant}, or quote it if it is text" if meant else "quote it"
    return f"YAML splits {text:.60} at the comma; {advice}"


def _is_half_an_expression(key: Node, value: Node) -> bool:
    """Its own error says to quote it."""
    return (value.value.startswith("=") or key.value == "when") and _is_unclosed(value.value)


def _is_unclosed(text: str) -> bool:
    return text.count("(") > text.count(")") or any(text.count(quote) % 2 for quote in "'\"")


def _without_commas(text: str) -> str | None:
    """1,500 may be either kind of comma."""
    spellings = []
    for kind, respell in (
        (_THOUSANDS, lambda number: number[0].replace(",", "")),
        (_DECIMAL, lambda number: number[0].replace(".", "").replace(",", ".")),
    ):
        if all(map(kind.fullmatch, _DIGITS_AND_COMMAS.findall(text))):
            spellings.append(f"`{_DIGITS_AND_COMMAS.sub(respell, text):.100}`")
    return f"write {' or '.join(spellings)}" if spellings else None
