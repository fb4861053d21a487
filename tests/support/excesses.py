"""Ways past each default limit.

`python -m tests.support.excesses NAME FOLDER` tries one on the folder's `fsm.db`, with its memory and its
processor time capped, and prints what comes of it.
"""

import os
import resource
import sys
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from fsm_engine import Engine, FsmError
from fsm_engine.machine.triggers import Send
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.writes import instances
from tests.support.processes import DONE, launch, register, run
from tests.support.trees import each

MIB = 2**20
MOST_BYTES, MOST_SECONDS = 512 * MIB, 10
WAIT = {"wait": {"on": {"go": "done"}}}
ENDS = {"initial": "done", "states": {"done": DONE}}


def doubled(levels, part="x" * 1_000):
    """Small in memory, and 2 ** levels parts as JSON."""
    for _ in range(levels):
        part = [part, part]
    return part


def nested(levels):
    value = {}
    for _ in range(levels - 1):
        value = {"a": value}
    return value


def failure(instance):
    return f"{instance.status} {instance.error.type}: {instance.error.message}"


def large_input(engine):
    register(engine, WAIT)
    engine.start("p", {"a": "x" * (4 * MIB - 10)})
    print("accepted")
    engine.start("p", {"a": "x" * 4 * MIB})


def endless_input(engine):
    launch(engine, WAIT, given={"a": doubled(60)})


def escaped_input(engine):
    launch(engine, WAIT, given={"a": "\0" * MIB})


def large_event(engine):
    engine.send(launch(engine, WAIT).id, "go", {"a": doubled(60)})


def large_result(engine):
    print(failure(run(engine, {"work": {"run": "work", "next": "done"}}, {"work": lambda: doubled(60)})))


def large_variable(engine):
    grow = {"to": "grow", "set": {"text": "=vars.text + vars.text"}}
    print(failure(run(engine, {"grow": {"next": [{**grow, "when": True}, "done"]}}, vars={"text": "x"})))


def deep_value(engine):
    launch(engine, WAIT, given=nested(100))
    print("accepted")
    engine.start("p", nested(101))


def large_context(engine):
    row = {"to": "done", "set": {f"copy{number}": "=input.text" for number in range(8)}}
    print(failure(run(engine, {"copy": {"next": row}}, given={"text": "x" * (4 * MIB - 20)})))


def large_outputs(engine, way_out):
    branch = {"initial": "done", "states": {"done": {**DONE, "output": "=input.text"}}}
    print(failure(run(engine, each(list(range(8)), branch), given={"text": "x" * (4 * MIB - 20)})))
    way_out(engine)
    engine.run_until_idle()
    print(engine.get("i").status)


def load(engine, text):
    Path("p.yaml").write_text(text)
    engine.load("p.yaml")


def large_file(engine):
    with Path("p.yaml").open("wb") as file:
        # Sparse, so it takes no room on the disk.
        file.truncate(2 * MOST_BYTES)
    engine.load("p.yaml")


def bomb(level):
    return "a0: &a0 {b: c}\n" + "".join(f"a{n + 1}: &a{n + 1} {level.format(f'*a{n}')}\n" for n in range(60))


def many_states(engine):
    def chain(count):
        return {f"s{n}": {"next": f"s{n + 1}" if n < count - 2 else "done"} for n in range(count - 1)}

    register(engine, chain(2_000))
    print("accepted")
    register(engine, chain(2_001))


def many_states_by_aliases(engine):
    states = ", ".join(f"s{n}: {{}}" for n in range(100))
    branches = ", ".join(f"b{n}: *a" for n in range(20))
    load(engine, f"states: {{fan: {{parallel: {{a: &a {{states: {{{states}}}}}, {branches}}}}}}}")


def many_branches(engine):
    print(failure(run(engine, each("=input.rows", ENDS), given={"rows": [0] * 100_001})))


def large_tree(engine):
    innermost = {"for_each": "=input.rows", "do": ENDS}
    states = each("=input.rows", {"for_each": "=input.rows", "do": innermost})
    print(failure(run(engine, states, given={"rows": [0] * 1_000})))
    print(engine.instances(branches=True).count(), "instances")


def deep_children(engine):
    print(failure(run(engine, {"again": {"call": "p", "next": "done"}})))
    print(engine.instances(branches=True).count() - 1, "children")


def many_kept_events(engine):
    launch(engine, {"wait": {"on": {"go": "later"}}, "later": {"on": {"note": "done"}}})
    # Ten thousand commits would take too long, so all but the last are kept in one transaction.
    with engine._database.write() as transaction:
        snapshot, unit = instances.lock_by_id(transaction, "i"), UnitOfWork(engine._catalog, transaction)
        for _ in range(9_999):
            decision = unit.decide(snapshot, Send("note", None, None, None, actor="test", note=None))
            apply(transaction, [decision])
            snapshot = replace(decision.after, mailbox=None)
    engine.send("i", "note")
    print("accepted")
    engine.send("i", "note")


def long_text(engine, argument, longest):
    launch(engine, WAIT)
    calls = {
        "id": lambda text: engine.start("p", id=text),
        "actor": lambda text: engine.start("p", actor=text),
        "label": lambda text: engine.start("p", labels={"a": text}),
        "note": lambda text: engine.start("p", note=text),
        "key": lambda text: engine.send("i", "go", key=text),
    }
    calls[argument]("x" * longest)
    print("accepted")
    calls[argument]("x" * (longest + 1))


def hungry_expression(engine):
    copies = {f"copy{number}": "=input.text + '.'" for number in range(1_000)}
    states = {"work": {"run": "work", "args": copies, "next": "done"}}
    print(failure(run(engine, states, {"work": lambda **args: None}, given={"text": "x" * 3 * MIB})))


def large_shared_row(engine):
    states = {f"s{n}": {"on": {"go": f"s{n + 1}" if n < 1_998 else "done"}} for n in range(1_999)}
    launch(engine, states, on={"reset": {"set": {f"v{n}": "=1" for n in range(10_000)}}})
    print("accepted")


WITH_ARGUMENTS = {
    "large_outputs_resumed": partial(large_outputs, way_out=lambda engine: engine.resume("i", result=[])),
    "large_outputs_cancelled": partial(large_outputs, way_out=lambda engine: engine.cancel("i")),
    "large_definition": lambda engine: engine.register({"name": "p", **ENDS, "vars": {"a": doubled(60)}}),
    "alias_bomb": partial(load, text=bomb("[{0}, {0}, {0}]")),
    "merge_bomb": partial(load, text=bomb("{{<<: [{0}, {0}, {0}]}}")),
    "deep_alias_bomb": partial(load, text=f"a: &a [{'[], ' * 1_000}]\nb: {'[' * 97}{'*a, ' * 1_000}{']' * 97}"),
    **{f"long_{name}": partial(long_text, argument=name, longest=255) for name in ("id", "actor", "key", "label")},
    "long_note": partial(long_text, argument="note", longest=10_000),
}

if __name__ == "__main__":
    os.chdir(sys.argv[2])
    resource.setrlimit(resource.RLIMIT_AS, (MOST_BYTES, MOST_BYTES))
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_SECONDS, MOST_SECONDS))
    with Engine("sqlite:///fsm.db", notify=[]) as engine:
        try:
            (globals() | WITH_ARGUMENTS)[sys.argv[1]](engine)
        except FsmError as error:
            print(f"{type(error).__name__}: {error}")
