"""The attempts that timed out or were lost, until their outcomes are heard."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.steps.attempts import GivenUp
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import GIVEN_UP

_c = GIVEN_UP.c
_is_unreleased, _is_named = _c.running_until.is_not(None), among(_c.token, "tokens")
IS_RUNNING = _c.running_until > sa.bindparam("now")
_OF_INSTANCE = sa.select(GIVEN_UP).where(_c.instance_uid == sa.bindparam("uid")).order_by(_c.version)
_is_overdue = sa.and_(among(_c.holder_uid, "uids"), _is_unreleased)
_OVERDUE = sa.select(GIVEN_UP).where(_is_overdue).order_by(_c.began_at, _c.key)
_until = sa.bindparam("until", type_=sa.BigInteger)
_unlocked = sa.select(_c.token).where(_is_named, _is_unreleased).with_for_update(skip_locked=True)
_RENEW = (
    GIVEN_UP.update()
    .where(_c.token.in_(_unlocked.correlate(None)))
    .values(running_until=sa.case((_c.released_at < _until, _c.released_at), else_=_until))
)
_RELEASE = GIVEN_UP.update().where(_is_named).values(running_until=sa.null())
_FORGET = GIVEN_UP.delete().where(_is_named)
_ADOPT = GIVEN_UP.update().where(_is_overdue).values(holder_uid=sa.bindparam("uid"))


def of_instance(transaction: Transaction, uid: int) -> list[GivenUp]:
    return [_attempt(transaction, row) for row in transaction.fetch(_OF_INSTANCE, uid=uid)]


def overdue(transaction: Transaction, holders: Collection[int]) -> list[GivenUp]:
    return [_attempt(transaction, row) for row in transaction.fetch(_OVERDUE, uids=holders)]


def _attempt(transaction: Transaction, row: Sequence[Any]) -> GivenUp:
    stored = GivenUp(*row)
    return replace(stored, key=transaction.text(stored.key, stored.instance_uid))


def renew(transaction: Transaction, tokens: Collection[str], until: Micros) -> None:
    """Like a lease's renewal, this is no change to the instance."""
    if tokens:
        transaction.change(_RENEW, tokens=tokens, until=until)


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    transaction.insert(GIVEN_UP, [vars(each.given_up) for each in decisions if each.given_up])
    if released := [token for each in decisions for token in each.released]:
        transaction.change(_RELEASE, tokens=released)
    if heard := [each.heard for each in decisions if each.heard]:
        transaction.change(_FORGET, tokens=heard)
    for decision in decisions:
        if decision.adopted and decision.after.progress.overdue_until is not None:
            transaction.change(_ADOPT, uids=decision.adopted, uid=decision.after.uid)
