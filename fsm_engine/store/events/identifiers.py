"""Who holds each value of an identifier. Taking a value, and keeping an event for it, both lock its row."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.store.db import batches
from fsm_engine.store.db.batches import Write
from fsm_engine.store.db.database import Lock, Row, Transaction
from fsm_engine.store.tables import IDENTIFIERS, INSTANCES
from fsm_engine.store.tables.events import IS_FREE, IS_HELD

_NOBODY = 0
_c, _digest = IDENTIFIERS.c, sa.bindparam("digest", type_=sa.Text)
_now = sa.bindparam("now", type_=sa.BigInteger)
_READ = sa.select(_c.holder_uid, _c.ended_at, _c.awaited_until).where(_c.digest == _digest)
# A row that does not exist cannot be locked, and one that is only inserted if absent is not locked if present.
_LOCK = sa.text(
    """
    INSERT INTO fsm_identifiers (digest, holder_uid, touched_at) VALUES (:digest, 0, :now)
    ON CONFLICT (digest) DO UPDATE SET touched_at = excluded.touched_at
    RETURNING holder_uid, ended_at, awaited_until
    """
).bindparams(_digest, _now)
_ID = sa.select(INSTANCES.c.id).where(INSTANCES.c.uid == sa.bindparam("uid"))
_FREE_ALL = (
    IDENTIFIERS.update()
    .where(_c.holder_uid == sa.bindparam("uid"), sa.text(IS_HELD))
    .values(holder_uid=sa.literal_column("0"), ended_at=_now, touched_at=_now)
)


class Holding(NamedTuple):
    holder_uid: int = _NOBODY
    ended_at: Micros | None = None
    """When its last holder did, or moved on to another value."""
    awaited_until: Micros | None = None


def read(transaction: Transaction, digest: str, lock: Lock = "none") -> Holding:
    """With "unless busy", it raises Locked."""
    fetch = transaction.fetch_unless_locked if lock == "unless busy" else transaction.fetch
    digest = transaction.vault.digest(digest)
    rows = fetch(_READ, digest=digest) if lock == "none" else fetch(_LOCK, digest=digest, now=transaction.now)
    return Holding(*rows[0]) if rows else Holding()


def lock_if_free(transaction: Transaction, digest: str, lock: Lock) -> Holding:
    """One that is held is not locked, or the end of its holder would have to wait for this transaction."""
    value = read(transaction, digest)
    return value if value.holder_uid or lock == "none" else read(transaction, digest, lock)


def lock_in_order(transaction: Transaction, digests: Iterable[str]) -> None:
    """Two callers who each took theirs one by one could wait for each other."""
    for digest in sorted(digests):
        lock_if_free(transaction, digest, "wait")


def id_of_holder(transaction: Transaction, value: Holding) -> str | None:
    rows = transaction.fetch(_ID, uid=value.holder_uid) if value.holder_uid else []
    return rows[0][0] if rows else None


def await_holder(transaction: Transaction, digest: str, locked: Holding, until: Micros) -> None:
    if until > (locked.awaited_until or 0):
        transaction.update(IDENTIFIERS, [{"where_digest": digest, "awaited_until": until}])


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    """What is freed comes first, since an instance may hand a value on to its successor."""
    freed, ended, taken = list[Row](), dict[str, Micros](), list[Row]()
    for decision in decisions:
        uid, now = decision.after.uid, decision.after.updated_at
        ended |= dict.fromkeys(decision.outgrown, now)
        for digest, is_held in decision.holdings.items():
            if decision.before.identifiers:
                freed.append(
                    {"where_holder_uid": uid, "where_digest": digest, "holder_uid": _NOBODY, "touched_at": now}
                )
            if is_held and decision.frees_identifiers:
                ended[digest] = now
            elif is_held:
                taken.append({"where_digest": digest, "where_holder_uid": _NOBODY, "holder_uid": uid})
    transaction.write(Write(batches.update, IDENTIFIERS, freed))
    ends = [{"where_digest": digest, "ended_at": at} for digest, at in ended.items()]
    transaction.write(Write(batches.update, IDENTIFIERS, ends))
    # By their holder and not by its values, which may be damaged.
    for decision in decisions:
        if decision.frees_identifiers:
            transaction.change(_FREE_ALL, uid=decision.after.uid, now=decision.after.updated_at)
    transaction.update(IDENTIFIERS, taken)


def held_by(transaction: Transaction, uids: Sequence[int]) -> list[tuple[int, str]]:
    """With the digests as they are stored."""
    query = sa.select(_c.holder_uid, _c.digest).where(_c.holder_uid.in_(uids), sa.text(IS_HELD))
    return [(uid, digest) for uid, digest in transaction.run(query)]


def to_forget(before: Micros) -> sa.Select[tuple[str]]:
    return sa.select(_c.digest).where(sa.text(IS_FREE), _c.touched_at < before)
