"""Reading the tree under an instance, a bounded part of it however wide or deep it is."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, Literal

from fsm_engine.errors import NotFound
from fsm_engine.models import AuditRecord, Instance, Status

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

MOST_UNFINISHED = 200
_MOST_AT_THE_TOP, _MOST_FURTHER_DOWN, _MOST_IN_ALL = 20, 5, 60
_MOST_LEVELS = 4
_UNFINISHED = (Status.ERROR, Status.RUNNING, Status.STARTED, Status.PAUSED)
_MOST_URGENT_FIRST = (*_UNFINISHED, Status.CANCELLED, Status.COMPLETED)


@dataclass(frozen=True)
class Progress:
    """The branches of a state's latest visit."""

    state: str
    total: int
    started: int
    completed: int
    failed: int
    cancelled: int
    needed: int
    closing: bool = False
    detached: bool = False


@dataclass(frozen=True)
class Branch:
    """An instance without its context, which may be large."""

    id: str
    process: str
    parent_state: str | None
    branch: str | None
    index: int | None
    item: Any
    status: Status
    reason: str | None
    state: str
    erased_at: datetime | None
    error: dict[str, str] | None
    tree: Tree | None


@dataclass(frozen=True)
class Tree:
    progress: list[Progress]
    branches: list[Branch]
    omitted: int
    deepest_failed: Branch | None
    """Where none of its branches is shown, the one that its error comes from."""


def tree_under(engine: Engine, instance: Instance) -> Tree | None:
    """None if it has never had a branch or a child."""
    return _Reader(engine).read(instance, 1)


class _Reader:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._room = _MOST_IN_ALL

    def read(self, parent: Instance, level: int) -> Tree | None:
        groups = self._engine.instances(parent=parent.id).groups()
        if not (groups or parent.branches):
            return None
        most = _MOST_AT_THE_TOP if level == 1 else _MOST_FURTHER_DOWN if level <= _MOST_LEVELS else 0
        present, most, chosen = {group.status for group in groups}, min(most, self._room), dict[str, Instance]()
        for status in _MOST_URGENT_FIRST:
            if status in present and len(chosen) < most:
                found = _children(self._engine, parent, status, "item", limit=most - len(chosen))
                # By id, since one that moves on meanwhile is found twice.
                chosen |= {each.id: each for each in found}
        self._room -= len(chosen)
        return Tree(
            _progress(parent, self._engine.audit(instance=parent.id)),
            [_branch(each, self.read(each, level + 1)) for each in chosen.values()],
            max(sum(group.count for group in groups) - len(chosen), 0),
            None if chosen else self._deepest_failed(parent),
        )

    def _deepest_failed(self, top: Instance) -> Branch | None:
        deepest = top
        while deepest.branches and deepest.branches.failed:
            failed = _children(self._engine, deepest, Status.ERROR, "item")
            below = next((each for each in failed if each.parent_state == deepest.branches.state), None)
            if below is None:
                break
            deepest = below
        return None if deepest is top else _branch(deepest, None)


def _children(
    engine: Engine, parent: Instance, status: Status, *values: Literal["item"], limit: int | None = None
) -> Iterable[Instance]:
    """Without their contexts."""
    from fsm_engine import admin

    return admin.selections.in_outline(engine.instances(parent=parent.id, status=status, limit=limit), *values)


def _branch(instance: Instance, tree: Tree | None) -> Branch:
    names = "id", "process", "parent_state", "branch", "index", "item", "status", "reason", "state", "erased_at"
    return Branch(
        **{name: getattr(instance, name) for name in names},
        error=instance.error.model_dump(exclude={"traceback"}) if instance.error else None,
        tree=tree,
    )


def _progress(parent: Instance, history: Iterable[AuditRecord]) -> list[Progress]:
    """Once branches have ended, only the parent's log still has their counts."""
    latest, tally = dict[str, tuple[dict[str, Any], Counter[str]]](), Counter[str]()
    for record in islice(history, parent.version):
        if "fan" in record.detail:
            tally = Counter()
            latest[record.to_state] = record.detail["fan"], tally
        tally.update(record.detail.get("branches", {}))
    found = {state: _ended(state, *logged) for state, logged in latest.items()}
    if counts := parent.branches:
        found[counts.state] = Progress(**counts.model_dump())
    return list(found.values())


def _ended(state: str, fan: dict[str, Any], tally: Counter[str]) -> Progress:
    # A cancelled branch may have been replaced, which is one more start.
    started, completed = min(tally["started"], fan["total"]), tally["completed"] + tally["completed_late"]
    cancelled = 0 if fan["detached"] else started - completed
    return Progress(state, started=started, completed=completed, failed=0, cancelled=cancelled, **fan)


def unfinished_under(engine: Engine, instance: Instance) -> list[Instance]:
    """Up to MOST_UNFINISHED of the descendants that it waits for, each before its own, the failed first."""
    return list(islice(_unfinished(engine, instance), MOST_UNFINISHED))


def _unfinished(engine: Engine, parent: Instance) -> Iterator[Instance]:
    if parent.branches is None:
        return
    for status in _UNFINISHED:
        for child in _children(engine, parent, status):
            # One from another state is detached.
            if child.parent_state == parent.branches.state:
                yield child
                yield from _unfinished(engine, child)


def waiting_ancestors(engine: Engine, instance: Instance) -> Iterator[Instance]:
    """Its parent and so on upwards, for as long as each still waits for the branches of that state."""
    while instance.parent_id:
        try:
            parent = engine.get(instance.parent_id)
        except NotFound:
            # A detached child may outlive its parent.
            return
        if not (parent.branches and parent.branches.state == instance.parent_state):
            return
        yield parent
        instance = parent
