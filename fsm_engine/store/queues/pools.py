"""Pools. A place is the lease of an attempt, in flight or overdue, so a crash can leak none."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import sqlalchemy as sa

from fsm_engine.clock import Micros, to_optional_datetime
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.steps import breaker
from fsm_engine.machine.steps.breaker import Closed, Verdict
from fsm_engine.machine.steps.pools import NO_TENANT, SLACK, Allowance, PoolState
from fsm_engine.models import PoolUse
from fsm_engine.store.db.database import Lock, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import GIVEN_UP, INSTANCES, POOL_TENANTS, POOL_VERDICTS, POOLS
from fsm_engine.store.writes import codec
from fsm_engine.store.writes.given_up import IS_RUNNING

_c, _i, _v, _t = POOLS.c, INSTANCES.c, POOL_VERDICTS.c, POOL_TENANTS.c
_named = sa.select(POOLS).where(among(_c.name, "names")).order_by(_c.name)
_ROWS: dict[Lock, sa.Select[Any]] = {
    "none": _named,
    "unless busy": _named.with_for_update(skip_locked=True),
    "wait": _named.with_for_update(),
}
_is_leased = sa.and_(among(_i.pool, "names"), _i.ready_at.is_(None))
_owner = [
    sa.select(each).where(_i.uid == GIVEN_UP.c.instance_uid).scalar_subquery() for each in (_i.process, _i.tenant)
]
IN_FLIGHT: sa.CompoundSelect[Any] = sa.union_all(
    sa.select(_i.pool, _i.process, _i.tenant, sa.func.count())
    .where(_is_leased)
    .group_by(_i.pool, _i.process, _i.tenant),
    sa.select(GIVEN_UP.c.pool, *_owner, sa.literal_column("1")).where(among(GIVEN_UP.c.pool, "names"), IS_RUNNING),
)
_VERDICTS = sa.select(_v.seq, _v.body).where(among(_v.pool, "names")).order_by(_v.pool, _v.seq)
_FORGET_VERDICTS = POOL_VERDICTS.delete().where(among(_v.seq, "seqs"))
_in_pool, _now = _t.pool == sa.bindparam("name"), sa.bindparam("now", type_=sa.BigInteger)
_PACED = sa.select(_t.tenant, _t.next_at).where(_in_pool, among(_t.tenant, "tenants"))
_FIRST_PACED = sa.select(_t.next_at).where(_in_pool, _t.next_at > _now).order_by(_t.next_at).limit(1)
_FORGET_PACED = POOL_TENANTS.delete().where(_in_pool, _t.next_at < sa.bindparam("before"))
_WAITING = sa.select(_i.pool, sa.func.count()).where(among(_i.pool, "names"), _i.ready_at <= sa.bindparam("now"))
_BREAKERS: dict[type, Any] = {
    breaker.Closed: "closed",
    breaker.Open: "open",
    breaker.Halted: "halted",
    breaker.Recovering: "recovering",
}


class Change(NamedTuple):
    """The last pause or resume."""

    paused_at: Micros | None
    changed_by: str | None
    changed_at: Micros | None
    note: str | None


class Stored(NamedTuple):
    """A pool, with what it takes to write it back."""

    state: PoolState
    change: Change
    row: dict[str, Any]
    verdicts: list[int]


def names(transaction: Transaction) -> list[str]:
    return sorted(transaction.run(sa.select(_c.name)).scalars())


def read(transaction: Transaction, names: Collection[str], lock: Lock = "none") -> dict[str, Stored]:
    """Each breaker has heard the verdicts that have come since it was saved."""
    now = transaction.now
    found = (
        {row[0]: _stored(transaction, row) for row in transaction.fetch(_ROWS[lock], names=names)} if names else {}
    )
    if not found:
        return found
    # After the lock, to see what its last holder committed. And before the verdicts, so that none is missed of
    # an attempt that is seen to have ended.
    for pool, process, tenant, count in transaction.fetch(IN_FLIGHT, names=found, now=now):
        found[pool].state.count(process, tenant, count)
    limits, verdicts = {name: each.state.allowance for name, each in found.items()}, defaultdict(list)
    if watched := [name for name, each in limits.items() if each.breaker]:
        for seq, body in transaction.fetch(_VERDICTS, names=watched):
            verdict = codec.load(Verdict, body)
            verdicts[verdict.pool].append(verdict)
            found[verdict.pool].verdicts.append(seq)
    for name, each in found.items():
        each.state.hear(verdicts[name])
        if limits[name].paces_tenants:
            read_paced(transaction, each.state, [NO_TENANT])
            first = transaction.fetch(_FIRST_PACED, name=name, now=now)
            each.state.first_paced_at = first[0][0] if first else math.inf
    return found


def read_paced(transaction: Transaction, pool: PoolState, tenants: Collection[str]) -> None:
    if pool.allowance.paces_tenants and (unread := [each for each in tenants if each not in pool.paced]):
        pool.paced |= dict(transaction.fetch(_PACED, name=pool.name, tenants=unread))


def _stored(transaction: Transaction, row: Sequence[Any]) -> Stored:
    name, next_at, allowance, stage, offers, reopened_at, paused_at, changed_by, changed_at, note = row
    change, now = Change(paused_at, changed_by, changed_at, transaction.words(note, 0)), transaction.now
    breakers = msgspec.json.decode(transaction.text(stage, 0), type=breaker.Stage) if stage else Closed()
    is_paused, offered = change.paused_at is not None, msgspec.json.decode(offers) if offers else {}
    state = PoolState(name, _allowance(allowance), now, next_at, breakers, is_paused, reopened_at or 0, offered)
    return Stored(state, change, _changing(state), [])


def _allowance(text: str) -> Allowance:
    return msgspec.json.decode(text, type=Allowance)


def _changing(state: PoolState) -> dict[str, Any]:
    stage = None if state.stage == Closed() else msgspec.json.encode(state.stage).decode()
    offers = msgspec.json.encode(recent).decode() if (recent := state.recent_offers()) else None
    times = {"next_at": state.next_at, "reopened_at": state.reopened_at}
    return {"where_name": state.name, "breaker": stage, "offers": offers, **times}


def save(transaction: Transaction, locked: Stored) -> None:
    state = locked.state
    if (row := _changing(state)) != locked.row:
        transaction.update(POOLS, [row])
    if row["offers"] != locked.row["offers"]:
        transaction.announce()
    if locked.verdicts:
        transaction.change(_FORGET_VERDICTS, seqs=locked.verdicts)
    if state.newly_paced:
        rows = [{"pool": state.name, "tenant": each, "next_at": state.paced[each]} for each in state.newly_paced]
        transaction.upsert(POOL_TENANTS, rows)
        transaction.change(_FORGET_PACED, name=state.name, before=state.now - SLACK)


def with_lapsed_pacing(transaction: Transaction) -> list[str]:
    """The pools that still name a tenant which their rate no longer keeps out."""
    has_any = sa.exists().where(_t.pool == _c.name, _t.next_at < transaction.now - SLACK)
    return list(transaction.run(sa.select(_c.name).where(has_any)).scalars())


def forget_lapsed_pacing(transaction: Transaction, names: Collection[str]) -> None:
    """A pool that is locked is in use, and whoever next paces a tenant in it does the same."""
    for name, *_ in transaction.fetch(_ROWS["unless busy"], names=names):
        transaction.change(_FORGET_PACED, name=name, before=transaction.now - SLACK)


def forget_tenants(transaction: Transaction, tenants: Collection[str] | None) -> None:
    """When their next attempts may begin, and which of them sent the last probes. None is all of them."""
    if tenants is None or tenants:
        transaction.run(POOL_TENANTS.delete().where(*([] if tenants is None else [_t.tenant.in_(tenants)])))
        with_breakers = transaction.run(sa.select(_c.name).where(_c.breaker.is_not(None))).scalars().all()
        for pool in read(transaction, with_breakers, "wait").values():
            if isinstance(stage := pool.state.stage, breaker.Down):
                probed = {
                    lane: each if tenants and each not in tenants else "" for lane, each in stage.probed.items()
                }
                pool.state.stage = breaker.STAGES.after(stage, "probe", probed=probed)
            # In any case, since the verdicts may have taken it past the stage that is stored.
            save(transaction, pool)


def note_change(transaction: Transaction, name: str, change: Change) -> None:
    transaction.update(POOLS, [{"where_name": name, **change._asdict()}])


def write_verdicts(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    verdicts = [each.verdict for each in decisions if each.verdict]
    transaction.insert(POOL_VERDICTS, [{"pool": each.pool, "body": codec.dump(each)} for each in verdicts])


def in_force(transaction: Transaction, names: Collection[str]) -> dict[str, Allowance]:
    rows = transaction.run(sa.select(_c.name, _c.allowance).where(_c.name.in_(names))).all() if names else []
    return {name: _allowance(text) for name, text in rows}


def put_in_force(transaction: Transaction, allowances: Mapping[str, Allowance]) -> None:
    """The caller has taken the registrar's turn."""
    known = in_force(transaction, allowances)
    for name, allowance in sorted(allowances.items()):
        row: dict[str, Any] = {"name": name, "allowance": msgspec.json.encode(allowance).decode()}
        if name not in known:
            transaction.insert(POOLS, [{**row, "next_at": 0}])
            continue
        row |= {"next_at": _no_later(_c.next_at, transaction.now + allowance.gap)}
        row |= {} if allowance.breaker else {"breaker": None}
        transaction.run(POOLS.update().where(_c.name == name).values(row))
        latest = transaction.now + (allowance.per_tenant.gap if allowance.per_tenant else 0)
        transaction.run(POOL_TENANTS.update().where(_t.pool == name).values(next_at=_no_later(_t.next_at, latest)))
        if not allowance.breaker:
            transaction.run(POOL_VERDICTS.delete().where(_v.pool == name))


def _no_later(next_at: sa.Column[Any], latest: Micros) -> sa.ColumnElement[Any]:
    """A wait that the old rate imposed must not outlast the new one's."""
    return sa.case((next_at > latest, latest), else_=next_at)


def uses(transaction: Transaction, name: str | None = None) -> list[PoolUse]:
    found = read(transaction, [name] if name else names(transaction))
    waiting = transaction.run(_WAITING.group_by(_i.pool), names=found, now=transaction.now) if found else ()
    counts = dict(map(tuple, waiting))
    return [shown(found[name], counts.get(name, 0)) for name in sorted(found)]


def shown(stored: Stored, waiting: int) -> PoolUse:
    state, limits, change = stored.state, stored.state.allowance, stored.change
    down = state.stage if isinstance(state.stage, breaker.Down) else None
    return PoolUse(
        name=state.name,
        concurrency=limits.concurrency,
        rate=limits.rate,
        in_flight=state.by_process.total(),
        waiting=waiting,
        tenant_concurrency=limits.per_tenant.concurrency if limits.per_tenant else None,
        tenant_rate=limits.per_tenant.rate if limits.per_tenant else None,
        breaker=_BREAKERS[type(state.stage)] if limits.breaker else None,
        down_since=to_optional_datetime(down.cause.at if down else None),
        next_probe_at=to_optional_datetime(down.probe_at if down else None),
        probe_in_doubt=down.doubt.id if isinstance(down, breaker.Halted) else None,
        paused=state.is_paused,
        changed_by=change.changed_by,
        changed_at=to_optional_datetime(change.changed_at),
        note=change.note,
    )


def one_waiting(transaction: Transaction, name: str) -> tuple[str, str] | None:
    """The process and the state of an instance that is queued for it."""
    query = sa.select(_i.process, _i.state).where(_i.pool == name, _i.ready_at.is_not(None)).limit(1)
    return next(((process, state) for process, state in transaction.run(query)), None)
