"""Writes a sample of today's storage format into formats/, for every later release to open and finish.

Run it once when a migration is added, and never again for a format that is released:
python -m tests.compatibility.keep_format
"""

import json
import re
import socket
import sqlite3
import subprocess
import tempfile
import traceback
from contextlib import closing, suppress
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path
from unittest.mock import patch

from fsm_engine import Engine, NotAllowed
from fsm_engine.clock import to_micros
from fsm_engine.machine.triggers import Cancel, Slot, Wake
from fsm_engine.runtime import commands
from fsm_engine.store.migrations import NEWEST
from fsm_engine.testing import FakeClock
from tests.support import postgres
from tests.support.processes import DONE, Declined

FORMATS = Path(__file__).with_name("formats")
WRITTEN_AT = "2030-01-01T00:00:00Z"
ACT = {"run": "act", "args": {"fate": "=input.fate"}, "undo": "back"}
FIELDS = {"fate": {"type": "str", "default": ""}, "data": {"type": "any", "default": None}}
ORDER = {
    "name": "order",
    "input": FIELDS,
    "vars": {"notes": []},
    "deadline": "90d",
    "keep_for": "900d",
    "watchdog": {"error": "0s"},
    "pools": {"bank": {"concurrency": 5, "rate": "1000/s"}},
    "initial": "charge",
    "states": {
        "charge": {**ACT, "pool": "bank", "retry": {"delay": "1h"}, "next": "review"},
        "review": {"on": {"go": {"to": "ship", "append": {"notes": "=event.actor"}}}, "after": {"delay": "60d"}},
        "ship": {"on": {"shipped": "done"}},
        "done": {**DONE, "output": "=[steps.charge, input.data]"},
    },
}
PAYOUT = {
    "name": "payout",
    "input": FIELDS,
    "schedule": {"cron": "0 9 1 2 *", "timezone": "Europe/Lisbon"},
    "initial": "send",
    "states": {"send": {**ACT, "delivery": "at_most_once", "next": "done"}, "done": DONE},
}
TREE = {
    "name": "tree",
    "input": FIELDS,
    "initial": "fan",
    "states": {
        "fan": {"parallel": {"rows": {"for_each": [1, 2], "do": ACT}, "child": {"call": "order"}}, "next": "done"},
        "done": DONE,
    },
}
LOAN = {
    "name": "loan",
    "identifiers": {"customer": "=input.customer"},
    "labels": {"customer": "=input.customer"},
    "on": {"news": {"append": {"news": "=event.data"}}},
    "invariants": {"decided": {"state": "done", "only_after": {"state": "review", "event": "ok"}}},
    "initial": "review",
    "states": {
        "review": {"task": {"roles": "credit", "approvals": {"ok": 2}, "due": "9d"}, "on": {"ok": "done"}},
        "done": DONE,
    },
}
VALUES = [Decimal("19.90"), date(2030, 2, 1), timedelta(hours=2), {"$decimal": "é\0", "big": 2**70}, 0.1, None]


def act(ctx, fate):
    if fate in ("retries", "fails"):
        raise (OSError if fate == "retries" else Declined)("as it was told to")
    return ctx.idempotency_key


def back(fate):
    if fate == "undo fails":
        raise Declined("as it was told to")


def fill(engine, clock):
    older = json.loads(json.dumps(ORDER).replace("review", "vet"))
    engine.register(older, {"act": act, "back": back})
    for id in "on an old revision", "moved":
        engine.start("order", id=id, labels={"id": id})
    for definition in ORDER, PAYOUT, TREE:
        engine.register(definition, {"act": act, "back": back})
    for id in "waiting", "held", "ready", "completed", "cancelled", "undoing", "retries", "fails", "undo fails":
        engine.start("order", {"fate": id, "data": VALUES}, id=id)
    engine.start("payout", {"fate": "retries"}, id="in doubt")
    for id in "children", "cancelled tree":
        engine.start("tree", id=id)
    work(engine, clock)
    engine.instances(labels={"id": "moved"}).change_revision(states={"vet": "review"})
    engine.send("waiting", "shipped", key="parcel", ttl="365d")
    engine.pause("held", note="on hold")
    engine.fire("completed", "go")
    engine.fire("completed", "shipped")
    for id in "cancelled", "undo fails":
        engine.cancel(id)
    work(engine, clock)
    engine.run_watchdog()
    engine.cancel("undoing")
    engine.pause("ready")
    engine.repair("ready", goto="charge")
    engine.resume("ready")
    for id in "started", "executing":
        engine.start("order", id=id)
    lease = Slot("of a worker that died", to_micros(clock.now()) + 30_000_000, lambda need: True, "bank")
    commands.command(engine._catalog, "executing", Wake(slot=lease, actor="worker"))
    # Its caller dies before the order has reached the branches.
    with patch.object(commands, "carry_on", return_value={}):
        commands.command(engine._catalog, "cancelled tree", Cancel(True, actor="operator"))
    engine.register(LOAN)
    engine.start("loan", {"customer": 7}, id="loan")
    engine.fire("loan", "ok", actor="ann", roles=["credit"])
    with suppress(NotAllowed):
        engine.fire("loan", "ok", actor="bo")
    engine.start("loan", {"customer": 9}, id="forced", state="done", force=True)
    engine.send_to("loan", {"customer": 8}, "news", {"amount": VALUES[0]}, key="early")
    assert engine.verify() == []


def work(engine, clock):
    for _ in range(3):
        engine.run_until_idle()
        clock.advance(1)


def as_shown(engine):
    """All that the public reads say."""
    instances = list(engine.instances(branches=True))
    shown = {
        "instances": instances,
        "records": [record for each in instances for record in engine.history(each.id)],
        "checkpoints": [checkpoint for each in instances for checkpoint in engine.checkpoints(each.id)],
        "alerts": engine.alerts(open=None),
        "ticks": engine.stats().schedules,
        "tasks": engine.tasks(actor="bo", roles=["credit"]),
        "refusals": [refusal for each in instances for refusal in engine.refusals(each.id)],
        "early events": engine.early_events(),
    }
    return {name: [each.model_dump(mode="json") for each in models] for name, models in shown.items()}


def keep(url, name):
    clock = FakeClock(WRITTEN_AT)
    with Engine(url, clock=clock, notify=[print]) as engine:
        fill(engine, clock)
        lines = [json.dumps({kind: each}) for kind, many in as_shown(engine).items() for each in many]
    (FORMATS / NEWEST / f"{name}.jsonl").write_text("\n".join(lines) + "\n")


def main():
    (FORMATS / NEWEST).mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        keep(f"sqlite:///{folder}/fsm.db", "sqlite")
        with closing(sqlite3.connect(f"{folder}/fsm.db")) as connection:
            (FORMATS / NEWEST / "sqlite.sql").write_text("\n".join(connection.iterdump()) + "\n", "utf-8")
    with postgres.server_url() as server, postgres.empty_database(server) as url:
        keep(url, "postgres")
        command = [postgres.find_binaries() / "pg_dump", "--inserts", "--no-owner", url]
        dump = subprocess.check_output(command, encoding="utf-8")
        # Comments, psql's own commands, and settings that another version may not know.
        (FORMATS / NEWEST / "postgres.sql").write_text(re.sub(r"(?m)^(--.*|\\.*|SET .*)?\n", "", dump), "utf-8")


if __name__ == "__main__":
    # Nothing of the machine that wrote it.
    with (
        patch.object(socket, "gethostname", return_value="host"),
        patch.object(traceback, "format_exception", lambda error, **_: traceback.format_exception_only(error)),
        patch.dict("os.environ", FSM_ACTOR="operator"),
    ):
        main()
