"""What only a change of revision rewrites."""

from collections.abc import Mapping, Sequence

import sqlalchemy as sa

from fsm_engine.machine.decision import Decision
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.tables import CHECKPOINTS, DEBTS, GIVEN_UP, INSTANCES
from fsm_engine.store.writes import codec


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows = []
    for decision in decisions:
        after = decision.after
        if after.revision != decision.before.revision:
            link = after.link and codec.dump(after.link)
            rows.append(
                {"found_uid": after.uid, "revision": after.revision, "path": after.path, "parent_link": link}
            )
            if decision.renamed.keys() & decision.before.steps.keys():
                _rename_results(transaction, after.uid, decision.renamed)
            for table, owner in [(DEBTS, "origin_uid"), (GIVEN_UP, "instance_uid")] if decision.renamed else ():
                state = sa.case(dict(decision.renamed), value=table.c.state, else_=table.c.state)
                transaction.run(table.update().where(table.c[owner] == after.uid).values(state=state))
    transaction.update(INSTANCES, rows, {"uid": "found_uid"})


def _rename_results(transaction: Transaction, uid: int, names: Mapping[str, str]) -> None:
    c = CHECKPOINTS.c
    latest = c.instance_uid == uid, c.read_as.is_not(None)
    found = transaction.run(sa.select(c.read_as, c.visit).where(*latest).order_by(c.visit))
    visits = {names.get(name, name): visit for name, visit in found}
    # In two goes, or two states that swap their names would meet in the unique index.
    transaction.run(CHECKPOINTS.update().where(*latest).values(read_as=None))
    rows = [
        {"uid": uid, "found_visit": visit, "found_kind": "run", "read_as": name} for name, visit in visits.items()
    ]
    transaction.update(CHECKPOINTS, rows, {"instance_uid": "uid", "visit": "found_visit", "kind": "found_kind"})
