"""The pieces of SQL that each database spells in its own way."""

from typing import Any

import orjson
import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement


class _List(sa.TypeDecorator[Any]):
    impl = sa.types.NullType
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> Any:
        return orjson.dumps(list(value)).decode() if dialect.name == "sqlite" else list(value)


class _Among(FunctionElement[bool]):
    inherit_cache = True


@compiles(_Among)
def _among(element: _Among, compiler: SQLCompiler, **options: Any) -> str:
    column, items = (compiler.process(part, **options) for part in element.clauses)
    is_sqlite = compiler.dialect.name == "sqlite"
    return f"({column} IN (SELECT value FROM json_each({items})))" if is_sqlite else f"({column} = ANY({items}))"


def among(column: sa.ColumnElement[Any], parameter: str) -> sa.ColumnElement[bool]:
    """`column IN (a list)` with the list as one parameter, so a statement is compiled once for any length."""
    return _Among(column, sa.bindparam(parameter, type_=_List()))


class _Mapping(sa.TypeDecorator[Any]):
    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: sa.Dialect) -> Any:
        return orjson.dumps(value).decode()


class _Entries(FunctionElement[Any]):
    inherit_cache = True


@compiles(_Entries)
def _entries(element: _Entries, compiler: SQLCompiler, **options: Any) -> str:
    text = compiler.process(element.clauses, **options)
    return f"json_each({text})" if compiler.dialect.name == "sqlite" else f"json_each_text(CAST({text} AS json))"


def entries(parameter: str) -> sa.TableValuedAlias:
    """A mapping as a table, with the columns `key` and `value`. On PostgreSQL both are text."""
    given = _Entries(sa.bindparam(parameter, type_=_Mapping()))
    return given.table_valued(sa.column("key", sa.Text), "value", name=parameter)


class _FoundBy(FunctionElement[bool]):
    inherit_cache = True


@compiles(_FoundBy)
def _found_by(element: _FoundBy, compiler: SQLCompiler, **options: Any) -> str:
    column, query = (compiler.process(part, **options) for part in element.clauses)
    return f"({column} IN {query})" if compiler.dialect.name == "sqlite" else f"({column} = ANY(ARRAY{query}))"


def found_by(column: sa.ColumnElement[Any], query: sa.Select[Any]) -> sa.ColumnElement[bool]:
    """`column IN (query)`, with the query run first. PostgreSQL might otherwise ask it about every row."""
    return _FoundBy(column, query.scalar_subquery())


class TransactionId(FunctionElement[int]):
    inherit_cache = True


@compiles(TransactionId)
def _transaction_id(element: TransactionId, compiler: SQLCompiler, **options: Any) -> str:
    return "NULL" if compiler.dialect.name == "sqlite" else "(pg_current_xact_id()::text::bigint)"
