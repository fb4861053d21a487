"""The test's own record of what was asked, answered and called. The guarantees are checked against it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from tests.model.definitions import TIMEOUT

LEASE = timedelta(seconds=30)
# A worker renews its leases in the first commit after a quarter of their time.
_LEFT_AFTER_A_COMMIT = LEASE * 3 / 4
_LONGEST_WAIT = timedelta(minutes=10)


@dataclass
class Command:
    verb: str
    id: str | None
    """That of a `send_to` is the one in its answer."""
    arguments: dict[str, Any]
    at: datetime
    note: str
    """Unique, so its audit record can be found."""
    offered: Sequence[Any] = ()
    """For a pause, a resume or a cancel: the instance's next actions, just before."""
    answer: Any = None
    """The instance that it returned."""
    outcome: str | None = None
    """Of a `send`."""
    error: Exception | None = None
    has_landed: bool = False
    """Its first transaction committed, whether or not the caller heard of it."""


@dataclass(eq=False)
class Attempt:
    number: int
    """Also what it returns, so a stored result names the attempt that it came from."""
    worker: str
    id: str
    state: str
    key: str
    kind: str
    """A "run", an "undo", or a cancel's "lookup" on its own."""
    reads: dict[str, Any]
    """Its `ctx.steps`."""
    began_at: datetime
    safe_until: datetime
    """Its lease cannot lapse before then."""

    # As another connection saw things when it was handed over to be called.
    began_in_transaction: bool
    stored_results: list[tuple[str, Any]]
    stored_beginnings: int

    may_be_lost: bool = False
    """Someone else wrote when its lease may have lapsed."""
    is_superseded: bool = False
    """It timed out, or another began, before its result was stored."""
    args: dict[str, Any] | None = None
    """Set once the step itself is called."""
    progress: int | None = None
    """What it was given as it began."""
    ending: str | None = None
    """How the step itself ended."""
    has_ended: bool = False
    times_out_at: datetime | None = None
    """Only of an external one, whose worker keeps no time."""
    timed_out_at: datetime | None = None
    met_a_late_success: bool = False
    """That of an earlier attempt, which was stored first."""
    was_heard_late: bool = False
    was_heard_in_time: bool = False
    """Late, but before its instance had ended."""
    has_returned: bool = False
    met_a_failed_commit: bool = False
    is_committed: bool = False
    """Its worker has been through a commit since it ended."""

    @property
    def is_heard(self):
        return self.was_heard_late or (self.is_committed and not self.timed_out_at)

    @property
    def must_be_stored(self):
        is_excused = self.may_be_lost or self.is_superseded or self.met_a_late_success
        return self.has_returned and self.is_committed and not is_excused


@dataclass
class Save:
    """Of an attempt's progress."""

    attempt: Attempt
    value: int
    was_over: bool
    had_its_lease: bool
    """Both are false if the ledger cannot tell."""
    is_stored: bool = False


@dataclass
class Feed:
    handled: Counter = field(default_factory=Counter)
    """The last version of each instance that has been acknowledged."""
    deliveries: list[tuple[str, Counter]] = field(default_factory=list)
    """Each token, with what is handled once that is acknowledged."""
    is_latest_in_doubt: bool = False
    """A poll has failed since, which may have taken the feed."""
    held_until: datetime | None = None
    may_be_held_until: datetime | None = None


@dataclass
class Ledger:
    clock: Any
    commands: list[Command] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    effects: list[Attempt] = field(default_factory=list)
    """The attempts at which the outside world has acted, in that order."""
    overlaps: list[tuple[Attempt, Attempt]] = field(default_factory=list)
    """Each call, with an earlier one of its instance that was known to be running."""
    stray_calls: list[str] = field(default_factory=list)
    """The keys of calls that belong to no attempt."""
    forced: list[int] = field(default_factory=list)
    """How many attempts there had been at each `resume` with `force`."""
    doubts: dict[str, datetime] = field(default_factory=dict)
    """Since when each worker whose last commit failed has not known what it began."""
    excused: set[str] = field(default_factory=set)
    """The workers that died, or stayed in doubt for a whole lease. They may not call all that they began."""
    times: set[datetime] = field(default_factory=set)
    """When anything wrote, since the last checks."""
    saves: list[Save] = field(default_factory=list)
    feed: Feed = field(default_factory=Feed)
    is_pool_paused: bool = False

    def effects_under(self, key):
        return [each for each in self.effects if each.key == key]

    def known_to_run(self, now):
        """Inside the step, with a lease that cannot have lapsed, and overdue for less than ten minutes."""
        return [
            each
            for each in self.attempts
            if each.args is not None
            and not (each.has_ended or each.may_be_lost or each.worker in self.excused)
            and now < (each.timed_out_at or now) + _LONGEST_WAIT
        ]

    def note_call(self, attempt):
        running = self.known_to_run(self.clock.now())
        self.overlaps += [(attempt, each) for each in running if each.id == attempt.id and each is not attempt]

    def note_save(self, attempt):
        now = self.clock.now()
        self.note_writer(attempt.worker, now)
        is_sure = not attempt.may_be_lost and now < attempt.began_at + timedelta(seconds=TIMEOUT)
        was_over = attempt.is_superseded
        self.saves.append(Save(attempt, len(self.saves) + 1, was_over, is_sure and not was_over))
        return self.saves[-1]

    def note_beginning(self, attempt):
        stored = [result for _, result in attempt.stored_results]
        for earlier in self.attempts:
            earlier.is_superseded |= earlier.id == attempt.id and earlier.number not in stored
        self.attempts.append(attempt)

    def note_writer(self, worker, now):
        """`worker` is None for a caller, who may also find a lapsed lease."""
        self.times.add(now)
        for attempt in self.attempts:
            if attempt.worker != worker and not attempt.is_committed and attempt.safe_until <= now:
                attempt.may_be_lost = True
        self.excused |= {name for name, since in self.doubts.items() if name != worker and since + LEASE <= now}

    def note_commit(self, worker, now, *, has_failed):
        if has_failed:
            self.doubts.setdefault(worker, now)
        else:
            self.doubts.pop(worker, None)
        for attempt in self.attempts:
            if attempt.worker == worker and not attempt.is_committed:
                if has_failed:
                    attempt.met_a_failed_commit |= attempt.has_ended
                else:
                    attempt.is_committed = attempt.has_ended
                    attempt.safe_until = max(attempt.safe_until, now + _LEFT_AFTER_A_COMMIT)
