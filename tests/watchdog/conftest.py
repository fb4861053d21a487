import pytest


@pytest.fixture
def messages():
    return []


@pytest.fixture
def engine(make_engine, messages):
    engine = make_engine(notify=[messages.append])
    yield engine
    assert engine.verify() == []
