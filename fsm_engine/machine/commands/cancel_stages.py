"""A cancel, as a table.

Theory of operation. A cancel is either refused or permanent. Once it is accepted, it first drains: it waits for
the attempt in flight, for overdue attempts and for the branches, since what they did is the newest. Then it
undoes one visit after another, newest first. An undo that times out is an overdue attempt like any other, so
the cancel drains again before it goes on. An undo that fails stops the instance, which the lifecycle shows.

In a state that is not cancellable, a cancel that no person gave is kept pending, and the instance goes on as
usual. It is accepted in the next state that is cancellable, and dropped if the instance completes first.
"""

from fsm_engine.clock import Micros
from fsm_engine.machine.failures import Notice
from fsm_engine.machine.state_table import Case, StateTable, ____


class Pending(Case, frozen=True):
    actor: str
    note: str | None
    since: Micros
    version: int
    undo: bool = True
    is_abandonment: bool = False
    notices: tuple[Notice, ...] = ()
    """The alerts to raise if it is accepted, about steps that finished meanwhile and cannot be undone."""


class Draining(Case, frozen=True):
    undo: bool = True
    is_abandonment: bool = False
    actor: str | None = None
    """Who asked. Format 0001 did not keep that."""


class Undoing(Case, frozen=True):
    is_abandonment: bool = False
    actor: str | None = None


class Done(Case, frozen=True):
    is_abandonment: bool = False


# fmt: off
Stage =       (None    | Pending | Draining | Undoing | Done)
STAGES = StateTable[Stage](Stage, {
    "defer":  (Pending,  Pending,  ____,     ____,     ____),
    "accept": (Draining, Draining, Draining, Draining, ____),
    "drain":  (____,     ____,     Draining, Draining, ____),
    "undo":   (____,     ____,     Undoing,  Undoing,  ____),
    "finish": (____,     ____,     Done,     Done,     ____),
})
# fmt: on
