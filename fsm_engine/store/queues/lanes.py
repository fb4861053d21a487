"""A worker's queries on the lanes: which of them have attempts waiting, and claiming those.

None of them reads more as more attempts fall due. Each goes by an index to the front of a lane, or from one
lane or tenant to the next. Only on the way to the next tenant does it pass over those that must still wait.
"""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.fairness import Head
from fsm_engine.machine.steps.lanes import MARK, PAST_THE_MARK, named, of_tenant
from fsm_engine.store.budget import Slice
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among, entries, found_by
from fsm_engine.store.queues import claims, schedules
from fsm_engine.store.queues.claims import IS_OURS, Abilities
from fsm_engine.store.tables import GIVEN_UP, INSTANCES, POOL_TENANTS
from fsm_engine.store.tables.instances import IS_SUSPECT
from fsm_engine.store.writes import given_up, instances

_c = INSTANCES.c
_now, _most = sa.bindparam("now", type_=sa.BigInteger), sa.bindparam("most", type_=sa.Integer)
_lane, _since = sa.bindparam("lane", type_=sa.Text), sa.bindparam("ready_from", type_=sa.BigInteger)
_fits = sa.and_(
    among(_c.step, "steps"),
    sa.or_(_c.lookup.is_(None), among(_c.lookup, "steps")),
    sa.or_(_c.signature.is_(None), sa.not_(among(_c.signature, "misfits"))),
    IS_OURS,
)
_runnable = sa.and_(_fits, sa.or_(_c.company.is_(None), sa.not_(among(_c.company, "barred"))))
_is_due = _c.ready_at.between(_since, _now)


def _first(column: sa.ColumnElement[Any], *conditions: sa.ColumnElement[bool]) -> sa.Select[Any]:
    return sa.select(column).where(*conditions).order_by(column).limit(sa.literal_column("1"))


def _text(constant: str) -> sa.ColumnElement[str]:
    return sa.literal_column(f"'{constant}'", sa.Text)


def _distinct(
    name: str, column: sa.Column[Any], after: Any, before: Any, *conditions: sa.ColumnElement[bool]
) -> sa.ColumnElement[Any]:
    """The values of an index in their order, one step for each, and last a null. Only those asked for are read."""

    def next_after(value: Any) -> sa.Label[Any]:
        following = _first(column, column > value, column < before, *conditions)
        return following.correlate_except(INSTANCES).scalar_subquery().label("name")

    walk = sa.select(next_after(after)).cte(name, recursive=True)
    return walk.union_all(sa.select(next_after(walk.c.name)).where(walk.c.name.is_not(None))).c.name


_known = entries("bookmarks")
_bookmark = sa.cast(_known.c.value, sa.BigInteger)
_tenants = sa.select(_c.tenant_lane).where(
    _c.tenant_lane > _known.c.key + _text(MARK),
    _c.tenant_lane < _known.c.key + _text(PAST_THE_MARK),
    _c.ready_at.between(_bookmark, _now),
)
HEADS = sa.select(
    _known.c.key,
    *(
        each.limit(sa.literal_column("1")).correlate(_known).scalar_subquery()
        for each in (
            _first(_c.ready_at, _c.lane == _known.c.key, _c.ready_at >= _bookmark, _runnable),
            _tenants.order_by(_c.tenant_lane),
            _tenants.order_by(_c.tenant_lane.desc()),
        )
    ),
)
"""Of each lane that is named: its oldest attempt, and the first and the last of the tenants that are due."""

_marked = _distinct("marked", _c.lane, _text(MARK), _text(PAST_THE_MARK))
_TIMES = {
    "message": claims.DELIVERABLE.with_only_columns(_now).select_from(claims.DELIVERABLE.get_final_froms()[0]),
    "due": claims.FIRST_DUE,
    "tick": schedules.SOONEST,
    "suspect": _first(_c.ready_at, _c.ready_at.is_not(None), _fits, sa.literal_column(IS_SUSPECT)),
    "freed": _first(GIVEN_UP.c.running_until, given_up.IS_RUNNING, GIVEN_UP.c.pool.is_not(None)),
}
SURVEY: sa.CompoundSelect[Any] = sa.union_all(
    HEADS.add_columns(_text("head")),
    sa.select(_marked, *[sa.null()] * 3, _text("lane")).where(_marked.is_not(None)),
    *(
        sa.select(
            sa.null(), each.limit(sa.literal_column("1")).scalar_subquery(), sa.null(), sa.null(), _text(what)
        )
        for what, each in _TIMES.items()
    ),
)
"""Those heads, the name of every lane that is not just a process's own, and when all else is due."""

_oldest_first = sa.select(INSTANCES).where(_is_due, _runnable).order_by(_c.ready_at, _c.uid).limit(_most)
CLAIM = _oldest_first.where(_c.lane == _lane).with_for_update(skip_locked=True)

_turn = _distinct(
    "turns",
    _c.tenant_lane,
    sa.bindparam("after", type_=sa.Text),
    _lane + _text(PAST_THE_MARK),
    _is_due,
    _runnable,
)
_paced_until = sa.select(POOL_TENANTS.c.next_at).where(
    POOL_TENANTS.c.pool == sa.bindparam("pool", "", sa.Text),
    POOL_TENANTS.c.tenant == sa.func.substr(_turn, sa.func.length(_lane + _text(MARK)) + sa.literal_column("1")),
)
_is_let_in = sa.func.coalesce(_paced_until.scalar_subquery(), sa.literal_column("0")) <= sa.bindparam(
    "at", 0, sa.BigInteger
)
NEXT_TENANTS = sa.select(_turn).where(_turn.is_not(None), sa.not_(among(_turn, "full")), _is_let_in).limit(_most)
_hands, _dealt = entries("hands"), INSTANCES.alias("dealt")
_hand = _oldest_first.with_only_columns(_c.uid).where(_c.tenant_lane == _hands.c.key).correlate(_hands)
_in_hand = found_by(_dealt.c.uid, _hand.with_for_update(skip_locked=True))
# Locked again, so that a row which changed after the statement began is read as it is now.
CLAIM_FOR_TENANTS = sa.select(_dealt).select_from(_hands.join(_dealt, _in_hand)).with_for_update(of=_dealt)
NEXT_IN_LANE = _first(_c.ready_at, _c.lane == _lane, _c.ready_at > _now, _runnable)
FRONTS = sa.select(_known.c.key, _first(_c.ready_at, _c.lane == _known.c.key).correlate(_known).scalar_subquery())
"""The oldest attempt of each lane that is named, whoever can make it."""


class Survey(NamedTuple):
    """As things stand. Infinity is never."""

    due_at: float
    """A timer, a lapsed lease or a message."""
    tick_at: float
    suspect_at: float
    """An attempt that must run apart, whether or not it could begin."""
    freed_at: float
    """An overdue attempt loses its place in a pool."""
    heads: dict[str, Head]
    marked: list[str]
    """The names of the lanes that are not just a process's own, whoever can take from them."""
    foreign: list[str]
    """Those of `marked` that only other workers can take from. The caller fills this in, and `others` too."""
    others: dict[str, Micros]
    """The fronts of the `foreign` lanes in the pools that this worker waits for."""


def survey(transaction: Transaction, abilities: Abilities, bookmarks: Mapping[str, Micros]) -> Survey:
    """It finds the heads of the lanes that have `bookmarks`."""
    rows = transaction.fetch(SURVEY, now=transaction.now, bookmarks=bookmarks, **abilities._asdict())
    times = dict.fromkeys(_TIMES, math.inf) | {row[4]: row[1] for row in rows if row[1] is not None}
    found = _heads([row[:4] for row in rows if row[4] == "head"])
    marked = [row[0] for row in rows if row[4] == "lane"]
    due_at = min(times["due"], times["message"])
    return Survey(due_at, times["tick"], times["suspect"], times["freed"], found, marked, [], {})


def heads(transaction: Transaction, abilities: Abilities, bookmarks: Mapping[str, Micros]) -> dict[str, Head]:
    return _heads(transaction.fetch(HEADS, now=transaction.now, bookmarks=bookmarks, **abilities._asdict()))


def fronts(transaction: Transaction, lanes: Collection[str]) -> dict[str, Micros]:
    rows = transaction.fetch(FRONTS, bookmarks=dict.fromkeys(lanes, 0)) if lanes else []
    return {lane: since for lane, since in rows if since is not None}


def _heads(rows: list[Any]) -> dict[str, Head]:
    return {
        lane: Head(since, since, frozenset(each[len(lane) + 1 :] for each in ends if each))
        for lane, since, *ends in rows
        if since is not None
    }


def claim(transaction: Transaction, abilities: Abilities, lane: str, most: int) -> Slice[Snapshot]:
    """Oldest first. There are fewer if their values are large."""
    rows = transaction.fetch(CLAIM, now=transaction.now, lane=lane, most=most + 1, **abilities._asdict())
    return Slice(instances.load_first(transaction, rows[:most], spare_values=False), len(rows) > most)


def next_tenants(
    transaction: Transaction,
    abilities: Abilities,
    lane: str,
    after: str,
    full: Collection[str],
    by: Micros,
    most: int,
) -> list[str]:
    """In the order of their names: those with an attempt due since `by`, unless they are `full` or paced."""
    given = {"lane": lane, "after": of_tenant(lane, after), "full": [of_tenant(lane, each) for each in full]}
    given |= {"pool": named(lane).pool or "", **abilities._asdict()}
    rows = transaction.fetch(NEXT_TENANTS, now=by, at=transaction.now, most=most, **given)
    return [name[len(lane) + 1 :] for (name,) in rows]


def claim_for_tenants(
    transaction: Transaction, abilities: Abilities, lane: str, hands: Mapping[str, int]
) -> list[Snapshot]:
    """So many of each tenant's oldest. A LIMIT cannot vary, so it takes one statement for each size of hand."""
    rows = []
    for size in set(hands.values()):
        alike = {of_tenant(lane, tenant): size for tenant in hands if hands[tenant] == size}
        rows += transaction.fetch(
            CLAIM_FOR_TENANTS, now=transaction.now, hands=alike, most=size, **abilities._asdict()
        )
    return instances.load_first(transaction, sorted(rows), spare_values=False)


def next_in_lane(transaction: Transaction, abilities: Abilities, lane: str) -> float:
    """The first of its times that are still to come."""
    return _time(transaction.fetch(NEXT_IN_LANE, now=transaction.now, lane=lane, **abilities._asdict()))


def _time(rows: list[Any]) -> float:
    return rows[0][0] if rows else math.inf
