"""Definitions as people type them and as Windows saves them."""

import pytest

from fsm_engine.definition.schema import digest

TEXTS = {
    ".yaml": "name: p\ninitial: a\ndescription: café\ninput: {n: int}\nvars: {x: 1}\n"
    "states:\n  a:\n    end: completed\n",
    ".json": '{"name": "p",\n"initial": "a",\n"description": "café",\n"states": {"a": {"end": "completed"}}}\n',
}


@pytest.mark.parametrize(
    ("suffix", "encoding"), [(".yaml", "utf-8-sig"), (".yaml", "utf-16"), (".json", "utf-8-sig")]
)
def test_windows_saves_the_same_definition(load, suffix, encoding):
    saved = TEXTS[suffix].replace("\n", "\r\n").encode(encoding)
    assert digest(load(saved, suffix=suffix)) == digest(load(TEXTS[suffix], suffix=suffix))


@pytest.mark.parametrize(
    ("suffix", "encoding", "line"), [(".yaml", "cp1252", 3), (".json", "cp1252", 3), (".json", "utf-16", 1)]
)
def test_another_encoding_is_named_with_its_line(examine_text, suffix, encoding, line):
    [problem] = examine_text(TEXTS[suffix].encode(encoding), suffix=suffix).problems
    assert (problem.line, "save the file as UTF-8" in problem.message) == (line, True)


@pytest.mark.parametrize(
    ("suffix", "clean", "typed", "line", "message"),
    [
        (".yaml", "end: completed", "End: Completed", 8, "did you mean 'end'?"),
        (".yaml", "completed", "Completed", 8, "did you mean 'completed'?"),
        (".yaml", "int}", "Integer}", 4, "did you mean 'int'?"),
        (".yaml", "int}", "{type: date, default: 01/02/2030}}", 4, "write it year first"),
        (".yaml", "x: 1", "x: 01234", 5, "it would lose its leading zero"),
        (".yaml", "x: 1", "x: 19,90", 5, "YAML splits 19,90 at the comma"),
        (".yaml", "x: 1", "x: 1,234.50, y: 2", 5, "YAML splits 1,234.50 at the comma"),
        (".yaml", "x: 1", "x: “yes”", 5, "curly quotes are part of the text"),
        (".yaml", "x: 1", 'x: "C:\\Users"', 5, "use single quotes"),
        (".yaml", "x: 1", "x: \x1b", 5, "the character U+001B"),
        (".yaml", "    end", "  \xa0\xa0end", 8, "no-break spaces"),
        (".yaml", "name: p", "name:p", 2, "put a space after the colon on line 1"),
        (".yaml", "name: p", "```yaml\nname: p", 1, "remove the ``` lines"),
        (".json", '"a",', "“a”,", 2, "curly quotes"),
        (".json", '"café"', "NaN", 3, "NaN is not a JSON number"),
        (".json", "}}}", "}},}", 4, "remove the last comma"),
        (".json", '"initial"', '// first\n"initial"', 2, "JSON has no comments"),
        (".json", TEXTS[".json"], " ", 1, "the file is empty"),
    ],
)
def test_a_slip_is_named_with_its_line(examine_text, suffix, clean, typed, line, message):
    [problem] = examine_text(TEXTS[suffix].replace(clean, typed).encode(), suffix=suffix).problems
    assert problem.line == line
    assert message in problem.message


@pytest.mark.parametrize(
    ("typed", "value"), [("[1,2]", [1, 2]), ("{1: 5,2: 6}", {"1": 5, "2": 6}), ("'“a”'", "“a”"), ("'1,5'", "1,5")]
)
def test_what_only_resembles_a_slip_passes(load, typed, value):
    assert load(TEXTS[".yaml"].replace("x: 1", f"x: {typed}")).vars == {"x": value}
