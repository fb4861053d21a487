"""The YAML parser's complaint, with the likely slip and its line."""

import re

from ruamel.yaml.error import MarkedYAMLError

from fsm_engine.definition.loading.slips import lacks_a_space

NO_BREAK_SPACES = "the file has no-break spaces, which YAML does not take for spaces"

# What the parser says when it meets an expression's brackets, colons or quotes.
_SIGNS_OF_AN_EXPRESSION = ("flow", "mapping values", "found '<scalar>'")
_DASH_WITHOUT_SPACE = re.compile(r"\s*-[^\s-]")
_NO_COLON, _NO_CLOSING_QUOTE = "could not find expected ':'", "quoted scalar, found unexpected"


def explain_yaml(error: MarkedYAMLError) -> tuple[str, int | None]:
    message = ", ".join(str(part) for part in (error.context, error.problem) if part)
    begun, stopped = error.context_mark or error.problem_mark, error.problem_mark or error.context_mark
    if not stopped:
        return f"not valid YAML: {message}", None
    # The parser notices these only further on.
    index = (begun if _NO_COLON in message or _NO_CLOSING_QUOTE in message else stopped).line
    advice = _advice(message, getattr(stopped, "buffer", None) or "", index, begun.line)
    return f"not valid YAML: {message}{advice}", index + 1


def _advice(message: str, text: str, line_index: int, begun_index: int) -> str:
    lines = text.splitlines()
    if "'\\t'" in message:
        return "; indent with spaces, not tabs, and leave no tab after a key or value"
    if "'`'" in message and "```" in text:
        return "; remove the ``` lines around it"
    if "escape" in message:
        return "; between double quotes a backslash is an escape, so use single quotes"
    if _NO_CLOSING_QUOTE in message:
        return "; close the quote that opens on this line"
    if "\xa0" in text:
        return f"; {NO_BREAK_SPACES}"
    # The parser reads such a line as text, and stops only at the next.
    written = [index for index, line in enumerate(lines[: line_index + 1]) if line.strip()[:1] not in ("", "#")]
    for index in written[-2:]:
        is_beside_it = "mapping values" in message or _indent(lines[index]) == _indent(lines[written[-1]])
        if is_beside_it and lacks_a_space(lines[index]):
            return f"; put a space after the colon on line {index + 1}"
    if _NO_COLON in message:
        is_item = any(map(_DASH_WITHOUT_SPACE.match, lines[line_index : line_index + 1]))
        return "; put a space after the dash" if is_item else "; end the key with a colon"
    if any(sign in message for sign in _SIGNS_OF_AN_EXPRESSION):
        is_open = "flow" in message and begun_index < line_index
        close = f"; close the bracket that opens on line {begun_index + 1}" if is_open else ""
        return f"{close}; if a value has brackets, commas, quotes or ': ', quote this expression"
    if "expected <block end>" in message:
        return f"; check the indentation from line {begun_index + 1} to here"
    return ""


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip("- "))
