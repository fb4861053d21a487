"""The one order of the queue: who gets a free slot, and who must give one up.

Theory of operation. A slot goes to the highest priority that waits. Among the processes there, it goes to the one
that holds the fewest slots, so slow steps cannot pile up in all of them. Among the tenants of that process it goes
to the next by name, round and round. That tenant's oldest attempt takes it.

A pool chooses among its own lanes by the same rule, counting places where a worker counts slots. A worker
refills the places that it frees, so it would keep a full pool to itself. Lanes that only other workers can take
from therefore have turns too, and are offered the place.

Only those offers are stored. Each worker remembers whose turn it was, and is fair by itself.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.lanes import Lane

MOST_PASSES = 30
"""A priority that has been passed over so many times gets the next turn."""
# New tenants that keep coming, with ever later names, must not keep the round from starting over.
_ROUND_ADMITS_FOR = 10 * SECOND


class Head(NamedTuple):
    """The front of a lane."""

    since: Micros
    """The time of its oldest attempt."""
    at: float
    """When one may begin, which its pool can put off."""
    tenants: frozenset[str] = frozenset()
    """One if a lone tenant waits, and two of them if there are more."""


PARTY = ("priority", "process", "tenant_key")
Party = tuple[int, str, str | None]
"""Those fields of an instance."""
party_of: Callable[[Snapshot], Party] = attrgetter(*PARTY)


@dataclass
class Cursor:
    """Where a lane is in its round of the tenants."""

    after: str = ""
    admits_until: Micros = 0

    def start_over(self, now: Micros) -> None:
        self.after, self.admits_until = "", now + _ROUND_ADMITS_FOR


@dataclass
class Rota:
    """Whose turns have been, among the lanes of one pool or of one worker."""

    _turns: int = 0
    _last_turn: Counter[object] = field(default_factory=Counter)
    """By process, and by lane."""
    _passes: Counter[int] = field(default_factory=Counter)

    def next(self, lanes: Collection[Lane], held: Mapping[str, int]) -> Lane:
        """`held` counts the slots of each process."""
        waiting, last = {lane.priority for lane in lanes}, self._last_turn
        starved = [each for each in waiting if self._passes[each] >= MOST_PASSES]
        priority = max(starved, key=lambda each: (self._passes[each], -each)) if starved else min(waiting)
        return min(
            (lane for lane in lanes if lane.priority == priority),
            key=lambda lane: (held.get(lane.process, 0), last[priority, lane.process], last[lane]),
        )

    def note(self, chosen: Lane, lanes: Collection[Lane]) -> None:
        self._turns += 1
        self._last_turn[chosen] = self._last_turn[chosen.priority, chosen.process] = self._turns
        self._passes.update({lane.priority for lane in lanes if lane.priority > chosen.priority})
        self._passes[chosen.priority] = 0


class Places(NamedTuple):
    """What a pool has free, and how many each process holds."""

    free: float
    held: Mapping[str, int]
    others: Sequence[Lane] = ()
    """Lanes that only other workers can take from. Each may get one place, and no slot."""


def share_out(
    slots: int,
    lanes: Sequence[Lane],
    held: Mapping[str, int],
    pools: Mapping[str, Places],
    rotas: dict[str | None, Rota],
) -> Counter[Lane]:
    """How many slots each lane gets, if none runs dry. Of two that tie, the earlier in `lanes` goes first."""
    shares = Counter[Lane]()
    everywhere: list[tuple[str | None, Places]] = [(None, Places(slots, held)), *pools.items()]
    free = {name: each.free for name, each in everywhere}
    counts = {name: Counter(each.held) for name, each in everywhere}
    by_pool = {
        name: [*within, *each.others]
        for name, each in pools.items()
        if (within := [lane for lane in lanes if lane.pool == name])
    }

    def give(name: str | None, lane: Lane, rivals: Collection[Lane]) -> None:
        rotas[name].note(lane, rivals)
        counts[name][lane.process] += 1
        free[name] -= 1

    def next_in(name: str) -> Lane | None:
        rota, within = rotas.setdefault(name, Rota()), by_pool[name]
        while free[name] > 0:
            if (lane := rota.next(within, counts[name])) not in pools[name].others:
                return lane
            give(name, lane, within)
            shares[lane] += 1
            within.remove(lane)
        return None

    for _ in range(slots):
        named = {next_in(name) for name in by_pool}
        # A pool asks for a slot with its highest priority, also when a lower one has its turn there.
        rivals = {_at_best(lane, lanes): lane for lane in lanes if lane.pool is None or lane in named}
        if not rivals:
            break
        give(None, winner := rotas.setdefault(None, Rota()).next(rivals, counts[None]), rivals)
        shares[chosen := rivals[winner]] += 1
        if chosen.pool:
            give(chosen.pool, chosen, by_pool[chosen.pool])
    return shares


def _at_best(lane: Lane, lanes: Collection[Lane]) -> Lane:
    if lane.pool is None:
        return lane
    return lane._replace(priority=min(each.priority for each in lanes if each.pool == lane.pool))


def deal(slots: int, room: Mapping[str, float]) -> dict[str, int]:
    """To each tenant in turn, as far as it has room. The last in the answer had the last turn."""
    hands: dict[str, int] = {}
    while slots and (taking := [tenant for tenant in room if hands.get(tenant, 0) < room[tenant]][:slots]):
        for tenant in taking:
            hands[tenant] = hands.pop(tenant, 0) + 1
        slots -= len(taking)
    return hands


def others_wait(party: Party, waiting: Mapping[Lane, Head]) -> bool:
    priority, process, tenant = party
    for lane, head in waiting.items():
        if lane.priority != priority or lane.process != process or not head.tenants <= {tenant}:
            return True
    return False


def must_give_up(ended: Counter[Party], held: Counter[Party], waiting: Mapping[Lane, Head]) -> Counter[Party]:
    """How many of the slots whose attempts have `ended` go back to the queue, and not on to the next step.

    Going through the queue costs a write, so a slot is given up only where that makes the shares more even.
    """
    by_process, given_up = Counter[str](), Counter[Party]()
    for (_, process, _), count in held.items():
        by_process[process] += count
    highest, wanted = min(lane.priority for lane in waiting), math.ceil(ended.total() / 8)
    for party, count in ended.items():
        priority, process, tenant = party
        # Shares that are even still leave out whoever has no slot, so a few slots change hands in each round.
        share, token = count if highest < priority else 0, int(given_up.total() < wanted)
        for lane, head in waiting.items():
            if lane.priority == priority and lane.process != process:
                theirs = by_process[lane.process]
                share = max(share, (by_process[process] - theirs) // 2, 0 if theirs else token)
            elif lane.priority == priority and not head.tenants <= {tenant}:
                # Which tenants wait is not known, so one that has several slots puts a few up for their turns.
                share = max(share, count // 4, held[party] > 1, token)
        given_up[party] = min(share, count)
        by_process[process] -= given_up[party]
    return given_up
