"""Binding a command to what a person saw. `machine/staleness.py` has the rules."""

from collections.abc import Iterable
from typing import Self

from fsm_engine.machine import staleness
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.staleness import BranchMarks
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import changes


class Sighting(int):
    """The version that a person saw. As an `expected_version`, it lets harmless changes pass."""

    branches = BranchMarks()

    def __new__(cls, version: int, *marks: int) -> Self:
        sighting = super().__new__(cls, version)
        if any(marks):
            sighting.branches = BranchMarks(*marks)
        return sighting

    @property
    def text(self) -> str:
        """Its numbers, with dots between them."""
        return ".".join(map(str, (int(self), *(self.branches if any(self.branches) else ()))))

    @classmethod
    def of(cls, transaction: Transaction, snapshot: Snapshot) -> Self:
        return cls(snapshot.version, *marks_of(transaction, [snapshot])[snapshot.uid])

    def outdated(
        self, transaction: Transaction, snapshot: Snapshot, commands: Iterable[str], marks: BranchMarks
    ) -> dict[str, str]:
        """Those that no longer mean what they did, each with a cause. `marks` are its branches' present ones."""
        own = changes.since(transaction, snapshot.uid, int(self)) if self < snapshot.version else []
        found = {}
        for command in commands:
            if change := next((each for each in own if staleness.outdates(each, command)), None):
                found[command] = f"{change.trigger} by {change.actor}"
            elif self > snapshot.version:
                found[command] = "it never had that version"
            elif snapshot.progress.join and staleness.branches_outdate(self.branches, marks, command):
                found[command] = "its branches have moved on"
        return found


def marks_of(transaction: Transaction, snapshots: Iterable[Snapshot]) -> dict[int, BranchMarks]:
    """By uid. Those of an instance that has no branches now are zero."""
    return changes.branch_marks(transaction, [each.uid for each in snapshots if each.progress.join])
