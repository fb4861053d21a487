"""Running a scenario once for each point at which a worker can die.

The death is simulated in this process, so that the test's own fakes outlive it, as real services would.
"""

import itertools
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from fsm_engine.engine import Engine
from fsm_engine.machine.steps.retries import LONGEST_FIRST_LOSS_DELAY
from fsm_engine.store.db.connect import Address
from fsm_engine.store.writes import claims
from fsm_engine.testing.fake_time import FakeClock, run_for
from fsm_engine.worker.jobs import Job
from fsm_engine.worker.loop import Loop
from fsm_engine.worker.rounds import Round

Scenario = Callable[[Engine], object]


def crash_test(scenario: Scenario, *, url: Callable[[], Address] | None = None) -> list[str]:
    """Call `scenario` with a new engine on a fake clock: with no crash, and then once for each point of crash.

    It sets up its own fakes, starts a process, calls `run_until_idle` or `run_for`, and asserts its invariant.
    Those calls crash and recover unseen. Returns the points, or raises AssertionError naming the first to fail.
    `url` gives an empty database for each run; the default is a temporary SQLite file.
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
            crashes = [_Crash(number, moment) for moment in _Moment]
            for crash in crashes:
                _run(scenario, new_url(), crash)
                if crash.job is None:
                    break
            if crashes[0].job is None:
                break
            points += [crash.point for crash in crashes if crash.has_happened]
    if not (points or needs_no_step):
        raise AssertionError(
            "the scenario ran no step, so nothing could crash; call run_until_idle() or run_for()"
        )
    return points


class _Moment(Enum):
    BEFORE = "before {}"
    EFFECT = "after the effect of {}, before its checkpoint"
    CHECKPOINT = "after the checkpoint of {}"


@dataclass
class _Crash:
    number: int
    """How many attempts begin before the one that it strikes."""
    moment: _Moment
    begun: int = 0
    job: Job | None = None
    has_happened: bool = False

    @property
    def point(self) -> str:
        assert self.job is not None
        call, snapshot = self.job.call, self.job.snapshot
        name = call.step or call.lookup
        place = [f"{call.process} at {call.work.state}"]
        place += [f"branch {snapshot.link.name or snapshot.link.index}"] if snapshot.link and snapshot.path else []
        place += [f"attempt {call.work.attempt}"] if call.work.attempt > 1 else []
        what = f"{'the undo ' if call.work.kind == 'undo' else ''}{name} ({', '.join(place)})"
        return self.moment.value.format(what)


class _Died(BaseException):
    pass


class _DoomedLoop(Loop):
    """It has one slot, so attempts come in the same order in every run."""

    crash: _Crash

    def _commit(self) -> Round:
        if self.crash.moment is _Moment.EFFECT and self.crash.job in self._ended:
            raise _Died
        return super()._commit()

    def _free_slots(self) -> int:
        # Or the commit of the checkpoint would begin the next step, which is a point of its own.
        is_next_commit = self.crash.moment is _Moment.CHECKPOINT and self.crash.job in self._ended
        return 0 if is_next_commit else super()._free_slots()

    def _take(self, job: Job) -> None:
        if job is self.crash.job and job.committed:
            raise _Died
        super()._take(job)

    def _follow_up(self, round: Round) -> None:
        crash = self.crash
        if crash.job in round.settled and any(each.checkpoints for each in round.decisions):
            raise _Died
        for job in round.begun:
            if crash.begun == crash.number:
                crash.job = job
                if crash.moment is _Moment.BEFORE:
                    raise _Died
                if crash.moment is _Moment.EFFECT and job.stages[-1].is_transactional:
                    _die_before_the_commit(job)
            crash.begun += 1
        super()._follow_up(round)


def _die_before_the_commit(job: Job) -> None:
    real = job.stages[-1].function

    def doomed(**keywords: Any) -> None:
        real(**keywords)
        raise _Died

    job.stages[-1] = copy(job.stages[-1])
    job.stages[-1].function = doomed


class _DoomedEngine(Engine):
    crash: _Crash | None = None

    def run_until_idle(self) -> None:
        crash = self.crash
        if crash is None or crash.has_happened:
            Loop(self._catalog, self._settings(concurrency=1), until_idle=True).run()
            return
        loop = _DoomedLoop(self._catalog, self._settings(concurrency=1), until_idle=True)
        loop.crash = crash
        try:
            loop.run()
        except _Died:
            assert crash.job is not None
            crash.has_happened = True
            self._recover(crash.job)

    def _recover(self, job: Job) -> None:
        """The lease lapses at once, so that the scenario's own timers are hardly disturbed."""
        with self._database.write() as transaction:
            [status] = claims.lock_statuses(transaction, [job.uid]).values()
            is_lost = status.lease == job.snapshot.lease
            claims.renew_locked(transaction, [job.uid] if is_lost else [], transaction.now)
        run_for(self, LONGEST_FIRST_LOSS_DELAY if is_lost else 0)


def _run(scenario: Scenario, url: Address, crash: _Crash | None) -> bool:
    """Whether it was about processes of events and timers alone, which a crash cannot catch halfway."""
    __tracebackhide__ = True
    with _DoomedEngine(url, clock=FakeClock("2030-01-01T00:00:00Z"), notify=[]) as engine:
        engine.crash = crash
        try:
            if hasattr(outcome := scenario(engine), "__await__"):
                getattr(outcome, "close", list)()
                raise TypeError("the scenario must be a plain function; the steps that it runs may be async")
            if problems := engine.verify():
                raise AssertionError("\n".join(problems))
            return bool(engine.instances()) and not engine._catalog.functions
        except BaseException as error:
            if not (crash and crash.has_happened):
                raise
            verdict = f"a crash {crash.point} breaks the scenario"
            if isinstance(error, Exception):
                raise AssertionError(f"{verdict}: {error}") from error
            # Such as pytest.fail.
            error.add_note(verdict)
            raise


@contextmanager
def _databases(given: Callable[[], Address] | None) -> Iterator[Callable[[], Address]]:
    if given:
        yield given
        return
    with tempfile.TemporaryDirectory(prefix="fsm-crash-") as folder:
        empty, numbers = Path(folder, "empty.db"), itertools.count()
        Engine(f"sqlite:///{empty}", notify=[]).close()
        yield lambda: f"sqlite:///{shutil.copyfile(empty, Path(folder, f'{next(numbers)}.db'))}"
