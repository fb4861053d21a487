"""What the command line, the Monitor and the metrics need beyond the engine's public calls.

None of it is public. They use no private attribute of an engine or a worker, so what they lack is added here.
A narrowed engine is refused by every function that does not open it first (`narrowed.py`).
"""

from collections.abc import Callable, Collection, Container, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, TypeVar

from fsm_engine import narrowed
from fsm_engine.clock import Micros, to_datetime
from fsm_engine.definition.loading.loader import Findings
from fsm_engine.definition.schema import Definition
from fsm_engine.durations import Duration
from fsm_engine.engine import Engine
from fsm_engine.errors import Problem, VersionConflict
from fsm_engine.limits import Limits
from fsm_engine.machine.commands.cancel import is_in_doubt
from fsm_engine.machine.events.fire_and_send import NoSuchTask as NoSuchTask
from fsm_engine.machine.events.tasks import personal_key
from fsm_engine.machine.shown import shown
from fsm_engine.machine.steps.lanes import Lane, named
from fsm_engine.machine.triggers import Cancel, Start
from fsm_engine.models import ABOUT_FEEDS, AuditRecord, BulkResult, Feed, Instance, OpenTask, PoolUse
from fsm_engine.narrowed import Forbidden as Forbidden
from fsm_engine.narrowed import NarrowedEngine, opened, with_alerts, with_instance, with_process
from fsm_engine.queries import deploy_check, names, narrowing, views
from fsm_engine.queries import instance_detail as detail
from fsm_engine.queries import overview as figures
from fsm_engine.queries.alert_query import AlertQuery
from fsm_engine.queries.audit_query import AuditQuery
from fsm_engine.queries.paging import Query, Sheet
from fsm_engine.queries.process_detail import ProcessDetail
from fsm_engine.queries.scanning import FOR_A_REQUEST
from fsm_engine.queries.scanning import Stopped as Stopped
from fsm_engine.queries.selection import Selection, Shown
from fsm_engine.queries.task_query import TaskDetail, TaskQuery
from fsm_engine.runtime import arguments, pool_commands, starts
from fsm_engine.runtime.arguments import signature
from fsm_engine.runtime.bulk import Previewed
from fsm_engine.runtime.feeds import polling, registry
from fsm_engine.runtime.feeds.registry import Terms as Terms
from fsm_engine.runtime.sighting import Sighting as Sighting
from fsm_engine.store import erasure
from fsm_engine.store.alerts.alerts import Moment as Moment
from fsm_engine.store.alerts.alerts import this_moment
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.events import mailbox
from fsm_engine.store.feeds import backlog
from fsm_engine.store.reads import causes
from fsm_engine.store.reads.causes import Cause as Cause
from fsm_engine.store.reads.inbox import of_instance as task_of_instance
from fsm_engine.store.reads.narrowing import uids_of
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import audit, checkpoints, receipts
from fsm_engine.store.writes.instances import bare_by_id
from fsm_engine.support.text import listing
from fsm_engine.watchdog import acknowledging
from fsm_engine.worker import periodic
from fsm_engine.worker.external import permission, reports
from fsm_engine.worker.external.claims import WorkItem as WorkItem
from fsm_engine.worker.external.minder import Minder
from fsm_engine.worker.handle import run_until_idle
from fsm_engine.worker.meter import Durations

Item = TypeVar("Item")

ALERT_AFTER, LONGEST_LAG = registry.ALERT_AFTER, backlog.MOST_COUNTED

# Narrowing


def narrowed_to(engine: Engine, processes: Within) -> Engine:
    return engine if processes is None else NarrowedEngine(engine, processes)


def scope(engine: Engine) -> Within:
    return opened(engine)[1]


# Reads


def now(engine: Engine) -> datetime:
    """By the database's clock."""
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return to_datetime(transaction.now)


def limits(engine: Engine) -> Limits:
    engine, _ = opened(engine)
    return engine._catalog.limits


def overview(engine: Engine) -> figures.Overview:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return figures.Overview(engine._catalog, transaction, within)


def recent_endings(engine: Engine) -> figures.Recent:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return figures.Recent(transaction, within)


def alert_causes(engine: Engine) -> list[Cause]:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return causes.of_alerts(transaction, {"processes": within})


def troubles(engine: Engine) -> list[Cause]:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return causes.of_trouble(transaction, within)


def capacity(engine: Engine) -> figures.Capacity:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return figures.Capacity(engine._catalog, transaction, within)


def pools(engine: Engine) -> dict[str, PoolUse]:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return {each.name: each for each in narrowing.pool_uses(engine._catalog, transaction, within)}


def pause_pool(engine: Engine, name: str, *, actor: str | None, note: str | None) -> pool_commands.Outcome:
    return pool_commands.pause(engine._database, name, signature(actor, note))


def resume_pool(
    engine: Engine, name: str, *, actor: str | None, note: str | None, check: pool_commands.Check | None = None
) -> pool_commands.Outcome:
    return pool_commands.resume(engine._database, name, signature(actor, note), check)


def lane_of(engine: Engine, id: str) -> Lane | None:
    """Where its next attempt is queued, if one is."""
    with engine._database.read() as transaction:
        lane = views.find(transaction, id).lane
    return named(lane) if lane else None


def alerts(engine: Engine, **filters: Any) -> AlertQuery:
    """It takes more filters than `Engine.alerts`."""
    return narrowed.alerts(engine, **{"open": True, **filters})


def alerts_of_cause(
    engine: Engine, process: str, state: str, kind: str, error: str | None, **filters: Any
) -> AlertQuery:
    place = {} if kind in ABOUT_FEEDS else {"process": process, "state": state}
    return alerts(engine, kind=kind, error=error or "", **place, **filters)


def erased_among(engine: Engine, ids: Iterable[str | None]) -> set[str]:
    """For a page of what the caller has been shown of them."""
    with opened(engine)[0]._database.read() as transaction:
        found = (bare_by_id(transaction, id) for id in {*ids} if id)
        return {each.id for each in found if each and each.progress.erased_at is not None}


def moment_of_alerts(engine: Engine) -> Moment:
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return this_moment(transaction)


def unknown_names(engine: Engine, process: str | None, **states: str | None) -> dict[str, str]:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return names.unknown(engine._catalog, transaction, within, process, **states)


def near_miss(engine: Engine, process: str | None, **given: Collection[str]) -> str | None:
    with engine._database.read() as transaction:
        return names.near_miss(engine._catalog, transaction, process, given)


def erasures_due(engine: Engine, process: str | None) -> int:
    with engine._database.read() as transaction:
        return len(erasure.due(transaction, arguments.optional_name(process, "process")))


def sheet(
    query: Query[Item], size: int, cursor: str | None, *, newest_first: bool, turns_back: bool
) -> Sheet[Item]:
    return query._sheet(size, cursor, newest_first=newest_first, turns_back=turns_back)


def current_revision(engine: Engine, process: str) -> tuple[int, Definition]:
    """The one that `start` would use. The definition is shared, so do not change it."""
    engine = with_process(engine, process)
    with engine._database.read() as transaction:
        table = engine._catalog.current(transaction, arguments.name(process, "process"))
    return table.revision, table.definition


def stored_definition(engine: Engine, process: str, revision: int) -> Definition:
    """Of an instance's revision. It is shared too."""
    engine = with_process(engine, process)
    with engine._database.read() as transaction:
        return engine._catalog.table(transaction, process, revision).definition


def process_detail(engine: Engine, process: str, revision: int | None) -> ProcessDetail:
    engine = with_process(engine, process)
    with engine._database.read() as transaction:
        return ProcessDetail(engine._catalog, transaction, arguments.name(process, "process"), revision)


def instance_detail(
    engine: Engine, id: str, *, up_to_version: int | None, checkpoints_skipped: int, seen: Sighting | None
) -> detail.InstanceDetail:
    engine, within = with_instance(engine, id), scope(engine)
    with engine._database.read() as transaction:
        return detail.InstanceDetail(
            engine._catalog, transaction, id, up_to_version, checkpoints_skipped, seen, within
        )


def task_detail(engine: Engine, inbox: TaskQuery, id: str) -> TaskDetail:
    engine, within = opened(engine)
    return (inbox if within is None else inbox._narrowed(processes=within))._detail(engine._catalog, id)


def task_for_roles(engine: Engine, id: str, roles: Collection[str]) -> OpenTask | None:
    """The instance's open task, if one of these roles would do. It may still bar the person who has them."""
    (engine, within), held = opened(engine), arguments.roles(roles)
    with engine._database.read() as transaction:
        uid = narrowing.uid_of(transaction, id, within)
        task = task_of_instance(transaction, uid) if uid else None
    return task if task and (not task.roles or held & {*task.roles}) else None


def latest_history(
    engine: Engine, instance: Instance, most: int | None
) -> tuple[list[AuditRecord], dict[tuple[int, str], Any]]:
    """Its latest records or all of them, oldest first, and their checkpoints' results by visit and kind."""
    with engine._database.read() as transaction:
        uid, last = views.find(transaction, instance.id).uid, instance.version
        if most:
            records = detail.latest_records(transaction, uid, last, most)
            finished = checkpoints.latest(transaction, uid, 0, most)
        else:
            records = [*audit.between(transaction, uid, 1, last)]
            finished = checkpoints.of_instance(transaction, uid)
    return records, {(each.visit, each.kind): each.result for each in finished}


def step_durations(engine: Engine) -> dict[tuple[str, str, str], Durations]:
    """Of the attempts that this engine's workers made, by process, step and outcome."""
    engine, within = opened(engine)
    return {key: each for key, each in engine._meter.durations().items() if narrowing.covers(within, key[0])}


def step_retries(engine: Engine) -> dict[tuple[str, str], int]:
    """How many retries this engine's workers set, by process and step."""
    engine, within = opened(engine)
    return {key: each for key, each in engine._meter.retries().items() if narrowing.covers(within, key[0])}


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


def instances(engine: Engine, **filters: Any) -> Selection:
    """It takes more filters than `Engine.instances`."""
    engine, within = opened(engine)
    selection = Selection(engine._catalog, filters)
    return selection if within is None else selection._narrowed(processes=within)


def preview(selection: Selection, most: int | None = None) -> list[Shown]:
    """The oldest first. Show these, and then give the command `as_previewed`."""
    return selection._preview(most)


def as_previewed(
    selection: Selection, seen: Mapping[int, Sighting], revisions: Mapping[str, int], receipt: str | None = None
) -> Selection:
    if (within := selection._within) is not None:
        # Both come from a form. One that was skipped for not matching would be named in the outcome.
        with selection._database.read() as transaction:
            seen = {uid: seen[uid] for uid in uids_of(transaction, seen, within)}
            for process in revisions:
                narrowing.require_process(transaction, process, within)
    return selection._as_previewed(Previewed(seen, revisions, receipt))


def in_outline(selection: Selection, *values: Literal["labels", "item"]) -> Selection:
    """For a list that shows no context. Its instances come with these values alone, and the others are empty."""
    return selection._in_outline(values)


def for_a_request(selection: Selection) -> Selection:
    """Its `where` reads only so much. Then a sheet has `stopped_after`, and any other read raises Stopped."""
    return selection._bounded_by(FOR_A_REQUEST)


def target_revisions(selection: Selection, to: int | None, states: Mapping[str, str]) -> dict[str, int]:
    """By process, the revision that `change_revision` would move them to."""
    targets = selection._targets(to, states)
    return {process: table.revision for process, table in targets.items()}


def states_to_map(engine: Engine, process: str, to: int) -> names.Renaming:
    engine = with_process(engine, process)
    with engine._database.read() as transaction:
        return names.renaming(engine._catalog, transaction, process, to)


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


def fire(
    engine: Engine,
    id: str,
    event: str,
    data: Any,
    *,
    key: str | None = None,
    wait: Duration = 0,
    expected_version: int | None,
    actor: str | None,
    roles: Collection[str] = (),
    note: str | None,
    only_for_a_task: bool = False,
) -> tuple[Instance, Literal["applied", "duplicate", "lost"]]:
    """As `Engine.fire`, and it also tells what became of the event. One whose row fails is lost.

    With `only_for_a_task`, an event that no open task covers raises NoSuchTask.
    """
    trigger = arguments.fire(event, data, key, roles, actor, note)
    trigger.only_for_a_task = only_for_a_task
    decision = engine._fire(id, trigger, wait, expected_version)
    if decision.has_taken_event:
        return shown(decision.after), "applied"
    return shown(decision.after), "lost" if decision.records else "duplicate"


def has_decided(engine: Engine, id: str, event: str, actor: str, key: str | None) -> bool:
    """Whether this person's `fire` with that key has counted for a task."""
    (engine, within), key = opened(engine), arguments.event_key(key)
    if key is None:
        return False
    with engine._database.read() as transaction:
        uid = narrowing.uid_of(transaction, id, within)
        return bool(
            uid and mailbox.has_key(transaction, uid, arguments.name(event, "event"), personal_key(actor, key))
        )


def cancel(
    engine: Engine,
    id: str,
    *,
    undo: bool,
    force: bool,
    expected_version: int | None,
    actor: str | None,
    note: str | None,
) -> tuple[Instance, bool]:
    """As `Engine.cancel`, and it also tells whether that has met a step which may have happened."""
    decision = engine._decide(id, Cancel(undo, force, **signature(actor, note)), expected_version)
    return shown(decision.after), bool(decision.records) and is_in_doubt(decision.before)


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


def change_revision(engine: Engine, id: str, expected_version: int | None = None, **options: Any) -> BulkResult:
    """Of one instance, root or branch."""
    return _of_one(engine, id, expected_version, lambda one: one.change_revision(**options))


def try_cancel(engine: Engine, id: str, expected_version: int | None = None, **options: Any) -> BulkResult:
    """A dry run for one instance, root or branch."""
    return _of_one(engine, id, expected_version, lambda one: one.cancel(dry_run=True, **options))


def try_erase(engine: Engine, id: str, expected_version: int | None = None, **options: Any) -> BulkResult:
    """Likewise."""
    return _of_one(engine, id, expected_version, lambda one: one.erase(dry_run=True, **options))


def _of_one(
    engine: Engine, id: str, expected_version: int | None, command: Callable[[Selection], BulkResult]
) -> BulkResult:
    result = command(
        instances(engine, id=engine.get(id).id)._narrowed(version=arguments.version(expected_version))
    )
    if not result.matched:
        raise VersionConflict(f"{id!r} is at version {engine.get(id).version}, not {expected_version}")
    return result


def register(engine: Engine, findings: Findings) -> None:
    engine._catalog.register(findings)


def run_tree_until_idle(engine: Engine, id: str) -> None:
    """As `Engine.run_until_idle`, but for that instance and those under it, and not as a live worker."""
    with engine._database.read() as transaction:
        root = views.find(transaction, id)
    run_until_idle(engine._catalog, replace(engine._settings(), root=root))


def acknowledge_all(
    engine: Engine, alert_ids: Sequence[int], *, actor: str | None, note: str | None
) -> dict[int, str | None]:
    """By id: why it is as it was, or None."""
    engine = with_alerts(engine, alert_ids)
    return engine._watchdog.change_alerts(alert_ids, partial(acknowledging.acknowledge, **signature(actor, note)))


def unacknowledge_all(
    engine: Engine, alert_ids: Sequence[int], *, of: str | None, actor: str | None
) -> dict[int, str | None]:
    engine = with_alerts(engine, alert_ids)
    change = partial(acknowledging.take_back, of=of, actor=signature(actor, None)["actor"])
    return engine._watchdog.change_alerts(alert_ids, change)


def actor(name: str | None) -> str:
    """As it would be recorded."""
    return signature(name, None)["actor"]


def instance_id(id: str) -> str:
    """As it would be stored."""
    return arguments.instance_id(id)


def run_watchdog_until_signalled(engine: Engine) -> None:
    """Run the watchdog and retention, with no worker, until SIGTERM or Ctrl-C."""
    periodic.run_until_signalled(engine._watchdog)


def serve_until_signalled(engine: Engine) -> None:
    """The same, and the timers of the processes that external workers take part in."""
    with Minder(engine._catalog, engine._settings()) as minder:
        periodic.run_until_signalled(engine._watchdog, minder.look)


def deliveries(engine: Engine) -> tuple[int, int]:
    """How many messages the watchdog's last pass sent, and how many it still owes."""
    return engine._watchdog.tally()


def has_no_sink(engine: Engine) -> bool:
    return engine._watchdog.only_logs


# Feeds


def feed(engine: Engine, name: str) -> Feed:
    with narrowed.hiding_other_feeds(engine, name), narrowed.with_feed(engine, name)._database.read() as reading:
        return backlog.shown(reading, registry.find(reading, arguments.feed_name(name)))


def open_feed(query: AuditQuery, name: str, alert_after: Duration) -> Terms:
    """It is created if it is new."""
    return query._feed(query._terms(name, alert_after))


def open_own_feed(engine: Engine, name: str, alert_after: Duration, **filters: Any) -> Terms:
    """For a caller who may be narrowed. Unless it names a process, the caller's are one of its filters."""
    (whole, within), process = opened(engine), arguments.optional_name(filters.get("process"), "process")
    if within is not None and not (process in within if process else within):
        raise Forbidden(f"this feed would read none of your processes, which are: {listing(sorted(within))}")
    with narrowed.hiding_other_feeds(engine, name):
        return open_feed((whole if process else engine).audit(**filters), name, alert_after)


def poll_feed(engine: Engine, feed: Terms, most: int, lease: Micros, reader: str) -> polling.Delivery | None:
    with narrowed.hiding_other_feeds(engine, feed.name):
        return polling.poll(opened(engine)[0]._database, feed, most, lease, reader)


def acknowledge_feed(engine: Engine, name: str, token: str) -> None:
    """Only whoever polled has the token, so this need not narrow."""
    polling.acknowledge(opened(engine)[0]._database, arguments.feed_name(name), token)


# External workers


def claim_work(engine: Engine, steps: frozenset[str], limit: int, lease: Micros, actor: str) -> list[WorkItem]:
    """This and the reports do not narrow: `web/api/work.py` checks the steps, which an engine's scope lacks."""
    engine, _ = opened(engine)
    return engine._external_claims.claim(steps, limit, lease, actor)


def require_own_work(engine: Engine, token: str, actor: str, permits: permission.Permits) -> None:
    permission.require(opened(engine)[0]._catalog, token, actor, permits)


def heartbeat(engine: Engine, token: str, progress: object) -> bool:
    engine, _ = opened(engine)
    return reports.heartbeat(engine._catalog, token, progress)


def complete_work(engine: Engine, token: str, result: object) -> None:
    engine, _ = opened(engine)
    reports.complete(engine._catalog, token, result)


def fail_work(engine: Engine, token: str, type: str, message: str, permanent: bool, retry_after: object) -> None:
    engine, _ = opened(engine)
    delay = None if retry_after is None else arguments.duration(retry_after, "retry_after")
    reports.fail(engine._catalog, token, arguments.short_text(type, "type"), message, permanent, delay)


# Receipts


def add_receipt(engine: Engine, key: str, digest: str, body: str, instance_id: str | None) -> bool:
    engine, _ = opened(engine)
    return engine._database.retry_until_done(lambda each: receipts.add(each, key, digest, body, instance_id))


def receipt_is_for(engine: Engine, key: str, digest: str) -> bool:
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return receipts.is_for(transaction, key, digest)


def update_receipt(engine: Engine, key: str, change: Callable[[str], str]) -> None:
    """`change` is given the stored body, and returns the new one."""

    def work(transaction: Transaction) -> None:
        if stored := receipts.find(transaction, key, locks=True):
            receipts.update(transaction, key, change(stored.body))

    opened(engine)[0]._database.retry_until_done(work)


def receipt(engine: Engine, key: str) -> receipts.Stored | None:
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return receipts.find(transaction, key)


def refusals(engine: Engine, key: str, most: int) -> dict[str, str]:
    """Of a receipt that the caller may see."""
    engine, _ = opened(engine)
    with engine._database.read() as transaction:
        return receipts.refusals(transaction, key, most)
