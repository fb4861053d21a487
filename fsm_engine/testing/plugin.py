"""The pytest plugin. Every test suite loads it, so it imports the engine only when a fixture is used."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from fsm_engine.engine import Engine
    from fsm_engine.store.db.connect import Address
    from fsm_engine.testing.coverage import Rows
    from fsm_engine.testing.crashes import Scenario
    from fsm_engine.testing.fake_time import FakeClock

_COVERAGE = "fsm-coverage"


def pytest_addoption(parser: pytest.Parser) -> None:
    help = "list the rows that no test took, of the definitions given to `fsm` and `crash_test`"
    parser.getgroup("fsm-engine").addoption("--fsm-coverage", action="store_true", help=help)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("fsm_coverage"):
        config.pluginmanager.register(_Coverage(), _COVERAGE)


@pytest.fixture
def fsm_clock() -> FakeClock:
    """The time of `fsm`. It starts at 2030-01-01 00:00 UTC, and moves only when it is told to."""
    from fsm_engine.testing.fake_time import FakeClock

    return FakeClock("2030-01-01T00:00:00Z")


@pytest.fixture
def fsm_url(tmp_path_factory: pytest.TempPathFactory) -> Address:
    """The database of `fsm`: a new SQLite file. Override it with another that is empty for each test."""
    return f"sqlite:///{tmp_path_factory.mktemp('fsm') / 'fsm.db'}"


@pytest.fixture
def fsm(fsm_url: Address, fsm_clock: FakeClock, pytestconfig: pytest.Config) -> Iterator[Engine]:
    """An engine with nothing loaded, on `fsm_clock`. It notifies nobody, whatever the environment says."""
    from fsm_engine.engine import Engine

    with Engine(fsm_url, clock=fsm_clock, notify=[]) as engine:
        yield engine
        _measure(pytestconfig, engine)


@pytest.fixture
def crash_test(pytestconfig: pytest.Config) -> Callable[..., list[str]]:
    """`fsm_engine.testing.crash_test`, with its runs counted by --fsm-coverage."""
    from fsm_engine.testing import crashes

    def run(scenario: Scenario, *, url: Callable[[], Address] | None = None, doubt: bool = False) -> list[str]:
        __tracebackhide__ = True

        def measured(engine: Engine) -> object:
            __tracebackhide__ = True
            outcome = scenario(engine)
            _measure(pytestconfig, engine)
            return outcome

        return crashes.crash_test(measured, url=url, doubt=doubt)

    return run


def _measure(config: pytest.Config, engine: Engine) -> None:
    if isinstance(coverage := config.pluginmanager.get_plugin(_COVERAGE), _Coverage):
        from fsm_engine.testing.coverage import rows_of

        coverage.add(rows_of(engine))


class _Coverage:
    def __init__(self) -> None:
        self._rows: Rows = {}

    def add(self, rows: Rows) -> None:
        for process, found in rows.items():
            known = self._rows.setdefault(process, {})
            known |= {row: is_taken or known.get(row, False) for row, is_taken in found.items()}

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        # Under xdist, each process hands its share to the one that reports.
        getattr(session.config, "workeroutput", {})[_COVERAGE] = self._rows

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self.add(getattr(node, "workeroutput", {}).get(_COVERAGE, {}))

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        terminalreporter.section("fsm coverage")
        if not self._rows:
            terminalreporter.line("no definition was loaded through the fixtures `fsm` or `crash_test`")
        for process, rows in sorted(self._rows.items()):
            missed = [row for row, is_taken in rows.items() if not is_taken]
            terminalreporter.line(f"{process}: {len(rows) - len(missed)} of {len(rows)} rows taken", bold=True)
            for row in missed:
                terminalreporter.line(f"  never taken  {row if row.isprintable() else ascii(row)}")
