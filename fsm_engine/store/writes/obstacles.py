"""What stands in the way of a start that has looked at nothing before it writes."""

import sqlalchemy as sa

from fsm_engine.clock import Micros
from fsm_engine.store.db.database import Query
from fsm_engine.store.tables import INSTANCES
from fsm_engine.store.writes import used_ids

_c = INSTANCES.c
_work_waits = sa.exists().where(
    _c.lane == sa.bindparam("lane"), _c.ready_at.between(sa.bindparam("since"), sa.bindparam("now"))
)
_ANY = sa.select(sa.true()).where(sa.or_(used_ids.IS_TAKEN, _work_waits))


def to_start(id: str | None, lane: str | None, since: Micros, now: Micros) -> Query | None:
    """An instance that has or had the `id`, and work that has been waiting in the `lane` from `since` on."""
    if id is None and lane is None:
        return None
    return Query(
        _ANY, {"id": id, "digest": id and used_ids.digest_of(id), "lane": lane, "since": since, "now": now}
    )
