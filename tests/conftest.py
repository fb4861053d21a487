"""A test that takes `url`, `engine` or `make_engine` runs once on SQLite and once on PostgreSQL."""

import gc
import math
import os
import re
import shutil
import signal
import sys
import threading
from collections import Counter
from contextlib import ExitStack, closing
from functools import cache, partial

import pytest
import sqlalchemy as sa
import typer
from hypothesis import settings

from fsm_engine import Engine
from fsm_engine.cli import app
from fsm_engine.store import migrations
from fsm_engine.testing import FakeClock
from fsm_engine.worker.rounds import decider
from tests.effects.bank import Bank
from tests.support import postgres
from tests.support.sql import RecordedMigrations, SharedCompilations, execute

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
# A shell has its background jobs ignore Ctrl-C, and the processes that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# By default the collector runs after every 700 new objects, most of which are still in use.
gc.set_threshold(20_000)
_recorded_migrations = RecordedMigrations(migrations._upgrade)


def pytest_collection_finish():
    # What has been imported lives to the end, so the collector need not walk it again and again.
    gc.freeze()


def pytest_terminal_summary(terminalreporter):
    for reason, count in Counter(each.longrepr[-1] for each in terminalreporter.stats.get("skipped", [])).items():
        terminalreporter.line(f"{count} tests. {reason}", yellow=True)


@pytest.fixture(autouse=True)
def _no_settings_from_the_shell(monkeypatch):
    for name in {name for name in os.environ if name.startswith("FSM_") and not name.startswith("FSM_TEST_")}:
        monkeypatch.delenv(name)


@pytest.fixture(autouse=True)
def _rounds_have_time_for_everything(monkeypatch):
    """Otherwise what a round does depends on the machine's load. Workers in other processes keep the limit."""
    monkeypatch.setattr(decider, "_DECIDING_SECONDS", math.inf)


@pytest.fixture(scope="session", autouse=True)
def _commands_are_built_once():
    """As in a real `fsm` process. Building them takes longer than most take to run."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(app, "_app", cache(app._app))
        patch.setattr(typer.main, "get_command", cache(typer.main.get_command))
        yield


@pytest.fixture(scope="session", autouse=True)
def _statements_are_compiled_once():
    """As in a real process, which keeps its engine."""
    options = {"compiled_cache": SharedCompilations()}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sa, "create_engine", partial(sa.create_engine, execution_options=options))
        yield


@pytest.fixture(scope="session", autouse=True)
def _the_api_is_described_once():
    """As in a real server, which keeps its app."""
    applications, documents, lock = sys.modules.get("fastapi.applications"), {}, threading.Lock()

    def describe(**app):
        if app["title"] != "fsm-engine":
            return get_openapi(**app)
        with lock:
            size = len(app["routes"])
            return documents.get(size) or documents.setdefault(size, get_openapi(**app))

    with pytest.MonkeyPatch.context() as patch:
        if applications:
            get_openapi = applications.get_openapi
            patch.setattr(applications, "get_openapi", describe)
        yield


@pytest.fixture(autouse=True)
def _new_databases_are_planned_once(request, monkeypatch):
    """Except in the tests whose folder or name says that they are about migrations."""
    if not re.search("/(application|compatibility|store)/|schema|migrat|upgrade", request.node.nodeid):
        monkeypatch.setattr(migrations, "_upgrade", _recorded_migrations.upgrade)


@pytest.fixture(scope="session")
def postgres_server():
    if not postgres.is_available():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(postgres.MISSING)
    with postgres.server_url(syncs=False) as url:
        yield url


@pytest.fixture(scope="session")
def postgres_databases(postgres_server):
    with closing(postgres.Databases(postgres_server)) as databases:
        yield databases


@pytest.fixture(scope="session")
def migrated_sqlite(tmp_path_factory):
    file = tmp_path_factory.mktemp("migrated") / "fsm.db"
    Engine(f"sqlite:///{file}", notify=[]).close()
    return file


@pytest.fixture(scope="session")
def migrated_postgres(postgres_server):
    with postgres.empty_database(postgres_server) as url:
        Engine(url, notify=[]).close()
        yield url


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, tmp_path):
    """An empty database. If `engine` is about to migrate it anyway, a copy of a migrated one is quicker."""
    migrated = request.getfixturevalue(f"migrated_{request.param}") if "engine" in request.fixturenames else None
    if request.param == "sqlite":
        if migrated:
            shutil.copyfile(migrated, tmp_path / "fsm.db")
        yield f"sqlite:///{tmp_path / 'fsm.db'}"
    else:
        with request.getfixturevalue("postgres_databases").new(migrated) as url:
            yield url


@pytest.fixture
def clock():
    return FakeClock("2030-01-01T00:00:00Z")


@pytest.fixture
def make_engine(url, clock):
    """Engines on one database, on the fake clock unless told `clock=None`. Each is like a restart."""
    with ExitStack() as engines:
        yield lambda **options: engines.enter_context(Engine(url, **{"clock": clock, **options}))


@pytest.fixture
def engine(make_engine):
    """Whatever the test does with it, the database must be sound afterwards."""
    engine = make_engine()
    yield engine
    assert engine.verify() == []


@pytest.fixture
def no_autovacuum(engine):
    """For a test that reads plans or counts pages. Both change when autovacuum comes, which is at any time."""
    if engine._database.engine.name != "sqlite":
        for table in sa.inspect(engine._database.engine).get_table_names():
            execute(engine, f"ALTER TABLE {table} SET (autovacuum_enabled = false)")


@pytest.fixture
def bank(clock, engine):
    """No call is left hanging when the test ends."""
    bank = Bank(clock)
    yield bank
    for slow in bank.slow_calls:
        slow.opened.set()
