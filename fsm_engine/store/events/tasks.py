"""The inbox, as decisions write it."""

from collections.abc import Sequence

from fsm_engine.machine.decision import Decision, Listing
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import TASKS
from fsm_engine.values import encode

ANYONE = ""
NOT_DUE = 2**59
"""After any time, and short enough for a cursor."""

_WITHDRAW = TASKS.delete().where(among(TASKS.c.instance_uid, "uids"))


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    if changed := [each.after.uid for each in decisions if each.listing and each.before.version]:
        transaction.change(_WITHDRAW, uids=changed)
    rows = [
        {
            "instance_uid": decision.after.uid,
            "role": role,
            "due_at": NOT_DUE if listing.due is None else listing.due,
            "process": decision.after.process,
            "barred": "\n".join(["", *listing.barred, ""]),
            "shown": encode(listing.shown),
        }
        for decision in decisions
        if isinstance(listing := decision.listing, Listing)
        for role in listing.roles or [ANYONE]
    ]
    transaction.insert(TASKS, rows)
