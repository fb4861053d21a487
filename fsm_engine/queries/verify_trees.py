"""Checking that parents and their branches tell the same story, allowing for letters under way."""

from collections import defaultdict
from collections.abc import Iterator

from fsm_engine.machine.branches.tree import (
    CANCELLED,
    COUNTED,
    IN_ERROR,
    LIVE,
    SURPLUS,
    UNFINISHED,
    BranchRow,
    BranchStatus,
)
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FAILED, FINAL, Phase
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import census
from fsm_engine.store.writes import branches, instances

_MAY_STAND_AS: dict[Phase, tuple[BranchStatus, ...]] = {
    Phase.COMPLETED: (COUNTED, SURPLUS),
    Phase.CANCELLED: (CANCELLED,),
    **dict.fromkeys(FAILED, IN_ERROR),
}


class Trees:
    """What is stored about the relatives of one page of instances."""

    def __init__(self, transaction: Transaction, page: list[Snapshot]) -> None:
        uids = [each.uid for each in page]
        self.with_mail = census.with_mail_under_way(transaction, uids)
        self._counts: dict[int, dict[int, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
        for uid, visit, standing, count in census.standings(transaction, uids):
            self._counts[uid][visit][standing] = count
        places = defaultdict(list)
        for each in page:
            if each.kin and each.parent_uid and each.root_uid:
                places[each.parent_uid, each.kin.visit].append(each.kin.position)
        self._parents = {
            each.uid: each for each in instances.bare_by_uids(transaction, {uid for uid, _ in places})
        }
        self._members: dict[int, BranchRow] = {
            member.uid: member
            for (parent, visit), positions in places.items()
            for member in branches.members_at(transaction, parent, visit, positions)
        }

    def check(self, snapshot: Snapshot) -> Iterator[str]:
        yield from self._check_as_parent(snapshot)
        if snapshot.root_uid:
            yield from self._check_as_branch(snapshot)

    def _check_as_parent(self, parent: Snapshot) -> Iterator[str]:
        fan, stored = parent.progress.fan, self._counts[parent.uid]
        if fan and parent.phase in FINAL:
            yield f"it is {parent.phase}, but not done with its branches"
        if fan and fan.counts != stored[fan.visit]:
            yield f"its count of the branches of {fan.state!r} differs from their rows"
        if fan and fan.count(COUNTED) > fan.needed:
            yield f"{fan.count(COUNTED)} branches counted toward a join of {fan.needed}"
        for visit, counts in stored.items():
            if not (fan and fan.visit == visit) and counts.keys() & UNFINISHED:
                yield f"it has left unfinished branches of visit {visit} behind"

    def _check_as_branch(self, branch: Snapshot) -> Iterator[str]:
        member = self._members.get(branch.uid)
        if branch.parent_uid not in self._parents:
            yield "its parent is not stored"
        elif member is None:
            # A cancelled one may have been replaced.
            if branch.phase is not Phase.CANCELLED:
                yield "its parent does not know of it"
        elif member.standing not in _MAY_STAND_AS.get(branch.phase, (LIVE,)) and branch.uid not in self.with_mail:
            yield f"it is {branch.phase}, but its parent has it as {member.standing}"
