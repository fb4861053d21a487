import pytest

from fsm_engine import Engine
from fsm_engine.web import create_app
from tests.external.remote import Remote
from tests.support.monitor import client_of


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """One for all the tests, since starting and stopping it takes longer than most of them."""
    with Engine(f"sqlite:///{tmp_path_factory.mktemp('server')}/fsm.db", notify=[]) as engine:
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("FSM_TOKENS", raising=False)
            app = create_app(engine)
        with client_of(app) as client:
            yield app, client


@pytest.fixture
def remote(server, engine):
    app, client = server
    app.state.engine = engine
    return Remote(client)
