"""What an `Instance` does not tell, and sound advice depends on."""

from dataclasses import dataclass

from fsm_engine.definition.exits import Exit
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.attempts import needs_confirmation
from fsm_engine.machine.table import Table


@dataclass(frozen=True)
class Particulars:
    exits: list[Exit]
    """Those of its state, in its own revision and branch."""
    is_cancelling: bool
    is_at_an_undo: bool
    is_blocked_by_branch: bool
    """Its error is a copy of a branch's, which may since have been mended."""
    needs_confirmation: bool
    """A plain resume is refused."""
    will_open_branches: bool
    """The branches of this visit are all still to be made."""


def particulars(table: Table, snapshot: Snapshot) -> Particulars:
    progress, node = snapshot.progress, table.nodes[snapshot.state]
    work, fan = progress.work, progress.fan
    has_own_fan = fan is not None and not (fan.is_closing and fan.met_at is None)
    return Particulars(
        exits=table.exits[snapshot.state],
        is_cancelling=progress.is_cancelling,
        is_at_an_undo=work is not None and work.kind == "undo",
        is_blocked_by_branch=fan is not None and fan.is_blocking,
        needs_confirmation=needs_confirmation(table, work) if work else bool(fan and fan.needs_confirmation),
        will_open_branches=bool(node.fan_out) and not (has_own_fan or progress.is_done or progress.is_cancelling),
    )
