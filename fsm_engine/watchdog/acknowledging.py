"""Acknowledging an alert, and taking that back. The caller has the watchdog's turn."""

from collections.abc import Callable

from fsm_engine.errors import NotFound
from fsm_engine.models import ABOUT_THE_PAST
from fsm_engine.runtime.accounts import with_account
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables.alerts import StoredAlert

Change = Callable[[Transaction, int], str | None]
"""Given an alert's id, it returns why it has left the alert as it was, if it has."""


def acknowledge(transaction: Transaction, id: int, actor: str, note: str | None) -> str | None:
    """The first acknowledgement stands."""
    alert = _find(transaction, id)
    if alert.acknowledged_at is not None:
        return f"already acknowledged by {alert.acknowledged_by}"
    alert.acknowledged_by, alert.acknowledged_at, alert.note = actor, transaction.now, with_account(note)
    if alert.resolved_at is None:
        alert.notify_at = None
        alert.resolved_at = transaction.now if alert.kind in ABOUT_THE_PAST else None
    alerts.save(transaction, [alert])
    return None


def take_back(transaction: Transaction, id: int, of: str | None, actor: str) -> str | None:
    """With `of`, only an acknowledgement by that actor is taken back."""
    alert = _find(transaction, id)
    if alert.acknowledged_at is None:
        return "not acknowledged"
    if of not in (None, alert.acknowledged_by):
        return f"since acknowledged by {alert.acknowledged_by}"
    was_closed_by_it = alert.kind in ABOUT_THE_PAST and alert.resolved_at == alert.acknowledged_at
    if alert.resolved_at is not None and (not was_closed_by_it or alerts.has_successor(transaction, alert)):
        return "resolved meanwhile"
    alert.note = with_account(f"{actor} took back the acknowledgement by {alert.acknowledged_by}")
    alert.acknowledged_by = alert.acknowledged_at = alert.resolved_at = None
    # Whoever is on call may have been told that it was dealt with.
    alert.notify_at = transaction.now
    alerts.save(transaction, [alert])
    return None


def _find(transaction: Transaction, id: int) -> StoredAlert:
    if (alert := alerts.find(transaction, id)) is None:
        raise NotFound(f"there is no alert {id}")
    return alert
