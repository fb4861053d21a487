"""What every table is declared with: the base class, and the kinds of column."""

from typing import Any, Literal, cast

import sqlalchemy
from pydantic.alias_generators import to_snake
from sqlalchemy import (
    BigInteger,
    Index,
    Integer,
    MetaData,
    Text,
)
from sqlalchemy.orm import declared_attr, registry
from sqlmodel import Field, SQLModel

metadata = MetaData(naming_convention={"pk": "%(table_name)s_pk"})

# SQLite numbers only a column that is declared INTEGER.
SERIAL = BigInteger().with_variant(Integer, "sqlite")
# In the order of its bytes, whatever the server's language, so that a prefix is a range.
PATH = Text().with_variant(Text(collation="C"), "postgresql")


class Base(SQLModel, registry=registry(metadata=metadata)):
    @declared_attr.directive
    def __tablename__(cls: Any) -> str:
        return f"fsm_{to_snake(cls.__name__)}"


def big(**options: Any) -> Any:
    return Field(sa_type=BigInteger, **options)


def text(**options: Any) -> Any:
    return Field(sa_type=Text, **options)


def path(**options: Any) -> Any:
    return Field(sa_type=cast(Any, PATH), **options)


Kept = Literal["sealed", "digest", "digest after a lane"]
"""What is sealed can be read with a key. A digest can only be searched for."""


def data(kept: Kept = "sealed", type: Any = Text, **options: Any) -> Any:
    return Field(sa_type=type, sa_column_kwargs={"info": {"kept": kept}}, **options)


def serial() -> Any:
    return Field(None, sa_type=SERIAL, primary_key=True)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(
        name, *columns, unique=unique, sqlite_where=sqlalchemy.text(where), postgresql_where=sqlalchemy.text(where)
    )
