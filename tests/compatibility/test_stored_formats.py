"""What a release stored opens, whole, and runs to its end. No sample in formats/ is ever changed or removed."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

import psycopg
import pytest

from fsm_engine import Reason, Status
from fsm_engine.store.migrations import NEWEST
from fsm_engine.testing import run_for
from tests.compatibility.keep_format import FORMATS, VALUES, as_shown
from tests.support.processes import Script

KEPT = sorted(folder.name for folder in FORMATS.iterdir())
FAR_OFF = 10**17


def connect(url):
    """Closing it rolls back."""
    is_sqlite = url.startswith("sqlite")
    return closing(sqlite3.connect(url.removeprefix("sqlite:///")) if is_sqlite else psycopg.connect(url))


def load_dump(url, folder):
    with connect(url) as connection:
        if url.startswith("sqlite"):
            connection.executescript((folder / "sqlite.sql").read_text("utf-8"))
        else:
            connection.execute((folder / "postgres.sql").read_text("utf-8"))
        connection.commit()


def keep_leases_live(url):
    """Those of format 0001, for a command, which goes by real time."""
    with connect(url) as connection:
        connection.execute(f"UPDATE fsm_instances SET due_at = {FAR_OFF} WHERE lease IS NOT NULL")
        connection.commit()


def restore(url, folder):
    """Returns what the release that wrote it showed."""
    load_dump(url, folder)
    name, shown = "sqlite" if url.startswith("sqlite") else "postgres", defaultdict(list)
    for line in (folder / f"{name}.jsonl").read_text().splitlines():
        [(kind, each)] = json.loads(line).items()
        shown[kind].append(each)
    return shown


def test_today_s_format_has_its_sample():
    assert KEPT[-1] == NEWEST


@pytest.mark.parametrize("format", KEPT)
def test_it_opens_whole_and_every_instance_finishes(url, make_engine, clock, format):
    then = restore(url, FORMATS / format)
    assert {each["status"] for each in then["instances"]} == set(Status)
    assert {each["reason"] for each in then["instances"]} == {None, *Reason}
    clock.advance("1m")
    finish_the_sample(make_engine(), then)


def finish_the_sample(engine, then):
    for kind, now in as_shown(engine).items():
        # A later release may show more fields.
        assert [{key: new[key] for key in old} for old, new in zip(then[kind], now, strict=True)] == then[kind]
    assert (engine.get("waiting").input["data"], engine.verify()) == (VALUES, [])

    act, back, revisions = (
        Script("now"),
        Script(),
        {each["process"]: each["revision"] for each in then["instances"]},
    )
    for process in "order", "payout", "tree":
        assert engine.register(engine.definition(process), {"act": act, "back": back}) >= revisions[process]
    assert engine.start("order").revision == 2, "the same table must still be the same revision"
    engine.resume("in doubt", result="by hand")
    assert engine.instances(finished=False).resume().changed == 3
    assert engine.send("waiting", "shipped", key="parcel").outcome == "duplicate"
    if "loan" in revisions:
        assert engine.find("loan", {"customer": 7}).id == "loan"
        assert engine.start("loan", {"customer": 8}, id="early").vars == {"news": [{"amount": VALUES[0]}]}
        for id, actor in ("loan", "bo"), ("early", "ann"), ("early", "bo"):
            engine.fire(id, "ok", actor=actor, roles=["credit"])
    run_for(engine, "2h")
    for each in engine.instances(finished=False):
        if engine.fire(each.id, "go").status != "completed":
            engine.fire(each.id, "shipped")
    run_for(engine, "32d")

    cancelled = {"cancelled", "undoing", "undo fails", "cancelled tree"}
    ends = {each.id: each.status for each in engine.instances()}
    assert ends == {id: "cancelled" if id in cancelled else "completed" for id in ends}
    assert engine.instances(labels={"schedule": "0 9 1 2 *"}).count() == 1
    assert not {each["idempotency_key"] for each in then["checkpoints"]} & {*act.keys, *back.keys}
    assert (back.count, engine.verify()) == (5, [])
