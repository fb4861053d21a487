"""What workers share: revisions, schedules, pools, and the record of the workers themselves."""

from sqlalchemy import Index, UniqueConstraint
from sqlmodel import Field

from fsm_engine.store.tables import columns
from fsm_engine.store.tables.columns import Base


class Revisions(Base, table=True):
    """`parameters` has, by step, the names that it took in the code which registered the revision first."""

    __table_args__ = (UniqueConstraint("process", "digest", name="fsm_revisions_digest"),)

    process: str = columns.text(primary_key=True)
    revision: int = Field(primary_key=True)
    digest: str = columns.text()
    definition: str = columns.text()
    created_at: int = columns.big()
    parameters: str | None = columns.text()


class RevisionsInForce(Base, table=True):
    """The highest that live workers have, or last had. A process that no worker has had has no row."""

    process: str = columns.text(primary_key=True)
    revision: int


class Workers(Base, table=True):
    """A row for each engine that works. It is deleted by the next one that is seen after `live_until`."""

    id: str = columns.text(primary_key=True)
    seen_at: int = columns.big()
    live_until: int = columns.big()
    declares: str = columns.text()
    name: str | None = columns.text()
    """Its actor in the audit log. None once it has stopped."""
    stays: int | None
    """Unless it is 1, the engine works only until it is idle, and says nothing when it stops."""


class Tokens(Base, table=True):
    """Each that an external worker was given, as a digest. They stay, to tell a repeat from a stranger's guess."""

    __table_args__ = (Index("fsm_tokens_by_instance", "instance_uid"),)

    digest: str = columns.text(primary_key=True)
    instance_uid: int = columns.big()
    actor: str = columns.text()
    is_lookup: int
    lease: int = columns.big()
    heard_until: int = columns.big()


class StoredSchedule(Base):
    """In force unless it has been rolled back. `last_id` is the instance of the last tick."""

    process: str = columns.text(primary_key=True)
    key: str = columns.text(primary_key=True)
    revision: int
    next_at: int | None = columns.big()
    last_id: str | None = columns.text(default=None)
    owed_from: int | None = columns.big(default=None)
    owed_until: int | None = columns.big(default=None)
    rolled_back_at: int | None = columns.big(default=None)


class Schedules(StoredSchedule, table=True):
    pass


class Pools(Base, table=True):
    """`allowance` has the limits that are in force. No attempt begins before `next_at`."""

    name: str = columns.text(primary_key=True)
    next_at: int = columns.big()
    allowance: str = columns.text()
    breaker: str | None = columns.data()
    offers: str | None = columns.text()
    reopened_at: int | None = columns.big()
    paused_at: int | None = columns.big()
    changed_by: str | None = columns.text()
    changed_at: int | None = columns.big()
    note: str | None = columns.data()


class PoolVerdicts(Base, table=True):
    """They are written with no lock on their pool. Whoever next has that lock takes them into its breaker."""

    __table_args__ = (Index("fsm_pool_verdicts_by_pool", "pool", "seq"),)

    seq: int = columns.serial()
    pool: str = columns.text()
    body: str = columns.text()


class PoolTenants(Base, table=True):
    """A tenant whose rate lets no attempt begin before `next_at`. The row goes once that has passed."""

    __table_args__ = (Index("fsm_pool_tenants_by_time", "pool", "next_at"),)

    pool: str = columns.text(primary_key=True)
    tenant: str = columns.data("digest", columns.PATH, primary_key=True)
    next_at: int = columns.big()
