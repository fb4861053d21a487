"""Plants a marker in every place where a value can enter, and finds out where markers are stored."""

import re
import subprocess
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import sqlalchemy as sa

from fsm_engine import InvalidTransition, admin, harness
from fsm_engine.clock import SECOND
from fsm_engine.runtime import commands
from fsm_engine.store.tables import metadata
from fsm_engine.store.writes import receipts
from fsm_engine.support.polling import polls
from fsm_engine.testing import run_for
from tests.support.processes import DONE, PATIENCE, Declined, Gate, in_flight

MARK = "zqmark"
PLACES = [
    *("handler", "bulkrefusal"),
    *("input", "label", "labelname", "customer", "tenant", "start", "var", "appended", "arg", "key", "progress"),
    *("result", "retried", "item", "branchfailure", "byhand", "corrected", "repaired", "repairnote", "child"),
    *(
        "eventdata",
        "eventkey",
        "eventnote",
        "keptdata",
        "keptkey",
        "keptnote",
        "title",
        "role",
        "barred",
        "refused",
    ),
    *("earlydata", "earlykey", "earlynote", "lapseddata", "failure", "acknote", "output", "late", "receipt"),
]
RETRIED = {"retry": {"delay": "1s"}}
MARKED = {
    "name": "marked",
    "tenant": "=input.tenant",
    "identifiers": {"customer": "=input.customer"},
    "labels": {"customer": "=input.customer"},
    "vars": {"own": f"='{MARK[:3]}' + '{MARK[3:]}var'", "log": []},
    "watchdog": {"error": "0s"},
    "pools": {"bank": {"per_tenant": {"rate": "1/s"}, "breaker": {"failures": 1, "probe": "1s"}}},
    "on": {"news": {"append": {"log": "=event.data"}}},
    "initial": "charge",
    "states": {
        "charge": {
            **RETRIED,
            "run": "charge",
            "args": {"arg": "=input.arg"},
            "idempotency_key": "=input.key",
            "pool": "bank",
            "undo": "back",
            "next": {"to": "slow", "append": {"log": "=input.long"}},
        },
        "slow": {
            "run": "slow",
            "idempotency_key": "=input.key + '-slow'",
            "timeout": "5s",
            "retry": {"attempts": 1},
            "undo": "back",
            "catch": {"any": "rows"},
            "next": "rows",
        },
        "rows": {
            "for_each": "=input.items",
            "do": {
                "initial": "row",
                "states": {
                    "row": {"run": "row", "args": {"item": "=item"}, "next": "wait"},
                    "wait": {"on": {"row_ok": {"when": "event.data.id == item", "to": "end"}}},
                    "end": {**DONE, "output": "=item"},
                },
            },
            "next": "child",
        },
        "child": {"call": "called", "input": {"text": "=input.child"}, "next": "review"},
        "review": {
            "task": {"title": "=input.title", "roles": "=input.role", "exclude": "=input.barred"},
            "on": {"approve": [{"when": "event.data.no", "refuse": "=input.refused"}, {"to": "last"}]},
        },
        "last": {"run": "fail", "next": "hold"},
        "hold": {"on": {"go": "done", "wait": "limbo"}},
        "limbo": {"on": {"never": "done"}},
        "done": {**DONE, "output": "=input.output"},
    },
}
CALLED = {"name": "called", "initial": "done", "states": {"done": {**DONE, "output": "=input.text"}}}


def mark(place):
    assert place in PLACES
    return MARK + place


def charge(ctx, arg):
    if ctx.attempt == 1:
        ctx.save_progress(mark("progress"))
        raise OSError(mark("retried"))
    return mark("result")


def row(item):
    raise Declined(mark("branchfailure"))


def fail():
    raise Declined(mark("failure"))


def handle(record):
    raise OSError(mark("handler"))


def live(engine, look=lambda: None):
    """Takes the instance "i" to its end. `look` is called wherever something is stored only for a while."""
    clock, slow, customer = harness.clock(engine), Gate(mark("late")), {"customer": mark("customer")}
    engine.register(CALLED)
    engine.register(
        MARKED, {"charge": charge, "back": lambda: None, "slow": lambda ctx: slow(ctx), "row": row, "fail": fail}
    )
    engine.send_to("marked", customer, "news", {"text": mark("lapseddata")}, key="lapsed", ttl="1s")
    clock.advance("2s")
    engine.send_to(
        "marked", customer, "news", {"text": mark("earlydata")}, key=mark("earlykey"), note=mark("earlynote")
    )
    look()
    named = ("input", "customer", "tenant", "arg", "key", "child", "title", "role", "barred", "refused", "output")
    input = {name: mark(name) for name in named} | {"items": [mark("item")], "long": mark("appended") * 1000}
    engine.start("marked", input, id="i", labels={mark("labelname"): mark("label")}, note=mark("start"))
    engine.run_until_idle()
    look()
    clock.advance("2s")
    with in_flight(engine, slow):
        clock.advance("6s")
        wait_until(lambda: engine.get("i").state != "slow")
        look()
    run_for(engine, "1s")
    engine.run_watchdog()
    look()

    [branch] = engine.instances(parent="i")
    engine.resume(branch.id, result=mark("byhand"))
    engine.resume("i")
    # Its caller dies before the order has reached the branch.
    with patch.object(commands, "carry_on", return_value={}):
        engine.pause("i", note=mark("repairnote"))
    look()
    engine.run_until_idle()
    engine.repair(branch.id, results={"row": mark("corrected")})
    engine.repair("i", vars={"own": mark("repaired")}, note=mark("repairnote"))
    engine.resume("i")
    engine.send("i", "never", {"text": mark("keptdata")}, key=mark("keptkey"), note=mark("keptnote"))
    engine.fire("i", "row_ok", {"id": mark("item")})
    engine.run_until_idle()
    look()

    with suppress(InvalidTransition):
        engine.fire("i", "approve", {"no": True}, actor="ann", roles=[mark("role")])
    data = {"no": False, "text": mark("eventdata")}
    engine.fire("i", "approve", data, actor="ann", roles=[mark("role")], key="ann's", note=mark("eventnote"))
    engine.run_until_idle()
    engine.run_watchdog()
    admin.receipts.add(
        engine, "form", "digest", f'{{"key":"form","command":"fire","refusal":"{mark("receipt")}"}}', "i"
    )
    look()
    with engine._database.write() as transaction:
        receipts.add_items(transaction, "form", {1: mark("bulkrefusal")})
    engine.subscribe("feed", handle, instance="i", trigger="fail")
    engine.run_until_idle()
    engine.resume("i", result=None)
    engine.fire("i", "go", key=mark("eventkey"))
    for _ in range(2):
        for alert in engine.alerts():
            engine.acknowledge(alert.id, note=mark("acknote") if alert.instance_id else None)
        engine.run_watchdog()
    assert (engine.get("i").status, engine.alerts()) == ("completed", [])
    look()


def wait_until(is_so):
    assert any(is_so() for _ in polls(PATIENCE * SECOND))


def in_tables(engine):
    """By column, the places whose markers it has."""
    found = {}
    with engine._database.read() as transaction:
        assert set(sa.inspect(transaction.connection).get_table_names()) == {
            *metadata.tables,
            "fsm_schema_version",
        }
        for table in metadata.sorted_tables:
            for row in transaction.run(sa.select(table)):
                for column, cell in zip(table.c, row, strict=True):
                    if places := _places_in(str(cell)):
                        found.setdefault(column, set()).update(places)
    return found


def in_files(url):
    """The places whose markers are among the bytes of a SQLite database and its WAL."""
    file = Path(url.removeprefix("sqlite:///"))
    # Not in this process, where closing the file would drop SQLite's locks on it.
    raw = subprocess.check_output(["cat", *file.parent.glob(f"{file.name}*")])
    return _places_in(raw.decode("latin-1"))


def _places_in(text):
    return set(re.findall(f"{MARK}({'|'.join(sorted(PLACES, key=len, reverse=True))}|)", text))
