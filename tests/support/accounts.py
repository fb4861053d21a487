"""An application's own table, beside the engine's."""

import sqlalchemy as sa


def open_account(connection, name, balance=0):
    insert = sa.text("INSERT INTO accounts VALUES (:name, :balance)")
    return connection.execute(insert, {"name": name, "balance": balance})


def balances(app):
    with app.connect() as connection:
        return dict(connection.execute(sa.text("SELECT name, balance FROM accounts")).all())
