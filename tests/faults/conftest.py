"""Here the engine is on the real clock, as the workers in other processes are, unless a module says otherwise."""

import pytest

from tests.support import postgres
from tests.support.fleet import ORDER, Fleet
from tests.support.processes import Script


@pytest.fixture
def clock():
    return None


@pytest.fixture
def fleet(url, engine):
    engine.register(ORDER, {"act": Script("here")})
    with Fleet(url) as fleet:
        yield fleet


@pytest.fixture(scope="session")
def own_server():
    """One that may be crashed. A test that does so starts it again."""
    if not postgres.find_binaries():
        pytest.skip("restarting PostgreSQL needs its binaries")
    with postgres.Server() as server:
        yield server


@pytest.fixture
def on_postgres(postgres_server, migrated_postgres):
    with postgres.empty_database(postgres_server, migrated_postgres) as url:
        yield url
