"""The life of an instance, as one table.

There are six statuses. Two of them differ by their reason, and an accepted cancel changes what
`running` and `error` allow, so the table's columns are phases: a status, told apart that finely.

Each row is a move. A cell holds the phase that the move leads to, or:
    SAME    allowed, and the phase stays
    NOOP    allowed, and nothing changes at all
    ____    refused

The first rows are the commands that people give; the rest are the engine's own. Every change of
status is a move in this table, taken through the machine that is compiled from it.
"""

from enum import StrEnum

from fsm_engine.machine.automaton import Automaton
from fsm_engine.models import Reason, Status


class Phase(StrEnum):
    STARTED = "started"
    READY = "ready"
    EXECUTING = "executing"
    RETRYING = "retrying"
    WAITING = "waiting"
    CHILDREN = "waiting for children"
    HELD = "held"
    ERROR = "error"
    UNDOING = "undoing"
    UNDO_FAILED = "undo failed"
    COMPLETED = "completed"
    CANCELLED = "cancelled"


STARTED, READY, EXECUTING, RETRYING, WAITING, CHILDREN, HELD, ERROR, UNDOING, UNDO_FAILED, COMPLETED, CANCELLED = (
    Phase
)
SAME, NOOP, ____ = "same", "noop", None

# fmt: off
_COLUMNS =        (STARTED,   READY,     EXECUTING, RETRYING,  WAITING,  CHILDREN,  HELD,    ERROR,   UNDOING,     UNDO_FAILED, COMPLETED, CANCELLED)
_MOVES: dict[str, tuple[str | None, ...]] = {
    "pause":      (HELD,      HELD,      HELD,      HELD,      HELD,     HELD,      NOOP,    ____,    ____,        ____,        ____,      ____),
    "resume":     (____,      ____,      ____,      ____,      ____,     ____,      READY,   READY,   ____,        UNDOING,     ____,      ____),
    "repair":     (____,      ____,      ____,      ____,      ____,     ____,      SAME,    SAME,    ____,        SAME,        ____,      ____),
    "cancel":     (UNDOING,   UNDOING,   UNDOING,   UNDOING,   UNDOING,  UNDOING,   UNDOING, UNDOING, NOOP,        NOOP,        ____,      NOOP),
    "fire":       (SAME,      SAME,      SAME,      SAME,      SAME,     SAME,      ____,    ____,    ____,        ____,        ____,      ____),
    "send":       (SAME,      SAME,      SAME,      SAME,      SAME,     SAME,      SAME,    SAME,    ____,        ____,        ____,      ____),

    "queue":      (SAME,      SAME,      READY,     READY,     READY,    READY,     ____,    ____,    SAME,        ____,        ____,      ____),
    "begin":      (EXECUTING, EXECUTING, SAME,      EXECUTING, ____,     EXECUTING, ____,    ____,    SAME,        ____,        ____,      ____),
    "back off":   (____,      RETRYING,  RETRYING,  SAME,      ____,     RETRYING,  ____,    ____,    SAME,        ____,        ____,      ____),
    "wait":       (WAITING,   WAITING,   WAITING,   WAITING,   SAME,     WAITING,   ____,    ____,    ____,        ____,        ____,      ____),
    "await":      (CHILDREN,  CHILDREN,  CHILDREN,  CHILDREN,  ____,     SAME,      ____,    ____,    SAME,        ____,        ____,      ____),
    "fail":       (ERROR,     ERROR,     ERROR,     ERROR,     ERROR,    ERROR,     ERROR,   SAME,    UNDO_FAILED, SAME,        ____,      ____),
    "complete":   (COMPLETED, COMPLETED, COMPLETED, COMPLETED, ____,     COMPLETED, ____,    ____,    ____,        ____,        ____,      ____),
    "all undone": (____,      ____,      ____,      ____,      ____,     ____,      ____,    ____,    CANCELLED,   ____,        ____,      ____),
}

SHOWN_AS: dict[Phase, tuple[Status, Reason | None]] = {
    STARTED:     (Status.STARTED,   None),
    READY:       (Status.RUNNING,   Reason.READY),
    EXECUTING:   (Status.RUNNING,   Reason.EXECUTING),
    RETRYING:    (Status.RUNNING,   Reason.RETRYING),
    UNDOING:     (Status.RUNNING,   Reason.UNDOING),
    WAITING:     (Status.PAUSED,    Reason.WAITING),
    CHILDREN:    (Status.PAUSED,    Reason.CHILDREN),
    HELD:        (Status.PAUSED,    Reason.OPERATOR),
    ERROR:       (Status.ERROR,     None),
    UNDO_FAILED: (Status.ERROR,     None),
    COMPLETED:   (Status.COMPLETED, None),
    CANCELLED:   (Status.CANCELLED, None),
}
# fmt: on

COMMANDS = ("pause", "resume", "repair", "cancel", "fire", "send")
ACTIVE = frozenset({STARTED, READY, EXECUTING, RETRYING, WAITING, CHILDREN})
FAILED = frozenset({ERROR, UNDO_FAILED})
FINAL = frozenset({COMPLETED, CANCELLED})


def _compile() -> dict[tuple[Phase, str], Phase]:
    """No move has a guard, so each is taken through the machine once."""
    automaton, leads_to = Automaton[None](map(str, Phase)), {}
    for move, cells in _MOVES.items():
        for phase, cell in zip(_COLUMNS, cells, strict=True):
            if cell is not None:
                automaton.add(str(phase), move, None if cell in (SAME, NOOP) else str(cell), None)
            if taken := automaton.take(str(phase), move):
                leads_to[phase, move] = Phase(taken[0])
    return leads_to


LEADS_TO = _compile()
"""By phase and move. One that is missing is refused."""
_BY_STATUS = {shown: phase for phase, shown in SHOWN_AS.items() if phase is not UNDO_FAILED}


def changes_nothing(phase: Phase, move: str) -> bool:
    return _MOVES[move][_COLUMNS.index(phase)] == NOOP


def allowed_commands(phase: Phase) -> list[str]:
    return [move for move in COMMANDS if (phase, move) in LEADS_TO and not changes_nothing(phase, move)]


def phase_of(status: Status, reason: Reason | None, is_cancelling: bool) -> Phase:
    return UNDO_FAILED if status == Status.ERROR and is_cancelling else _BY_STATUS[status, reason]
