"""An instance as users see it."""

from fsm_engine.clock import to_datetime, to_optional_datetime
from fsm_engine.machine.branches.join import Join
from fsm_engine.machine.branches.tree import CANCELLED, COUNTED, IN_ERROR, STUCK, SURPLUS
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import BranchCounts, ErrorInfo, Instance


def shown(snapshot: Snapshot) -> Instance:
    status, reason = SHOWN_AS[snapshot.phase]
    error, link, join = snapshot.progress.error, snapshot.link, snapshot.progress.join
    erased_at = snapshot.progress.erased_at
    return Instance(
        id=snapshot.id,
        process=snapshot.process,
        revision=snapshot.revision,
        status=status,
        reason=reason,
        state=snapshot.state,
        version=snapshot.version,
        input=snapshot.input,
        vars=snapshot.vars,
        steps=snapshot.steps,
        output=snapshot.output,
        error=ErrorInfo.model_validate(error.shown()) if error else None,
        undo_failed=error is not None and has_failed_undo(snapshot),
        labels=snapshot.labels,
        identifiers=snapshot.identifiers,
        tenant=snapshot.tenant,
        priority=snapshot.priority,
        parent_id=link.parent_id if link else None,
        parent_state=link.state if link else None,
        branch=link.name if link else None,
        index=link.index if link else None,
        item=snapshot.item,
        branches=_counted(join) if join else None,
        created_at=to_datetime(snapshot.created_at),
        updated_at=to_datetime(snapshot.updated_at),
        erased_at=None if erased_at is None else to_datetime(erased_at),
        wake_at=to_optional_datetime(snapshot.wake_at),
    )


def has_failed_undo(failed: Snapshot) -> bool:
    """Its own, or that of a branch which it is cancelling."""
    work, join = failed.progress.work, failed.progress.join
    return bool((work and work.kind == "undo") or (join and join.is_closing and join.count(STUCK)))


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
