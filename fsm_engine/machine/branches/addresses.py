"""Finding the branch that an event is for, without a decision on each.

Theory of operation. Suppose that every row for an event, in every state of a `for_each` branch, has a guard such
as `event.data.id == item`. Then a branch whose item is another cannot take the event, wherever it is. So each
branch is given an address when it starts, a digest of its side of the comparison, and an event is offered only to
those at its own address. Their guards still decide. A branch whose side cannot be known is at `ANYWHERE`, and is
offered them all.
"""

import hashlib

from fsm_engine.definition.branches import EACH
from fsm_engine.definition.expressions.matches import CLASHES_WITH, Key
from fsm_engine.errors import InvalidInput
from fsm_engine.machine.branches.join import Join
from fsm_engine.machine.branches.tree import Address, Order, Search
from fsm_engine.machine.draft import Draft
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import Fire, Send

ANYWHERE = ""


def names(branch: Table) -> dict[str, str]:
    """What a new join has as its `addressed_by`."""
    return {name: "" for matches in branch.matches.values() for name, _ in matches}


def give(draft: Draft, join: Join, branch: Table, children: list[Snapshot]) -> None:
    # After a change of revision, only what both revisions read is known of every branch.
    known = {name: match for each in branch.matches.values() for name, match in each if name in join.addressed_by}
    kinds, given = {name: set(join.addressed_by[name]) for name in known}, dict[Address, None]()
    for child in children:
        assert child.link is not None
        for name, match in known.items():
            key = match.item_key(child.item, child.link.position)
            kinds[name].update(key.kind if key else "")
            text = _address(name, key) if key else ANYWHERE
            given[Address(draft.instance.uid, join.visit, text, child.link.position, child.id)] = None
    join.addressed_by = {name: "".join(sorted(each)) for name, each in kinds.items()}
    draft.decision.addresses = [*draft.decision.addresses, *given]


def forget(draft: Draft) -> None:
    """A repair has replaced this branch's item."""
    instance, link = draft.instance, draft.instance.link
    if link and link.is_addressed and instance.parent_uid:
        draft.decision.addresses = [Address(instance.parent_uid, link.visit, ANYWHERE, link.position, instance.id)]
        # A `send` that is not yet committed may have passed it by. The parent answers after that.
        draft.decision.messages.append((instance.parent_uid, Order("answer", draft.trigger.actor)))


def search_for(draft: Draft, join: Join, trigger: Fire | Send) -> Search | None:
    """None if any branch might take it, or fail on it."""
    branch = draft.table.branch(join.state, EACH)
    matches = branch.matches.get(trigger.event)
    if not matches or not all(name in join.addressed_by for name, _ in matches):
        return None
    try:
        data = branch.event_fields(trigger.event).validate(trigger.data, "data", branch.limits)
    except InvalidInput:
        return None
    addresses, may_clash = {ANYWHERE}, False
    for name, match in matches:
        key = match.event_key({"name": trigger.event, "data": data, "actor": trigger.actor})
        if key is None:
            return None
        addresses.add(_address(name, key))
        may_clash |= CLASHES_WITH.get(key.kind) in set(join.addressed_by[name])
    restless = [state for state, node in branch.nodes.items() if node.guards_read_time]
    return Search(sorted(addresses), may_clash, restless)


def _address(name: str, key: Key) -> str:
    return hashlib.sha256(f"{name}{key.kind}{key.text}".encode(errors="surrogatepass")).hexdigest()[:16]
