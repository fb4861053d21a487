"""For what may only be done to a database while nothing works on it."""

from fsm_engine.errors import InvalidTransition
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import workers
from fsm_engine.support.text import listing


def require_no_work(transaction: Transaction, action: str) -> None:
    names, attempts = workers.signs_of_work(transaction)
    lapses = "One that was killed counts until its lease has lapsed"
    if names:
        raise InvalidTransition(f"cannot {action} while workers are live: {listing(names)}. Stop them. {lapses}")
    if attempts:
        raise InvalidTransition(f"cannot {action} while steps are running ({attempts:,}). Let them end. {lapses}")
