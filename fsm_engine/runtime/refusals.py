"""Storing the refusals of tasks and rows, after the transaction that met them has been rolled back."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from fsm_engine.errors import InvalidTransition, NotAllowed
from fsm_engine.machine.events.refusals import Refused, RefusedByTask
from fsm_engine.machine.triggers import Fire, Send
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.callers_transaction import Host
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.events import refusals
from fsm_engine.store.writes import instances


@contextmanager
def giving(catalog: Catalog, connection: Host | None, trigger: Fire | Send) -> Iterator[Catalog]:
    """As `Catalog.through`, around the giving of an event."""
    try:
        with catalog.through(connection) as guest:
            yield guest
    except Refused as refusal:
        with catalog.through(connection) as guest:
            guest.database.retry_until_done(partial(_store, refusal, trigger))
        if not isinstance(refusal, RefusedByTask):
            raise InvalidTransition(str(refusal), refusal.allowed, refusal.reason) from None
        not_allowed = NotAllowed(str(refusal), refusal.allowed, refusal.reason)
        not_allowed.roles = refusal.roles
        raise not_allowed from None


def _store(refusal: Refused, trigger: Fire | Send, transaction: Transaction) -> None:
    """With the instance that refused it, and with the one that it was given to."""
    for instance in instances.lock_bare(transaction, {refusal.places[0], refusal.places[-1]}):
        refusals.add(transaction, instance, trigger.event, trigger.actor, refusal.reason)
