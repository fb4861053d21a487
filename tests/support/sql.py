"""Query plans, a way past the engine, and caches of compiled statements."""

from contextlib import contextmanager

import psycopg
import sqlalchemy as sa

from fsm_engine.store.db.sqlite.transactions import SqliteTransaction


def execute(engine, statement, **parameters):
    with engine._database.write() as transaction:
        result = transaction.run(sa.text(statement), **parameters)
        return result.all() if result.returns_rows else None


@contextmanager
def version_taken(engine, id, version):
    """Plants a stray audit record, so that the instance's own record of that version breaks a constraint."""
    execute(
        engine,
        "INSERT INTO fsm_audit (instance_uid, version, at, trigger, to_state, to_status, actor, detail)"
        " SELECT uid, :version, 0, 'start', state, status, 'stray', '{}' FROM fsm_instances WHERE id = :id",
        id=id,
        version=version,
    )
    yield
    execute(engine, "DELETE FROM fsm_audit WHERE actor = 'stray'")


def plan_of(engine, query, *, writes=False, **parameters):
    """Under the planner's settings for a writer, or for a reader."""
    database = engine._database

    def explained(connection, cursor, statement, values, *rest):
        return _explaining(engine, statement), values

    with database.write() if writes else database.read() as transaction:
        sa.event.listen(transaction.connection, "before_cursor_execute", explained, retval=True)
        try:
            return str(transaction.run(query, **parameters).cursor.fetchall())
        finally:
            sa.event.remove(transaction.connection, "before_cursor_execute", explained)


def plan_of_sql(engine, sql, parameters):
    """Of a statement that `record_statements` noted."""
    with engine._database.read() as transaction:
        return str(transaction.connection.exec_driver_sql(_explaining(engine, sql), parameters).all())


def _explaining(engine, sql):
    return f"EXPLAIN QUERY PLAN {sql}" if engine._database.engine.name == "sqlite" else f"EXPLAIN {sql}"


def record_statements(engine, monkeypatch):
    """A list that grows by the SQL and the parameters of each statement, whichever way it goes to the driver."""
    statements = []
    is_sqlite = engine._database.engine.name == "sqlite"
    kind, name = (SqliteTransaction, "_execute") if is_sqlite else (psycopg.RawCursor, "execute")
    execute_directly = getattr(kind, name)

    def noted(self, sql, parameters=None, **options):
        statements.append((sql, parameters or ()))
        return execute_directly(self, sql, parameters, **options)

    monkeypatch.setattr(kind, name, noted)
    sa.event.listen(engine._database.engine, "before_cursor_execute", lambda *call: statements.append(call[2:4]))
    return statements


class SharedCompilations(dict):
    """A `compiled_cache` for many engines. SQLAlchemy's keys begin with the dialect, which is one engine's."""

    def get(self, key, default=None):
        return super().get(self._shared(key), default)

    def __setitem__(self, key, compiled):
        super().__setitem__(self._shared(key), compiled)

    @staticmethod
    def _shared(key):
        dialect, *rest = key
        return type(dialect), dialect.paramstyle, dialect.server_version_info, *rest


class RecordedMigrations:
    """Gives a new database the very statements that Alembic worked out for the first of its kind."""

    def __init__(self, upgrade):
        self._upgrade, self._statements = upgrade, {}

    def upgrade(self, transaction, version, force):
        connection = transaction.connection
        kind = connection.dialect.name, connection.dialect.server_version_info
        if version is not None:
            self._upgrade(transaction, version, force)
        elif kind in self._statements:
            for statement, parameters in self._statements[kind]:
                connection.exec_driver_sql(statement, parameters).close()
        else:
            self._statements[kind] = self._record(transaction, force)

    def _record(self, transaction, force):
        statements = []

        def note(connection, cursor, statement, parameters, *rest):
            statements.append((statement, parameters))

        sa.event.listen(transaction.connection, "before_cursor_execute", note)
        try:
            self._upgrade(transaction, None, force)
        finally:
            sa.event.remove(transaction.connection, "before_cursor_execute", note)
        return statements
