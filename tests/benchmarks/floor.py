"""The floor: the rows that the engine writes, in commits of the same mean size, by bare SQLAlchemy Core.

Nothing is read, locked, decided or called.
"""

import time
from contextlib import contextmanager

import sqlalchemy as sa

from fsm_engine import Engine
from fsm_engine.store.tables import AUDIT, CHECKPOINTS, INSTANCES

INSERT_AUDIT, INSERT_CHECKPOINT, INSERT_INSTANCE = AUDIT.insert(), CHECKPOINTS.insert(), INSTANCES.insert()
UPDATE = INSTANCES.update().where(
    INSTANCES.c.uid == sa.bindparam("found_uid"), INSTANCES.c.version == sa.bindparam("expected")
)
# As long as the engine's own.
PROGRESS, DETAIL, KEY = "p" * 330, "d" * 110, "k" * 26


@contextmanager
def core(url):
    """One connection to the engine's tables, as durable as the engine's."""
    Engine(url).close()
    database = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with database.connect() as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA synchronous = FULL")
        yield connection
    database.dispose()


def rate(url, workload, batch_size):
    uids = range(1, workload.instances + 1)
    with core(url) as connection:
        began = time.perf_counter()
        for batch in [uids] if workload.starts_at_once else batches(uids, 1):
            start(connection, batch)
        for batch in batches(uids, batch_size):
            for version in range(1, workload.steps + 2):
                move(connection, batch, version, checkpoints=version > 1)
        return workload.calls / (time.perf_counter() - began)


def seconds_a_move(url, count=1_000):
    """A version-checked update and an audit record, with a commit of their own."""
    uids = range(1, count + 1)
    with core(url) as connection:
        start(connection, uids)
        began = time.perf_counter()
        for uid in uids:
            move(connection, [uid], 1, checkpoints=False)
        return (time.perf_counter() - began) / count


def batches(uids, size):
    return [uids[first : first + size] for first in range(0, len(uids), size)]


def start(connection, uids):
    now = time.time_ns() // 1000
    alike = {"nonce": KEY, "process": "chain", "revision": 1, "state": "s0", "status": "started", "version": 1}
    alike |= dict.fromkeys(["created_at", "updated_at", "status_since", "watch_at"], now) | {"progress": "{}"}
    connection.execute(INSERT_INSTANCE, [{**alike, "uid": uid, "id": f"{uid:025}"} for uid in uids])
    connection.execute(INSERT_AUDIT, [record(uid, 1, now) for uid in uids])
    connection.commit()


def move(connection, uids, version, *, checkpoints):
    """One version-checked update and one audit record for each, in one commit."""
    now = time.time_ns() // 1000
    moved = {"expected": version, "version": version + 1, "state": f"s{version}", "progress": PROGRESS}
    moved |= dict.fromkeys(["updated_at", "watch_at", *(["due_at"] if checkpoints else [])], now)
    assert connection.execute(UPDATE, [{**moved, "found_uid": uid} for uid in uids]).rowcount == len(uids)
    connection.execute(INSERT_AUDIT, [record(uid, version + 1, now) for uid in uids])
    if checkpoints:
        done = {
            "visit": version,
            "version": version,
            "kind": "run",
            "read_as": f"s{version}",
            "state": f"s{version}",
        }
        done |= {"step": "step", "attempt": 1, "idempotency_key": KEY, "result": "null"}
        done |= {"started_at": now, "finished_at": now}
        connection.execute(INSERT_CHECKPOINT, [{**done, "instance_uid": uid} for uid in uids])
    connection.commit()


def record(uid, version, now):
    states = {"from_state": f"s{version - 1}", "to_state": f"s{version}", "to_status": "running"}
    return {
        "instance_uid": uid,
        "version": version,
        "at": now,
        "trigger": "next",
        "actor": "-",
        "detail": DETAIL,
    } | states
