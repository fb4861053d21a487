"""The floor: the rows that the engine writes for a move, by bare SQLAlchemy Core.

Nothing is read, locked, decided or called.
"""

import time
from contextlib import contextmanager

import sqlalchemy as sa

from fsm_engine import Engine
from fsm_engine.store.tables import AUDIT, INSTANCES

INSERT_AUDIT, INSERT_INSTANCE = AUDIT.insert(), INSTANCES.insert()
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


def seconds_a_move(url, count):
    """A version-checked update and an audit record, with a commit of their own."""
    uids = range(1, count + 1)
    with core(url) as connection:
        start(connection, uids)
        began = time.perf_counter()
        for uid in uids:
            move(connection, uid)
        return (time.perf_counter() - began) / count


def start(connection, uids):
    now = time.time_ns() // 1000
    alike = {"nonce": KEY, "process": "chain", "revision": 1, "state": "s0", "status": "started", "version": 1}
    alike |= dict.fromkeys(["created_at", "updated_at", "status_since", "watch_at"], now) | {"progress": "{}"}
    connection.execute(INSERT_INSTANCE, [{**alike, "uid": uid, "id": f"{uid:025}"} for uid in uids])
    connection.execute(INSERT_AUDIT, [record(uid, 1, now) for uid in uids])
    connection.commit()


def move(connection, uid):
    now = time.time_ns() // 1000
    moved = {"found_uid": uid, "expected": 1, "version": 2, "state": "s1", "progress": PROGRESS}
    assert connection.execute(UPDATE, [moved | {"updated_at": now, "watch_at": now}]).rowcount == 1
    connection.execute(INSERT_AUDIT, [record(uid, 2, now)])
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
