"""Checks of text that is taken literally, though it was probably meant as an expression."""

import re
from collections.abc import Container, Iterator

from fsm_engine.definition.checks.sites import IN_ROWS
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import ExpressionError, Path, parse, texts_in

_READ = r"(?:input|vars|steps|event|error)[.\[]"
_WHOLE = "now|started_at|instance_id"
_F_STRING = re.compile(r"""f(["']).*\1""")


def _patterns(read: str, whole: str) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """The start of a read, and a placeholder as other languages write it: {{ x }}, ${x}, ${{ x }} and {x}."""
    return re.compile(read), re.compile(rf"\$?\{{\{{?\s*({read}[^{{}}]{{1,200}}?|{whole})\s*\}}\}}?")


_ANYWHERE = _patterns(_READ, _WHOLE)
_IN_FOR_EACH = _patterns(rf"(?:{_READ}|item[.\[])", f"{_WHOLE}|item|index")


def check(subject: Subject) -> None:
    for path, text in _all_texts(subject):
        if not text.startswith("=") and (meant := expression_meant(subject, text)):
            subject.warn(path, f"{text!r:.200} is plain text; for its value, write `={meant}`")


def _all_texts(subject: Subject) -> Iterator[tuple[Path, str]]:
    yield from texts_in(subject.definition.vars, ("vars",))
    for key in "tenant", "identifiers", "labels":
        yield from texts_in(getattr(subject.definition, key), (key,))
    for name, state in subject.states.items():
        # As the whole of `for_each` or `input`, text is an error, and is reported as that.
        whole = {"for_each": state.for_each, "input": state.input}
        parts = {key: value for key, value in whole.items() if not isinstance(value, str)}
        parts["task"] = state.task and state.task.model_dump()
        yield from texts_in({"args": state.args, "output": state.output, **parts}, ("states", name))
    for exit in subject.written_rows():
        yield from texts_in({"set": exit.row.set, "append": exit.row.append, "refuse": exit.row.refuse}, exit.path)


def expression_meant(subject: Subject, text: str) -> str | None:
    text = text.strip()
    starts_with_a_read, placeholder = _IN_FOR_EACH if subject.is_in_for_each else _ANYWHERE
    if subject.is_in_for_each and text in ("item", "index"):
        return text
    if whole := placeholder.fullmatch(text):
        return whole[1]
    if placeholder.search(text):
        return text if _F_STRING.fullmatch(text) else "f" + repr(placeholder.sub(r"{\1}", text))
    return text if starts_with_a_read.match(text) and _reads_what_exists(subject, text) else None


def _reads_what_exists(subject: Subject, text: str) -> bool:
    """`error.log` and `event.created` parse too, but they are a file and a topic."""
    try:
        references = parse(text).references()
    except ExpressionError:
        return False
    fields: dict[str, Container[str] | None] = {
        "input": subject.definition.input,
        "vars": subject.visible_variables,
        "steps": subject.visible_states,
        **{name: parts for name, (_, parts) in IN_ROWS.items()},
        "item": None if subject.is_in_for_each else (),
    }
    for name, *keys in references:
        known = fields.get(str(name), ())
        if keys and (known is None or keys[0] in known):
            return True
    return False
