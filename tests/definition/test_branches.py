"""The checks of branches. Problems are marked as marked.py says."""

from decimal import Decimal

import pytest

from fsm_engine import Limits
from fsm_engine.definition.loading.loader import examine
from tests.definition.marked import assert_marked_problems, whole

CASES = {
    "one kind of work": """
        a: {run: x, call: p, next: b}  # error: more than one kind of work: `run` and `call`
        b: {for_each: [1], next: c}  # error: `for_each` needs `do`
        c: {do: {run: x}, next: d}  # error: `do` needs `for_each`
        d:
          parallel:
            both: {run: x, parallel: {inner: {run: x}}}  # error: more than one kind of work
            half: {for_each: [1]}  # error: `for_each` needs `do`
          next: z
    """,
    "options out of place": """
        a: {run: x, join: all, next: b}  # error: `join` belongs to a state with `parallel` or `for_each`
        b:
          parallel:
            one: {run: x, join: any}  # error: `join` belongs to a branch with
            two: {run: x, next: z}  # error: unknown key 'next'; it belongs to a state
            three: {run: x, vars: {}}  # error: it belongs to the top level
          max_parallel: 2  # error: `max_parallel` belongs to a state with `for_each`
          detach: true  # error: `detach` belongs to a state with `call`
          input: {n: 1}  # error: `input` belongs to a state with `call`
          retry: false  # error: `retry` belongs to a state with `run`
          undo: y  # error: `undo` belongs to a state with `run`
          next: c
        c: {call: p, timeout: 1m, next: d}  # error: `timeout` belongs to a state with `run`
        d: {call: p, on: {go: z, stop: e}}
        e: {end: completed, call: p}  # error: is an end state
    """,
    "keys at the wrong level": """
        a:
          parallel:
            one: {run: x}
            join: any  # error: move it out, to the same level as `parallel`
          next: b
        b: {for_each: [1], do: {run: x}, retry: false, next: c}  # error: move it under `do`
        c: {parallel: {one: {run: x}}, timeout: 1m, next: z}  # error: move it into the branch
    """,
    "forms of a branch": """
        a:
          parallel:
            mixed: {run: x, initial: e, states: {e: {end: completed}}}  # error: not allowed beside `states`
            no start: {states: {e: {end: completed}}}  # error: needs `initial`
            no states: {initial: e}  # error: needs `states`
            empty: {}  # error: a branch needs `initial` and `states`, or one of
            typo: {rnu: x}  # error: did you mean 'run'?
            unguarded: {run: x, when: }  # error: `when` is empty
          next: b
        b: {for_each: [1], do: {run: x, when: item > 1}, next: c}  # error: filter the list
        c: {parallel: {}, next: z}  # error: at least 1
    """,
    "rows stay in their table": """
        a:
          parallel:
            left:
              initial: w
              states:
                w:
                  on:
                    go: e
                    out: z  # error: 'z' is outside the branch 'a/left'
                    across: far  # error: 'far' is outside the branch 'a/left'
                e: {end: completed}
            right: {initial: far, states: {far: {end: completed}}}
          on: {enter: w}  # error: 'w' is inside the branch 'a/left'
          next: z
    """,
    "item and index": """
        a:
          for_each: =item.rows  # error: `item` exists only inside the `do` of a `for_each`
          do:
            parallel:
              fine: {when: index > 0, run: x, args: {n: =item.n}}
              nested: {for_each: =item.rows, do: {run: x, args: {n: =item + index}}}
              typo: {run: x, args: {n: =itme}}  # error: did you mean 'item'?
              text: {run: x, args: {n: item.n}}  # warning: write `=item.n`
          next: b
        b:
          parallel:
            one: {run: x, args: {n: =index}}  # error: `index` exists only inside
          next: z
    """,
    "what is left to run time": """
        a: {parallel: {one: {run: x}}, join: 2, next: b}  # warning: the error QuorumTooLarge
        b: {for_each: [1, 2], do: {run: x}, join: 3, next: c}  # warning: needs 3 branches out of 2
        c: {for_each: =5, do: {run: x}, join: =input.n, max_parallel: =input.n, next: d}
        d: {for_each: =input.n, do: {run: x}, join: 9, next: e}  # warning: `input.n` is a whole number
        e: {for_each: [], do: {run: x}, next: f}
        f: {for_each: '=[input.n]', do: {run: x}, next: z}
        ---
        input: {n: int}
    """,
    "literals that cannot work": """
        a: {for_each: input.rows, do: {run: x}, next: b}  # error: write `=input.rows`
        b: {for_each: 5, do: {run: x}, next: c}  # error: takes a list or an expression
        c: {for_each: [1], do: {run: x}, join: 0, next: d}  # error: a whole number from 1
        d: {for_each: [1], do: {run: x}, max_parallel: all, next: e}  # error: a whole number from 1
        e: {call: p, input: [1], next: z}  # error: takes a mapping or an expression
    """,
    "expressions of the state itself": """
        a:
          for_each: =input.rwos  # error: did you mean 'rows'?
          do: {run: x}
          join: =vars.quorum  # error: nothing sets the variable 'quorum'
          max_parallel: =steps.b  # error: cannot come before this
          next: b
        b:
          parallel:
            one: {run: x, when: input.rwos}  # error: did you mean 'rows'?
          next: c
        c: {call: p, input: {rows: =input.rwos}, next: z}  # error: did you mean 'rows'?
        ---
        input: {rows: list}
    """,
    "events in a for_each": """
        a:
          for_each: =input.rows
          do:
            initial: w
            states:
              w:
                on:
                  mine: {when: event.actor == item, to: e}
                  anyone: e  # warning: any branch of the `for_each` would take 'anyone'
              e: {end: completed}
          on: {stop: z}
          next: z
        ---
        events: {mine: {}, anyone: {}}
    """,
    "a branch reads what came before it": """
        a: {run: x, next: {to: b, set: {before: 1}}}
        b:
          for_each: =steps.a
          do:
            initial: first
            states:
              first: {run: x, next: {to: second, set: {outer: 1}}}
              second:
                parallel:
                  deep:
                    run: x
                    args:
                      fine: =[input.n, vars.before, vars.outer, steps.a, steps.first, item]
                      own: =steps.b  # error: the state 'b' cannot come before this
                      later: =steps.c  # error: the state 'c' cannot come before this
                next: e
              e: {end: completed, output: =steps.second.deep}
          catch: {BranchCancelled: z}
          next: c
        c: {call: p, input: {n: =len(steps.b)}, catch: {any: z}, next: {to: z, set: {child: =steps.c}}}
        ---
        input: {n: int}
    """,
    "what a branch sets is its own": """
        a:
          parallel:
            left:
              initial: w
              states:
                w: {run: x, next: {to: e, set: {mine: 1}}}
                e: {end: completed, output: =vars.mine}
            right: {run: x, args: {n: =vars.mine}}  # error: branches cannot read each other
          next:
            to: z
            set:
              fine: =steps.a.left
              b: =vars.mine  # error: belongs to the branch 'a/left'; pass the value out
              c: =steps.w  # error: belongs to the branch 'a/left'; pass the value out
              d: =steps.left  # error: is a branch, not a state; its output is part of steps.a
              e: =steps.a.rihgt  # error: did you mean 'right'?
    """,
    "the undos of branches pile up in a cycle": """
        a:
          parallel:
            owes: {run: x, undo: y}  # warning: in a cycle with no `settle`
            settles:
              initial: w
              states:
                w: {run: x, undo: y, next: e}
                e: {end: completed, settle: true}
          on: {again: a, stop: z}
    """,
    "a branch that never ends": """
        a:
          parallel:
            one:
              initial: w
              states:  # warning: this branch ends only if it is cancelled
                w: {on: {again: w}}
          on: {stop: z}
          next: z
    """,
}


@pytest.mark.parametrize("case", CASES)
def test_each_problem_is_reported_once_at_its_line(examine_text, case):
    assert_marked_problems(examine_text(whole(CASES[case])), whole(CASES[case]))


def test_steps_and_error_names_in_branches(examine_text):
    def charge(order: str, amount: Decimal = Decimal(1)): ...

    text = whole("""
        a:
          for_each: =input.rows
          do:
            parallel:
              one: {run: chrage}  # error: did you mean 'charge'?
              two: {run: charge}  # error: needs the argument 'order'
              three: {run: charge, args: {order: =item, amount: lots}}  # error: a valid decimal
              four: {run: charge, args: {order: =item}, undo: refund}  # error: unknown step 'refund'
              five:
                run: charge
                args: {order: =item}
                retry: {never_on: TimeoutEror}  # warning: did you mean 'TimeoutError'?
          catch:
            BranchCancelled: z
            QuorumToLarge: z  # warning: did you mean 'QuorumTooLarge'?
          next: z
    """)
    findings = examine_text(text, {"charge": charge})
    assert_marked_problems(findings, text)
    assert findings.problems[2].path == "states.a.do.parallel.three.args.amount"


def nest(levels):
    work = {"run": "x"}
    for _ in range(levels):
        work = {"parallel": {"inner": work}}
    return {"name": "p", "initial": "a", "states": {"a": {**work, "next": "z"}, "z": {"end": "completed"}}}


def messages(data, **limits):
    return [problem.message for problem in examine(data, None, Limits(**limits)).problems]


def test_states_in_branches_count_toward_the_limit():
    assert messages(nest(3), states=5) == []
    assert messages(nest(3), states=4) == [
        "counting those in branches, at least 5 states are more than the limit of 4"
    ]


def test_nesting_is_bounded():
    assert messages(nest(3), depth=3) == []
    assert messages(nest(4), depth=3) == ["branches are nested deeper than the limit of 3 levels"]
    endless = nest(1)
    endless["states"]["a"]["parallel"]["inner"] = {"parallel": endless["states"]["a"]["parallel"]}
    assert messages(endless) == ["branches are nested deeper than the limit of 50 levels"]
