"""The values of many instances are read in slices of about so many bytes."""

import pytest

from fsm_engine.store.writes import contexts, instances
from tests.support.processes import DONE, register
from tests.support.sql import record_statements

TEXT = "x" * 1000


@pytest.fixture
def uids(engine):
    """Out of order. All but the second and the last have an input and a result, of 1,000 bytes each."""
    register(engine, {"a": {"run": "work", "next": "b"}, "b": {"on": {"go": "done"}}}, {"work": lambda: TEXT})
    engine.register({"name": "empty", "initial": "done", "states": {"done": DONE}})
    for number in range(6):
        engine.start(*(["empty"] if number in (0, 5) else ["p", {"text": TEXT, "number": number}]))
    engine.run_until_idle()
    return [4, 1, 5, 2, 3, 6]


def bare(transaction, uids):
    return sorted(instances.bare_by_uids(transaction, uids), key=lambda each: uids.index(each.uid))


@pytest.mark.parametrize("kind", ["read", "write"])
@pytest.mark.parametrize(("budget", "filled"), [(1, 2), (2500, 3), (4500, 4), (6500, 6), (10**10, 6)])
def test_a_slice_ends_with_the_instance_that_uses_up_the_budget(engine, uids, kind, budget, filled):
    with getattr(engine._database, kind)() as transaction:
        snapshots = bare(transaction, uids)
        whole = {each.uid: each for each in instances.by_uids(transaction, uids)}
        assert contexts.fill_first(transaction, snapshots, budget) == [whole[uid] for uid in uids[:filled]]
        assert snapshots[filled:] == bare(transaction, uids[filled:])


def test_a_slice_takes_one_statement(engine, uids, monkeypatch):
    statements = record_statements(engine, monkeypatch)
    with engine._database.read() as transaction:
        snapshots = bare(transaction, uids)
        statements.clear()
        contexts.fill_first(transaction, snapshots)
        assert len(statements) == 1
