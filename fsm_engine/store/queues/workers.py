"""The workers that were seen lately, each with what its code declares."""

from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.steps.pools import Allowance
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import GIVEN_UP, INSTANCES, WORKERS

_c, _now = WORKERS.c, sa.bindparam("now", type_=sa.BigInteger)
_gone = sa.select(_c.id).where(_c.live_until <= _now).with_for_update(skip_locked=True)
_FORGET = WORKERS.delete().where(_c.id.in_(_gone.correlate(None)))
_LIVE = sa.select(_c.declares, sa.func.max(_c.live_until)).where(_c.live_until > _now).group_by(_c.declares)
# What is dated further ahead went by another clock, such as a test's, and would seem alive for years.
_GREATEST_SKEW = 86_400 * SECOND


class Declaration(msgspec.Struct):
    """It is read by workers of other releases, so a field that is not known is ignored."""

    revisions: dict[str, int]
    pools: dict[str, Allowance]
    steps: list[str] = []
    misfits: list[str] = []
    """The signatures of the calls that it has the functions for, but has found not to fit them."""

    @property
    def text(self) -> str:
        return msgspec.json.encode(self, order="deterministic").decode()

    @staticmethod
    def read(text: str) -> "Declaration":
        return msgspec.json.decode(text, type=Declaration)


class Seen(NamedTuple):
    name: str
    at: Micros
    declares: Declaration


def note(transaction: Transaction, id: str, name: str, declares: str, until: Micros, stays: bool) -> None:
    row = {"id": id, "name": name, "seen_at": transaction.now, "live_until": until, "declares": declares}
    transaction.upsert(WORKERS, [row | {"stays": int(stays)}])
    transaction.change(_FORGET, now=transaction.now)


def note_stopped(transaction: Transaction, id: str) -> None:
    """What it declares counts until its time is up, so that a restart changes nothing that is in force."""
    transaction.run(WORKERS.update().where(_c.id == id).values(name=None))


def live(transaction: Transaction) -> dict[str, Micros]:
    """Each distinct declaration, with the time at which its last worker stops counting."""
    return dict(transaction.fetch(_LIVE, now=transaction.now))


def at_work(transaction: Transaction) -> list[Seen]:
    query = sa.select(_c.name, _c.seen_at, _c.declares).where(
        _c.live_until > transaction.now, _c.name.is_not(None)
    )
    return [
        Seen(name, at, Declaration.read(text)) for name, at, text in sorted(map(tuple, transaction.run(query)))
    ]


def last_seen(transaction: Transaction) -> Micros | None:
    return transaction.run(sa.select(sa.func.max(_c.seen_at))).scalar()


def signs_of_work(transaction: Transaction) -> tuple[list[str], int]:
    """The live workers that run until they are stopped, and how many attempts may still be running."""
    now, i, g = transaction.now, INSTANCES.c, GIVEN_UP.c
    is_live = _c.live_until > now, _c.seen_at < now + _GREATEST_SKEW, _c.name.is_not(None), _c.stays == 1
    leased = sa.select(i.uid).where(
        i.due_at > now, i.updated_at < now + _GREATEST_SKEW, i.lease_token.is_not(None)
    )
    overdue = sa.select(g.token).where(g.running_until > now, g.began_at < now + _GREATEST_SKEW)
    names = transaction.run(sa.select(_c.name).where(*is_live).distinct()).scalars()
    return sorted(names), transaction.count(leased) + transaction.count(overdue)
