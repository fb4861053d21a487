"""An erasure takes an instance's labels. A feed that selects by those must still read it, and hear of that."""

from collections.abc import Collection

import sqlalchemy as sa

from fsm_engine.store.db.database import Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.feeds import backlog, feeds
from fsm_engine.store.reads import search
from fsm_engine.store.tables import AUDIT, FEED_MEMBERS, LABELS

_c = FEED_MEMBERS.c


def add(transaction: Transaction, uids: Collection[int]) -> None:
    """Before their labels go."""
    for feed in feeds.stored(transaction):
        if labels := search.as_stored(transaction, feed.filter).get("labels"):
            matching = set(uids)
            for labelled in search.labelled(labels):
                query = labelled.where(among(LABELS.c.instance_uid, "uids"))
                matching = set(transaction.run(query, uids=matching).scalars())
            known = sa.select(_c.instance_uid).where(_c.feed == feed.name, among(_c.instance_uid, "uids"))
            new = matching - set(transaction.run(known, uids=matching).scalars())
            transaction.insert(FEED_MEMBERS, [{"instance_uid": uid, "feed": feed.name} for uid in sorted(new)])


def has_any(transaction: Transaction) -> bool:
    return transaction.run(sa.select(FEED_MEMBERS).limit(1)).first() is not None


def forget_those_read(transaction: Transaction) -> None:
    for feed in feeds.stored(transaction):
        unread = sa.select(AUDIT.c.seq).where(AUDIT.c.instance_uid == _c.instance_uid)
        first = unread.where(backlog.is_unread(transaction, feed)).limit(1).correlate(FEED_MEMBERS)
        transaction.run(FEED_MEMBERS.delete().where(_c.feed == feed.name, first.scalar_subquery().is_(None)))
