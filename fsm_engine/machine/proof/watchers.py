"""Each kind of invariant about states, as a small machine that watches a run and remembers what matters."""

from collections.abc import Set
from dataclasses import dataclass
from typing import NamedTuple

from fsm_engine.definition.places import Place
from fsm_engine.machine.table import Node


class Memory(NamedTuple):
    entries: int = 0
    """Of the whole tree. It is handed from branch to branch."""
    marks: int = 0
    """Of one instance or branch."""
    is_broken: bool = False


class Watcher:
    """This one sees nothing."""

    def entered(self, memory: Memory, place: Place, node: Node) -> Memory:
        return memory

    def took(self, memory: Memory, place: Place, event: str) -> Memory:
        return memory

    def succeeded(self, memory: Memory, place: Place, node: Node) -> Memory:
        return memory

    def left_in_doubt(self, memory: Memory, place: Place, node: Node) -> Memory:
        """The step may yet turn out to have succeeded."""
        return memory

    def cancelled(self, memory: Memory) -> Memory:
        return memory

    def given_work(self, memory: Memory, place: Place) -> Memory:
        """By a change of revision, during or after a visit that had none."""
        return memory

    def inherited(self, marks: int) -> int:
        """What a branch starts with."""
        return 0

    def gathered(self, so_far: int, marks: int, *, has_completed: bool) -> int:
        """What a join has from its branches, with one more of them."""
        return 0

    def joined(self, marks: int, gathered: int) -> int:
        return marks


@dataclass(frozen=True)
class AtMost(Watcher):
    states: Set[Place]
    most: int

    def entered(self, memory: Memory, place: Place, node: Node) -> Memory:
        return Memory(memory.entries + 1, 0, memory.entries >= self.most) if place in self.states else memory


@dataclass(frozen=True)
class NeverWith(Watcher):
    states: Set[Place]
    others: Set[Place]

    def entered(self, memory: Memory, place: Place, node: Node) -> Memory:
        seen = (place in self.states) | (place in self.others) << 1
        return Memory(memory.entries | seen, 0, memory.entries | seen == 0b11) if seen else memory


# In this order, so that of several branches the worst one counts, unless it made no visit of its own.
_UNMET_BEFORE, _MET_BEFORE, _MET, _UNMET = range(4)


@dataclass(frozen=True)
class OnlyAfter(Watcher):
    """A branch knows the visits that came before it started, and its own."""

    states: Set[Place]
    earlier: Set[Place]
    event: str | None
    merged: Set[Place]
    """Into an earlier one. A visit there is the latest one, but cannot meet the rule."""

    def entered(self, memory: Memory, place: Place, node: Node) -> Memory:
        is_broken, marks = place in self.states and memory.marks in (_UNMET_BEFORE, _UNMET), memory.marks
        if place in self.earlier:
            marks = _UNMET if self.event or node.has_work else _MET
        elif place in self.merged:
            marks = _UNMET
        return Memory(0, marks, is_broken)

    def given_work(self, memory: Memory, place: Place) -> Memory:
        return Memory(0, _UNMET) if self.event is None and place in self.earlier else memory

    def took(self, memory: Memory, place: Place, event: str) -> Memory:
        return Memory(0, _MET) if event == self.event and place in self.earlier else memory

    def succeeded(self, memory: Memory, place: Place, node: Node) -> Memory:
        return Memory(0, _MET) if self.event is None and place in self.earlier else memory

    def inherited(self, marks: int) -> int:
        return _MET_BEFORE if marks in (_MET_BEFORE, _MET) else _UNMET_BEFORE

    def gathered(self, so_far: int, marks: int, *, has_completed: bool) -> int:
        return max(so_far, marks) if marks >= _MET else so_far

    def joined(self, marks: int, gathered: int) -> int:
        return gathered or marks


_OWED, _LOST = 1, 2


@dataclass(frozen=True)
class Undone(Watcher):
    states: Set[Place]

    def entered(self, memory: Memory, place: Place, node: Node) -> Memory:
        return Memory(0, _LOST) if node.settles and memory.marks else memory

    def succeeded(self, memory: Memory, place: Place, node: Node) -> Memory:
        return Memory(0, memory.marks | (_OWED if node.undo else _LOST)) if place in self.states else memory

    left_in_doubt = succeeded

    def cancelled(self, memory: Memory) -> Memory:
        return memory._replace(is_broken=bool(memory.marks & _LOST))

    def gathered(self, so_far: int, marks: int, *, has_completed: bool) -> int:
        # One that does not complete in time is undone, whatever its parent settles.
        return so_far | (marks if has_completed else marks & _LOST)

    def joined(self, marks: int, gathered: int) -> int:
        return marks | gathered
