"""The engine's public face: signatures, their meaning, and delegation."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from enum import Enum
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Self

from fsm_engine.clock import Clock
from fsm_engine.definition.loading.loader import examine, examine_path
from fsm_engine.definition.schema import Definition
from fsm_engine.definition.signatures import Steps, step_functions
from fsm_engine.durations import Duration
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import DEFAULT_LIMITS, Limits
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.shown import shown
from fsm_engine.machine.triggers import (
    BaseTrigger,
    Cancel,
    Ending,
    Fire,
    Outcome,
    Pause,
    Repair,
    Resume,
    RetryNow,
    Send,
    Start,
)
from fsm_engine.models import (
    Alert,
    AlertKind,
    AuditRecord,
    Checkpoint,
    Feed,
    Health,
    Instance,
    NextActions,
    PoolUse,
    Reason,
    Refusal,
    SendResult,
    SendToResult,
    Stats,
    Status,
    Trigger,
)
from fsm_engine.queries import views
from fsm_engine.queries.alert_query import AlertQuery
from fsm_engine.queries.audit_query import AuditQuery
from fsm_engine.queries.early_event_query import EarlyEventQuery
from fsm_engine.queries.next_actions import next_actions
from fsm_engine.queries.selection import Selection
from fsm_engine.queries.task_query import TaskQuery
from fsm_engine.queries.verify import verify
from fsm_engine.runtime import arguments, commands, pool_commands, starts
from fsm_engine.runtime.arguments import signature
from fsm_engine.runtime.catalog import Catalog, is_rehearsal
from fsm_engine.runtime.feeds import registry
from fsm_engine.runtime.feeds.registry import ALERT_AFTER
from fsm_engine.runtime.maintenance import erasing
from fsm_engine.runtime.maintenance.pruning import prune
from fsm_engine.runtime.refusals import giving
from fsm_engine.runtime.send_to import Identifier, find, send_to
from fsm_engine.store import opening
from fsm_engine.store.db.callers_transaction import Host
from fsm_engine.store.db.connect import Address, connect
from fsm_engine.store.encryption.cipher import read_keys
from fsm_engine.store.events import refusals
from fsm_engine.store.writes import audit, checkpoints, revisions
from fsm_engine.values import admit
from fsm_engine.watchdog import acknowledging
from fsm_engine.watchdog.passes import Watchdog
from fsm_engine.watchdog.sinks import Destination, sinks_for
from fsm_engine.worker.attempts.stragglers import Stragglers
from fsm_engine.worker.external.claims import Claims
from fsm_engine.worker.feeds.subscriber import Handler, Subscription, require_fit
from fsm_engine.worker.feeds.subscriptions import Subscriptions
from fsm_engine.worker.handle import Worker, run_until_idle
from fsm_engine.worker.meter import Meter
from fsm_engine.worker.presence import Presence
from fsm_engine.worker.settings import Settings

if TYPE_CHECKING:
    from fsm_engine.aio import AsyncEngine

Moment = date | Duration
"""A date, a time, or how long ago."""

_CONCURRENCY, _LEASE, _POLL = 50, 30.0, 1.0


class _Unset(Enum):
    """None is a result that a step may well have."""

    NO_RESULT = "no result"


class Engine:
    """Starts, commands and reads instances. Thread-safe, and a context manager.

    Every command takes `actor` (default: $FSM_ACTOR, else user@host) and `note` for the audit log.
    Those on one instance take `expected_version`, and raise VersionConflict if it is stale.
    Those that take `connection`, a SQLAlchemy connection or a session, take effect when its owner commits.
    """

    def __init__(
        self,
        url: Address | None = None,
        *,
        resources: Any = None,
        notify: Destination | Iterable[Destination] | None = None,
        clock: Clock | None = None,
        auto_upgrade: bool = True,
        limits: Limits = DEFAULT_LIMITS,
        keys: Sequence[str] | None = None,
    ) -> None:
        """`url` may also be a SQLAlchemy engine; the default is $FSM_DATABASE_URL, else ./fsm.db.

        `notify` lists apprise URLs and callables for the watchdog's messages; the default is $FSM_NOTIFY.
        `keys` encrypt users' values. The first writes, and all read; the default is $FSM_ENCRYPTION_KEYS.
        """
        sinks, own_keys = sinks_for(notify), read_keys(keys)
        self.resources = resources
        """What steps get as `ctx.resources`. It may be set later, for the workers that are made after that."""
        self._database = connect(
            url, clock, may_create=auto_upgrade, may_upgrade=auto_upgrade and not is_rehearsal.get()
        )
        with self._database.closed_on_error():
            opening.admit(self._database, own_keys, only_looks=is_rehearsal.get())
        self._catalog = Catalog(self._database, limits)
        self._watchdog = Watchdog(self._catalog, sinks)
        self._meter = Meter()
        self._stragglers = Stragglers(self._catalog)
        self._presence = Presence(self._catalog)
        self._subscriptions = Subscriptions(self._database)
        self._external_claims = Claims(self._catalog)

    def close(self) -> None:
        """Close the connections, unless they belong to a SQLAlchemy engine that was passed in."""
        self._database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def aio(self) -> "AsyncEngine":
        """The same calls, to await."""
        from fsm_engine.aio import AsyncEngine

        return AsyncEngine(self)

    # Definitions

    def load(self, path: str | os.PathLike[str], steps: Steps | None = None) -> dict[str, int]:
        """Register a file, or every definition in a folder, and return each process's revision.

        `x.yaml` takes its steps from `x.py` beside it, and from `steps`.
        """
        return self._catalog.register(examine_path(Path(path), steps, self._catalog.limits, stored=self))

    def register(self, definition: Definition | Mapping[str, Any], steps: Steps | None = None) -> int:
        """Register one definition and return its revision. The same table again changes nothing."""
        name = definition.get("name") if isinstance(definition, Mapping) else getattr(definition, "name", None)
        functions = self._catalog.functions_of(str(name)) | step_functions(steps)
        findings = examine(definition, functions, self._catalog.limits, stored=self)
        [revision] = self._catalog.register(findings).values()
        return revision

    def definition(self, process: str) -> Definition:
        """The definition that `start` would use."""
        with self._database.read() as transaction:
            table = self._catalog.current(transaction, arguments.name(process, "process"))
        return table.definition.model_copy(deep=True)

    def processes(self) -> list[str]:
        """The names of those that are stored."""
        with self._database.read() as transaction:
            return sorted({*revisions.processes(transaction), *self._catalog.registered})

    # Commands

    def start(
        self,
        process: str,
        input: Any = None,
        *,
        id: str | None = None,
        labels: Mapping[str, str] | None = None,
        state: str | None = None,
        vars: Mapping[str, Any] | None = None,
        force: bool = False,
        connection: Host | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> Instance:
        """Start an instance. The same `id`, process and input again return the one that exists.

        `state` and `vars` adopt a record that is already under way, with `force` even if that could break an
        invariant.
        """
        return self._start(process, input, id, labels, state, vars, force, actor, note, connection).instances[0]

    def _start(
        self,
        process: str,
        input: Any,
        id: str | None,
        labels: Mapping[str, str] | None,
        state: str | None,
        vars: Mapping[str, Any] | None,
        force: bool,
        actor: str | None,
        note: str | None,
        connection: Host | None = None,
    ) -> starts.Started:
        """Also tells whether the instance is new, as the HTTP API must."""
        id = None if id is None else arguments.instance_id(id)
        request = starts.Request(input, id, labels=arguments.labels(labels))
        trigger = Start(arguments.optional_name(state, "state"), vars, bool(force), **signature(actor, note))
        with self._catalog.through(connection) as catalog:
            return starts.start_all(catalog, process, [request], trigger)

    def start_many(
        self,
        process: str,
        inputs: Iterable[Any],
        *,
        ids: Iterable[str] | None = None,
        labels: Mapping[str, str] | Sequence[Mapping[str, str]] | None = None,
        progress: Callable[[int], object] | None = None,
        connection: Host | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> list[Instance]:
        """Start an instance for each input: all of them, or none. `progress` is told how many are written.

        `labels` are those of all of them, or a list with those of each.
        """
        requests, trigger = starts.requests(inputs, ids, labels), Start(**signature(actor, note))
        with self._catalog.through(connection) as catalog:
            return starts.start_all(catalog, process, requests, trigger, progress).instances

    def fire(
        self,
        id: str,
        event: str,
        data: Any = None,
        *,
        key: str | None = None,
        wait: Duration = 0,
        connection: Host | None = None,
        expected_version: int | None = None,
        actor: str | None = None,
        roles: Iterable[str] | None = None,
        note: str | None = None,
    ) -> Instance:
        """Apply an event now, or raise InvalidTransition. If a step is in the way, wait up to `wait` for it.

        You vouch that `actor` has `roles` at this moment. If that does not satisfy a task, it raises NotAllowed.
        """
        trigger = arguments.fire(event, data, key, roles, actor, note)
        return shown(self._fire(id, trigger, wait, expected_version, connection).after)

    def _fire(
        self, id: str, trigger: Fire, wait: Duration, expected_version: int | None, connection: Host | None = None
    ) -> Decision:
        """Also tells whether the event was applied, as the front ends must."""
        id, expected_version = arguments.instance_id(id), arguments.version(expected_version)
        longest = arguments.duration(wait, "wait")
        if longest and connection is not None:
            raise InvalidInput(
                "`wait` cannot go with `connection`, whose locks would hold up the step; use `send`"
            )
        with giving(self._catalog, connection, trigger) as catalog:
            return commands.command(catalog, id, trigger, expected_version, longest)

    def send(
        self,
        id: str,
        event: str,
        data: Any = None,
        *,
        key: str | None = None,
        ttl: Duration | None = None,
        connection: Host | None = None,
        expected_version: int | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> SendResult:
        """Apply an event now if a row takes it; else keep it until one does, or until `ttl` has passed."""
        trigger = Send(
            arguments.name(event, "event"),
            data,
            arguments.event_key(key),
            None if ttl is None else arguments.duration(ttl, "ttl"),
            **signature(actor, note),
        )
        id, expected_version = arguments.instance_id(id), arguments.version(expected_version)
        with giving(self._catalog, connection, trigger) as catalog:
            decision = commands.command(catalog, id, trigger, expected_version)
        outcome: Literal["applied", "kept", "duplicate"] = (
            "applied" if decision.has_taken_event else "kept" if decision.records else "duplicate"
        )
        return SendResult(outcome=outcome, instance=shown(decision.after))

    def send_to(
        self,
        process: str,
        identifier: Mapping[str, Any],
        event: str,
        data: Any = None,
        *,
        key: str,
        ttl: Duration = "7d",
        or_start: Any = None,
        connection: Host | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> SendToResult:
        """`send` to the instance that holds a value, such as {"kyc": ref}. With none, keep it until one does.

        If the last holder ended within `ttl`, it is refused instead. `or_start` is the input to start one with.
        """
        to = Identifier(arguments.name(process, "process"), *arguments.identifier(identifier))
        event, key = arguments.name(event, "event"), arguments.short_text(key, "key")
        trigger = Send(event, data, key, arguments.ttl_of_send_to(ttl), to.name, **signature(actor, note))
        with giving(self._catalog, connection, trigger) as catalog:
            return send_to(catalog, to, trigger, or_start)

    def pause(
        self, id: str, *, expected_version: int | None = None, actor: str | None = None, note: str | None = None
    ) -> Instance:
        """Hold an instance until `resume`. An attempt in flight ends first, and is checkpointed."""
        return self._command(id, Pause(**signature(actor, note)), expected_version)

    def resume(
        self,
        id: str,
        *,
        result: Any = _Unset.NO_RESULT,
        force: bool = False,
        expected_version: int | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> Instance:
        """Continue a held instance, or run the failed part of one in error again.

        `result` stands in for the failed step. `force` runs a step again although it may have happened.
        """
        stand_in = None
        if result is not _Unset.NO_RESULT:
            if force:
                raise InvalidInput("give `result` if the step happened, or `force` to run it again, not both")
            stand_in = Outcome(Ending.RETURNED, admit(result, "result", self._catalog.limits))
        return self._command(id, Resume(stand_in, bool(force), **signature(actor, note)), expected_version)

    def retry_now(
        self, id: str, *, expected_version: int | None = None, actor: str | None = None, note: str | None = None
    ) -> Instance:
        """End the backoff of an instance that is retrying. The attempt still waits for its pool."""
        return self._command(id, RetryNow(**signature(actor, note)), expected_version)

    def repair(
        self,
        id: str,
        *,
        vars: Mapping[str, Any] | None = None,
        input: Mapping[str, Any] | None = None,
        item: Any = ...,
        results: Mapping[str, Any] | None = None,
        goto: str | None = None,
        force: bool = False,
        expected_version: int | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> Instance:
        """Patch the named variables or input fields of a held or failed instance, or move it. `resume` it after.

        A move, or a change to the step's `args`, gives a new key: if the old one is in doubt, pass `force`.
        `item` replaces that of a `for_each` branch. `results` corrects, by state, results that were given by hand.
        """
        goto, new_item = arguments.optional_name(goto, "goto"), None if item is ... else (item,)
        trigger = Repair(vars, input, goto, bool(force), new_item, results, **signature(actor, note))
        return self._command(id, trigger, expected_version)

    def cancel(
        self,
        id: str,
        *,
        undo: bool = True,
        force: bool = False,
        expected_version: int | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> Instance:
        """Cancel for good. The instance is `cancelled` once a worker has run its undos, newest first.

        In a state that is not `cancellable`, it is refused without `force`.
        """
        return self._command(id, Cancel(bool(undo), bool(force), **signature(actor, note)), expected_version)

    def erase(
        self,
        id: str,
        *,
        keep: Iterable[str] | None = None,
        expected_version: int | None = None,
        actor: str | None = None,
        note: str | None = None,
    ) -> Instance:
        """Remove every value from a finished instance and its branches, for good. Who did what and when stays.

        `keep` names the input fields and labels that stay too. The default is its definition's `erase.keep`.
        """
        id, expected_version = arguments.instance_id(id), arguments.version(expected_version)
        trigger = Selection(self._catalog, {"id": id})._erasure(keep, actor, note)
        return shown(erasing.erase_one(self._catalog, id, trigger, expected_version))

    def _command(self, id: str, trigger: BaseTrigger, expected_version: int | None) -> Instance:
        return shown(self._decide(id, trigger, expected_version).after)

    def _decide(self, id: str, trigger: BaseTrigger, expected_version: int | None) -> Decision:
        id, expected_version = arguments.instance_id(id), arguments.version(expected_version)
        return commands.command(self._catalog, id, trigger, expected_version)

    # Pools

    def pause_pool(self, name: str, *, actor: str | None = None, note: str | None = None) -> PoolUse:
        """Begin no attempt in the pool until `resume_pool`. Those in flight still end."""
        return pool_commands.pause(self._database, name, signature(actor, note)).pool

    def resume_pool(self, name: str, *, actor: str | None = None, note: str | None = None) -> PoolUse:
        """End a pause. An open breaker probes at once, with an `at_most_once` step if it must."""
        return pool_commands.resume(self._database, name, signature(actor, note)).pool

    # Reads

    def get(self, id: str) -> Instance:
        with self._database.read() as transaction:
            return shown(views.find(transaction, id))

    def find(self, process: str, identifier: Mapping[str, Any]) -> Instance | None:
        """The unfinished instance that holds a value, such as {"customer": 7}."""
        wanted = Identifier(arguments.name(process, "process"), *arguments.identifier(identifier))
        with self._database.read() as transaction:
            holder = find(self._catalog, transaction, wanted)
        return shown(holder) if holder else None

    def wait(self, id: str, timeout: Duration | None = None) -> Instance:
        """Return the instance once it is completed, cancelled or in error, or raise TimeoutError."""
        longest = None if timeout is None else arguments.duration(timeout, "timeout")
        return views.wait_until_at_rest(self._database, arguments.instance_id(id), longest)

    def allowed_events(self, id: str) -> list[str]:
        """The events that the instance's current state has rows for, and those of its unfinished branches."""
        with self._database.read() as transaction:
            return views.allowed_events(self._catalog, transaction, views.find(transaction, id))

    def next_actions(self, id: str) -> NextActions:
        """What the instance waits for, and each command and event that would be accepted now, with its effect."""
        with self._database.read() as transaction:
            return next_actions(self._catalog, transaction, views.find(transaction, id))

    def history(self, id: str) -> list[AuditRecord]:
        """One record for each version, oldest first."""
        with self._database.read() as transaction:
            return audit.history(transaction, views.find(transaction, id).uid)

    def refusals(self, id: str) -> list[Refusal]:
        """The last 100 events that its tasks and its `refuse` rows turned down, oldest first."""
        with self._database.read() as transaction:
            return refusals.of_instance(transaction, views.find(transaction, id))

    def context_at(self, id: str, version: int) -> dict[str, dict[str, Any]]:
        """The instance's `input`, `vars` and `steps` as they were at that version."""
        with self._database.read() as transaction:
            return views.context_at(transaction, id, version)

    def checkpoints(self, id: str) -> list[Checkpoint]:
        """The finished steps and undos, oldest first."""
        with self._database.read() as transaction:
            return checkpoints.of_instance(transaction, views.find(transaction, id).uid)

    def instances(
        self,
        *,
        process: str | None = None,
        status: Status | str | None = None,
        reason: Reason | str | None = None,
        state: str | None = None,
        error: str | None = None,
        alert: AlertKind | str | None = None,
        labels: Mapping[str, str] | None = None,
        tenant: str | int | None = None,
        where: str | None = None,
        parent: str | None = None,
        branches: bool = False,
        finished: bool | None = None,
        revision: int | None = None,
        older_than: Duration | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int | None = None,
    ) -> Selection:
        """The instances that match every filter given, to read or to command.

        `older_than` is time in the present status. `since` and `until` bound the time of the start.
        `finished` is whether they are completed or cancelled. With `alert="retrying"`, `error` is what is retried.
        `where` is an expression such as "input.amount > 5000", which is tried on each that the others select.
        Branches and called children are left out, unless `branches`, `parent` or `alert` is given.
        """
        return Selection(self._catalog, locals())

    def tasks(
        self,
        *,
        actor: str | None = None,
        roles: Iterable[str] | None = None,
        process: str | None = None,
        limit: int | None = None,
    ) -> TaskQuery:
        """The tasks that this person may decide now, soonest due first: iterate, `count()` or `page()`."""
        person = {"actor": signature(actor, None)["actor"], "roles": () if roles is None else roles}
        return TaskQuery(self._database, {**person, "process": process, "limit": limit})

    def early_events(
        self, *, process: str | None = None, lapsed: bool | None = None, limit: int | None = None
    ) -> EarlyEventQuery:
        """What `send_to` has kept and no instance has been given: iterate, `count()` or `page()`."""
        return EarlyEventQuery(self._database, locals())

    def audit(
        self,
        *,
        process: str | None = None,
        instance: str | None = None,
        actor: str | None = None,
        trigger: Trigger | str | None = None,
        event: str | None = None,
        step: str | None = None,
        labels: Mapping[str, str] | None = None,
        from_state: str | None = None,
        to_state: str | None = None,
        to_status: Status | str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        limit: int | None = None,
    ) -> AuditQuery:
        """The audit records that match every filter given: iterate, `count()`, `page()` or `follow()`."""
        return AuditQuery(self._database, locals())

    def stats(self, process: str | None = None, *, whole_history: bool = False) -> Stats:
        """Counts by status and reason, the time spent in each state, and each schedule's next tick.

        Of the finished instances it covers the latest 10,000 to start, unless `whole_history` is given.
        """
        process = arguments.optional_name(process, "process")
        with self._database.read() as transaction:
            return views.stats(self._catalog, transaction, process, whole_history=bool(whole_history))

    def verify(self) -> list[str]:
        """The inconsistencies between instances, logs, checkpoints and definitions. Empty when sound."""
        return verify(self._catalog)

    # Feeds

    def subscribe(
        self,
        /,
        name: str,
        handler: Handler,
        *,
        transactional: bool = False,
        alert_after: Duration = ALERT_AFTER,
        **filters: Any,
    ) -> None:
        """Have this engine's workers call `handler(record)` for each record of a feed. Filters are as in `audit`.

        With `transactional`, it is `handler(record, connection)`, and its writes commit with the feed's place.
        """
        if ends := sorted(name for name in ("until", "limit") if filters.get(name) is not None):
            raise InvalidInput(f"a subscription has no end, so it takes no `{ends[0]}`")
        require_fit(handler, bool(transactional))
        query = AuditQuery(self._database, filters)
        terms = query._terms(name, alert_after)._replace(is_subscribed=True)
        if is_rehearsal.get():
            registry.check(self._database, terms)
        else:
            query._feed(terms)
        self._subscriptions.add(Subscription(terms, handler, bool(transactional)))

    def feeds(self) -> list[Feed]:
        """Each with its lag, by name."""
        return registry.all_shown(self._database)

    def skip_record(
        self, feed: str, *, expected: tuple[str, int] | None = None, actor: str | None = None
    ) -> tuple[str, int]:
        """Move a feed past its next record, unhandled, and return that record's instance id and version.

        With `expected`, it raises VersionConflict if the next record is another.
        """
        name, record = arguments.feed_name(feed), arguments.record(expected)
        return registry.skip(self._database, name, record, signature(actor, None)["actor"])

    def drop_feed(self, name: str, *, actor: str | None = None) -> None:
        """Forget its place. Its readers stop, and the next `follow` or `subscribe` with the name begins anew."""
        registry.drop(self._database, arguments.feed_name(name), signature(actor, None)["actor"])

    # The watchdog and retention

    def run_watchdog(self) -> list[Alert]:
        """One pass, with its notifications sent. Returns the alerts that it opened.

        It then erases what is past its `erase.after`.
        """
        opened = self._watchdog.run()
        self._erase_due(None)
        return opened

    def _erase_due(self, process: str | None) -> None:
        erasing.erase_due(self._catalog, process)
        erasing.scrub_file(self._database)

    def alerts(
        self,
        *,
        process: str | None = None,
        instance: str | None = None,
        kind: AlertKind | str | None = None,
        open: bool | None = True,
    ) -> list[Alert]:
        """Oldest first. `open=False` gives those that are resolved, and None gives both."""
        return AlertQuery(self._database, locals()).all()

    def acknowledge(self, alert_id: int, *, actor: str | None = None, note: str | None = None) -> Alert:
        """Stop an alert's reminders. It stays open until its cause ends; one about an effect closes now."""
        change = partial(acknowledging.acknowledge, **signature(actor, note))
        return self._watchdog.change_alert(arguments.whole_number(alert_id, "alert_id"), change)

    def unacknowledge(self, alert_id: int, *, actor: str | None = None) -> Alert:
        """Take an acknowledgement back. The alert is notified again, and reopened if that had closed it."""
        change = partial(acknowledging.take_back, of=None, actor=signature(actor, None)["actor"])
        return self._watchdog.change_alert(arguments.whole_number(alert_id, "alert_id"), change)

    def health(self) -> Health:
        return self._watchdog.health()

    def prune(
        self, older_than: Duration | None = None, *, process: str | None = None, dry_run: bool = False
    ) -> int:
        """Delete the instances that finished that long ago, or else those past their `keep_for`, and count them.

        One with an open alert is kept. Without `older_than`, it also erases what is past its `erase.after`.
        """
        age = None if older_than is None else arguments.duration(older_than, "older_than")
        count = prune(self._database, age, process := arguments.optional_name(process, "process"), dry_run=dry_run)
        if age is None and not dry_run:
            self._erase_due(process)
        return count

    # Work

    def run_until_idle(self) -> None:
        """Run steps, timers and schedules in this process until none is due, and none of its own is in flight."""
        run_until_idle(self._catalog, self._settings())

    def worker(
        self, *, concurrency: int = _CONCURRENCY, lease: Duration = _LEASE, poll: Duration = _POLL
    ) -> Worker:
        """`concurrency` bounds the attempts in flight; a worker silent for `lease` loses them to another."""
        return Worker(self._catalog, self._settings(concurrency, lease, poll), self._watchdog)

    def _settings(
        self, concurrency: int = _CONCURRENCY, lease: Duration = _LEASE, poll: Duration = _POLL
    ) -> Settings:
        return Settings(
            concurrency=arguments.whole_number(concurrency, "concurrency"),
            lease=arguments.positive_duration(lease, "lease"),
            poll=arguments.positive_duration(poll, "poll"),
            resources=self.resources,
            meter=self._meter,
            stragglers=self._stragglers,
            presence=self._presence,
            subscriptions=self._subscriptions,
        )
