"""Rewriting a SQLite file, which may have the application's tables too."""

import sqlite3

from sqlalchemy.dialects import sqlite

_PIN = "fsm_keeps_rowids_"
# VACUUM renumbers the rows of such tables, and the application may have stored those numbers.
_WITH_NO_KEY_OR_INDEX = (
    "SELECT t.name FROM sqlite_master t WHERE t.type = 'table' AND t.rootpage > 0 AND t.name NOT GLOB 'sqlite_*'"
    " AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name))"
    " AND NOT EXISTS (SELECT 1 FROM pragma_table_info(t.name) WHERE pk)"
)
_PINS = f"SELECT name FROM sqlite_master WHERE type = 'index' AND name GLOB '{_PIN}*'"
_quoted = sqlite.dialect().identifier_preparer.quote_identifier


def vacuum(driver: sqlite3.Connection) -> None:
    """Every row keeps its rowid, since each table has an index meanwhile, if only an empty one."""
    try:
        for (table,) in driver.execute(_WITH_NO_KEY_OR_INDEX).fetchall():
            driver.execute(
                f"CREATE INDEX IF NOT EXISTS {_quoted(_PIN + table)} ON {_quoted(table)}(0 + 0) WHERE 0"
            )
        driver.execute("VACUUM")
    finally:
        for (index,) in driver.execute(_PINS).fetchall():
            driver.execute(f"DROP INDEX IF EXISTS {_quoted(index)}")
