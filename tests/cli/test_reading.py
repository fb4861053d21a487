from decimal import Decimal

import pytest

from fsm_engine.cli.reading import parse_json


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1", 0.1),
        ("19.90", 19.9),
        ("1e3", 1000.0),
        ("12345678901234567890", 12345678901234567890),
        ("12345678901234567.89", Decimal("12345678901234567.89")),
        ("1e400", Decimal("1e400")),
        ("1e-400", Decimal("1e-400")),
    ],
)
def test_a_number_keeps_its_value(text, expected):
    number = parse_json(text, "--input")
    assert (number, type(number)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ('{\n"a": 1,\n  b}', "--input, line 3, column 3: not valid JSON"),
        ("", "line 1, column 1"),
        ('{"a": {"b": 1, "b": 2}}', "duplicate key 'b'"),
        ('{"a": NaN}', "NaN is not a JSON number"),
        ('{"a": -Infinity}', "-Infinity is not a JSON number"),
        ("9" * 5000, "too large"),
        ("1e" + "9" * 30, "too large"),
        ("[" * 100_000, "nested too deeply"),
        ("@absent.json", "cannot read absent.json: No such file"),
        ("@~no such user/x.json", "No such file"),
        ("@.", "Is a directory"),
        ("order.json", "put @ before its name"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_json_is_named_and_changes_nothing(fsm, project, tmp_path, given, message):
    assert message in fsm("start", "ticket", "--input", given, code=1).err
    assert not (tmp_path / "fsm.db").exists()


def test_files_as_windows_saves_them(fsm, project, tmp_path):
    (tmp_path / "one.json").write_bytes('\ufeff{"to": "é\u2028"}\r\n \r\n'.encode())
    assert fsm("start", "ticket", "--input", "@one.json", "--json").json["input"] == {"to": "é\u2028"}
    [started] = fsm("start", "ticket", "--each", "one.json", "--json").json
    assert started["input"] == {"to": "é\u2028"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{}\n\n{"a" 1}\n', "line 3, column 6: not valid JSON"),
        (b'{}\n{"a": 1, "a": 2}\n', "line 2: duplicate key 'a'"),
        (b"{}\n\n[1]\n", "line 3: input must be an object"),
        (b"{}\nnull\n", "line 2: input must be an object"),
        (b'{}\n{"a": "\xe9"}\n', "line 2: not UTF-8"),
    ],
)
def test_a_bad_line_is_named(fsm, project, tmp_path, content, message):
    fsm("upgrade")
    (tmp_path / "many.jsonl").write_bytes(content)
    assert f"many.jsonl, {message}" in fsm("start", "ticket", "--each", "many.jsonl", code=1).err
    assert fsm("list", "--json").json == []
