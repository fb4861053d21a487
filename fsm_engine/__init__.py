"""Durable processes from a declared state table. These names, and `fsm_engine.testing`, are public."""

import importlib
from typing import TYPE_CHECKING, Any

from fsm_engine.errors import (
    AlreadyExists,
    Conflict,
    DefinitionError,
    FsmError,
    InvalidInput,
    InvalidTransition,
    NotFound,
    Problem,
    StorageError,
    VersionConflict,
)
from fsm_engine.limits import Limits
from fsm_engine.models import (
    Alert,
    AlertKind,
    AuditRecord,
    BranchCounts,
    BulkResult,
    Checkpoint,
    ErrorInfo,
    Group,
    Health,
    Instance,
    Notification,
    Page,
    Reason,
    SendResult,
    StateTime,
    Stats,
    Status,
    Trigger,
)
from fsm_engine.steps import PermanentError, RetryAfter, StepContext, step

if TYPE_CHECKING:
    from fsm_engine.definition.schema import Branch, Definition, Retry, Row, State, Timer, Undo
    from fsm_engine.engine import Engine
    from fsm_engine.runtime.audit_query import AuditQuery
    from fsm_engine.runtime.selection import Selection
    from fsm_engine.worker.handle import Worker

__all__ = [
    "Alert",
    "AlertKind",
    "AlreadyExists",
    "AuditQuery",
    "AuditRecord",
    "Branch",
    "BranchCounts",
    "BulkResult",
    "Checkpoint",
    "Conflict",
    "Definition",
    "DefinitionError",
    "Engine",
    "ErrorInfo",
    "FsmError",
    "Group",
    "Health",
    "Instance",
    "InvalidInput",
    "InvalidTransition",
    "Limits",
    "NotFound",
    "Notification",
    "Page",
    "PermanentError",
    "Problem",
    "Reason",
    "Retry",
    "RetryAfter",
    "Row",
    "Selection",
    "SendResult",
    "State",
    "StateTime",
    "Stats",
    "Status",
    "StepContext",
    "StorageError",
    "Timer",
    "Trigger",
    "Undo",
    "VersionConflict",
    "Worker",
    "step",
]

# Imported on first use, so that a module of steps, and `fsm --help`, load no database library.
_HEAVY = {
    **dict.fromkeys(("Branch", "Definition", "Retry", "Row", "State", "Timer", "Undo"), "definition.schema"),
    "Engine": "engine",
    "AuditQuery": "runtime.audit_query",
    "Selection": "runtime.selection",
    "Worker": "worker.handle",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HEAVY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_HEAVY[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
