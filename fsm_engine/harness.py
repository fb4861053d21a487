"""What the test kit needs beyond the engine's public calls. None of it is public."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fsm_engine.clock import Clock
from fsm_engine.definition.branches import steps_of
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.engine import Engine
from fsm_engine.machine.steps.lanes import named
from fsm_engine.machine.table import Table, qualified
from fsm_engine.models import AuditRecord
from fsm_engine.runtime.revising import with_tables
from fsm_engine.store.queues import claims
from fsm_engine.store.reads import instance_pages
from fsm_engine.store.writes import audit
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.hooks import Hooks
from fsm_engine.worker.loop import Loop
from fsm_engine.worker.rounds.survey import soonest, survey


def clock(engine: Engine) -> Clock | None:
    return engine._database.clock


def next_due(engine: Engine) -> float:
    """In microseconds, when there is next something for this engine's workers to do. Infinite if never."""
    with engine._database.read() as transaction:
        found = survey(transaction, engine._catalog.abilities(), {})
        retry_at = engine._subscriptions.next_retry_at(transaction)
    return min(soonest(found), engine._presence.others_leave_at, retry_at)


def step_functions(engine: Engine) -> Mapping[str, StepFunction]:
    """By "<process>/<step>"."""
    return engine._catalog.repertoire.functions


def named_steps(engine: Engine, *, external: bool) -> set[str]:
    """Of the processes that are loaded, each as "<process>/<step>"."""
    tables = engine._catalog.registered.items()
    return {
        qualified(name, step) for name, each in tables for step in steps_of(each.definition, external=external)
    }


def steps_without_stand_ins(engine: Engine) -> set[str]:
    """The external steps that instances wait for, and that this engine's workers will not take."""
    with engine._database.read() as transaction:
        lanes = map(named, survey(transaction, engine._catalog.abilities(), {}).marked)
    awaited = {qualified(lane.process, lane.external_step) for lane in lanes if lane.external_step}
    return awaited - engine._catalog.repertoire.stand_ins


def replace_step_functions(engine: Engine, functions: Mapping[str, StepFunction]) -> None:
    """They also stand in for the external workers of steps with those names."""
    stand_ins = functions.keys() & named_steps(engine, external=True)
    engine._catalog.repertoire = engine._catalog.repertoire.with_more(functions, stand_ins)


def registered_tables(engine: Engine) -> Mapping[str, Table]:
    return engine._catalog.registered


def records_with_tables(engine: Engine) -> Iterator[tuple[AuditRecord, Table]]:
    """The whole audit log, each record with the revision and branch that its instance was then running."""
    last_uid = 0
    with engine._database.read() as transaction:
        while page := instance_pages.page_after(transaction, {}, (last_uid,), 100, only=()).items:
            last_uid = page[-1].uid
            for snapshot in page:
                history = audit.history(transaction, snapshot.uid)
                yield from with_tables(engine._catalog, transaction, snapshot, history)


def run_one_at_a_time(engine: Engine, hooks: Hooks) -> None:
    """Until idle. With one slot, attempts come in the same order in every run."""
    settings = replace(engine._settings(concurrency=1, poll="20ms"), hooks=hooks)
    Loop(engine._catalog, settings, until_idle=True).run()


def lapse_lease(engine: Engine, job: Job) -> bool:
    """False if the job has no lease any more."""
    with engine._database.write() as transaction:
        [status] = claims.lock_statuses(transaction, [job.uid]).values()
        is_held = status.lease == job.token
        claims.renew_locked(transaction, [job.uid] if is_held else [], transaction.now)
    return is_held


def await_late_outcome(engine: Engine, job: Job) -> None:
    engine._stragglers.wait_for(job)
