"""Query plans, and a way past the engine."""

import sqlalchemy as sa


def execute(engine, statement):
    with engine._database.write() as transaction:
        result = transaction.run(sa.text(statement))
        return result.all() if result.returns_rows else None


def plan_of(engine, query, **parameters):
    explain = "EXPLAIN QUERY PLAN" if engine._database.engine.name == "sqlite" else "EXPLAIN"

    def explained(connection, cursor, statement, values, *rest):
        return f"{explain} {statement}", values

    with engine._database.write() as transaction:
        transaction.run(sa.text("ANALYZE"))
        sa.event.listen(transaction.connection, "before_cursor_execute", explained, retval=True)
        return str(transaction.run(query, **parameters).cursor.fetchall())
