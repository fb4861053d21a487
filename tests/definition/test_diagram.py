import re
from pathlib import Path
from textwrap import dedent

import pytest

from fsm_engine import Definition
from fsm_engine.definition.diagram import mermaid, table_lines

SMALL = """
    name: p
    initial: pay
    deadline: {delay: 30d, to: done}
    on: {note: {append: {notes: =event.data}}}
    states:
      pay: {run: charge, undo: refund, next: [{when: input.n > 1, to: pay, set: {n: 1}}, done], settle: true,
            cancellable: false}
      done: {end: completed}
"""
BRANCHES = Path(__file__).with_name("every_branch.yaml").read_bytes()


def test_table_lines_are_in_the_order_they_are_tried(load):
    work = "settle, not cancellable, run charge, undo refund"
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
        "s0 : settle, not cancellable, run charge, undo refund",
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
    inner = {"initial": name, "states": {name: {"on": {name: name}}}}
    state = {"parallel": {name: inner}}
    text = mermaid(Definition(name="p", initial=name, states={name: state}))
    assert re.findall('state "(.*)" as', text) == [f"{label} (parallel, join all)", label, label]
    assert len(text.splitlines()) == 10


def test_the_table_has_the_rows_of_branches(load):
    lines = table_lines(load(BRANCHES))
    assert {line.state: line.work for line in lines} == {
        "vet": "parallel, join any",
        "vet/quick": "run work, undo unwork",
        "vet/slow/wait": "",
        "vet/slow/done": "end completed",
        "spread": "for each of input.rows, 3 at a time, join input.n",
        "spread/do": "for each of [1, index], 100 at a time, join all",
        "spread/do/do": "call every branch",
        "again": "call every branch, detach",
        "done": "end completed",
    }
    assert [(line.state, line.trigger, line.guard, line.to) for line in lines if "/" in (line.to or "")] == [
        ("vet", "branch", None, "vet/quick"),
        ("vet", "branch", "input.n > 1", "vet/slow/wait"),
        ("vet/slow/wait", "on go", None, "vet/slow/done"),
        ("spread", "branch", None, "spread/do"),
        ("spread/do", "branch", None, "spread/do/do"),
    ]


def test_branches_are_drawn_inside_their_state(load):
    drawn = """\
        stateDiagram-v2
            state "vet (parallel, join any)" as s0 {
                state "quick" as s0b0
                s0b0 : run work, undo unwork
                --
                state "slow if input.n #62; 1" as s0b1 {
                    state "wait" as s0b1s0
                    state "done" as s0b1s1
                    s0b1s1 : end completed
                    [*] --> s0b1s0
                    s0b1s0 --> s0b1s1 : on go
                    s0b1s1 --> [*]
                }
            }
            state "spread (for each of input.rows, 3 at a time, join input.n)" as s1 {
                state "do (for each of #91;1, index#93;, 100 at a time, join all)" as s1b0 {
                    state "do" as s1b0b0
                    s1b0b0 : call every branch
                }
            }
    """
    assert mermaid(load(BRANCHES)).startswith(dedent(drawn))
