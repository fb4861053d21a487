"""Durable processes from a declared state table. These names, and `fsm_engine.testing`, are public."""

from typing import TYPE_CHECKING

from fsm_engine.support.lazy import exports as _exports

if TYPE_CHECKING:
    from fsm_engine.aio import AsyncAuditQuery, AsyncEngine, AsyncSelection
    from fsm_engine.definition.schema import (
        Branch,
        Breaker,
        Calendar,
        Definition,
        Erase,
        Lookup,
        Pool,
        Quota,
        Retry,
        Row,
        Schedule,
        State,
        Task,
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
        NotAllowed,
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
        EarlyEvent,
        ErrorInfo,
        Feed,
        FinishedStep,
        ForcedRepeat,
        Group,
        Health,
        Instance,
        NextActions,
        NextTick,
        Notification,
        OpenTask,
        Page,
        PoolUse,
        Reason,
        Refusal,
        SavedProgress,
        SendResult,
        SendToResult,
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
    from fsm_engine.queries.early_event_query import EarlyEventQuery
    from fsm_engine.queries.selection import Selection
    from fsm_engine.queries.task_query import TaskQuery
    from fsm_engine.steps import PermanentError, RetryAfter, StepContext, step
    from fsm_engine.web.callers import Caller
    from fsm_engine.worker.handle import Worker
else:
    __getattr__, __dir__ = _exports(
        globals(),
        {
            "aio": "AsyncAuditQuery AsyncEngine AsyncSelection",
            "definition.schema": (
                "Branch Breaker Calendar Definition Erase Lookup Pool Quota Retry Row Schedule State Task Timer"
                " Undo"
            ),
            "engine": "Engine",
            "errors": (
                "AlreadyExists Conflict DefinitionError FsmError InvalidInput InvalidTransition"
                " NotAllowed NotFound Problem StorageError VersionConflict WorkerFailed"
            ),
            "limits": "Limits",
            "models": (
                "Action Alert AlertKind AuditRecord BranchCounts BulkResult Checkpoint ErrorInfo FinishedStep"
                " Group Health Instance NextActions NextTick Notification Page PoolUse Reason SendResult"
                " ForcedRepeat SavedProgress StateTime StateWait Stats Status Trigger Wait WaitCause WaitKind"
                " EarlyEvent Feed OpenTask Refusal SendToResult"
            ),
            "queries.audit_query": "AuditQuery",
            "queries.selection": "Selection",
            "queries.early_event_query": "EarlyEventQuery",
            "queries.task_query": "TaskQuery",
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
    "Calendar",
    "Caller",
    "Checkpoint",
    "Conflict",
    "Definition",
    "DefinitionError",
    "EarlyEvent",
    "EarlyEventQuery",
    "Engine",
    "Erase",
    "ErrorInfo",
    "Feed",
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
    "NotAllowed",
    "NotFound",
    "Notification",
    "OpenTask",
    "Page",
    "PermanentError",
    "Pool",
    "PoolUse",
    "Problem",
    "Quota",
    "Reason",
    "Refusal",
    "Retry",
    "RetryAfter",
    "Row",
    "SavedProgress",
    "Schedule",
    "Selection",
    "SendResult",
    "SendToResult",
    "State",
    "StateTime",
    "StateWait",
    "Stats",
    "Status",
    "StepContext",
    "StorageError",
    "Task",
    "TaskQuery",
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
