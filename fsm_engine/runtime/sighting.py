"""Binding a command to what a person saw. `machine/staleness.py` has the rule."""

from typing import Self

from fsm_engine.machine import staleness
from fsm_engine.machine.instance import Snapshot
from fsm_engine.models import AuditRecord
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import branch_moves
from fsm_engine.store.writes import audit


class Sighting(int):
    """The version that a person saw. As an `expected_version`, it lets harmless changes pass."""

    branch_moves: int

    def __new__(cls, version: int, branch_moves: int) -> Self:
        sighting = super().__new__(cls, version)
        sighting.branch_moves = branch_moves
        return sighting

    @classmethod
    def of(cls, transaction: Transaction, snapshot: Snapshot) -> Self:
        return cls(
            snapshot.version, branch_moves.count(transaction, snapshot.uid) if snapshot.progress.join else 0
        )

    def is_outdated(self, transaction: Transaction, snapshot: Snapshot, command: str) -> bool:
        if self > snapshot.version or outdating_record(transaction, snapshot, int(self), command):
            return True
        asks_branches = snapshot.progress.join is not None and command in staleness.REACH_BRANCHES
        return asks_branches and branch_moves.count(transaction, snapshot.uid) != self.branch_moves


def outdating_record(transaction: Transaction, snapshot: Snapshot, seen: int, command: str) -> AuditRecord | None:
    """The first after the version `seen` that has changed what the command would mean."""
    if seen >= snapshot.version:
        return None
    since = audit.between(transaction, snapshot.uid, seen + 1, snapshot.version)
    return next((record for record in since if staleness.outdates(record, command)), None)
