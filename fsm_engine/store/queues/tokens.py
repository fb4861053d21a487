"""The tokens that external workers were given. Only digests are stored, so the database gives none away."""

from collections.abc import Sequence
from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import INSTANCES, TOKENS

_c = TOKENS.c
_its_id = sa.select(INSTANCES.c.id).where(INSTANCES.c.uid == _c.instance_uid).scalar_subquery()
_FIND = sa.select(TOKENS, _its_id).where(_c.digest == sa.bindparam("digest"))


class Token(NamedTuple):
    digest: str
    """It is the attempt's fencing token."""
    instance_uid: int
    actor: str
    is_lookup: int
    lease: Micros
    heard_until: Micros


def add(transaction: Transaction, tokens: Sequence[Token]) -> None:
    transaction.insert(TOKENS, [each._asdict() for each in tokens])


def find(transaction: Transaction, digest: str) -> tuple[Token, str] | None:
    """With the id of its instance."""
    return next(((Token(*row), id) for *row, id in transaction.fetch(_FIND, digest=digest)), None)


def heard_until(transaction: Transaction, digest: str) -> Micros:
    found = find(transaction, digest)
    return found[0].heard_until if found else 0


def hear(transaction: Transaction, digest: str, until: Micros) -> None:
    transaction.update(TOKENS, [{"where_digest": digest, "heard_until": until}])
