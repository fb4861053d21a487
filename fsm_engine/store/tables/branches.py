"""What ties parents to their branches."""

from sqlalchemy import Index

from fsm_engine.store.tables import columns
from fsm_engine.store.tables.columns import Base


class Branches(Base, table=True):
    """A branch as its parent, `instance_uid`, knows it."""

    __table_args__ = (Index("fsm_branches_by_status", "instance_uid", "visit", "status", "position"),)

    instance_uid: int = columns.big(primary_key=True)
    visit: int = columns.big(primary_key=True)
    position: int = columns.big(primary_key=True)
    branch_uid: int = columns.big()
    branch_id: str = columns.text()
    status: str = columns.text()
    failure: str | None = columns.data()


class BranchAddresses(Base, table=True):
    """An index of the branches of `instance_uid`, by what an event must hold for each to take it."""

    instance_uid: int = columns.big(primary_key=True)
    visit: int = columns.big(primary_key=True)
    address: str = columns.data("digest", primary_key=True)
    position: int = columns.big(primary_key=True)
    branch_id: str = columns.text()


class Frames(Base, table=True):
    """A value that an instance has set aside for its branches."""

    instance_uid: int = columns.big(primary_key=True)
    digest: str = columns.data("digest", primary_key=True)
    value: str = columns.data()


class BranchMessages(Base, table=True):
    """To `instance_uid`. Those to a damaged instance are parked, and wake no worker."""

    __table_args__ = (Index("fsm_branch_messages_by_recipient", "instance_uid", "seq"),)

    seq: int = columns.serial()
    instance_uid: int = columns.big()
    sender_uid: int = columns.big()
    sent_at: int = columns.big()
    is_parked: int
    kind: str = columns.text()
    body: str = columns.data()
