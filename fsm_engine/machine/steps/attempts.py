"""The attempts at one visit's step, or at one undo, as a table.

Theory of operation. Two things are known about a piece of work, and they are kept apart.

Its *stage* says what happens next. An attempt is queued, begins and ends. If it failed, the work backs off for
another attempt, or asks the step's lookup one last time, or has failed for good. A failure that no `catch` takes
stops the instance until a person resumes it.

Its *effect* says what may have happened in the outside world. The effect only ever rises: neither a later attempt
that did nothing nor a lookup that found nothing can tell what an earlier attempt did.

A retry asks the step's lookup first. One worker does both in one attempt, unless either is external. Then the
attempt has two calls: the lookup checks, and if it finds nothing, the step is cleared to run.

An attempt that timed out or was lost leaves this table, and is remembered as `GivenUp` until its outcome is heard.
While it is known to be running it is overdue. Work that could overtake it is held back, and a lookup only peeks: a
result counts, but "not found" is asked again later. If the attempt succeeds after all, that is the checkpoint.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, Literal

from fsm_engine.clock import Micros
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.state_table import Case, StateTable, Stored, ____
from fsm_engine.machine.steps.needs import LOSSES_OF_A_SUSPECT

WorkKind = Literal["run", "undo", "lookup"]
"""The last is a cancel's question about a visit that was left in doubt."""


class Effect(IntEnum):
    NONE = 0
    IN_DOUBT = 1
    HAPPENED = 2
    """The step returned, but its visit never got the result: that could not be stored, or came too late."""
    RECORDED = 3
    """It happened, and its result is stored."""


class Queued(Case, frozen=True):
    not_before: Micros = 0


class BackingOff(Case, frozen=True):
    not_before: Micros


class Cleared(Case, frozen=True):
    """The lookup has found nothing, and the step of the same attempt is next."""

    not_before: Micros


class LookupDue(Case, frozen=True):
    """The attempts are over, but the lookup is asked once more before `failure` counts."""

    not_before: Micros
    failure: Failure


class HeldBack(Case, frozen=True):
    """Waiting for an overdue attempt. Then comes the last lookup if there is a `failure`, or else an attempt."""

    failure: Failure | None = None


class InFlight(Case, frozen=True):
    is_harmless: bool = False
    """If it is lost, it had no effect: it is a transaction, or only a lookup."""


class Checking(Case, frozen=True):
    """The lookup before a retry is in flight."""


class LookingUp(Case, frozen=True):
    failure: Failure


class Peeking(Case, frozen=True):
    """The lookup is in flight beside an overdue attempt."""

    failure: Failure | None = None


class Finishing(Case, frozen=True):
    """A late success is the checkpoint, and the attempt that was in flight has yet to end."""

    is_harmless: bool = True


class Failed(Case, frozen=True):
    """`catch` is still to be tried."""

    failure: Failure


class Stopped(Case, frozen=True):
    """Its failure is now the instance's error."""


class Checkpointed(Case, frozen=True):
    pass


# fmt: off
Stage =             (Queued      | BackingOff  | Cleared     | LookupDue   | HeldBack    | Checking    | InFlight    | LookingUp   | Peeking     | Finishing   | Failed      | Stopped     | Checkpointed)
STAGES = StateTable[Stage](Stage, {
    "queue":        (Queued,       BackingOff,   Cleared,      LookupDue,    Queued,       ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____),
    "hold back":    (HeldBack,     HeldBack,     HeldBack,     ____,         ____,         ____,         ____,         ____,         HeldBack,     ____,         ____,         ____,         ____),
    "check":        (Checking,     Checking,     ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____),
    "clear":        (____,         ____,         ____,         ____,         ____,         Cleared,      ____,         ____,         ____,         ____,         ____,         ____,         ____),
    "begin":        (InFlight,     InFlight,     InFlight,     LookingUp,    ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____),
    "peek":         (Peeking,      Peeking,      Peeking,      Peeking,      ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____),
    "retry":        (____,         ____,         ____,         ____,         ____,         BackingOff,   BackingOff,   LookupDue,    ____,         ____,         ____,         ____,         ____),
    "ask":          (LookupDue,    LookupDue,    LookupDue,    ____,         LookupDue,    LookupDue,    LookupDue,    ____,         ____,         ____,         ____,         ____,         ____),
    "expire":       (Failed,       Failed,       Failed,       ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____),
    "fail":         (____,         ____,         ____,         ____,         ____,         Failed,       Failed,       Failed,       Failed,       ____,         ____,         ____,         ____),
    "succeed":      (Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, ____),
    "succeed late": (Checkpointed, Checkpointed, Checkpointed, Checkpointed, Checkpointed, Finishing,    Finishing,    Finishing,    Finishing,    ____,         Checkpointed, Checkpointed, ____),
    "fail late":    (Failed,       Failed,       Failed,       Failed,       Failed,       Checking,     InFlight,     LookingUp,    Peeking,      ____,         Failed,       Stopped,      ____),
    "stop":         (Stopped,      Stopped,      Stopped,      Stopped,      Stopped,      Stopped,      Stopped,      Stopped,      Stopped,      Checkpointed, Stopped,      Stopped,      ____),
    "fail again":   (____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         ____,         Failed,       ____),
    "resume":       (Queued,       Queued,       Queued,       Queued,       Queued,       ____,         ____,         ____,         ____,         ____,         Queued,       Queued,       ____),
})
# fmt: on

DONE = (Checkpointed, Finishing)
BEFORE_AN_ATTEMPT = (Queued, BackingOff, Cleared)
READY_TO_BEGIN = (*BEFORE_AN_ATTEMPT, LookupDue)
_MAY_AWAIT_LOOKUP = (LookupDue, LookingUp, Peeking, HeldBack)


class Origin(Stored):
    """The completed branch whose visit an ancestor undoes."""

    uid: int
    id: str
    visit: int
    step: str = ""
    """The name of the undo, for messages that have no table at hand."""


class Expiry(Stored):
    """If its pool has not let the next attempt begin by then, `failure` counts."""

    at: Micros
    failure: Failure


Watch = Literal["", "counted", "probe"]
"""What a call is to the breaker of its pool. It is nothing where there is none."""


class Work(Stored):
    kind: WorkKind
    state: str
    visit: int
    """Its arguments are stored under this number, and so is its checkpoint.

    Work on a branch's visit gets a new number, negated, so that it is never that of one of the parent's steps.
    """
    stage: Stage
    key: str = ""
    """A step's key and arguments are worked out when its first attempt begins."""
    effect: Effect = Effect.NONE
    doubts: int = 0
    """Of an `at_most_once` step: how many attempts may have had an effect. One result explains only one."""
    is_forced: bool = False
    """A person has said to run it again, knowing of the effect so far."""
    attempt: int = 0
    failures: int = 0
    losses: int = 0
    is_suspect: bool = False
    """It was lost twice, and now runs apart. Unlike the count, this survives a resume."""
    first_began_at: Micros = 0
    first_version: int = 0
    began_at: Micros = 0
    last_error: str = ""
    """Unlike the counts, it survives a resume, so that the lookup still runs first."""
    origin: Origin | None = None
    expiry: Expiry | None = None
    watch: Watch = ""
    times_out_at: Micros = 0
    """Of a call by an external worker. Python workers time their own."""

    def move(self, move: str, **fields: Any) -> None:
        self.stage = STAGES.after(self.stage, move, **fields)

    def count_loss(self) -> None:
        self.losses += 1
        self.is_suspect |= self.losses >= LOSSES_OF_A_SUSPECT

    @property
    def is_done(self) -> bool:
        return isinstance(self.stage, DONE)

    @property
    def failure(self) -> Failure | None:
        """One that `catch` has yet to see."""
        return self.stage.failure if isinstance(self.stage, Failed) else None

    @property
    def awaits_lookup(self) -> bool:
        """The attempts are over, and only the lookup can still turn the failure into a result."""
        return isinstance(self.stage, _MAY_AWAIT_LOOKUP) and bool(self.stage.failure)

    @property
    def has_failed(self) -> bool:
        return isinstance(self.stage, Failed | Stopped)


NOBODY = 0
"""Waits for a call that can have no effect, such as a lookup. That only keeps its place in its pool."""


@dataclass(frozen=True)
class GivenUp:
    """An attempt that timed out or was lost, and whose outcome has not been heard."""

    token: str
    instance_uid: int
    holder_uid: int
    """Who waits for it: its own instance, or the ancestor that a completed branch has handed it to."""
    kind: WorkKind
    state: str
    visit: int
    step: str
    attempt: int
    key: str
    began_at: Micros
    version: int
    """The instance's, when it was given up."""
    pool: str | None
    running_until: Micros | None
    """While it is overdue, its worker keeps putting this off, but never past `released_at`."""
    released_at: Micros
