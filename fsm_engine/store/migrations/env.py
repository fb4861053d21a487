"""Run by Alembic, inside the transaction that `ensure_current` opened."""

from alembic import context

from fsm_engine.store.migrations import VERSION_TABLE

context.configure(connection=context.config.attributes["connection"], version_table=VERSION_TABLE)
context.run_migrations()
