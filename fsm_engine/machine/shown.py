"""An instance as users see it."""

from fsm_engine.clock import to_datetime
from fsm_engine.machine.branches.tree import CANCELLED, COUNTED, IN_ERROR, SURPLUS, Join
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import BranchCounts, ErrorInfo, Instance
from fsm_engine.values import Value


def shown(snapshot: Snapshot) -> Instance:
    status, reason = SHOWN_AS[snapshot.phase]
    error, kin, fan = snapshot.progress.error, snapshot.kin, snapshot.progress.fan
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
        labels=snapshot.labels,
        parent_id=kin.parent_id if kin else None,
        parent_state=kin.state if kin else None,
        branch=kin.name if kin else None,
        index=kin.index if kin else None,
        item=snapshot.item,
        branches=_counted(fan) if fan else None,
        created_at=to_datetime(snapshot.created_at),
        updated_at=to_datetime(snapshot.updated_at),
        wake_at=None if snapshot.wake_at is None else to_datetime(snapshot.wake_at),
    )


def _counted(fan: Join) -> BranchCounts:
    return BranchCounts(
        state=fan.state,
        total=fan.size,
        needed=fan.needed,
        started=fan.started,
        completed=fan.count(COUNTED, SURPLUS),
        failed=fan.count(*IN_ERROR),
        cancelled=fan.count(CANCELLED),
        closing=fan.is_closing,
    )


def original_input(snapshot: Snapshot) -> dict[str, Value]:
    return snapshot.input if snapshot.first_input is None else snapshot.first_input
