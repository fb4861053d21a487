"""Problems are marked as marked.py says."""

import copy
import random
from decimal import Decimal
from pathlib import Path
from textwrap import dedent, indent

import pytest

from fsm_engine import DefinitionError, Limits
from fsm_engine.definition.branches import nested
from fsm_engine.definition.diagram import mermaid, table_lines
from fsm_engine.definition.loading.source import Source, read_source
from fsm_engine.definition.schema import digest
from fsm_engine.machine.table import Table
from tests.definition.marked import assert_marked_problems, whole
from tests.support.checking import checked

CASES = {
    "unknown keys": """
        a:
          rnu: x  # error: did you mean 'run'?
          timeout: 1m
          nxt: {to: z, set: {v: 1}}  # error: did you mean 'next'?
        ---
        inptu: {}  # error: did you mean 'input'?
        defaults: {retry: {atempts: 3}}  # error: did you mean 'attempts'?
    """,
    "errors that cannot be said to have no effect": """
        a:
          run: x
          retry: {also_on: OSError}
          no_effect_on:
            - KeyError
            - A, B  # error: 'A, B' is not the name of a class
            - OSError  # error: 'OSError' is in `also_on` too
            - StepTimeout  # error: 'StepTimeout' may follow an effect
          next: z
    """,
    "an error that leaves doubt, named in the defaults": """
        a:
          run: x  # warning: after OSError, x in 'a' may have happened
          undo: y
          next: b
        b: {run: x, undo: y, no_effect_on: OSError, next: z}
        ---
        defaults: {retry: {never_on: OSError}}
    """,
    "unknown states": """
        a:
          next:
            - {when: input.x, to: reveiw}  # error: unknown state 'reveiw'; did you mean 'review'?
            - z
        review: {next: z}
        ---
        deadline: {delay: 1d, to: nowhere}  # error: unknown state 'nowhere'
    """,
    "a misspelt from hides nothing else": """
        a: {next: waiting}
        waiting:
        b: {next: [{when: vars.v, to: z}, z]}
        ---
        on:
          go: {from: wating, to: b, set: {v: 1}}  # error: did you mean 'waiting'?
    """,
    "duplicate keys": """
        a:
          next: z
          next: b  # error: duplicate key 'next', first on line 5
        b: {next: z}
    """,
    "unreachable": """
        a: {next: z}
        b: {next: z}  # error: 'b' is unreachable from 'a'
    """,
    "no exit": """
        a: {on: {x: b, y: c}}
        b: {run: x, catch: {any: z}}  # error: 'b' has no exit
        c:  # error: 'c' has no exit
    """,
    "misplaced keys": """
        a:
          args: {x: 1}  # error: `args` belongs to a state with `run`
          output: 1  # error: `output` belongs to an end state
          next: b
        b:
          end: completed
          next: z  # error: 'b' is an end state
          timeout: soon  # error: 'soon' is not a duration
        ---
        on: {go: {from: z, to: a}}  # error: 'z' is an end state
    """,
    "rows": """
        a:
          run: x
          next: {set: {v: 1}}  # error: needs `to`
          after:
            - {to: z}  # error: either `delay` or `at`
            - {delay: 1mo, to: z}  # error: months and years
            - {at: 01/02/2030, to: z}  # error: year first
          on:
            x: {set: {v: 1}, append: {v: 2}}  # error: both set 'v' and append
            y: {when: , to: z}  # error: `when` is empty
    """,
    "rows after a bad one keep their lines": """
        a:
          next:
            - 1.5  # error: quote it
            - {when: [], to: z}  # error: should be a valid string
            - {when: input.x, to: nowhere}  # error: unknown state
            - b
        b:
          end: completed
          require:
            - 5  # error: should be a valid string
            - 1 +  # error: does not parse
    """,
    "options": """
        a:
          run: x
          timeout: 0  # error: longer than zero
          delivery: at_most_one  # error: did you mean 'at_most_once'?
          retry:
            attempts: 0  # error: a whole number from 1
            factor: true  # error: a valid number
            jitter: 2  # error: less than or equal to 1
          next: z
        ---
        format: 2  # error: should be 1
    """,
    "fields": """
        a: {next: [{when: input.b and input.c, to: z}, z]}
        ---
        input:
          b: strr  # error: did you mean 'str'?
          c: {type: str, gt: 1}  # error: `gt` applies to
          d: {type: int, gt: 1, default: 0}  # error: does not fit its own field
          e: {type: str, pattern: "("}  # error: not a usable pattern
          f: {type: list, items: {type: int, enum: [x]}}  # error: does not fit its own field
          g: {default: 1}  # error: `type` is required
    """,
    "names in expressions": """
        a:
          run: x
          args:
            a: =input.amuont  # error: did you mean 'amount'?
            b: =amount  # error: did you mean 'input.amount'?
            c: =vars.tires  # error: nothing sets the variable 'tires'; did you mean 'tries'?
            d: =event.data  # error: only in the rows of `on`
            e: =error.type  # error: only in the rows of `catch`
            f: =input.lines[0].skuu  # error: input.lines[0] has no declared field 'skuu'
            g: =lne(input.lines)  # error: did you mean 'len'?
            h: =inptu.amount  # error: did you mean 'input'?
            i: =[line.sku for line in input.lines]
            j: =item  # error: `item` exists only inside the `do` of a `for_each`
            k: =colour  # error: unknown name 'colour'; the names are
          on:
            go: {when: event.data.hwo, to: z}  # error: did you mean 'how'?
            stop: {when: event.who, to: z}  # error: it has name, data, actor
        ---
        input: {amount: int, lines: {type: list, items: {type: dict, fields: {sku: str}}}}
        events: {go: {how: str}}
        vars:
          tries: 0
          first: =vars.tries  # error: cannot read the variables
    """,
    "split by yaml": """
        a:
          run: x
          args: {a: =min(input.x, input.y)}  # error: quote this expression
          next: {to: z, set: {a: =f"x, y"}}  # error: quote this expression
    """,
    "results": """
        a:
          run: x
          args: {a: =steps.b}  # error: 'b' cannot come before
          catch: {any: {to: c, when: steps.a}}  # error: 'a' cannot come before
          next: {to: b, set: {v: =steps.a}}
        b:
          run: x
          on: {go: {to: c, when: steps.b}}
        c:
          next:
            - {when: steps.b, to: z}  # warning: some path skips 'b'
            - {when: steps.c, to: z}  # error: runs no step
            - {when: steps.bb, to: z}  # error: did you mean 'b'?
            - z
        ---
        colour: red  # error: unknown key
    """,
    "an event may overtake the work": """
        a:
          run: x
          next: z
          on: {go: {to: z, when: steps.a}}  # warning: some path skips 'a'
    """,
    "a misspelt target says nothing of the order": """
        a: {next: [{when: input.x, to: work}, last]}
        work: {run: x, next: lsat}  # error: did you mean 'last'?
        last: {next: {to: z, set: {v: =steps.work}}}
    """,
    "a cycle of choices": """
        a: {on: {go: b, stop: z}}
        b: {next: c}  # error: b -> c -> b
        c: {next: b}
    """,
    "shadows": """
        a:
          on:
            go:
              - z
              - {when: input.x, to: z}  # warning: an earlier row shadows it
            stop: b
        b:
          next:  # warning: no unguarded last row
            - {when: input.x, to: z}
            - {when: input.x, to: a}  # warning: an earlier row shadows it
        ---
        events:
          og:  # warning: no row takes the event
        on:
          stop:
            - {from: a, to: z}
            - z
            - {from: b, to: a}  # warning: an earlier row shadows it
    """,
    "an undo in a cycle": """
        a: {run: x, undo: y, next: b}
        b: {run: x, undo: y, on: {again: b, go: c}}  # warning: in a cycle with no `settle`
        c: {run: x, undo: y, on: {again: d, go: z}}
        d: {settle: true, next: c}
    """,
}
TWO_DEEP = """\
name: p
initial: outer
states:
  outer:
    next: last
    parallel:
      left:
        parallel:
          inner:
            initial: a
            states:
%s
              z: {end: completed}
  last: {end: completed}
%s"""
ROUNDS = 250
UNKNOWN_KEYS = "weight owner version"


def two_deep(case):
    states, _, rest = dedent(case).lstrip("\n").partition("---\n")
    return TWO_DEEP % (indent(states, " " * 14), rest)


def fits_a_branch(case):
    """A branch has no shared rows and no deadline."""
    rest = dedent(case).partition("---\n")[2]
    return not any(line.startswith(("on:", "deadline:")) for line in rest.splitlines())


@pytest.mark.parametrize("case", CASES)
def test_each_problem_is_reported_once_at_its_line(examine_text, case):
    assert_marked_problems(examine_text(whole(CASES[case])), whole(CASES[case]))


@pytest.mark.parametrize("case", [name for name, case in CASES.items() if fits_a_branch(case)])
def test_every_check_works_inside_branches(examine_text, case):
    text = two_deep(CASES[case]).replace("first on line 5", "first on line 13")
    findings = examine_text(text)
    assert_marked_problems(findings, text)
    outside = [problem.path for problem in examine_text(whole(CASES[case])).problems]
    way = "states.outer.parallel.left.parallel.inner."
    assert [problem.path for problem in findings.problems] == [
        way + path if path.startswith("states") else path for path in outside
    ]


@pytest.mark.parametrize(
    "text",
    [
        "name: p\ninitial: a\nstates:  # warning: no end state is reachable\n  a: {on: {go: a}}",
        "name: p  # error: `initial` is required\nstates: {a: {end: completed}}",
        "name: p\ninitial: a\nstates: [a]  # error: should be a mapping",
        "name: a/b  # error: is not a name\ninitial: a\nstates: {a: {end: completed}}",
        "name: p\ninitial: strat  # error: did you mean 'start'?\nstates: {start: {end: completed}}",
    ],
)
def test_problems_of_the_whole(examine_text, text):
    assert_marked_problems(examine_text(text), text)


def test_steps_are_checked_against_their_signatures(examine_text):
    def charge(ctx, order: str, amount: Decimal, note: str = ""): ...
    def refund(order): ...
    def find(receipt): ...

    text = whole("""
        a:
          run: charge  # error: needs the argument 'order'
          args:
            amount: lots  # error: a valid decimal
            ntoe: hello  # error: did you mean 'note'?
          timeout: soon  # error: is not a duration
          next: b
        b:
          run: charge
          args: {order: A1, amount: =input.amount}
          undo: refund
          lookup: find  # error: needs the argument 'receipt'
          next: c
        c: {run: chrage, next: d}  # error: did you mean 'charge'?
        d: {run: refund, arg: {order: A1}, next: e}  # error: did you mean 'args'?
        e: {run: refund, args: {order: =min(input.a, input.b)}, next: z}  # error: quote this expression
    """)
    assert_marked_problems(examine_text(text, {"charge": charge, "refund": refund, "find": find}), text)


@pytest.mark.parametrize("key", UNKNOWN_KEYS.split())
def test_a_key_outside_the_format_gets_no_misleading_hint(examine_text, key):
    problems = examine_text(whole(f"a: {{{key}: 1, next: z}}\n---\n{key}: 1\n")).problems
    assert [problem.message.split(":")[0] for problem in problems] == [
        f"unknown key {key!r}; the keys here are"
    ] * 2


def test_the_error_lists_every_problem_with_file_line_and_path(examine_text, tmp_path):
    with pytest.raises(DefinitionError) as raised:
        examine_text(whole("a: {next: z, settle: 3}\nb: {next: z}\n")).raise_errors()
    assert str(raised.value).replace(str(tmp_path / "process.yaml"), "FILE").splitlines() == [
        "FILE:4: states.a.settle: should be a valid boolean (got 3)",
        "FILE:5: states.b: the state 'b' is unreachable from 'a'",
    ]


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])


@pytest.mark.parametrize("sample", ["every_key.yaml", "every_branch.yaml"])
def test_damaged_data_is_refused_with_an_error_or_else_compiles(sample):
    sound = read_source(Path(__file__).with_name(sample), Limits()).data
    junk = [
        None,
        True,
        0,
        -1,
        1.5,
        10**30,
        "",
        "=",
        "=(",
        "null",
        "a/b",
        "\0",
        [],
        [[]],
        [None],
        [{}],
        {},
        {"": {}},
    ]
    junk += [holder[key] for holder, key in slots(sound)]
    keys = [key for _, key in slots(sound) if isinstance(key, str)] + ["", "[key]", "0", "a/b"]
    chance, refused = random.Random(1), 0
    for _ in range(ROUNDS):
        data = copy.deepcopy(sound)
        for _ in range(chance.randint(1, 4)):
            holder, key = chance.choice(list(slots(data)))
            if chance.random() < 0.7:
                holder[key] = copy.deepcopy(chance.choice(junk))
            elif isinstance(holder, dict) and chance.random() < 0.5:
                holder[chance.choice(keys)] = holder.pop(key)
            else:
                del holder[key]
        source = Source(data)
        definition = checked(source)
        assert (definition is None) == any(problem.severity == "error" for problem in source.problems)
        if definition:
            assert all(Table(table, 1, Limits()) for table in nested(definition))
            assert digest(definition) and mermaid(definition) and table_lines(definition)
        refused += definition is None
    assert 0 < refused < ROUNDS
