"""Work that was under way when its release was replaced goes on as that release would have gone on.

Commit 7bbc255 wrote under_way/0001, up to the moment at which the `clock` fixture starts. Its worker
"worker:host:123" holds leases for 30 more seconds. Each id says what state its instance is in. Two were helped
there: "long run" had its commit cut short after three moves, and "damaged" had its progress overwritten.
Beside each dump is what that commit showed, and the calls that it made when `finish` ran on a copy.
"""

import json
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest

from fsm_engine import InvalidTransition
from fsm_engine.testing import run_for
from tests.compatibility.keep_format import as_shown
from tests.compatibility.test_stored_formats import load_dump, restore
from tests.compatibility.under_way_processes import DAMAGED, ENDINGS, Recovered, finish, register
from tests.support.commands import FSM
from tests.support.processes import Script

SAMPLE = Path(__file__).with_name("under_way") / "0001"


@pytest.fixture
def then(url):
    return restore(url, SAMPLE)


@pytest.fixture
def opened(then, make_engine, clock):
    """Once the leases have lapsed."""
    clock.advance("1m")
    return make_engine(notify=[])


def unsound(engine):
    return {problem.split(": ")[0] for problem in engine.verify()}


def by_instance(calls, known):
    """The steps and undos of each, in order. A branch that starts later has an id and a key of its own time."""
    made = defaultdict(list)
    for call in calls:
        if call["step"] == "find":
            continue
        if call["id"] in known:
            made[call["id"]].append(call)
        else:
            made[call["id"].rpartition(".")[0]].append({**call, "id": None, "key": None})
    return made


def lookups(calls):
    return {(call["id"], call["key"], call["args"]) for call in calls if call["step"] == "find"}


def test_it_shows_what_the_release_that_wrote_it_showed(then, opened):
    shown = as_shown(opened)
    # A later release may find more to raise alerts about, and may show more fields.
    shown["alerts"] = [each for each in shown["alerts"] if each["id"] in {old["id"] for old in then["alerts"]}]
    for kind, now in shown.items():
        assert [{key: new[key] for key in old} for old, new in zip(then[kind], now, strict=True)] == then[kind]
    assert unsound(opened) == {DAMAGED}
    assert set(register(opened, Recovered()).values()) == {1}, "the same table must still be the same revision"


def test_the_command_line_shows_it_too(then, opened, url):
    printed = subprocess.check_output([*FSM, "list", "--json", "--limit", "1000", "--db", url], text=True)
    listed = {each["id"]: (each["status"], each["state"]) for each in json.loads(printed)}
    roots = [each for each in then["instances"] if each["parent_id"] is None]
    assert listed == {each["id"]: (each["status"], each["state"]) for each in roots}


@pytest.mark.parametrize("ending", ENDINGS)
def test_every_instance_finishes_with_the_calls_that_the_old_release_made(then, opened, ending):
    calls, expected = finish(opened, ending), then[f"calls when {ending}"]

    known = {each["id"] for each in then["instances"]}
    assert by_instance(calls, known) == by_instance(expected, known)
    assert lookups(calls) == lookups(expected)
    keys = [call["key"] for call in calls if call["step"] != "find"]
    assert len(keys) == len(set(keys))
    assert not {each["idempotency_key"] for each in then["checkpoints"]} & set(keys)

    [ends] = then[f"ends when {ending}"]
    del ends[DAMAGED]
    assert {id: opened.get(id).status for id in ends} == ends
    assert [each.id for each in opened.instances(finished=False, branches=True)] == [DAMAGED]
    assert unsound(opened) == {DAMAGED}


def test_no_doubt_is_forgotten(opened):
    finish(opened, "approved")
    opened.run_watchdog()
    alerted = {alert.instance_id.split(".")[0] for alert in opened.alerts(kind="unknown_outcome")}
    assert alerted >= {
        "doubt: alert open",
        "doubt: alert raised",
        "doubt: undo owed",
        "flight: cancel, no undo",
        "held before its catch",
        "tree: handed doubt",
        "unread: report of doubt",
    }


def test_what_may_have_happened_is_not_repeated_without_a_word(opened):
    services = Recovered()
    register(opened, services)
    run_for(opened, "2h")
    for id in "flight: at most once", "doubt: outcome unknown", "doubt: invalid result":
        with pytest.raises(InvalidTransition, match="force"):
            opened.resume(id)
        assert id not in {call["id"] for call in services.calls}
    assert opened.get("doubt: forced").state == "review"


def test_a_scheduled_instance_still_needs_its_input(opened):
    [scheduled] = opened.instances(process="scheduled")
    with pytest.raises(InvalidTransition, match="input"):
        opened.resume(scheduled.id)


def test_the_damaged_instance_can_be_cancelled(opened):
    register(opened, Recovered())
    opened.cancel(DAMAGED)
    run_for(opened, "2h")
    assert opened.get(DAMAGED).status == "cancelled"


def test_a_step_that_shares_its_number_with_a_branch_s_undo_keeps_its_own_arguments(url, make_engine, clock):
    """The branch's 100 was refunded, since it completed too late. The parent then charged 7."""
    load_dump(url, SAMPLE / "late_branch")
    clock.advance("1m")
    engine, refund = make_engine(), Script()
    engine.register(engine.definition("p"), {"charge": Script(), "refund": refund})
    engine.cancel("i")
    engine.run_until_idle()
    shown = [(each.visit, each.kind, each.args["amount"]) for each in engine.checkpoints("i")]
    assert shown == [(3, "undo", 100), (3, "run", 7), (3, "undo", 7)]
    assert ([ctx.args for ctx in refund.calls], engine.get("i").status) == ([{"amount": 7}], "cancelled")
    assert engine.verify() == []
