"""What is committed, as seen through a connection that no engine has."""

import sqlite3
from contextlib import ExitStack, closing
from functools import lru_cache

import psycopg
import sqlalchemy as sa

from fsm_engine.store.encryption.cipher import PREFIX_LENGTH, read_keys
from fsm_engine.store.tables import INSTANCES
from tests.support.keys import NEW, OLD, THIRD

KEYS = [OLD, NEW, THIRD]
_KEYS_BY_PREFIX = {key.prefix: key for key in read_keys(KEYS)}
_TABLES = INSTANCES.metadata.sorted_tables
_OWNERS = ("origin_uid", "instance_uid", "uid")
_SELECTS = {table.name: f"SELECT * FROM {table.name} ORDER BY 1, 2" for table in _TABLES}
_AS_ONE_ROW = "SELECT " + ", ".join(f"(SELECT json_agg(t) FROM ({each}) AS t)" for each in _SELECTS.values())


class Onlooker:
    def __init__(self, url):
        self.url = url
        self.is_sqlite = url.startswith("sqlite")
        if self.is_sqlite:
            self._connection = sqlite3.connect(sa.make_url(url).database, isolation_level=None)
            self._connection.execute("PRAGMA synchronous = OFF")
        else:
            self._connection = psycopg.connect(url, autocommit=True)

    def close(self):
        self._connection.close()

    def rows(self, query):
        return [opened(row) for row in self._stored_rows(query)]

    def _stored_rows(self, query):
        with closing(self._connection.execute(query)) as cursor:
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def everything(self):
        """Each table as it is stored, so perhaps encrypted."""
        if self.is_sqlite:
            return {table: self._stored_rows(query) for table, query in _SELECTS.items()}
        tables = self._connection.execute(_AS_ONE_ROW).fetchone()
        return {table: rows or [] for table, rows in zip(_SELECTS, tables, strict=True)}

    def empty(self):
        for table in _SELECTS:
            self._connection.execute(f"DELETE FROM {table}")


class Databases:
    """Gives onlookers of empty databases. `make(is_sqlite)` returns a context manager that gives a URL."""

    def __init__(self, make):
        self._make, self._for_good, self._for_now, self._reused = make, ExitStack(), ExitStack(), []

    def reused(self):
        """One of each kind, emptied."""
        self._reused = self._reused or [self._open(self._for_good, is_sqlite) for is_sqlite in (True, False)]
        for onlooker in self._reused:
            onlooker.empty()
        return self._reused

    def new(self, is_sqlite):
        return self._open(self._for_now, is_sqlite)

    def _open(self, stack, is_sqlite):
        return stack.enter_context(closing(Onlooker(stack.enter_context(self._make(is_sqlite)))))

    def drop_the_new(self):
        self._for_now.close()

    def close(self):
        self._for_good.close()


def opened(row):
    """With what is encrypted in it as plain text."""
    owner = next((row[name] or 0 for name in _OWNERS if name in row), 0)
    return {name: _open(cell, owner) if key_of(cell) else cell for name, cell in row.items()}


def key_of(cell):
    return _KEYS_BY_PREFIX.get(cell[:PREFIX_LENGTH]) if isinstance(cell, str) else None


@lru_cache(10_000)
def _open(cell, owner):
    return key_of(cell).open(cell, owner)
