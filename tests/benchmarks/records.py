"""Feeds beside a worker at full speed, the cost of encryption, and the rates of rekeying, erasing and copying."""

import statistics
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import sqlalchemy as sa

from fsm_engine import Engine
from fsm_engine.runtime.maintenance.copying import copy
from fsm_engine.runtime.maintenance.rekeying import rekey
from fsm_engine.store.db.connect import connect
from fsm_engine.store.encryption.cipher import read_keys
from tests.benchmarks import orders, ours
from tests.benchmarks.databases import PROCESSES, afresh, empty_sqlite, on_each_database, own_megabytes
from tests.benchmarks.workloads import WORKLOADS, Work, Workload
from tests.support import postgres
from tests.support.keys import NEW, OLD
from tests.support.sql import execute

[ORDER] = (each for each in WORKLOADS if each.realistic)
FULL_SPEED = Workload("", "", 10_000, 5, starts_at_once=True)
ROUNDS, GREATEST_COST = 9, 0.15
LONGEST_WAIT_SECONDS = 1
"""For the feed to have every record, once the worker has finished."""
MIRRORED = {"transactional": {"to_status": "completed"}, "transactional, for every record": {}}
WITH_A_TARGET = "follow", "subscribe", "transactional"
"""A handler's statements run one after another, so one for every record is slower than a worker's batches."""
STORED_ORDERS = 10_000


def order_rate(url, keys):
    with Engine(url, notify=[print], keys=keys) as engine:
        return ours.rate_on(engine, ORDER)


def follow(url, ready):
    with Engine(url) as engine:
        following, seen, left = engine.audit().follow("bench"), set(), FULL_SPEED.instances
        ready.set()
        for record in following:
            seen.add((record.instance_id, record.version))
            if not (left := left - (record.to_status == "completed")):
                break
        following.close()
        # The record in hand does not count as handled.
        assert len(list(engine.audit(limit=1).follow("bench"))) == 1
        assert len(seen) == engine.audit().count()


def beside_a_worker(url, reader):
    """The worker's steps a second, and how much later the feed has handled the last record."""
    handled = []
    insert = sa.text("INSERT INTO seen VALUES (:instance_id, :version)")

    def mirror(record, connection):
        connection.execute(insert, {"instance_id": record.instance_id, "version": record.version})

    with Engine(url, notify=[print]) as engine:
        engine.register(ours.chain(FULL_SPEED.steps), {"step": lambda: None})
        if reader == "follow":
            (process := PROCESSES.Process(target=follow, args=[url, ready := PROCESSES.Event()])).start()
            assert ready.wait(60)
        elif reader == "subscribe":
            engine.subscribe("bench", lambda record: handled.append(record.version))
        elif reader:
            execute(engine, "CREATE TABLE seen (instance_id TEXT, version INTEGER)")
            engine.subscribe("bench", mirror, transactional=True, **MIRRORED[reader])
        with ours.settled_worker(engine):
            began = time.perf_counter()
            engine.start_many("chain", [{}] * FULL_SPEED.instances)
            while engine.instances(finished=False):
                time.sleep(0.1)
            finished = time.perf_counter()
            while any(feed.lag for feed in engine.feeds()):
                time.sleep(0.05)
            late = time.perf_counter() - finished
        assert len(handled) == (engine.audit().count() if reader == "subscribe" else 0)
        if reader in MIRRORED:
            assert execute(engine, "SELECT count(*) FROM seen") == [(engine.audit(**MIRRORED[reader]).count(),)]
    if reader == "follow":
        process.join()
        assert process.exitcode == 0
    return FULL_SPEED.calls / (finished - began), late


def timed(call):
    began = time.perf_counter()
    return call(), time.perf_counter() - began


def fill(url):
    work = Work(Workload("", "", STORED_ORDERS, len(orders.STEPS), realistic=True))
    with Engine(url, notify=[print]) as engine:
        engine.register(orders.DEFINITION, work.steps)
        engine.start_many("order", work.inputs)
        engine.run_until_idle()


def upkeep(url):
    (process := PROCESSES.Process(target=fill, args=[url])).start()
    process.join()
    lines = []
    for what, keys in ("encrypting", [OLD]), ("a rotation", [NEW, OLD]):
        with closing(connect(url, None, may_create=False, may_upgrade=False)) as database:
            done, seconds = timed(partial(rekey, database, read_keys(keys)))
        lines.append(f"{what}: {done.changed / seconds:,.0f} values a second")
    with Engine(url, keys=[NEW]) as engine:
        size = (
            f", in a file of {Path(engine._database.place).stat().st_size / 1e6:.0f} MB"
            if url.startswith("sqlite")
            else ""
        )
        lines.append(
            f"erasing one{size}: {timed(partial(engine.erase, engine.instances().page(1).items[0].id))[1]:.2f} s"
        )
        result, seconds = timed(engine.instances(limit=STORED_ORDERS // 2).erase)
        lines.append(f"erasing a selection: {result.changed / seconds:,.0f} orders a second")
    with empty_sqlite() as there, closing(connect(url, None, may_create=False, may_upgrade=False)) as source:
        rows, seconds = timed(partial(copy, source, there))
        lines.append(f"copying to SQLite: {rows / seconds:,.0f} rows a second")
        if not url.startswith("sqlite"):
            with (
                postgres.empty_database(url) as back,
                closing(connect(there, None, may_create=False, may_upgrade=False)) as copied,
            ):
                lines.append(f"and back: {rows / timed(partial(copy, copied, back))[1]:,.0f} rows a second")
    return [*lines, f"memory: {own_megabytes():.0f} MB"]


def measure(name, empty_database):
    print(f"\n{name}")
    pairs = [[afresh(empty_database, order_rate, keys) for keys in ([], [OLD])] for _ in range(ROUNDS)]
    cost = 1 - statistics.median(keyed / plain for plain, keyed in pairs)
    plain, keyed = map(statistics.median, zip(*pairs, strict=True))
    print(f"{ORDER.name}: {plain:,.0f} steps a second, and {keyed:,.0f} with a key, which costs {cost:.1%}")
    met = {f"encryption costs at most {GREATEST_COST:.0%}": cost <= GREATEST_COST}
    for reader in None, "follow", "subscribe", *MIRRORED:
        rate, late = afresh(empty_database, beside_a_worker, reader)
        print(
            f"{reader or 'no feed'}: {rate:,.0f} steps a second" + (f"; done {late:.2f} s later" if reader else "")
        )
        met |= {f"{reader} keeps up": late <= LONGEST_WAIT_SECONDS} if reader in WITH_A_TARGET else {}
    print(*afresh(empty_database, upkeep), sep="\n")
    return met


if __name__ == "__main__":
    on_each_database(measure)
