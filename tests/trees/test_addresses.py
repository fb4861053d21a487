"""An event that names an item goes straight to its branch, and all comes out as if each had been asked in turn."""

import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from itertools import product

import pytest
import sqlalchemy as sa

from fsm_engine import FsmError, InvalidTransition
from fsm_engine.definition.expressions.matches import CLASHES_WITH, match_in
from fsm_engine.definition.expressions.templates import ExpressionError, parse
from fsm_engine.machine.branches import addresses
from fsm_engine.machine.triggers import Fire, Send
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.writes import instances
from tests.support.processes import Script, launch, register, where
from tests.support.sql import execute, record_statements
from tests.support.trees import each, ids, machine, statuses

MIDNIGHT = datetime(2030, 1, 1, tzinfo=UTC)
VALUES = [
    *("1", "a", "", 0, 1, 2, True, False, None, 1.0, -0.0, 0.1, 1e23, 10**23, int(1e23), 2**53 + 1, 2.0**53),
    *map(Decimal, ("1.00", "0.1", "0.10000000000000000001", "1e23", "-0", "1e-999", "1e3000")),
    *(date(2030, 1, 1), date.min, MIDNIGHT, MIDNIGHT.replace(tzinfo=None), timedelta(seconds=1), timedelta()),
    *(MIDNIGHT.astimezone(timezone(timedelta(hours=2))), [1], [1.0], {"id": 1}),
]
BY_ID = "event.data.id == item"


def waits(*guards, **state):
    return machine(wait={"on": {"go": [{"when": guard, "to": "done"} for guard in guards]}, **state})


@pytest.fixture
def decided(monkeypatch):
    """The ids of the instances that were decided on."""
    found, decide = [], UnitOfWork.decide
    monkeypatch.setattr(UnitOfWork, "decide", lambda *given: found.append(given[1].id) or decide(*given))
    return found


def test_sides_with_different_keys_are_unequal_and_fail_only_if_their_kinds_clash():
    guard = parse(BY_ID)
    match, apart = match_in(guard), 0
    for given, item in product(VALUES, repeat=2):
        event = {"data": {"id": given}}
        left, right = match.event_key(event), match.item_key(item, 0)
        if left and right and left != right and CLASHES_WITH.get(left.kind) != right.kind:
            assert guard({"event": event, "item": item}) is False, (given, item)
            apart += 1
    assert apart > len(VALUES) ** 2 // 2
    with pytest.raises(ExpressionError):
        guard({"event": {"data": {"id": "1"}}, "item": 1})


@pytest.mark.parametrize(
    ("guard", "has_match"),
    [
        ("item.id == event.data.id", True),
        ("event.actor == str(index)", True),
        ("event.data.ok and (event.data.id == item and vars.open)", True),
        ("vars.open and event.data.id == item", False),
        ("event.data.id == item or vars.open", False),
        ("event.data.id == item == 1", False),
        ("event.data.id != item", False),
        ("event.data.id == input.ids[index]", False),
        ("event.data.ids[index] == item", False),
        ("event.data.id == [item for item in [1]]", False),
    ],
)
def test_which_guards_give_an_address(guard, has_match):
    assert bool(match_in(parse(guard))) == has_match


@pytest.mark.parametrize("command", ["fire", "send"])
def test_the_last_of_many_branches_costs_what_the_last_of_few_does(engine, monkeypatch, decided, command):
    register(engine, each("=input.ids", waits(BY_ID), max_parallel=1_000))
    statements, costs = record_statements(engine, monkeypatch), []
    for count in 101, 450:
        id = engine.start("p", {"ids": list(range(count))}).id
        del statements[:], decided[:]
        getattr(engine, command)(id, "go", {"id": Decimal(count - 1)})
        taken = len(statements), len(decided)
        del statements[:], decided[:]
        try:
            assert getattr(engine, command)(id, "go", {"id": -1}).outcome == "kept"
        except InvalidTransition as refusal:
            assert f"none of its branches takes it now (it needs `{BY_ID}`)" in str(refusal)
        costs.append((taken, len(statements), len(decided)))
        assert [branch.index for branch in engine.instances(parent=id, status="completed")] == [count - 1]
    assert costs[0] == costs[1]


def test_under_another_fan_it_costs_a_few_decisions_for_each_group(engine, decided):
    groups = [list(range(first, first + 50)) for first in (0, 50, 100)]
    launch(engine, each(groups, {"for_each": "=item", "do": waits(BY_ID)}))
    decided.clear()
    engine.fire("i", "go", {"id": 149})
    assert len(decided) < 10
    assert statuses(engine, ids(engine)[2])[-1] == "completed"


def test_a_process_with_another_guard_keeps_no_addresses(engine, monkeypatch):
    statements = record_statements(engine, monkeypatch)
    launch(engine, each([1, 2], waits("event.data.id >= item")))
    engine.fire("i", "go", {"id": 1})
    assert [sql for sql, _ in statements if "fsm_branch_addresses" in sql] == []


def outcome(engine, trigger):
    """What the command would come to."""
    with engine._database.write() as transaction:
        try:
            decision = UnitOfWork(engine._catalog, transaction).decide(
                instances.lock_by_id(transaction, "i"), trigger
            )
        except FsmError as refusal:
            return type(refusal), str(refusal), vars(refusal)
    return [(each.after.id, each.after.phase, each.records) for each in decision.with_others()]


MIXED = machine(
    choose={
        "next": [
            {"when": f"index % 4 == {at}", "to": to} for at, to in enumerate(["work", "nap", "wait", "other"])
        ]
    },
    work={"run": "work", "on": {"go": {"when": "event.data.id == item.id", "to": "done"}}},
    nap={"after": {"delay": "1h", "to": "wait"}, "on": {"poke": "wait"}},
    wait={"on": {"go": {"when": "event.data.id == item.id and event.data.ok", "to": "other"}}},
    other={
        "on": {"go": {"when": "event.data.ok != null and event.data.at == index", "to": "done"}, "stop": "done"}
    },
)


@pytest.mark.parametrize("seed", range(4))
def test_it_comes_out_as_if_each_branch_were_asked(engine, clock, monkeypatch, seed):
    pick = random.Random(seed).choice
    pool = [VALUES, VALUES, [1, 2, 1.0, Decimal(2)], ["a", "b", "c"]][seed]
    items = [{"id": pick(pool)} for _ in range(15)] + [{}] * (seed == 0)
    launch(engine, each("=input.items", MIXED), {"work": Script()}, {"items": items})
    changes = {
        8: lambda: engine.pause(ids(engine)[2]),
        12: lambda: clock.advance("2h"),
        16: lambda: execute(engine, "UPDATE fsm_instances SET format = 3 WHERE id = :id", id=ids(engine)[3]),
        22: lambda: execute(engine, "UPDATE fsm_instances SET format = 2"),
        26: engine.run_until_idle,
    }
    for turn in range(40):
        changes.get(turn, lambda: None)()
        data = {"id": pick([*pool, 9, "z"]), "ok": pick([True, False]), "at": pick([*range(16), *[99] * 30])}
        data.pop(pick(["id", "ok", "at", *[""] * 12]), None)
        for trigger in Fire("go", data, None, actor="a"), Send("go", data, None, None, actor="a"):
            found = outcome(engine, trigger)
            with monkeypatch.context() as patch:
                patch.setattr(addresses, "search_for", lambda *_: None)
                assert found == outcome(engine, trigger), data
        if turn % 3 == 0 and isinstance(found, list):
            engine.send("i", "go", data)


@pytest.mark.parametrize(
    "first",
    [
        {"on": {"go": "done", "never": "wait"}},
        {"parallel": {"a": machine(inner={"on": {"go": "done"}})}, "next": "wait"},
        {"call": "child", "next": "wait"},
    ],
    ids=["another state", "a branch of its own", "a child"],
)
def test_an_earlier_branch_that_takes_it_elsewhere_comes_first(engine, first):
    engine.register({"name": "child", **machine(inner={"on": {"go": "done"}})})
    launch(engine, each([1, 2], machine(first=first, **waits(BY_ID)["states"])))
    versions = [engine.get(id).version for id in ids(engine)]
    engine.fire("i", "go", {"id": 2})
    assert [engine.get(id).version > was for id, was in zip(ids(engine), versions, strict=True)] == [True, False]


def test_a_repaired_item_is_found_and_the_old_one_is_not(engine):
    launch(engine, each([1, 2], waits(BY_ID)))
    _, second = ids(engine)
    engine.pause(second)
    engine.repair(second, item=7)
    engine.resume(second)
    with pytest.raises(InvalidTransition):
        engine.fire("i", "go", {"id": 2})
    engine.fire("i", "go", {"id": 7})
    assert statuses(engine) == ["paused/waiting", "completed"]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_branch_that_is_repaired_during_a_send_takes_the_kept_event(engine, url, monkeypatch):
    launch(engine, each([1], waits(BY_ID)))
    [branch] = ids(engine)
    app = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with monkeypatch.context() as patch, app.begin() as connection:
        engine.send("i", "go", {"id": 7}, connection=connection)
        # It would wait for the parent's lock.
        patch.setattr("fsm_engine.runtime.commands.carry_on", lambda *_: {})
        engine.pause(branch)
        engine.repair(branch, item=7)
        engine.resume(branch)
    engine.run_until_idle()
    assert where(engine) == "completed done"


def test_a_branch_that_replaces_a_cancelled_one_is_found(engine):
    launch(engine, each([1], waits(BY_ID)))
    engine.cancel(*ids(engine))
    engine.resume("i", force=True)
    assert engine.fire("i", "go", {"id": 1}).status == "completed"


@pytest.mark.parametrize("was", ["event.data.id >= item", "event.data.id == -item"])
def test_branches_that_began_without_these_addresses_are_all_asked(engine, was):
    launch(engine, each([1, 2, 3], waits(was), max_parallel=2))
    register(engine, each([1, 2, 3], waits(BY_ID), max_parallel=2))
    engine.instances().change_revision()
    for id in 2, 3, 1:
        engine.fire("i", "go", {"id": id})
    assert where(engine) == "completed done"


def test_a_branch_that_began_under_a_revision_in_between_is_found(engine):
    first = launch(engine, each([1, 2], waits(BY_ID), max_parallel=1)).revision
    register(engine, each([1, 2], waits("true"), max_parallel=1))
    engine.instances().change_revision()
    engine.fire("i", "go")
    engine.instances().change_revision(to=first)
    assert engine.fire("i", "go", {"id": 2}).status == "completed"
