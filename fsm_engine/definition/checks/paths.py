"""Facts that travel along the rows of a table, as bit sets, so that one pass serves every state."""

from collections.abc import Mapping

from msgspec import Struct


class Move(Struct, frozen=True, gc=False):
    to: str
    gains: int = 0
    loses: int = 0


def spread(starts: Mapping[str, int], moves: Mapping[str, list[Move]]) -> dict[str, int]:
    """For each state that can be reached, the facts that some path brings to it."""
    facts = {name: known for name, known in starts.items() if name in moves}
    order = list(facts)
    changed = set(order)
    while changed:
        for name in order:
            if name not in changed:
                continue
            changed.remove(name)
            for move in moves[name]:
                if (to := move.to) not in moves:
                    continue
                if to not in facts:
                    order.append(to)
                merged = facts.get(to, 0) | ((facts[name] | move.gains) & ~move.loses)
                if merged != facts.get(to):
                    facts[to] = merged
                    changed.add(to)
        # In one direction only, a chain of rows that lead back would take a pass for each state.
        order.reverse()
    return facts
