import pytest

from fsm_engine import Engine
from tests.cli.conftest import fsm
from tests.web.conftest import client, serve

__all__ = ["client", "fsm", "serve"]
pytest.register_assert_rewrite("tests.proof.commanding", "tests.proof.proving")


@pytest.fixture
def embedded(tmp_path, clock, migrated_sqlite):
    """An engine for the tests that the database has no part in."""
    (file := tmp_path / "fsm.db").write_bytes(migrated_sqlite.read_bytes())
    with Engine(f"sqlite:///{file}", clock=clock, notify=[]) as engine:
        yield engine
