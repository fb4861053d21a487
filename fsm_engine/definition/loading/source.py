"""Reading YAML 1.2 or JSON into plain data that remembers its lines."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path as FilePath
from typing import Any, Literal

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode
from ruamel.yaml.reader import ReaderError

from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.fields import show_location
from fsm_engine.definition.loading import slips
from fsm_engine.definition.loading.yaml_errors import NO_BREAK_SPACES, explain_yaml
from fsm_engine.errors import DefinitionError, Problem
from fsm_engine.limits import Limits, show_size
from fsm_engine.support.collector import collector_paused
from fsm_engine.support.json_text import NOT_UTF8, advice_on, first_forbidden
from fsm_engine.support.text import composed, storable

_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {_TAG + name for name in ("str", "value", "merge")}
_TAGS_BY_KIND = {
    "scalar": _TEXT_TAGS | {_TAG + name for name in ("null", "bool", "int", "float", "timestamp")},
    "sequence": {_TAG + "seq"},
    "mapping": {_TAG + "map"},
}
_JSON_STRING = re.compile(r"""("(?>[^"\\]|\\.)*+")(\s*)(:?)""")
_IN_CURLY_QUOTES = re.compile("[\u201c\u201e][^\u201c\u201d]*[\u201c\u201d]|\u2018[^\u2018\u2019]*\u2019")
_LEADING_ZERO = re.compile(r"0\d+")
# Python limits only decimal digits, and could not print a longer number that is written in another base.
_LONGEST_NUMBER = 3_000


@dataclass
class Source:
    """A definition as it was written, and the problems found in it so far."""

    data: Any
    file: str | None = None
    lines: dict[Path, int] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    duplicates: dict[Path, Any] = field(default_factory=dict)
    """What stood under a repeated key. `data` has the first."""
    suspects: dict[Path, slips.Suspect] = field(default_factory=dict)

    @property
    def has_errors(self) -> bool:
        return any(problem.severity == "error" for problem in self.problems)

    def report(
        self, path: Path, message: str, severity: Literal["error", "warning"] = "error", run: Sequence[str] = ()
    ) -> None:
        written, line = self._locate(path)
        if severity == "error" and written in self.suspects:
            message += self.suspects[written].hint_for(message)
        self.problems.append(
            Problem(
                message=storable(message, 2000),
                run=tuple(storable(each, 1000) for each in run),
                severity=severity,
                file=self.file,
                line=line,
                path=storable(show_location(written).removeprefix("."), 300),
            )
        )

    def _locate(self, path: Path) -> tuple[Path, int | None]:
        """The part of `path` that is in the file: a shorthand has fewer levels than its model."""
        if not self.lines:
            return path, None
        written: Path = ()
        for key in path:
            if (*written, key) in self.lines:
                written = (*written, key)
            elif key != 0:
                break
        return written, self.lines[written]


@collector_paused()
def read_source(path: FilePath, limits: Limits) -> Source:
    """Raises DefinitionError if the file cannot be read at all."""
    source = Source(None, str(path))
    try:
        if path.stat().st_size > limits.definition_bytes:
            raise _Unreadable(f"the file is larger than the limit of {show_size(limits.definition_bytes)}")
        yaml = YAML(typ="safe", pure=True)
        yaml.composer.warn_double_anchors = False
        root = _compose(yaml, path)
        if root is None:
            raise _Unreadable("the file is empty", 1)
        _expanded_size(root, limits, {})
        source.lines[()] = _line(root)
        source.data = _Builder(source, yaml, limits).build(root, ())
    except Exception as error:
        # Beside its own errors, the parser lets out AssertionError, OverflowError and more.
        message, line = _explain(error)
        raise DefinitionError([Problem(message=message, file=str(path), line=line)]) from None
    return source


def _compose(yaml: YAML, path: FilePath) -> Any:
    if path.suffix.lower() == ".json":
        return yaml.compose(_json_as_yaml(path))
    content = path.read_bytes()
    try:
        return yaml.compose(content)
    except ReaderError as error:
        if error.encoding != "unicode" or error.character == 0:
            raise _Unreadable(NOT_UTF8, content.count(b"\n", 0, error.position) + 1) from None
        # Here the parser's position counts characters, not bytes.
        line = content.partition(chr(error.character).encode())[0].count(b"\n") + 1
        raise _Unreadable(f"YAML does not allow the character U+{error.character:04X}; remove it", line) from None


def _json_as_yaml(path: FilePath) -> str:
    """Only the YAML parser gives lines, but it refuses some of JSON's tabs and folds characters in its text."""
    text = path.read_text(encoding="utf-8-sig")
    if not text.strip():
        return ""
    constants: list[str] = []
    json.loads(text, parse_constant=constants.append)
    if constants:
        line, cause = first_forbidden(text)
        raise _Unreadable(f"not valid JSON: {cause}", line)
    # Each string is written again in ASCII, and a key's colon is brought up to it.
    return _JSON_STRING.sub(lambda m: json.dumps(json.loads(m[1])) + m[3] + m[2], text.replace("\t", " "))


class _Unreadable(Exception):
    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


def _explain(error: Exception) -> tuple[str, int | None]:
    match error:
        case _Unreadable():
            return str(error), error.line
        case MarkedYAMLError():
            return explain_yaml(error)
        case json.JSONDecodeError():
            return f"not valid JSON: {error.msg} (column {error.colno}){advice_on(error)}", error.lineno
        case UnicodeDecodeError():
            return NOT_UTF8, error.object.count(b"\n", 0, error.start) + 1
        case OSError():
            return f"cannot read the file: {error.strerror}", None
        case RecursionError():
            return "the file is nested too deeply", None
    return f"cannot read the file: {error}", None


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1


def _text(node: Node) -> str:
    if node.value.isascii():
        return str(node.value)
    # JSON escapes a character such as an emoji as two surrogates, which YAML leaves apart.
    try:
        return str(node.value).encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise _Unreadable("the text is not valid Unicode (it has a lone surrogate)", _line(node)) from None


def _expanded_size(node: Node, limits: Limits, measured: dict[int, int]) -> int:
    """Refuses what is too large before any of it is built. However many aliases a node has, it is walked once."""
    if isinstance(node, ScalarNode):
        return 2 + len(node.value)
    if id(node) not in measured:
        measured[id(node)], size = 0, 2
        for child in chain.from_iterable(node.value) if isinstance(node, MappingNode) else node.value:
            size += _expanded_size(child, limits, measured)
        if size > limits.definition_bytes:
            limit = show_size(limits.definition_bytes)
            raise _Unreadable(f"with its aliases expanded, the file passes the limit of {limit}", _line(node))
        measured[id(node)] = size
    elif not measured[id(node)]:
        cause = "an alias is inside its own anchor"
        raise _Unreadable(f"{cause}, so it passes the limit of {limits.value_depth} levels", _line(node))
    return measured[id(node)]


class _Builder:
    """Expands aliases, and notes the line of each part."""

    def __init__(self, source: Source, yaml: YAML, limits: Limits) -> None:
        self.source = source
        self.yaml = yaml
        self.limits = limits

    def build(self, node: Node, path: Path) -> Any:
        if len(path) > self.limits.value_depth:
            raise _Unreadable(f"nested deeper than the limit of {self.limits.value_depth} levels", _line(node))
        if node.tag not in _TAGS_BY_KIND[node.id]:  # type: ignore[attr-defined]
            advice = "a definition is plain data; in an expression, write `not` for `!`"
            raise _Unreadable(f"the tag {node.tag} is not allowed here: {advice}", _line(node))
        if isinstance(node, ScalarNode):
            if not node.style and path[-1:] != ("description",):
                self._note_slips(node, path)
            return _text(node) if node.tag in _TEXT_TAGS else self._scalar(node)
        if isinstance(node, MappingNode):
            pairs = self._pairs(node, path)
            return {name: self._child(value, (*path, name), key) for name, (key, value) in pairs.items()}
        return [self._child(item, (*path, position), item) for position, item in enumerate(node.value)]

    def _note_slips(self, node: ScalarNode, path: Path) -> None:
        if _IN_CURLY_QUOTES.fullmatch(node.value):
            self.source.report(path, "curly quotes are part of the text; use straight ones", "warning")
        is_alone = not path or isinstance(path[-1], int) or _line(node) > self.source.lines[path]
        if suspect := slips.in_text(node.value, is_alone=is_alone):
            self.source.suspects[path] = suspect
            if warning := suspect.warning_at(path):
                self.source.report(path, warning, "warning")

    def _child(self, node: Node, path: Path, written_at: Node) -> Any:
        self.source.lines[path] = _line(written_at)
        return self.build(node, path)

    def _scalar(self, node: Node) -> Any:
        try:
            if len(node.value) > _LONGEST_NUMBER:
                raise ValueError("it has too many digits")
            if _LEADING_ZERO.fullmatch(node.value):
                raise ValueError("as a number it would lose its leading zero")
            return self.yaml.constructor.construct_object(node)
        except (ValueError, LookupError) as error:
            message = f"cannot read {node.value!r:.60} ({error}); quote it if it is text"
            raise _Unreadable(message, _line(node)) from None

    def _pairs(self, node: MappingNode, path: Path) -> dict[str, tuple[Node, Node]]:
        own: dict[str, tuple[Node, Node]] = {}
        merged: list[dict[str, tuple[Node, Node]]] = []
        for key, message in slips.in_keys(node, path):
            raise _Unreadable(message, _line(key))
        for key, message in slips.keys_without_a_colon(node, path):
            place = (*path, composed(_text(key)))
            self.source.lines[place] = _line(key)
            self.source.report(place, message, "warning")
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                raise _Unreadable("a key must be plain text; if this is an expression, quote it", _line(key))
            name = composed(_text(key))
            if name.startswith("\xa0") and not key.style:
                raise _Unreadable(f"{NO_BREAK_SPACES}; indent with plain ones", _line(key))
            if key.tag == _TAG + "merge":
                for other in value.value if isinstance(value, SequenceNode) else [value]:
                    if not isinstance(other, MappingNode):
                        raise _Unreadable("`<<` merges only mappings", _line(key))
                    merged.append(self._pairs(other, path))
            elif name in own:
                self.source.duplicates[*path, name] = self._child(value, (*path, name), key)
                self.source.report((*path, name), f"duplicate key {name!r}, first on line {_line(own[name][0])}")
            else:
                own[name] = (key, value)
        return {name: pair for pairs in (*reversed(merged), own) for name, pair in pairs.items()}
