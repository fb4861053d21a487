from pathlib import Path

import pytest

from definitions._ledger import PATH_VARIABLE, Ledger


@pytest.fixture
def definitions():
    return Path(__file__).parents[2] / "definitions"


@pytest.fixture
def ledger(tmp_path, monkeypatch):
    """The one that the steps write to when the engine has no `resources`, as on the command line."""
    monkeypatch.setenv(PATH_VARIABLE, str(tmp_path / "ledger.db"))
    return Ledger()


@pytest.fixture
def engine(engine, definitions, ledger, request):
    """Loaded with the example that the test's module is named after."""
    engine.load(definitions / f"{request.path.stem.removeprefix('test_')}.yaml")
    return engine
