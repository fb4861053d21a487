"""`re` misreads two kinds of possessive group on Pythons that we support, so the source must have neither.

Before 3.11.5, `(?:ab?c)*+` keeps what its last, failed round has read. `(?>ab?c)*+` does not, and unlike
`(?>(?:ab?c)*)` it needs no memory for each round. A capture inside can raise SystemError, even on 3.13.0.
"""

import ast
import re
from pathlib import Path

import pytest

import fsm_engine

TOKEN = re.compile(
    r"""\\. | \[\^?]?(?:\\.|[^]\\])*]
      | (?P<opening>\((?:\?P<|\?.)?)
      | (?P<closing>\))(?P<possessive>(?:[*+?]|\{[\d,]*})\+)?""",
    re.VERBOSE | re.DOTALL,
)


def misread(pattern):
    groups = []
    for token in TOKEN.finditer(pattern):
        if token["opening"]:
            groups.append([token["opening"]])
        elif token["closing"]:
            own, *inner = groups.pop() if groups else ["("]
            if token["possessive"] and (own != "(?>" or {"(", "(?P<"} & set(inner)):
                return True
            if groups:
                groups[-1] += [own, *inner]
    return False


def texts(node):
    """What an f-string puts in may be a group."""
    if isinstance(node, ast.JoinedStr):
        yield (
            node.lineno,
            "".join(each.value if isinstance(each, ast.Constant) else "(?:)" for each in node.values),
        )
    elif isinstance(node, ast.Constant) and isinstance(node.value, str):
        yield node.lineno, node.value
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):
        for child in ast.iter_child_nodes(node):
            yield from texts(child)


def faulty_lines(source):
    return [line for line, text in texts(ast.parse(source)) if misread(text)]


def test_each_possessive_group_is_atomic_and_captures_nothing():
    files = sorted(Path(fsm_engine.__file__).parent.rglob("*.py"))
    assert files
    assert [f"{file}:{line}" for file in files for line in faulty_lines(file.read_bytes())] == []


@pytest.mark.parametrize(
    "source",
    ["'(?:ab?c)*+'", "'(?:(?!a).)++'", "'(?:a )?+'", "'(ab){0,5}+'", "'(?>(?:(a)|b))*+'", "f'{word}++'"],
)
def test_a_faulty_group_is_found(source):
    assert faulty_lines(f"pattern = {source}") == [1]


@pytest.mark.parametrize("source", ["'((?>a|(?:b))*+)'", "'[^])]*+'", r"r'\)++'", "f'(?>(?!{gap}).)*+'", "'(a)+'"])
def test_a_sound_one_is_not(source):
    assert faulty_lines(f"pattern = {source}") == []
