"""What is committed, as seen through a connection that no engine has."""

import sqlite3
from contextlib import closing

import psycopg
import sqlalchemy as sa

from fsm_engine.store.tables import INSTANCES

TABLES = [table.name for table in INSTANCES.metadata.sorted_tables]
_OF_INSTANCES = [
    table.name
    for table in INSTANCES.metadata.sorted_tables
    if table is INSTANCES or ("instance_uid" in table.c and table.name != "fsm_labels")
]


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
        with closing(self._connection.execute(query)) as cursor:
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

    def everything(self):
        """Each table that holds a part of an instance."""
        return {table: self.rows(f"SELECT * FROM {table} ORDER BY 1, 2") for table in _OF_INSTANCES}

    def empty(self):
        for table in reversed(TABLES):
            self._connection.execute(f"DELETE FROM {table}")
