"""A large database in little time: the engine makes some instances, and SQL copies them into the past."""

import sqlalchemy as sa

from fsm_engine.store.tables import AUDIT, CHECKPOINTS, INSTANCES

DAY = 86_400 * 10**6


def multiply(engine, originals, times, with_logs=True):
    """The copies' uids are negative, so that they stay clear of those that the database gives out."""
    for copy in range(1, times):
        age = times - copy + 1
        changes = {
            INSTANCES.c.uid: {"id": f"{copy:04}-" + INSTANCES.c.id}
            | {name: INSTANCES.c[name] - age * DAY for name in ("created_at", "status_since")},
            AUDIT.c.instance_uid: {"at": AUDIT.c.at - age * DAY},
            CHECKPOINTS.c.instance_uid: {},
        }
        with engine._database.write() as transaction:
            for owner, changed in list(changes.items())[: None if with_logs else 1]:
                columns = {column.name: column for column in owner.table.c if column.name not in ("seq", "txid")}
                columns |= {owner.name: owner - age * originals, **changed}
                rows = sa.select(*columns.values()).where(owner.between(1, originals))
                transaction.run(owner.table.insert().from_select(list(columns), rows))


def vacuum(engine):
    """As autovacuum and the checkpointer soon would. Nothing does it for SQLite, so neither does this."""
    if engine._database.engine.name != "sqlite":
        with engine._database.engine.connect() as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
            connection.exec_driver_sql("CHECKPOINT")
