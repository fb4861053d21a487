"""What is stored, as users see it."""

from datetime import datetime
from functools import cache
from typing import Any, TypeVar

from fsm_engine.clock import to_optional_datetime
from fsm_engine.machine.branches.join import Join
from fsm_engine.machine.branches.tree import CANCELLED, COUNTED, IN_ERROR, SURPLUS
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import BranchCounts, Instance, Result

Model = TypeVar("Model", bound=Result)


def model_of(model: type[Model], fields: dict[str, Any]) -> Model:
    """It takes the fields that it has, with its times in microseconds."""
    return model.model_validate(fields | {name: to_optional_datetime(fields[name]) for name in _times(model)})


@cache
def _times(model: type[Result]) -> list[str]:
    return [name for name, field in model.model_fields.items() if field.annotation in (datetime, datetime | None)]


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
