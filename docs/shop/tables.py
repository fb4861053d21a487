"""The shop's own tables, in the same database as the engine's."""

from sqlmodel import Field, SQLModel


class Product(SQLModel, table=True):
    sku: str = Field(primary_key=True)
    cents: int
    stock: int


class Order(SQLModel, table=True):
    id: str = Field(primary_key=True)
    sku: str = Field(foreign_key="product.sku")
