"""The indexes that only finished instances are in: one by their state, and one by the time of their start."""

from collections.abc import Iterator
from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads.search import Condition, Filter
from fsm_engine.store.tables import INSTANCES
from fsm_engine.store.tables.instances import IS_FINISHED

_c = INSTANCES.c
_is_finished = sa.text(IS_FINISHED)
_NEXT_PROCESS = (
    sa.select(_c.process)
    .where(_is_finished, _c.final_state == sa.bindparam("state"), _c.process > sa.bindparam("after"))
    .order_by(_c.process)
    .limit(1)
)


def in_state(state: str, process: str | None) -> Condition:
    """With a process, the index gives them in the order of their uids."""
    return sa.and_(_is_finished, _c.final_state == state, *([_c.process == process] if process else []))


def processes_in(transaction: Transaction, state: str) -> Iterator[str]:
    """Those that have a finished instance in that state."""
    process = ""
    while process := transaction.run(_NEXT_PROCESS, state=state, after=process).scalar() or "":
        yield process


def started_in_time(filter: Filter) -> Condition | None:
    """What the filter's times say of the start, if it has any."""
    since, until, before = map(filter.get, ("since", "until", "status_before"))
    bounds = [
        *([] if since is None else [_c.created_at >= since]),
        *([] if until is None else [_c.created_at < until]),
        # No status is older than its instance.
        *([] if before is None else [_c.created_at <= before]),
    ]
    return sa.and_(_is_finished, *bounds) if bounds else None


class Span(NamedTuple):
    """How many there are, and the lowest and the highest of their uids."""

    size: int
    first_uid: int
    last_uid: int


def span(transaction: Transaction, started: Condition, most: int) -> Span | None:
    """None if there are more than `most`. A clock can be set back, so any of them may have the lowest uid."""
    [uid] = sa.select(_c.uid).where(started).order_by(_c.created_at).limit(most + 1).subquery().c
    found = Span(*transaction.run(sa.select(sa.func.count(), sa.func.min(uid), sa.func.max(uid))).one())
    return found if found.size <= most else None
