"""The file of `start --each`, as people and spreadsheets save it."""

import json
from pathlib import Path

import pytest

from fsm_engine import InvalidInput
from fsm_engine.cli.each import read_entries
from fsm_engine.cli.each.entries import Expected
from fsm_engine.definition.schema import FieldSpec

FIELDS = {
    "pay_to": FieldSpec(type="str"),
    "amount": FieldSpec(type="decimal"),
    "note": FieldSpec(type="str", default=""),
}
CLEAN = 'id,pay_to,amount,note\n007,Zoë,19.90,\nB,"Li, ""J""",5,"a;b\n\nc"\n'
READ = [
    ("007", {"pay_to": "Zoë", "amount": "19.90"}),
    ("B", {"pay_to": 'Li, "J"', "amount": "5", "note": "a;b\n\nc"}),
]
ERRORS = ["#N/A", "#REF!", "#NV", "#WERT!", "#¡DIV/0!", "#¿NOMBRE?", "#NOM ?", "#RÉF\xa0!", "#DELING.DOOR.0!"]
ERRORS += ["#N/D", "#ЗНАЧ!", "#SAKNAS", "#YOK", "#スピル!", "#BUSY!", "###", "Err:502", "Err :508", "Fehler:522"]
SEMICOLONS = 'id;pay_to;amount;note\n007;Zoë;19,90;\nB;"Li, ""J""";5;"a;b\n\nc"\n'


def read(text, fields=FIELDS, id_column=None, name="f.csv", mark=None):
    entries, _ = read_entries(Path(name), text, Expected(fields, id_column, mark))
    return [(entry.id, entry.input) for entry in entries]


def refusal(*arguments, **options):
    with pytest.raises(InvalidInput) as caught:
        read(*arguments, **options)
    return str(caught.value)


def column(type, *cells, separator=";"):
    rows = [f'{number}{separator}"{cell.replace(chr(34), chr(34) * 2)}"' for number, cell in enumerate(cells)]
    return "\n".join([f"id{separator}x", *rows]), {"x": FieldSpec(type=type)}


SHEETS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": 'id\tpay_to\tamount\tnote\n007\tZoë\t19,90\t\nB\t"Li, ""J"""\t5\t"a;b\n\nc"',
    "sep line": "sep=;\n" + SEMICOLONS,
    "own separator": 'sep=|\nid|pay_to|amount|note\n007|Zoë|19.90|\nB|Li, "J"|5|"a;b\n\nc"',
    "title": '"March" payments, final, by amount\n\n;;;\nExported by;Ann;;\nID;4711\n' + SEMICOLONS,
    "empty rows": CLEAN.replace("\nB", "\n\n  \n,,,\nB") + ",,,\n\n",
    "empty columns": ',id,pay_to,amount,note,,\n,007,Zoë,19.90,,,\n,B,"Li, ""J""",5,"a;b\n\nc",,\n',
    "headings": CLEAN.replace("id,pay_to,amount,note", ' ID , Pay To,"AMOUNT\xa0\n",Note'),
    "kept as text": CLEAN.replace("007,Zoë,19.90,", '="007","=""Zoë""",="19.90",=""').replace("id", '="id"'),
    "spaces": CLEAN.replace("007,Zoë,19.90,", " 007 , Zoë , 19.90 , ").replace("B,", "B, "),
}


@pytest.mark.parametrize("form", SHEETS)
def test_a_sheet_reads_as_the_clean_one(form):
    assert read(SHEETS[form]) == read(SHEETS[form], name="stdin") == READ


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "f.csv is empty"),
        ("A,Bo,5,\n", "line 1: there is no header in 'A,Bo,5,'"),
        ("pay_to,amount\nBo,5", "line 1: no single column is named 'id'"),
        ("id,pay_to\nA,Bo", "line 1: there is no column for the field 'amount'"),
        ("t\nid,pay_to,amount,notes", "line 2, column 'notes': the process has no such field; did you mean"),
        ("id,pay_to,amount,Amount", "column 'Amount': it repeats the column 'amount'"),
        ("id,pay_to,amount,\nA,Bo,19,90", "line 2: '90' is in column 4, which has no heading"),
        ("A,Bo,5,\n" + CLEAN, "line 1: this reads as data, above the header on line 2"),
        ("A,Bo,$5,\n" + CLEAN, "line 1: this reads as data"),
        ("A,Bo,5\n" + CLEAN, "line 1: this reads as data"),
        ("id,amount\nA,5\n" + CLEAN, "line 1: this reads as a header, and so does line 3"),
        ("ID\nA\n" + CLEAN, "line 1: this reads as a header"),
        ("Invoice,pay_to,amount\nA,Bo,5", "remove the column, unless it holds the ids"),
        (CLEAN + "Total EUR,all,24.90,", "line 6: 'Total EUR' marks a row of totals"),
        (CLEAN + "March subtotal:,all,24.90,", "line 6: 'March subtotal:' marks a row of totals"),
        (CLEAN + "C,Bo,1,234.50,", "line 6: the row has 5 cells and the header has 4"),
        (CLEAN + "C,Bo,12", "line 6: the row has 3 cells and the header has 4"),
        (CLEAN + 'C,"Bo,5,\nD,Al,6,', "line 6: not valid CSV"),
        (CLEAN + "Total:,all,24.90,", "line 6: 'Total:' marks a row of totals"),
        (CLEAN + "Summe,alle,24.90,", "line 6: 'Summe' marks a row of totals"),
        (CLEAN + "Exported by Ann", "line 6: the row has 1 cell and the header has 4"),
        (CLEAN + CLEAN, "line 6: the row repeats the header"),
        (CLEAN + "007,Zoë,19.90,", "line 6, column 'id': the id '007' is on line 2 too"),
        (CLEAN + ",Bo,5,", "line 6, column 'id': the cell is empty"),
        (CLEAN + "C,Bo,,", "line 6, column 'amount': the cell is empty, and the field has no default"),
        (CLEAN + "1.2E+15,Bo,5,", "line 6, column 'id': '1.2E+15' looks shortened"),
        (CLEAN + "C\x1b,Bo,5,", "line 6, column 'id': an instance's id must be text"),
        (CLEAN + "C,Bo,x,\n" * 11, "its own id\nand 1 more"),
    ],
    ids=lambda text: text[-24:],
)
def test_a_bad_sheet_is_named_with_its_line(text, message):
    assert message in refusal(text)


@pytest.mark.parametrize(
    ("type", "cells", "values"),
    [
        ("str", ["007", "TRUE", "1,5", "[1]", "1e5"], ["007", "TRUE", "1,5", "[1]", "1e5"]),
        ("bool", ["TRUE", "False", "yes", "NO", "1", "0"], [True, False] * 3),
        ("decimal", ["1,234.50", "1.234,50", "1\xa0234,50", "1'234.50"], ["1234.50"] * 4),
        ("decimal", ["\u22125", "+.5", "0,125", "1.5E-03"], ["-5", "0.5", "0.125", "0.0015"]),
        ("decimal", ["12,34,567.5", "1.234.567"], ["1234567.5", "1234567"]),
        ("decimal", ["1,234", "19,90"], ["1.234", "19.90"]),
        ("decimal", ["1.234", "19.90"], ["1.234", "19.90"]),
        ("float", ["1.234E-02", "1,234E-02"], ["0.01234"] * 2),
        ("str", ["#1", "#ops", "#FF00AA", "#wow!", "Room:502"], ["#1", "#ops", "#FF00AA", "#wow!", "Room:502"]),
        ("str", ["'t Hooft", "'90s", "=> next", '5" disk'], ["'t Hooft", "'90s", "=> next", '5" disk']),
        ("str", ['="#SALE!"', '="\'08"', '="1E+15"', '="a ""b"""'], ["#SALE!", "'08", "1E+15", 'a "b"']),
        ("float", ["1.2E+15"], ["1200000000000000"]),
        ("int", ["007", "12.0", "1,234", "1 000", "9" * 30], [7, 12, 1234, 1000, int("9" * 30)]),
        ("date", ["2030-01-31", "2030/1/31", "31.01.2030", "1/31/2030"], ["2030-01-31"] * 4),
        ("date", ["2-FEB-2030", "February 2nd, 2030", "02/02/2030"], ["2030-02-02"] * 3),
        ("datetime", ["1/31/2030 12:05 AM", "31.1.2030 0:05"], ["2030-01-31T00:05"] * 2),
        ("datetime", ["1/31/2030 12:05 PM", "2030-01-31 12:05 UTC"], ["2030-01-31T12:05"] * 2),
        ("datetime", ["2030-01-31 2:05:09.5 pm +01:00"], ["2030-01-31T14:05:09.5+01:00"]),
        ("list", ['["a", 1]'], [["a", 1]]),
        ("dict", ['{"a": 1}'], [{"a": 1}]),
        ("any", ["[1]", "007"], [[1], "007"]),
    ],
)
def test_a_cell_is_read_by_its_field(type, cells, values):
    assert [input["x"] for _, input in read(*column(type, *cells))] == values


@pytest.mark.parametrize(
    ("type", "cells", "message"),
    [
        ("decimal", ["1.234", "19,90"], "could mark thousands or decimals; write 1234 or 1,2340"),
        ("decimal", ["1,234", "19.90"], "write 1234 or 1.2340"),
        ("decimal", ["1.234", "19.90", "19,90"], "could mark thousands"),
        ("decimal", ["1.234"], "could mark thousands"),
        ("int", ["1,000", "2.0"], "could mark thousands"),
        ("int", ["1.234", "2.0"], "could mark thousands"),
        ("int", ["1,5"], "not a whole number"),
        ("int", ["1,23457E+11"], "looks shortened"),
        ("decimal", ["1.2E+15"], "looks shortened"),
        ("str", ["4,01288E+15"], "looks shortened"),
        *[("str", [cell], "a spreadsheet's error") for cell in ERRORS],
        *[("str", [cell], "a formula") for cell in ("=B2", "=B2*2", "=SUM(C2:C9)", '=T("008")', '="a"&"b"')],
        *[("str", [cell], "remove the apostrophe") for cell in ("'008", "'+49 30 1234", "'=x")],
        *[("str", [cell], "a ditto mark") for cell in ('"', "\u3003")],
        *[("decimal", [cell], "not a number") for cell in ("$5", "5%", "NaN", "1_0", "1,2,3", "12 5", "-", "2²")],
        ("date", ["01/02/2030", "31/01/2030"], "could be 2030-01-02 or 2030-02-01"),
        *[("date", [cell], "whole year first") for cell in ("31/01/30", "15-Mar-30", "45366", "30/02/2030")],
        ("datetime", ["2030-01-31 25:00"], "not a date or time"),
        ("datetime", ["2030-01-31 13:00 AM"], "both before and after noon"),
        ("bool", ["WAHR"], "write TRUE, FALSE, yes or no"),
        ("list", ["a, b"], "write it as JSON"),
        ("list", ["[“a”]"], "curly quotes"),
    ],
)
def test_a_doubtful_cell_is_never_guessed(type, cells, message):
    said = refusal(*column(type, *cells))
    assert said.startswith("f.csv, line 2, column 'x': ")
    assert repr(cells[0]) in said
    assert message in said


@pytest.mark.parametrize("type", ["decimal", "float", "int"])
@pytest.mark.parametrize("cell", ["1.500", "1,500"])
def test_commas_between_cells_tell_nothing_of_the_decimal_mark(type, cell):
    assert "--decimal-mark" in refusal(*column(type, cell, "250", separator=","))


@pytest.mark.parametrize(
    ("type", "mark", "values"),
    [
        ("decimal", ".", ["2.000", "3000", "4"]),
        ("decimal", ",", ["2000", "3.000", "4"]),
        ("int", ",", [2000, 3, 4]),
    ],
)
def test_a_given_decimal_mark_settles_every_number(type, mark, values):
    assert [input["x"] for _, input in read(*column(type, "2.000", "3,000", "4"), mark=mark)] == values


def test_a_given_decimal_mark_must_fit_the_file():
    assert "'19.90' is not a number with the decimal mark ','" in refusal(CLEAN, mark=",")
    assert "leave out --decimal-mark" in refusal("{}", name="f.json", mark=",")


@pytest.mark.parametrize(
    "rows",
    [
        'B,",20,\nC,",30,',
        'B,",,\nC,",30,',
        'B, ", 20,\nC, ", 30,',
        'B,Bo,20,"\nC,Cy,30,"',
        '",Bo,20,\n",Cy,30,',
        'B,",","\nC,",","',
        'B,"Bo,20,\nC,Cy",30,',
        'B,"Bo,$20,\nC,Cy",30,',
        'B, "Bo, 20, x\nC, Cy", 30, y',
        'B,"Li,J",20,"big\nC,Cy,30,disk 5"',
        'B,"Bo,20,\nC,Cy,30,\n\nD,Di",40,',
        'B,"Bo,Inc,20,\nC,Cy,30,\nD,Di",40,',
    ],
)
@pytest.mark.parametrize("separator", ",;\t")
def test_stray_quotes_swallow_no_row(rows, separator):
    text = f"id,pay_to,amount,note\nA,Al,10,\n{rows}\nZ,Zed,50,\n".replace(",", separator)
    said = f"f.csv, line 3: a quote here and one on line {2 + len(rows.splitlines())} make one cell"
    assert refusal(text).startswith(said)
    assert refusal(text, None).startswith(said)


@pytest.mark.parametrize(
    "text",
    [
        'id,pay_to\n1,"Acme\n2,Pipe 5"',
        'id,pay_to\na,"\nb,"',
        'id,pay_to,amount\nacme,"Acme,1\nB-2,Pipe 5",2\nC-3,Cy,3',
    ],
)
def test_stray_quotes_are_told_by_a_lone_quote_or_by_an_id_like_the_others(text):
    assert refusal(text, None).startswith("f.csv, line 2: a quote here and one on line 3")


@pytest.mark.parametrize("id", ["1", "INV-1", "a", "Alice"])
@pytest.mark.parametrize(
    ("separator", "text"),
    [
        (",", "Invoice for May\nTotal 1,200 EUR"),
        (",", "12 High St\nLeeds,UK"),
        (", ", "12 High St\nLeeds, UK"),
        (",", "Readings:\n2,5\n3,7\nend"),
        ("\t", "Items:\n\tfoo\nbar\tbaz"),
    ],
)
def test_a_separator_in_a_cell_of_several_lines_is_no_sign_of_a_stray_quote(id, separator, text):
    assert read(f'id{separator}note\n{id}{separator}"{text}"', {"note": FIELDS["note"]}) == [(id, {"note": text})]


def test_nor_is_it_with_more_columns_or_in_json():
    text = "Paid 1,200\nTotal 1,200"
    assert read(f'id,pay_to,amount\n1,"{text}",5') == [("1", {"pay_to": text, "amount": "5"})]
    fields = {"x": FieldSpec(type="list"), "note": FIELDS["note"]}
    assert read('id,x\n1,"[\n""a"",""b""\n]"', fields) == [("1", {"x": ["a", "b"]})]
    assert read('id,x,note\n1,"[1,\n2,3]",a', fields) == [("1", {"x": [1, 2, 3], "note": "a"})]


def test_a_stray_quote_in_the_header_swallows_no_row():
    assert "line 1: a quote here and one on line 2" in refusal('id,"pay_to,amount\nA,Al",10\nB,Bo,20', None)


@pytest.mark.parametrize(
    "text",
    ["1 High St,\nBath, UK", "Flat 2, High St\nBath, Avon, UK, EU", "\nBath\n", "a,b\nc,d", "[\n1,\n2,\n3]"],
)
def test_a_cell_of_several_lines_may_hold_commas(text):
    kept = text.strip()
    assert read(f'id,pay_to,amount,note\nA,"{text}",5,"{text}"') == [
        ("A", {"pay_to": kept, "amount": "5", "note": kept})
    ]


def test_an_address_in_the_last_column_is_one_cell():
    assert read('id,to\nA,"1 High St\nBath, UK"', None) == [("A", {"id": "A", "to": "1 High St\nBath, UK"})]


def test_in_one_column_a_title_cannot_be_told_from_an_id():
    assert "line 1: this reads as data" in refusal("A\nid\nX", None)


def test_a_cell_may_be_long():
    assert read(*column("str", "x" * 200_000)) == [("0", {"x": "x" * 200_000})]


def test_the_id_is_input_too_if_the_process_takes_it():
    assert read("Pay To,amount\nBo,5", id_column="pay_to") == [("Bo", {"pay_to": "Bo", "amount": "5"})]
    assert read("id\n12.0", {"id": FieldSpec(type="int")}) == [("12", {"id": 12})]
    assert read("id;Size;n\nA;007;", None) == [("A", {"id": "A", "Size": "007"})]
    assert read('{"id": 7}', None, name="f.jsonl") == [("7", {"id": 7})]
    assert read('{"ref": "A", "note": ""}', id_column="ref", name="f.jsonl") == [("A", {"note": ""})]


@pytest.mark.parametrize(
    ("type", "spellings", "id"),
    [
        ("date", ["2030-01-31", "1/31/2030 0:00", "20300131"], "2030-01-31"),
        ("datetime", ["2030-01-31T09:30:00Z", "31.1.2030 9:30"], "2030-01-31T09:30:00+00:00"),
        ("decimal", ["1000", "1000.00", "1.000,0"], "1000"),
        ("float", ["0.5", "0,50"], "0.5"),
        ("str", ["1.50"], "1.50"),
        ("str", ["total-7"], "total-7"),
    ],
)
def test_an_id_is_the_same_however_its_value_is_spelled(type, spellings, id):
    assert {read(f'id\n"{each}"', {"id": FieldSpec(type=type)})[0][0] for each in spellings} == {id}


OBJECTS = [{"id": "A", "note": "],\n"}, {"id": "B"}]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("\n\n".join(map(json.dumps, OBJECTS)), [1, 3]),
        (json.dumps(OBJECTS), [1, 1]),
        ("\n" + json.dumps(OBJECTS, indent=2) + "\n", [3, 7]),
        ("\n".join(json.dumps(each, indent=2) for each in OBJECTS), [1, 5]),
    ],
    ids=["lines", "array", "indented array", "indented objects"],
)
def test_each_form_of_json(text, lines):
    entries, _ = read_entries(Path("stdin"), text, Expected(FIELDS, None))
    assert entries == [(lines[0], "A", {"note": "],\n"}), (lines[1], "B", {})]


@pytest.mark.parametrize("text", ["", "[]", "[\n]\n"])
def test_json_may_hold_nothing(text):
    assert read(text, name="f.json") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"id": 1}\n{"id": "1"}', "line 2: the id '1' is on line 1 too"),
        ('{"id": 1}\n{}', "line 2: there is no 'id'"),
        ('{"id": 1.2e15}', "line 1: 'id' must be text or a whole number"),
        ("[{},\n3]", "line 2: input must be an object, not 3"),
        ('[{"a": {"a": "NaN"}},\n{"a": 1,\n"a": 2}]', "line 3: duplicate key 'a'"),
        ('{\n"a": 1}\n{\n"a": NaN}', "line 4: NaN is not a JSON number"),
        ("[{},\n{},]", "remove the last comma"),
        ("{},\n{}", "remove the last comma"),
        ("{'a': 1}", "use double quotes"),
        ('{"a": True}', "in lower case"),
        ('{"a": "C:\\data"}', "write a backslash as \\\\"),
        ('{"a":\xa01}', "no-break space"),
        ("{\0}\0", "save the file as UTF-8"),
    ],
)
def test_bad_json_is_named_with_its_line(text, message):
    assert message in refusal(text, name="f.json")


def test_running_a_file_again_starts_nothing_twice(fsm, project, database, tmp_path):
    def start(rows, **options):
        (tmp_path / "o.csv").write_bytes(f"\ufeffsep=;\r\nOrders\r\nRef;Amount;Trouble\r\n{rows}".encode())
        return fsm("start", "order", "--each", "o.csv", "--id-column", "ref", **options)

    rows = '007;1.234,50;"a\r\nb"\r\nB;;\r\n'
    assert "started 2 instances of order\n" in start(rows).out
    changed = start("C;1;\r\nB;2;\r\n", code=1).err
    assert "nothing was started" in changed
    assert "o.csv, line 5: 'B' was already started with another input" in changed
    assert "started 1 instance of order; 2 were there already" in start(rows + "D;3;").out
    assert {each["id"]: each["input"] for each in fsm("list", "--json").json} == {
        "007": {"amount": "1234.50", "trouble": "a\nb"},
        "B": {"amount": "19.90", "trouble": "none"},
        "D": {"amount": "3", "trouble": "none"},
    }


def test_ids_kept_as_text_a_decimal_mark_and_skipped_lines(fsm, project, database, tmp_path):
    (tmp_path / "o.csv").write_text('sep=,\nA,\n,\n"Orders\nof \x1bMay"\nid,amount\n="008",1.500\n')
    assert "line 7, column 'amount'" in fsm("start", "order", "--each", "o.csv", code=1).err
    result = fsm("start", "order", "--each", "o.csv", "--decimal-mark", ",", "--json")
    assert [(each["id"], each["input"]["amount"]) for each in result.json] == [("008", "1500")]
    assert [line for line in result.err.splitlines() if "skipped" in line] == [
        f"o.csv, line {line}: skipped, since it is above the header: {text}"
        for line, text in [(2, "A,"), (4, '"Orders'), (5, r'of \x1bMay"')]
    ]


def test_what_is_refused_before_a_database_is_opened(fsm, project, tmp_path):
    (tmp_path / "wide.csv").write_text(CLEAN, "utf-16")
    assert "wide.csv, line 1: not UTF-8" in fsm("start", "order", "--each", "wide.csv", code=1).err
    assert "CSV UTF-8" in fsm("start", "order", "--each", "book.XLSX", code=1).err
    assert "use @FILE" in fsm("start", "order", "--input", "{amount:5}", code=1).err
    assert "needs --each" in fsm("start", "order", "--id-column", "ref", code=2).err
    assert "needs --each" in fsm("start", "order", "--decimal-mark", ",", code=2).err
    assert "--decimal-mark" in fsm("start", "order", "--each", "wide.csv", "--decimal-mark", ";", code=2).err
    assert not (tmp_path / "fsm.db").exists()


def test_json_without_ids_says_that_it_would_start_again(fsm, project, tmp_path):
    (tmp_path / "two.json").write_text("[{}, {}]")
    assert "start them all again" in fsm("start", "ticket", "--each", "two.json").err
