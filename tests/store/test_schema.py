import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlmodel import SQLModel

from fsm_engine import StorageError
from fsm_engine.store import migrations, tables
from tests.support.processes import launch


def described(connection):
    inspector = sa.inspect(connection)
    parts = (inspector.get_indexes, inspector.get_check_constraints, inspector.get_unique_constraints)
    return {
        name: [
            [(column["name"], str(column["type"]), column["nullable"]) for column in inspector.get_columns(name)],
            inspector.get_pk_constraint(name),
            *(sorted(str(_without_objects(each)) for each in part(name)) for part in parts),
        ]
        for name in tables.metadata.tables
    }


def _without_objects(description):
    return description | {
        "dialect_options": {k: str(v) for k, v in description.get("dialect_options", {}).items()}
    }


def test_the_migrations_yield_exactly_the_declared_schema(engine):
    with engine._database.write() as transaction:
        connection = transaction.connection
        without_ours = ["alembic.autogenerate.*", "~alembic.autogenerate.fsm_engine"]
        options = {"version_table": migrations.VERSION_TABLE, "autogenerate_plugins": without_ours}
        context = MigrationContext.configure(connection, opts=options)
        assert compare_metadata(context, tables.metadata) == []
        migrated = described(connection)
        connection.exec_driver_sql("DROP VIEW fsm_audit_log")
        tables.metadata.drop_all(connection)
        tables.metadata.create_all(connection)
        assert described(connection) == migrated
    assert ScriptDirectory(migrations.__path__[0]).get_current_head() == migrations.NEWEST


def test_the_tables_keep_apart_from_the_host_s(engine):
    with engine._database.read() as transaction:
        assert all(name.startswith("fsm_") for name in sa.inspect(transaction.connection).get_table_names())
    assert [name for name in SQLModel.metadata.tables if name.startswith("fsm_")] == []


def test_a_newer_database_is_refused(make_engine):
    with make_engine()._database.write() as transaction:
        transaction.run(sa.text("UPDATE fsm_schema_version SET version_num = '9999'"))
    with pytest.raises(StorageError, match="newer than this code"):
        make_engine()


def test_without_auto_upgrade_nothing_is_created(make_engine, tmp_path):
    with pytest.raises(StorageError, match=r"no database at|fsm upgrade"):
        make_engine(auto_upgrade=False)
    assert list(tmp_path.iterdir()) == []
    make_engine()
    assert make_engine(auto_upgrade=False).instances().count() == 0


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE fsm_instances SET status = 'lost'",
        "UPDATE fsm_instances SET reason = NULL",
        "UPDATE fsm_instances SET lease_token = 'for ever'",
        "UPDATE fsm_instances SET status = 'completed', reason = NULL, due_at = 1",
        "UPDATE fsm_audit SET version = 1",
    ],
)
def test_the_schema_holds_the_invariants(engine, statement):
    launch(engine, {"wait": {"on": {"go": "done"}}})
    engine.pause("i")
    with pytest.raises(StorageError, match="constraint"), engine._database.write() as transaction:
        transaction.run(sa.text(statement))
