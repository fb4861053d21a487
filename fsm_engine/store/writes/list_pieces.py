"""The sealed pieces of lists in `vars`. Each is a row of `fsm_values`, named "vars/<number>/<variable>"."""

from collections.abc import Iterable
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

_PREFIX = "vars/"
_DELETE = VALUES.delete().where(VALUES.c.instance_uid == sa.bindparam("uid"), among(VALUES.c.name, "names"))


def changed_rows(transaction: Transaction, decision: Decision) -> list[Row]:
    """Deletes the pieces that are gone, and returns the rows to write."""
    uid, pieces = decision.after.uid, decision.pieces or {}
    named = {f"{_PREFIX}{number}/{variable}": piece for (variable, number), piece in pieces.items()}
    if gone := [name for name, piece in named.items() if piece is None]:
        transaction.change(_DELETE, uid=uid, names=gone)
    return [{"instance_uid": uid, "name": name, "value": encode(piece)} for name, piece in named.items() if piece]


def put_back(snapshot: Snapshot, rows: Iterable[tuple[str, str]]) -> None:
    """Make its lists whole, from the name and the text of each piece."""
    texts, sealed = dict[str, dict[str, str]](), dict[str, Sealed]()
    for name, text in rows:
        number, _, variable = name.removeprefix(_PREFIX).partition("/")
        texts.setdefault(variable, {})[number] = text
    for variable, pieces in texts.items():
        try:
            start = list(chain.from_iterable(decode(pieces[str(number)]) for number in range(len(pieces))))
            snapshot.vars[variable] = start + snapshot.vars[variable]
        except (*UNREADABLE, LookupError, TypeError):
            snapshot.damage = "its stored vars cannot be read"
        else:
            sealed[variable] = Sealed(len(pieces), len(start), sum(map(size_in, pieces.values())))
    snapshot.sealed = sealed
    snapshot.sizes["vars"] = snapshot.sizes.get("vars", 0) + sealed_size(snapshot.vars, sealed)
