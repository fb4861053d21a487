"""Running a scenario once for each point at which a worker can die, or be left in doubt."""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fsm_engine import harness
from fsm_engine.engine import Engine
from fsm_engine.errors import StorageError
from fsm_engine.store.db.connect import Address
from fsm_engine.testing import faults
from fsm_engine.testing.fake_time import FakeClock
from fsm_engine.worker.hooks import Hooks

Scenario = Callable[[Engine], object]

_CRASHES: list[type[faults.Fault]] = [faults.CrashBefore, faults.CrashAfterEffect, faults.CrashAfterCheckpoint]
_DOUBTS: list[type[faults.Fault]] = [faults.LostReply, faults.LateSuccess]


def crash_test(scenario: Scenario, *, url: Callable[[], Address] | None = None, doubt: bool = False) -> list[str]:
    """Call `scenario` with a new engine on a fake clock: with no crash, and then once for each point of crash.

    It sets up its own fakes, starts a process, calls `run_until_idle` or `run_for`, and asserts its invariant.
    Those calls crash and recover unseen. Returns the points, or raises AssertionError naming the first to fail.
    `url` gives an empty database for each run; the default is a temporary SQLite file.
    With `doubt`, each step also loses its reply once, and once succeeds only after it has timed out.
    """
    __tracebackhide__ = True
    if url is not None and not callable(url):
        raise TypeError("`url` must be a function that gives an empty database each time it is called")
    with _databases(url) as new_url:
        needs_no_step = _run(scenario, new_url(), None)
        try:
            _run(scenario, new_url(), None)
        except Exception as error:
            advice = "make its fakes anew inside it, and give each run an empty database"
            raise AssertionError(f"with no crash, the scenario passes once but not twice: {advice}") from error
        points: list[str] = []
        for number in itertools.count():
            planted = [kind(number) for kind in _CRASHES + _DOUBTS * bool(doubt)]
            for fault in planted:
                _run(scenario, new_url(), fault)
                if fault.job is None:
                    break
            if planted[0].job is None:
                break
            points += [fault.described() for fault in planted if fault.has_happened]
    if not (points or needs_no_step):
        raise AssertionError(
            "the scenario ran no step, so nothing could crash; call run_until_idle() or run_for()"
        )
    return points


class _FaultyEngine(Engine):
    fault: faults.Fault | None = None

    def run_until_idle(self) -> None:
        fault = self.fault
        with suppress(faults.Died):
            harness.run_one_at_a_time(self, fault or Hooks())
        if fault and fault.job and fault.has_happened:
            self.fault = None
            fault.recover(self, fault.job)


def _run(scenario: Scenario, url: Address, fault: faults.Fault | None) -> bool:
    """Whether it was about processes of events and timers alone, which a crash cannot catch halfway."""
    __tracebackhide__ = True
    with _FaultyEngine(url, clock=FakeClock("2030-01-01T00:00:00Z"), notify=[]) as engine:
        engine.fault = fault
        try:
            if hasattr(outcome := _with_stubs_required(scenario, engine), "__await__"):
                getattr(outcome, "close", list)()
                raise TypeError("the scenario must be a plain function; the steps that it runs may be async")
            if problems := engine.verify():
                raise AssertionError("\n".join(problems))
            has_steps = harness.step_functions(engine) or harness.named_steps(engine, external=True)
            return bool(engine.instances()) and not has_steps
        except BaseException as error:
            if not (fault and fault.has_happened):
                raise
            verdict = f"{fault.article}{fault.described()} breaks the scenario"
            if isinstance(error, Exception):
                raise AssertionError(f"{verdict}: {error}") from error
            # Such as pytest.fail.
            error.add_note(verdict)
            raise


def _with_stubs_required(scenario: Scenario, engine: Engine) -> object:
    """An instance that is left waiting for an external worker explains a failure, and makes a pass hollow."""
    __tracebackhide__ = True
    try:
        return scenario(engine)
    finally:
        # The scenario may have closed the engine.
        with suppress(StorageError):
            for step in sorted(harness.steps_without_stand_ins(engine)):
                raise AssertionError(f"nothing runs the external step {step}; give it a `stub`")


@contextmanager
def _databases(given: Callable[[], Address] | None) -> Iterator[Callable[[], Address]]:
    if given:
        yield given
        return
    with tempfile.TemporaryDirectory(prefix="fsm-crash-") as folder:
        empty, numbers = Path(folder, "empty.db"), itertools.count()
        Engine(f"sqlite:///{empty}", notify=[]).close()
        yield lambda: f"sqlite:///{shutil.copyfile(empty, Path(folder, f'{next(numbers)}.db'))}"
