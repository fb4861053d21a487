"""The tasks that a person may decide, soonest due first. Each of their roles is one walk along an index."""

from typing import Any

import sqlalchemy as sa

from fsm_engine.models import OpenTask, model_of
from fsm_engine.store.budget import Slice
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.events.tasks import ANYONE, NOT_DUE
from fsm_engine.store.reads import search
from fsm_engine.store.reads.search import Conditions, Filter, Place
from fsm_engine.store.tables import INSTANCES, TASKS
from fsm_engine.support.people import key_of

# SQLite takes at most 500 queries in one union.
_ROLES_AT_ONCE = 200
_c = TASKS.c
_KEY = _c.due_at, _c.instance_uid
_its_id = sa.select(INSTANCES.c.id).where(INSTANCES.c.uid == _c.instance_uid).scalar_subquery()
_SHOWN = sa.select(*_KEY, _c.process, _c.shown, _its_id.label("instance_id"))
_CONDITIONS: Conditions = {
    "actor": lambda key: ~_c.barred.contains(f"\n{key}\n", autoescape=True),
    "processes": _c.process.in_,
}


def _not_barred(transaction: Transaction, filter: Filter, query: sa.Select[Any]) -> sa.Select[Any]:
    transaction.vault.before_searching(transaction)
    stored = {**filter, "actor": transaction.vault.digest(key_of(filter["actor"])), "roles": None}
    return query.where(*search.conditions(stored, TASKS, _CONDITIONS))


def _roles(transaction: Transaction, filter: Filter) -> list[str]:
    return [ANYONE, *map(transaction.vault.digest, filter["roles"])]


def page_after(
    transaction: Transaction, filter: Filter, after: Place | None, size: int, newest_first: bool
) -> Slice[tuple[Place, OpenTask]]:
    """`newest_first` is the latest due first."""
    query, roles = _not_barred(transaction, filter, _SHOWN), _roles(transaction, filter)
    found = dict[Place, sa.Row[Any]]()
    for first in range(0, len(roles), _ROLES_AT_ONCE):
        walks = (query.where(_c.role == role) for role in roles[first : first + _ROLES_AT_ONCE])
        pages = (sa.select(search.page(each, _KEY, after, size + 1, newest_first).subquery()) for each in walks)
        found |= {(row.due_at, row.instance_uid): row for row in transaction.run(sa.union_all(*pages))}
    places = sorted(found, reverse=newest_first)
    return Slice([(place, _shown(transaction, found[place])) for place in places[:size]], len(places) > size)


def count(transaction: Transaction, filter: Filter, limit: int | None) -> int:
    uids = _not_barred(
        transaction, filter, sa.select(_c.instance_uid).where(_c.role.in_(_roles(transaction, filter)))
    )
    return transaction.count(uids.distinct().limit(limit))


def of_instance(transaction: Transaction, uid: int) -> OpenTask | None:
    """Whoever may decide it."""
    row = transaction.run(_SHOWN.where(_c.instance_uid == uid).limit(1)).first()
    return _shown(transaction, row) if row else None


def _shown(transaction: Transaction, row: sa.Row[Any]) -> OpenTask:
    shown = transaction.value(row.shown, row.instance_uid)
    due = None if row.due_at == NOT_DUE else row.due_at
    return model_of(OpenTask, row._asdict() | shown | {"due": due, "events": list(shown["needed"])})
