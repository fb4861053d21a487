"""Durable processes from a declared state table. These names, and `fsm_engine.testing`, are public."""

from typing import TYPE_CHECKING

from fsm_engine.support.lazy import exports as _exports

if TYPE_CHECKING:
    from fsm_engine.aio import AsyncAuditQuery, AsyncEngine, AsyncSelection
    from fsm_engine.definition.schema import (
        Branch,
        Breaker,
        Definition,
        Lookup,
        Pool,
        Quota,
        Retry,
        Row,
        Schedule,
        State,
        Timer,
        Undo,
    )
    from fsm_engine.engine import Engine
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
        WorkerFailed,
    )
    from fsm_engine.limits import Limits
    from fsm_engine.models import (
        Action,
        Alert,
        AlertKind,
        AuditRecord,
        BranchCounts,
        BulkResult,
        Checkpoint,
        ErrorInfo,
        FinishedStep,
        ForcedRepeat,
        Group,
        Health,
        Instance,
        NextActions,
        NextTick,
        Notification,
        Page,
        PoolUse,
        Reason,
        SavedProgress,
        SendResult,
        StateTime,
        StateWait,
        Stats,
        Status,
        Trigger,
        Wait,
        WaitCause,
        WaitKind,
    )
    from fsm_engine.queries.audit_query import AuditQuery
    from fsm_engine.queries.selection import Selection
    from fsm_engine.steps import PermanentError, RetryAfter, StepContext, step
    from fsm_engine.web.callers import Caller
    from fsm_engine.worker.handle import Worker
else:
    __getattr__, __dir__ = _exports(
        globals(),
        {
            "aio": "AsyncAuditQuery AsyncEngine AsyncSelection",
            "definition.schema": "Branch Breaker Definition Lookup Pool Quota Retry Row Schedule State Timer Undo",
            "engine": "Engine",
            "errors": (
                "AlreadyExists Conflict DefinitionError FsmError InvalidInput InvalidTransition"
                " NotFound Problem StorageError VersionConflict WorkerFailed"
            ),
            "limits": "Limits",
            "models": (
                "Action Alert AlertKind AuditRecord BranchCounts BulkResult Checkpoint ErrorInfo FinishedStep"
                " Group Health Instance NextActions NextTick Notification Page PoolUse Reason SendResult"
                " ForcedRepeat SavedProgress StateTime StateWait Stats Status Trigger Wait WaitCause WaitKind"
            ),
            "queries.audit_query": "AuditQuery",
            "queries.selection": "Selection",
            "steps": "PermanentError RetryAfter StepContext step",
            "web.callers": "Caller",
            "worker.handle": "Worker",
        },
    )

__all__ = [
    "Action",
    "Alert",
    "AlertKind",
    "AlreadyExists",
    "AsyncAuditQuery",
    "AsyncEngine",
    "AsyncSelection",
    "AuditQuery",
    "AuditRecord",
    "Branch",
    "BranchCounts",
    "Breaker",
    "BulkResult",
    "Caller",
    "Checkpoint",
    "Conflict",
    "Definition",
    "DefinitionError",
    "Engine",
    "ErrorInfo",
    "FinishedStep",
    "ForcedRepeat",
    "FsmError",
    "Group",
    "Health",
    "Instance",
    "InvalidInput",
    "InvalidTransition",
    "Limits",
    "Lookup",
    "NextActions",
    "NextTick",
    "NotFound",
    "Notification",
    "Page",
    "PermanentError",
    "Pool",
    "PoolUse",
    "Problem",
    "Quota",
    "Reason",
    "Retry",
    "RetryAfter",
    "Row",
    "SavedProgress",
    "Schedule",
    "Selection",
    "SendResult",
    "State",
    "StateTime",
    "StateWait",
    "Stats",
    "Status",
    "StepContext",
    "StorageError",
    "Timer",
    "Trigger",
    "Undo",
    "VersionConflict",
    "Wait",
    "WaitCause",
    "WaitKind",
    "Worker",
    "WorkerFailed",
    "step",
]
