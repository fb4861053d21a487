import re
from pathlib import Path

import pytest

from fsm_engine import Definition
from fsm_engine.definition.diagram import mermaid, table_lines

SMALL = """
    name: p
    initial: pay
    deadline: {delay: 30d, to: done}
    on: {note: {append: {notes: =event.data}}}
    states:
      pay: {run: charge, undo: refund, next: [{when: input.n > 1, to: pay, set: {n: 1}}, done], settle: true}
      done: {end: completed}
"""


def test_table_lines_are_in_the_order_they_are_tried(load):
    work = "settle, run charge, undo refund"
    assert table_lines(load(SMALL)) == [
        ("pay", work, "next", "input.n > 1", "pay", "set n"),
        ("pay", work, "next", None, "done", ""),
        ("pay", work, "on note", None, None, "append notes"),
        ("pay", work, "deadline 30d", None, "done", ""),
        ("done", "end completed", "", None, None, ""),
    ]


def test_timers_and_catches_are_shown(load):
    triggers = {
        line.trigger for line in table_lines(load(Path(__file__).with_name("every_key.yaml").read_bytes()))
    }
    assert triggers >= {"after 3d", "at 2030-01-01T00:00:00+00:00", "at started_at", "catch any"}


def test_mermaid(load):
    assert [line.strip() for line in mermaid(load(SMALL)).splitlines()] == [
        "stateDiagram-v2",
        'state "pay" as s0',
        "s0 : settle, run charge, undo refund",
        'state "done" as s1',
        "s1 : end completed",
        "[*] --> s0",
        "s0 --> s0 : next if input.n #62; 1",
        "s0 --> s1 : next",
        "s0 --> s0 : on note",
        "s0 --> s1 : deadline 30d",
        "s1 --> [*]",
    ]


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("charge_card 注文", "charge_card 注文"),
        ('a" as b', "a#34; as b"),
        ("[*] --> x", "#91;#42;#93; --#62; x"),
        ("<b>%%{x};", "#60;b#62;#37;#37;#123;x#125;#59;"),
        ("Direction LR", "Direction#32;LR"),
        ("__a__", "#95;#95;a#95;#95;"),
        ("1. first", "1#46; first"),
        ("- first", "#45; first"),
    ],
)
def test_a_name_is_never_read_as_syntax(name, label):
    text = mermaid(Definition(name="p", initial=name, states={name: {"on": {name: name}}}))
    assert re.findall('state "(.*)" as s0', text) == [label]
    assert len(text.splitlines()) == 4
