"""What the command line, the Monitor, the metrics and the test kit need beyond the engine's public calls.

None of it is public. They use no private attribute of an engine or a worker, so what they lack is added here.
"""

from collections.abc import Callable, Collection, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from fsm_engine.clock import Clock, to_datetime
from fsm_engine.definition.loading.loader import Findings
from fsm_engine.definition.schema import Definition
from fsm_engine.definition.signatures import StepFunction
from fsm_engine.engine import Engine
from fsm_engine.errors import Problem
from fsm_engine.limits import Limits
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Start
from fsm_engine.models import AuditRecord
from fsm_engine.queries import deploy_check, views
from fsm_engine.queries import instance_detail as detail
from fsm_engine.queries import overview as figures
from fsm_engine.queries.alert_query import AlertQuery
from fsm_engine.queries.selection import Selection
from fsm_engine.runtime import arguments, starts
from fsm_engine.runtime.arguments import signature
from fsm_engine.runtime.revising import with_tables
from fsm_engine.store.reads import instance_pages
from fsm_engine.store.reads.figures import Cause, causes
from fsm_engine.store.writes import audit, claims
from fsm_engine.worker import periodic
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.handle import run_until_idle
from fsm_engine.worker.hooks import Hooks
from fsm_engine.worker.loop import Loop
from fsm_engine.worker.meter import Durations

# Reads


def now(engine: Engine) -> datetime:
    """By the database's clock."""
    with engine._database.read() as transaction:
        return to_datetime(transaction.now)


def limits(engine: Engine) -> Limits:
    return engine._catalog.limits


def overview(engine: Engine) -> figures.Overview:
    with engine._database.read() as transaction:
        return figures.Overview(transaction)


def recent_endings(engine: Engine) -> figures.Recent:
    with engine._database.read() as transaction:
        return figures.Recent(transaction)


def alert_causes(engine: Engine) -> list[Cause]:
    with engine._database.read() as transaction:
        return causes(transaction)


def alerts(engine: Engine, **filters: Any) -> AlertQuery:
    """The filters are those of `Engine.alerts`, and `state` and `error`."""
    return AlertQuery(engine._database, {"open": True, **filters})


def current_revision(engine: Engine, process: str) -> tuple[int, Definition]:
    """The one that `start` would use. The definition is shared, so do not change it."""
    with engine._database.read() as transaction:
        table = engine._catalog.current(transaction, arguments.name(process, "process"))
    return table.revision, table.definition


def process_facts(engine: Engine, process: str, revision: int | None) -> figures.ProcessFacts:
    with engine._database.read() as transaction:
        return figures.ProcessFacts(engine._catalog, transaction, arguments.name(process, "process"), revision)


def instance_detail(
    engine: Engine, id: str, *, up_to_version: int | None, checkpoints_skipped: int
) -> detail.InstanceDetail:
    with engine._database.read() as transaction:
        return detail.InstanceDetail(engine._catalog, transaction, id, up_to_version, checkpoints_skipped)


def step_durations(engine: Engine) -> dict[tuple[str, str, str], Durations]:
    """Of the attempts that this engine's workers made, by process, step and outcome."""
    return engine._meter.durations()


def step_retries(engine: Engine) -> dict[tuple[str, str], int]:
    """How many retries this engine's workers set, by process and step."""
    return engine._meter.retries()


# Step code


def steps_with_code(engine: Engine, process: str) -> Collection[str]:
    return engine._catalog.functions_of(process).keys()


def stranded_by(engine: Engine, code: deploy_check.Code, only: Container[str] | None = None) -> list[Problem]:
    """The live instances that workers with just `code` could not finish. `only` names the processes it covers."""
    return deploy_check.stranded(engine._catalog, code, only)


def stranded_by_own_code(engine: Engine) -> list[Problem]:
    catalog = engine._catalog
    return stranded_by(engine, {process: catalog.functions_of(process) for process in catalog.registered})


# Selections


def oldest_ids(selection: Selection, most: int) -> dict[int, str]:
    """By uid. A preview shows these, and the command then runs `among` them."""
    return selection._oldest_ids(most)


def among(selection: Selection, uids: Iterable[int]) -> Selection:
    return selection._narrowed(uids=sorted(set(uids)))


def in_outline(selection: Selection, *values: Literal["labels", "item"]) -> Selection:
    """For a list that shows no context. Its instances come with these values alone, and the others are empty."""
    return selection._in_outline(values)


def only(engine: Engine, id: str, version: int | None) -> Selection:
    """One instance, root or branch. It is empty if `version` is given and stale."""
    return engine.instances(branches=True)._narrowed(id=engine.get(id).id, version=version)


def target_revisions(selection: Selection, to: int | None, states: Mapping[str, str]) -> dict[str, int]:
    """By process, the revision that `change_revision` would move them to."""
    targets = selection._targets(to, states)
    return {process: table.revision for process, table in targets.items()}


# Writes


def start(
    engine: Engine,
    process: str,
    *,
    input: Any = None,
    id: str | None = None,
    labels: Mapping[str, str] | None = None,
    state: str | None = None,
    vars: Mapping[str, Any] | None = None,
    actor: str | None = None,
    note: str | None = None,
) -> starts.Started:
    """As `Engine.start`, and it also tells whether the instance is new."""
    return engine._start(process, input, id, labels, state, vars, actor, note)


def start_all(
    engine: Engine,
    process: str,
    requests: Sequence[starts.Request],
    progress: Callable[[int], object],
    *,
    actor: str | None,
    note: str | None,
) -> starts.Started:
    """As `Engine.start_many`, and it also tells how many are new."""
    return starts.start_all(engine._catalog, process, requests, Start(**signature(actor, note)), progress)


def register(engine: Engine, findings: Findings) -> None:
    engine._catalog.register(findings)


def run_tree_until_idle(engine: Engine, id: str) -> None:
    """As `Engine.run_until_idle`, but for that instance and those under it, and not as a live worker."""
    with engine._database.read() as transaction:
        root = views.find(transaction, id)
    run_until_idle(engine._catalog, replace(engine._settings(), root=root))


def acknowledge_all(engine: Engine, alert_ids: Sequence[int], *, actor: str | None, note: str | None) -> None:
    engine._watchdog.acknowledge_all(alert_ids, **signature(actor, note))


def run_watchdog_until_signalled(engine: Engine) -> None:
    """Run the watchdog and retention, with no worker, until SIGTERM or Ctrl-C."""
    periodic.run_until_signalled(engine._watchdog)


def deliveries(engine: Engine) -> tuple[int, int]:
    """How many messages the watchdog's last pass sent, and how many it still owes."""
    return engine._watchdog.tally()


def has_no_sink(engine: Engine) -> bool:
    return engine._watchdog.only_logs


# The test kit


def clock(engine: Engine) -> Clock | None:
    return engine._database.clock


def next_due(engine: Engine) -> float:
    """In microseconds, when there is next something for this engine's workers to do. Infinite if never."""
    with engine._database.read() as transaction:
        soonest = claims.next_times(transaction, engine._catalog.abilities()).soonest
    return min(soonest, engine._presence.others_leave_at)


def step_functions(engine: Engine) -> Mapping[str, StepFunction]:
    """By "<process>/<step>"."""
    return engine._catalog.repertoire.functions


def replace_step_functions(engine: Engine, functions: Mapping[str, StepFunction]) -> None:
    engine._catalog.repertoire = engine._catalog.repertoire.with_more(functions)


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
