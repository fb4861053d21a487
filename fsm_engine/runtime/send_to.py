"""Giving an event to whoever holds a value, or keeping it for whoever will.

The key comes first, so repeats take turns. A holder is then sent the event under its own lock alone, and so nobody
waits for an instance while they have a value's lock. With no holder, that lock is taken, and the value read again.
If either lock shows that the holder has changed, the transaction starts over.
"""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Literal, NamedTuple

from fsm_engine import tracing
from fsm_engine.clock import Micros, show_moment
from fsm_engine.durations import show_duration
from fsm_engine.errors import InvalidInput, InvalidTransition
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.events.fire_and_send import for_a_future_holder
from fsm_engine.machine.indexing import digest_of
from fsm_engine.machine.instance import Event, Snapshot
from fsm_engine.machine.lifecycle import FINAL
from fsm_engine.machine.shown import shown
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Send, Start
from fsm_engine.models import SendToResult
from fsm_engine.runtime import starts
from fsm_engine.runtime.accounts import with_account
from fsm_engine.runtime.apply import apply
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.follow_up import carry_on
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Collision, Transaction
from fsm_engine.store.events import early_events, identifiers, mailbox
from fsm_engine.store.writes import instances
from fsm_engine.support.text import did_you_mean, listing

Outcome = Literal["applied", "kept", "duplicate"]


class Identifier(NamedTuple):
    process: str
    name: str
    value: str

    @property
    def digest(self) -> str:
        return digest_of(*self)

    def require_declared(self, table: Table) -> None:
        """Asked only where there is no holder, which may be of an earlier revision."""
        if self.name not in (known := table.identifiers):
            hint = did_you_mean(self.name, known) or f"; its identifiers are: {listing(known)}"
            raise InvalidInput(f"{self.process!r} has no identifier {self.name!r}{hint}")


def find(catalog: Catalog, transaction: Transaction, identifier: Identifier) -> Snapshot | None:
    if holder_uid := identifiers.read(transaction, identifier.digest).holder_uid:
        return instances.by_uids(transaction, [holder_uid])[0]
    identifier.require_declared(catalog.current(transaction, identifier.process))
    return None


def send_to(catalog: Catalog, identifier: Identifier, trigger: Send, or_start: object) -> SendToResult:
    assert trigger.key is not None and trigger.ttl is not None
    sending = _Sending(catalog, identifier, trigger, trigger.key, trigger.ttl, or_start)
    with tracing.span("fsm send_to", None, process=identifier.process, event=trigger.event):
        outcome, decision = catalog.database.retry_until_done(sending.carry_out)
        if decision is None:
            return SendToResult(outcome=outcome, instance=None)
        moved_on = carry_on(catalog, [decision], trigger.actor) if decision.records else {}
    return SendToResult(outcome=outcome, instance=shown(moved_on.get(decision.after.uid, decision.after)))


@dataclass
class _Sending:
    catalog: Catalog
    identifier: Identifier
    trigger: Send
    key: str
    ttl: Micros
    or_start: object

    def carry_out(self, transaction: Transaction) -> tuple[Outcome, Decision | None]:
        digest = self.identifier.digest
        holder_uid = identifiers.read(transaction, digest).holder_uid
        key = early_events.digest_of_key(digest, self.trigger.event, self.key)
        is_new, taker_uid = early_events.use_key(transaction, key, transaction.now + self.ttl, holder_uid or None)
        if not is_new:
            takers = instances.by_uids(transaction, [taker_uid] if taker_uid else [])
            return "duplicate", next((Decision(each, each) for each in takers), None)
        unit = UnitOfWork(self.catalog, transaction)
        return self._give(unit, holder_uid) if holder_uid else self._keep(unit)

    def _give(self, unit: UnitOfWork, holder_uid: int) -> tuple[Outcome, Decision]:
        _, name, value = self.identifier
        holder = next(iter(instances.lock(unit.transaction, [holder_uid])), None)
        if holder is None or holder.phase in FINAL or not (holder.identifiers.get(name) == value or holder.damage):
            raise Collision("the holder has given the value up")
        if mailbox.has_key(unit.transaction, holder.uid, self.trigger.event, self.key):
            return "duplicate", Decision(holder, holder)
        decision = unit.decide(holder, self.trigger)
        apply(unit.transaction, [decision])
        return "applied" if decision.has_taken_event else "kept", decision

    def _keep(self, unit: UnitOfWork) -> tuple[Outcome, Decision | None]:
        transaction, now, (process, name, value) = unit.transaction, unit.transaction.now, self.identifier
        table, digest = self.catalog.current(transaction, process), self.identifier.digest
        self.identifier.require_declared(table)
        locked = identifiers.read(transaction, digest, "wait")
        if locked.holder_uid:
            raise Collision("an instance has taken the value")
        event = for_a_future_holder(table, self.trigger, now, unit)
        if self.or_start is None:
            self._require_room(transaction, table, locked.ended_at)
        about = {"digest": digest, "process": process, "identifier": name, "value": value, "key": self.key}
        # One that is taken at once gets the account on its records. Any other is recorded by someone else.
        event = replace(event, note=with_account(event.note)) if self.or_start is None else event
        early_events.add(transaction, event, **about)
        identifiers.await_holder(transaction, digest, locked, now + self.ttl)
        return ("kept", None) if self.or_start is None else self._start(unit)

    def _require_room(self, transaction: Transaction, table: Table, ended_at: Micros | None) -> None:
        process, name, value = self.identifier
        if ended_at is not None and transaction.now < ended_at + self.ttl:
            raise InvalidTransition(
                f"cannot send {self.trigger.event!r} to {process!r}: the instance that held {name} {value!r} "
                f"ended or gave it up at {show_moment(ended_at)}, which is within the "
                f"`ttl` of {show_duration(timedelta(microseconds=self.ttl))}, so it is not kept for the next"
            )
        if early_events.count_waiting(transaction, process) >= (limit := table.limits.kept_events):
            raise InvalidInput(f"{limit:,} events already wait for an instance of {process!r}, which is the limit")

    def _start(self, unit: UnitOfWork) -> tuple[Outcome, Decision]:
        """It finds the event waiting, as any new holder would."""
        process, name, value = self.identifier
        start = Start(actor=self.trigger.actor, note=self.trigger.note)
        decision = starts.start_one(unit, process, starts.Request(self.or_start, None, "or_start"), start)
        if self.identifier.digest not in decision.holdings:
            given = decision.after.identifiers.get(name)
            raise InvalidInput(
                f"or_start: the instance would not hold {name} {value!r} from its start, but {given!r}"
            )
        return _fate(decision, decision.events_kept[-1]), decision


def _fate(start: Decision, kept: Event) -> Outcome:
    """The caller is still there to be told if the new instance has dropped it."""
    for detail in (record.detail for record in start.records):
        dropped = {each["version"] for key in ("lapsed", "unread") for each in detail.get(key, ())}
        if kept.version in dropped:
            raise InvalidTransition(
                detail.get("refused", f"the new instance would end without taking {kept.name!r}")
            )
    return "applied" if kept.version in {each.version for each in start.events_gone} else "kept"
