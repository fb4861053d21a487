"""What the inbox and `send_to` cost beside ten thousand instances, and beside a million.

Every one of them is unfinished, holds an identifier, has had an event by `send_to`, and waits at a task. Half of
the tasks are for the role whose inbox is read. The engine makes a thousand, and SQL copies them.
"""

import itertools
import statistics
import time
from contextlib import ExitStack
from functools import cache

import sqlalchemy as sa

from fsm_engine import Engine
from fsm_engine.store.tables import IDENTIFIER_KEYS, IDENTIFIERS, INSTANCES, TASKS, VALUES
from tests.benchmarks.copies import multiply, vacuum
from tests.benchmarks.databases import on_each_database

SEED, SMALL, LARGE = 1_000, 10_000, 1_000_000
ROUNDS, MOST_RATIO = 201, 2
DEFINITION = {
    "name": "bench",
    "identifiers": {"customer": "=input.customer"},
    "on": {"news": {}},
    "initial": "review",
    "states": {
        "review": {
            "task": {
                "roles": "=['credit', 'legal'][input.customer % 2]",
                "exclude": "=input.customer",
                "due": "30d",
            },
            "on": {"approved": "done"},
        },
        "done": {"end": "completed"},
    },
}


def inbox(engine, _):
    return len(engine.tasks(actor="ann", roles=["credit", "audit"]).page().items)


def news(engine, customer, key, **options):
    return engine.send_to("bench", {"customer": customer}, "news", key=str(key), **options).outcome


CALLS = {
    "a page of the inbox": (inbox, 100),
    "find": (lambda engine, n: engine.find("bench", {"customer": n}).state, "review"),
    "send_to a holder": (lambda engine, n: news(engine, n, "new"), "applied"),
    "send_to, repeated": (lambda engine, n: news(engine, n, "new"), "duplicate"),
    "send_to, early": (lambda engine, n: news(engine, -1 - n, "new"), "kept"),
    "send_to, or_start": (
        lambda engine, n: news(engine, SEED + n, "new", or_start={"customer": SEED + n}),
        "applied",
    ),
}


def fill(engine, size):
    engine.register(DEFINITION)
    for customer in range(SEED):
        news(engine, customer, "old", or_start={"customer": customer})
    multiply(engine, SEED, size // SEED)
    owners = TASKS.c.instance_uid, VALUES.c.instance_uid, IDENTIFIERS.c.holder_uid, IDENTIFIER_KEYS.c.taker_uid
    for age, owner in itertools.product(range(2, size // SEED + 1), owners):
        columns = {column.name: column for column in owner.table.c} | {owner.name: owner - age * SEED}
        if "digest" in columns:
            # At its end, so that the copies are spread through the index as real digests are.
            columns["digest"] += str(age)
        originals = sa.select(*columns.values()).where(owner.between(1, SEED))
        if "digest" in columns:
            originals = originals.where(owner.table.c.digest.in_(digests(engine, owner)))
        with engine._database.write() as transaction:
            transaction.run(owner.table.insert().from_select(list(columns), originals))
    with engine._database.read() as transaction:
        assert {
            transaction.count(sa.select(each)) for each in (INSTANCES, TASKS, IDENTIFIERS, IDENTIFIER_KEYS)
        } == {size}
    vacuum(engine)


@cache
def digests(engine, owner):
    """Of the originals, since no index finds those by their owner."""
    with engine._database.read() as transaction:
        return transaction.run(sa.select(owner.table.c.digest)).scalars().all()


def milliseconds(call, expected, engine, number):
    began = time.perf_counter()
    assert call(engine, number) == expected
    return (time.perf_counter() - began) * 1000


def compare(name, empty_database):
    targets = {}
    with ExitStack() as stack:
        engines = [stack.enter_context(Engine(stack.enter_context(empty_database()))) for _ in range(2)]
        for engine, size in zip(engines, (SMALL, LARGE), strict=True):
            fill(engine, size)
        print(f"\n{name:<20} {f'{SMALL:,}':>10} {f'{LARGE:,}':>10} {'ratio':>6}")
        for title, (call, expected) in CALLS.items():
            rounds = [
                [milliseconds(call, expected, engine, number) for engine in engines] for number in range(ROUNDS)
            ]
            small, large = map(statistics.median, zip(*rounds, strict=True))
            print(f"{title:<20} {small:>7.2f} ms {large:>7.2f} ms {large / small:>6.2f}", flush=True)
            targets[f"{title} costs at most {MOST_RATIO} times as much"] = large / small <= MOST_RATIO
    return targets


if __name__ == "__main__":
    print(f"Calls by the number of unfinished instances; medians of {ROUNDS} rounds")
    on_each_database(compare)
