"""An instance as users see it."""

from fsm_engine.machine.branches.join import Join
from fsm_engine.machine.branches.tree import CANCELLED, COUNTED, IN_ERROR, SURPLUS
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import BranchCounts, Instance, model_of


def shown(snapshot: Snapshot) -> Instance:
    status, reason = SHOWN_AS[snapshot.phase]
    error, link, join = snapshot.progress.error, snapshot.link, snapshot.progress.join
    derived = {
        "status": status,
        "reason": reason,
        "error": error and error.shown(),
        "parent_id": link and link.parent_id,
        "parent_state": link and link.state,
        "branch": link and link.name,
        "index": link and link.index,
        "branches": join and _counted(join),
    }
    return model_of(Instance, vars(snapshot) | derived)


def _counted(join: Join) -> BranchCounts:
    return BranchCounts(
        state=join.state,
        total=join.size,
        needed=join.needed,
        started=join.started,
        completed=join.count(COUNTED, SURPLUS),
        failed=join.count(*IN_ERROR),
        cancelled=join.count(CANCELLED),
        closing=join.is_closing,
    )
