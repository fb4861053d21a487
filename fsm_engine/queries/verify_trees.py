"""Checking that parents and their branches tell the same story, allowing for messages under way."""

from collections import defaultdict
from collections.abc import Iterator

from fsm_engine.machine.branches.tree import CANCELLED, COUNTED, IN_ERROR, LIVE, SURPLUS, UNFINISHED
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FAILED, FINAL, Phase
from fsm_engine.store.branches import branches
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import census
from fsm_engine.store.writes import instances

_STATUSES = {
    Phase.COMPLETED: (COUNTED, SURPLUS),
    Phase.CANCELLED: (CANCELLED,),
    **dict.fromkeys(FAILED, IN_ERROR),
}


class Trees:
    """What is stored about the relatives of one page of instances."""

    def __init__(self, transaction: Transaction, page: list[Snapshot]) -> None:
        uids = [each.uid for each in page]
        self.with_messages = census.with_messages_under_way(transaction, uids)
        self._counts: dict[int, dict[int, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
        for uid, visit, status, count in census.statuses(transaction, uids):
            self._counts[uid][visit][status] = count
        places = defaultdict(list)
        for each in page:
            if each.link and each.parent_uid and each.root_uid:
                places[each.parent_uid, each.link.visit].append(each.link.position)
        self._parents = {
            each.uid: each for each in instances.bare_by_uids(transaction, {uid for uid, _ in places})
        }
        self._rows = {
            row.uid: row
            for (parent, visit), positions in places.items()
            for row in branches.branch_rows_at(transaction, parent, visit, positions)
        }

    def check(self, snapshot: Snapshot) -> Iterator[str]:
        yield from self._check_as_parent(snapshot)
        if snapshot.root_uid:
            yield from self._check_as_branch(snapshot)

    def _check_as_parent(self, parent: Snapshot) -> Iterator[str]:
        join, stored = parent.progress.join, self._counts[parent.uid]
        if join and parent.phase in FINAL:
            yield f"it is {parent.phase}, but not done with its branches"
        if join and join.counts != stored[join.visit]:
            yield f"its count of the branches of {join.state!r} differs from their rows"
        if join and join.count(COUNTED) > join.needed:
            yield f"{join.count(COUNTED)} branches counted toward a join of {join.needed}"
        for visit, counts in stored.items():
            if not (join and join.visit == visit) and counts.keys() & UNFINISHED:
                yield f"it has left unfinished branches of visit {visit} behind"

    def _check_as_branch(self, branch: Snapshot) -> Iterator[str]:
        row = self._rows.get(branch.uid)
        if branch.parent_uid not in self._parents:
            yield "its parent is not stored"
        elif row is None:
            # A cancelled one may have been replaced.
            if branch.phase is not Phase.CANCELLED:
                yield "its parent does not know of it"
        elif row.status not in _STATUSES.get(branch.phase, (LIVE,)) and branch.uid not in self.with_messages:
            yield f"it is {branch.phase}, but its parent has it as {row.status}"
