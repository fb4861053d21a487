from contextlib import ExitStack

import pytest

from fsm_engine import Engine
from fsm_engine.web import create_app
from tests.support.monitor import client_of


@pytest.fixture
def serve():
    """Gives a client of the app, which a real server runs."""
    with ExitStack() as servers:
        yield lambda app: servers.enter_context(client_of(app))


@pytest.fixture
def client(serve, engine):
    return serve(create_app(engine))


@pytest.fixture
def embedded(tmp_path, clock):
    """An engine for the tests that the database has no part in."""
    with Engine(f"sqlite:///{tmp_path}/fsm.db", clock=clock, notify=[]) as engine:
        yield engine


@pytest.fixture
def serve_engine(serve):
    return lambda engine: serve(create_app(engine))
