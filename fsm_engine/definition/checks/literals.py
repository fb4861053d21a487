"""Checks of text that is taken literally, though it was probably meant as an expression."""

import re
from collections.abc import Container, Iterator, Mapping

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions import ExpressionError, Path, parse
from fsm_engine.values import Value

_READ = r"(?:input|vars|steps|event|error)[.\[]"
_STARTS_WITH_A_READ = re.compile(_READ)
# As other template languages write it: {{ x }}, ${x}, ${{ x }} and {x}.
_PLACEHOLDER = re.compile(rf"\$?\{{\{{?\s*((?:{_READ}[^{{}}]{{1,200}}?)|now|started_at|instance_id)\s*\}}\}}?")


def check(subject: Subject) -> None:
    definition = subject.definition
    rows = [exit.row for exit in subject.written_rows()]
    fields: dict[str, Container[str] | None] = {
        "input": definition.input,
        "vars": {*definition.vars, *(name for row in rows for name in (*row.set, *row.append))},
        "steps": definition.states,
        "event": ("name", "data", "actor"),
        "error": ("type", "message"),
    }
    for path, text in _all_literals(subject):
        if meant := _expression_meant(text.strip(), fields):
            subject.warn(path, f"{text!r:.200} is plain text; for its value, write `={meant}`")


def _all_literals(subject: Subject) -> Iterator[tuple[Path, str]]:
    yield from _literals(subject.definition.vars, ("vars",))
    for name, state in subject.definition.states.items():
        yield from _literals({"args": state.args, "output": state.output}, ("states", name))
    for exit in subject.written_rows():
        yield from _literals({"set": exit.row.set, "append": exit.row.append}, exit.path)


def _literals(template: Value, path: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(template, str) and not template.startswith("="):
        yield path, template
    elif isinstance(template, dict | list):
        for key, item in template.items() if isinstance(template, dict) else enumerate(template):
            yield from _literals(item, (*path, key))


def _expression_meant(text: str, fields: Mapping[str, Container[str] | None]) -> str | None:
    if whole := _PLACEHOLDER.fullmatch(text):
        return whole[1]
    if _PLACEHOLDER.search(text):
        return "f" + repr(_PLACEHOLDER.sub(r"{\1}", text))
    return text if _STARTS_WITH_A_READ.match(text) and _reads_what_exists(text, fields) else None


def _reads_what_exists(text: str, fields: Mapping[str, Container[str] | None]) -> bool:
    """`error.log` and `event.created` parse too, but they are a file and a topic."""
    try:
        references = parse(text).references()
    except ExpressionError:
        return False
    for name, *keys in references:
        known = fields.get(str(name), ())
        if keys and (known is None or keys[0] in known):
            return True
    return False
