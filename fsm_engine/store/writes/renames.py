"""The states that a change of revision has renamed, wherever a row names them."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from fsm_engine.machine.decision import Decision
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import CHECKPOINTS, DEBTS, GIVEN_UP


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    for uid, names in ((each.after.uid, each.renamed) for each in decisions if each.renamed):
        _rename_results(transaction, uid, names)
        for table, owner in (DEBTS, "origin_uid"), (GIVEN_UP, "instance_uid"):
            state = sa.case(dict(names), value=table.c.state, else_=table.c.state)
            transaction.run(table.update().where(table.c[owner] == uid).values(state=state))


def _rename_results(transaction: Transaction, uid: int, names: Mapping[str, str]) -> None:
    c = CHECKPOINTS.c
    latest = c.instance_uid == uid, c.read_as.is_not(None)
    found = transaction.run(sa.select(c.read_as, c.visit).where(*latest).order_by(c.visit))
    visits = {names.get(name, name): visit for name, visit in found}
    # In two goes, or two states that swap their names would meet in the unique index.
    transaction.run(CHECKPOINTS.update().where(*latest).values(read_as=None))
    of_run = {"where_instance_uid": uid, "where_kind": "run"}
    transaction.update(CHECKPOINTS, [of_run | {"where_visit": at, "read_as": name} for name, at in visits.items()])
