"""Callers that race each other, each on its own connection."""

import pytest

from fsm_engine import VersionConflict
from fsm_engine.machine.triggers import Pause
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Collision
from fsm_engine.store.writes import instance_rows, instances
from tests.support.processes import launch, register, triggers
from tests.support.races import race

COUNT = {"count": {"on": {"add": {"set": {"n": "=vars.n + 1"}}, "close": "done"}}}


@pytest.fixture
def callers(make_engine):
    return [make_engine() for _ in range(20)]


def test_of_twenty_callers_with_one_expected_version_exactly_one_wins(engine, callers):
    launch(engine, COUNT, vars={"n": 0})
    results = race([lambda each=each: each.fire("i", "add", expected_version=1) for each in callers])
    assert sum(isinstance(result, VersionConflict) for result in results) == 19
    assert (engine.get("i").version, engine.get("i").vars) == (2, {"n": 1})


def test_without_an_expected_version_no_update_is_lost(engine, callers):
    launch(engine, COUNT, vars={"n": 0})
    race([lambda each=each: each.fire("i", "add") for each in callers])
    results = race([lambda each=each: each.send("i", "add", key="once") for each in callers])
    assert sorted(result.outcome for result in results) == ["applied"] + ["duplicate"] * 19
    assert engine.get("i").vars == {"n": 21}


def test_racing_starts_of_the_same_ids_make_one_instance_each(engine, callers):
    register(engine, COUNT, vars={"n": 0})
    ids = [f"id-{n}" for n in range(20)]
    orders = [ids, ids[::-1]] * 2
    results = race(
        [
            lambda c=c, order=order: c.start_many("p", [{}] * 20, ids=order)
            for c, order in zip(callers, orders, strict=False)
        ]
    )
    assert [[each.id for each in result] for result in results] == orders
    assert (engine.instances().count(), triggers(engine, "id-0")) == (20, "start")


def test_racing_first_starts_make_one_schema_and_number_revisions_once(make_engine):
    def deploy(number):
        return register(make_engine(), COUNT, vars={"n": number})

    revisions = race([lambda n=n: deploy(n % 3) for n in range(9)])
    assert (sorted(revisions[:3]), revisions) == ([1, 2, 3], revisions[:3] * 3)


def test_the_update_itself_checks_the_version(engine):
    launch(engine, COUNT, vars={"n": 0})
    with engine._database.read() as transaction:
        [stale] = instances.by_ids(transaction, ["i"])
        decision = UnitOfWork(engine._catalog, transaction).decide(stale, Pause(actor="slow"))
    engine.fire("i", "add")
    # Not through `apply`, where the audit log would also refuse a second record of one version.
    with engine._database.write() as transaction:
        assert instance_rows.write_if_unchanged(transaction, [decision], []) == {stale.uid}
    with pytest.raises(Collision), engine._database.write() as transaction:
        apply(transaction, [decision])
    assert (triggers(engine), engine.get("i").reason) == ("start event", "waiting")
