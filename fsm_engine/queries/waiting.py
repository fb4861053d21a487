"""Why an instance is not moving. `narration/waits.py` has the words."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from fsm_engine.clock import Micros
from fsm_engine.errors import FsmError
from fsm_engine.machine.commands.cancel_stages import Pending
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import CHILDREN, WAITING
from fsm_engine.machine.steps.attempts import HeldBack, Work
from fsm_engine.machine.steps.lanes import named
from fsm_engine.models import Action, AuditRecord, ForcedRepeat, Trigger, Wait
from fsm_engine.narration import waits
from fsm_engine.narration.outlook import Facts
from fsm_engine.narration.pools import is_full, is_held
from fsm_engine.queries import narrowing
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.store.queues import pools, workers
from fsm_engine.store.reads import audit_queries, queues
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import audit


class Waiting:
    def __init__(self, reader: StoreReader, snapshot: Snapshot, facts: Facts, within: Within) -> None:
        self._within = within
        self._reader, self._transaction, self._snapshot, self._facts = reader, reader.transaction, snapshot, facts

    def all(self, refusal: FsmError | None, actions: Sequence[Action]) -> list[Wait]:
        """`refusal` is that of a plain resume."""
        found = [*self._first(refusal)]
        if not (self._facts.cause or self._facts.holders):
            found += self._while_active(actions)
        return found or [waits.for_any_worker(self._snapshot.due_at, len(self._workers))]

    @cached_property
    def _workers(self) -> list[workers.Declaration]:
        return [each.declares for each in workers.at_work(self._transaction)]

    def _first(self, refusal: FsmError | None) -> Iterator[Wait]:
        snapshot, facts, progress = self._snapshot, self._facts, self._snapshot.progress
        if facts.cause:
            wait = waits.for_person(facts, refusal)
            yield self._in_doubt(wait, progress.work) if refusal and progress.work else wait
        yield from (waits.for_hold(facts, holder, self._last_pause(holder)) for holder in facts.holders)
        if snapshot.lease:
            yield waits.for_attempt(facts)
        if progress.overdue_until is not None:
            work = progress.undo or progress.step
            is_waiting = progress.is_cancelling or (work is not None and isinstance(work.stage, HeldBack))
            for attempt in self._reader.overdue((snapshot.uid,)):
                yield waits.for_overdue(attempt.step, attempt.key, attempt.released_at, is_waiting=is_waiting)
        if isinstance(progress.cancel, Pending):
            yield waits.for_pending_cancel(snapshot.state, progress.cancel.actor, progress.cancel.since)

    def _in_doubt(self, wait: Wait, work: Work) -> Wait:
        uid, progress = self._snapshot.uid, self._snapshot.progress
        forced = list[ForcedRepeat]()
        for record in audit.between(self._transaction, uid, progress.entered.version, self._snapshot.version):
            if record.trigger is Trigger.RESUME and record.detail.get("forced"):
                forced.append(ForcedRepeat(actor=record.actor, at=record.at, note=record.note))
            elif record.detail.keys() & {"checkpoint", "new_visit"} or record.trigger is Trigger.CANCEL:
                # What came before was about another key.
                forced.clear()
        return waits.in_doubt(wait, work.began_at, self._reader.arguments(uid, work.visit), forced)

    def _last_pause(self, holder: str) -> AuditRecord | None:
        filter = {"instance": holder, "trigger": Trigger.PAUSE.value}
        pauses = audit_queries.page_after(self._transaction, filter, None, 10, newest_first=True).items
        return next((record for _, record in pauses if "held_through" not in record.detail), None)

    def _while_active(self, actions: Sequence[Action]) -> Iterator[Wait]:
        snapshot, branches = self._snapshot, self._facts.instance.branches
        if snapshot.ready_at is not None:
            yield from self._in_the_queue(snapshot.ready_at)
        elif branches and not snapshot.lease:
            yield waits.for_branches(branches)
        if snapshot.phase in (WAITING, CHILDREN):
            yield from (waits.for_event(each.event) for each in actions if each.command == "fire" and each.event)
        if snapshot.wake_at is not None and snapshot.wake_at != snapshot.ready_at:
            yield self._timer(snapshot.wake_at)

    def _in_the_queue(self, ready_at: Micros) -> Iterator[Wait]:
        queued, transaction, live = self._snapshot, self._transaction, self._workers
        step, needed = queued.step and queued.step.partition("/")[2], {queued.step, queued.lookup} - {None}
        able = [each for each in live if needed <= {*each.steps} and queued.signature not in each.misfits]
        use = next(iter(pools.uses(transaction, queued.pool)), None) if queued.pool else None
        use = use and narrowing.without_foreign_probe(transaction, use, self._within)
        if ready_at > transaction.now:
            yield waits.for_retry(step, ready_at)
            # Or the time of the retry would pass for a promise.
            if use and is_held(use):
                yield waits.for_held_pool(use, None)
            return
        turn = [waits.for_pool(queued.pool, use, queues.ahead_of(transaction, queued, []))] if queued.pool else []
        if queued.step and named(queued.lane or "").external_step:
            ahead = None if queued.pool else queues.ahead_of(transaction, queued, [queued.step])
            claim = waits.for_external_worker(step, ready_at, ahead)
            # The likelier cause comes first.
            yield from [*turn, claim] if use and (is_held(use) or is_full(use)) else [claim, *turn]
            return
        yield from turn
        if not able:
            has_step = any(queued.step in each.steps for each in live)
            yield waits.for_missing_worker(step, ready_at, live=len(live), misfits=has_step)
        elif not queued.pool:
            ahead = queues.ahead_of(transaction, queued, sorted({name for each in able for name in each.steps}))
            yield waits.for_slot(step, ready_at, workers=len(able), ahead=ahead)

    def _timer(self, at: Micros) -> Wait:
        snapshot, progress, row = self._snapshot, self._snapshot.progress, None
        if at != progress.deadline and progress.timers and at in progress.timers:
            definition = self._reader.catalog.table_of(self._transaction, snapshot).definition
            row = definition.states[snapshot.state].after[progress.timers.index(at)]
        is_busy, now = snapshot.lease is not None, self._transaction.now
        return waits.for_timer(at, now, waits.timer(row), awaits_attempt=is_busy, workers=len(self._workers))
