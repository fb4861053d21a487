"""The sealed pieces of lists in `vars`. Each is a row of `fsm_values`, named "vars/<number>/<variable>"."""

from collections.abc import Iterable, Sequence
from itertools import chain

import sqlalchemy as sa

from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.pieces import Sealed, sealed_size
from fsm_engine.store.db.database import Row, Transaction
from fsm_engine.store.db.portable import among
from fsm_engine.store.tables import VALUES
from fsm_engine.store.writes.codec import UNREADABLE
from fsm_engine.values import decode, encode, size_in

PREFIX = "vars/"
_DELETE = VALUES.delete().where(VALUES.c.instance_uid == sa.bindparam("uid"), among(VALUES.c.name, "names"))


def write(transaction: Transaction, decisions: Sequence[Decision]) -> None:
    rows = list[Row]()
    for decision in decisions:
        uid, pieces = decision.after.uid, decision.pieces or {}
        named = {f"{PREFIX}{number}/{variable}": piece for (variable, number), piece in pieces.items()}
        if gone := [name for name, piece in named.items() if piece is None]:
            transaction.change(_DELETE, uid=uid, names=gone)
        rows += [
            {"instance_uid": uid, "name": name, "value": encode(each)} for name, each in named.items() if each
        ]
    transaction.upsert(VALUES, rows)


def put_back(transaction: Transaction, snapshot: Snapshot, rows: Iterable[tuple[str, str]]) -> None:
    """Make its lists whole, from the name and the text of each piece."""
    texts, sealed = dict[str, dict[str, str]](), dict[str, Sealed]()
    for name, text in rows:
        number, _, variable = name.removeprefix(PREFIX).partition("/")
        texts.setdefault(variable, {})[number] = text
    for variable, stored in texts.items():
        try:
            pieces = {number: transaction.text(text, snapshot.uid) for number, text in stored.items()}
            start = list(chain.from_iterable(decode(pieces[str(number)]) for number in range(len(pieces))))
            snapshot.vars[variable] = start + snapshot.vars[variable]
        except (*UNREADABLE, LookupError, TypeError):
            snapshot.damage = "its stored vars cannot be read"
        else:
            sealed[variable] = Sealed(len(pieces), len(start), sum(map(size_in, pieces.values())))
    snapshot.sealed = sealed
    snapshot.sizes["vars"] = snapshot.sizes.get("vars", 0) + sealed_size(snapshot.vars, sealed)
