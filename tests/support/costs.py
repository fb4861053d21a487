"""What a read costs, in counts that do not depend on the machine."""

import gc
import re
import sys
from dataclasses import dataclass

import sqlalchemy as sa


def work_of(engine, read):
    """Of the queries that `read` builds: the pages that PostgreSQL touches, or the steps of SQLite's machine."""
    database, queries, steps = engine._database, [], []

    def note(connection, cursor, sql, parameters, *rest):
        queries.append((sql, parameters))

    sa.event.listen(database.engine, "before_cursor_execute", note)
    read(engine)
    sa.event.remove(database.engine, "before_cursor_execute", note)
    with database.read() as transaction:
        run = transaction.connection.exec_driver_sql
        queries = [(sql, parameters) for sql, parameters in queries if "fsm_" in sql]
        if database.engine.name == "sqlite":
            transaction.driver.set_progress_handler(lambda: steps.append(1), 10)
            for query in queries:
                run(*query).all()
            transaction.driver.set_progress_handler(None, 0)
            return len(steps)
        plans = [run(f"EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) {sql}", given).scalar() for sql, given in queries]
    return sum(plan["Plan"][f"Shared {kind} Blocks"] for [plan] in plans for kind in ("Hit", "Read"))


def effort(engine, query, writes, **parameters):
    """In the database's own units: pages touched, or steps of its virtual machine."""
    with engine._database.write() if writes else engine._database.read() as transaction:
        connection, steps = transaction.connection, []
        if connection.dialect.name == "sqlite":
            transaction.driver.set_progress_handler(lambda: steps.append(1), 1)
            transaction.run(query, **parameters).all()
            transaction.driver.set_progress_handler(None, 0)
            return len(steps)
        explained = lambda _, __, sql, values, *rest: (f"EXPLAIN (ANALYZE, BUFFERS) {sql}", values)  # noqa: E731
        sa.event.listen(connection, "before_cursor_execute", explained, retval=True)
        plan = str(transaction.run(query, **parameters).cursor.fetchall())
        sa.event.remove(connection, "before_cursor_execute", explained)
        return sum(map(int, re.findall(r"\d+", re.search(r"Buffers: shared([^']*)", plan)[1])))


@dataclass
class Load:
    most_bytes: int = 0
    """Of the text that one statement brought into this process."""
    most_objects: int = 0
    """That were alive as a statement began, beyond those at the start."""


def record_load(engine, monkeypatch):
    """From now on, of every engine on that kind of database."""
    with engine._database.read() as transaction:
        kind = type(transaction)
    gc.collect()
    load, at_first = Load(), sys.getallocatedblocks()

    def counting(send):
        def counted(transaction, *given, **named):
            load.most_objects, size = max(load.most_objects, sys.getallocatedblocks() - at_first), 0

            def count(text):
                nonlocal size
                size += len(text)
                load.most_bytes = max(load.most_bytes, size)
                return text

            if engine._database.engine.name == "sqlite":
                transaction.driver.text_factory = lambda text: count(text).decode()
                return send(transaction, *given, **named)
            answer = send(transaction, *given, **named)
            for text in _texts_from_postgres(answer):
                count(text)
            return answer

        return counted

    for name in "run", "fetch":
        monkeypatch.setattr(kind, name, counting(getattr(kind, name)))
    return load


def _texts_from_postgres(answer):
    if isinstance(answer, list):
        return [cell for row in answer for cell in row if isinstance(cell, str)]
    if not answer.returns_rows:
        return []
    sent = answer.cursor.pgresult
    return [sent.get_value(row, column) or b"" for row in range(sent.ntuples) for column in range(sent.nfields)]
