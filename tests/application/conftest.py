import pytest
import sqlalchemy as sa


@pytest.fixture
def app_url(url):
    """As an application would name the same database."""
    return sa.make_url(url.replace("postgresql:", "postgresql+psycopg:"))


@pytest.fixture
def app(app_url, engine):
    """The application's own SQLAlchemy engine, with its table of accounts."""
    app = sa.create_engine(app_url)
    with app.begin() as connection:
        connection.execute(sa.text("CREATE TABLE accounts (name TEXT PRIMARY KEY, balance INTEGER)"))
    yield app
    app.dispose()
