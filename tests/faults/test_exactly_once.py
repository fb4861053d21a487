"""Money moves between two rows of the engine's own database while real workers are killed."""

import multiprocessing
import os
import signal

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, step
from tests.support.accounts import balances, open_account
from tests.support.processes import PATIENCE
from tests.support.sql import execute

FORK = multiprocessing.get_context("fork")
MOVE = sa.text("UPDATE accounts SET balance = balance + :amount WHERE name = :name")
TRANSFER = {
    "name": "transfer",
    "pools": {"books": {"concurrency": 2}},
    "initial": "move",
    "states": {
        "move": {"run": "move", "args": {"amount": "=input.amount"}, "pool": "books", "next": "done"},
        "done": {"end": "completed"},
    },
}
MOMENTS = ("between its writes", "after its writes", "before the commit", "after the commit")
pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork:DeprecationWarning")


def work(url, dies):
    """It is killed at the given moment of its third transfer."""
    moved = []

    def reach(moment):
        if moment == dies and len(moved) >= 3:
            os.kill(os.getpid(), signal.SIGKILL)

    @step(transactional=True)
    def move(ctx, amount):
        moved.append(amount)
        ctx.connection.execute(MOVE, {"name": "from", "amount": -amount})
        reach("between its writes")
        ctx.connection.execute(MOVE, {"name": "to", "amount": amount})
        reach("after its writes")
        sa.event.listen(ctx.connection, "commit", lambda _: reach("before the commit"))

    commit = sa.Connection.commit
    sa.Connection.commit = lambda connection: (commit(connection), reach("after the commit"))
    with Engine(url, notify=[]) as engine:
        engine.register(TRANSFER, {"move": move})
        engine.worker(lease=3, poll=0.05).run()


def test_every_transfer_happens_exactly_once_wherever_the_kill_falls(engine, url):
    execute(engine, "CREATE TABLE accounts (name TEXT PRIMARY KEY, balance INTEGER)")
    with engine._database.write() as transaction:
        for name in "from", "to":
            open_account(transaction.connection, name)
    engine.register(TRANSFER, {"move": lambda amount: None})
    # Powers of two, so that no transfer made twice can hide one that was lost.
    transfers = engine.start_many("transfer", [{"amount": 2**n} for n in range(20)])

    for moment in MOMENTS:
        doomed = FORK.Process(target=work, args=[url, moment], daemon=True)
        doomed.start()
        doomed.join(PATIENCE)
        assert doomed.exitcode == -signal.SIGKILL
        done = sum(each.input["amount"] for each in engine.instances(status="completed"))
        assert balances(engine._database.engine) == {"from": -done, "to": done}, moment
        # The dead worker's places in the pool would be free anyway, once its leases had lapsed.
        execute(engine, "UPDATE fsm_instances SET due_at = 0 WHERE lease_token IS NOT NULL")

    last = FORK.Process(target=work, args=[url, None], daemon=True)
    last.start()
    try:
        assert {engine.wait(each.id, PATIENCE).status for each in transfers} == {"completed"}
    finally:
        last.kill()
    assert balances(engine._database.engine) == {"from": 1 - 2**20, "to": 2**20 - 1}
    assert engine.audit(trigger="retry").count() >= 3
