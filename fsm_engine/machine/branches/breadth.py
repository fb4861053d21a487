"""The limit on a whole tree: how many branches its states may have in hand at one time.

Theory of operation. A branch that opens or closes a join tells the root by a message, and the root keeps the sum.
A join counts in full from the moment that its list is known, so a tree is refused long before its branches exist.
It stops counting when it closes, so a loop is never refused for its age. A join of one, such as a `call`,
multiplies nothing, and is left out.

The root refuses by holding the tree and going to `error`. Failing only the branch that passed the limit would stop
nothing, since a failed branch makes room for the next.
"""

from fsm_engine.machine.branches.join import Join
from fsm_engine.machine.branches.tree import Growth, Order, full_name
from fsm_engine.machine.commands import pause
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.failures import Halt

_REFUSAL = "TreeTooLarge"


def tell_root(draft: Draft, root: int) -> None:
    instance, was, join = draft.instance, draft.decision.before.progress.join, draft.progress.join
    change = -was.told if was else 0
    if join and join.size > 1:
        join.told = join.size
        change += join.size
    if join and change > 0:
        state = full_name(instance.path, join.state)
        place = f"the {join.size:,} of {state!r} in {instance.process!r}, for {instance.id!r}"
        draft.decision.messages.append((root, Growth(change, place)))
    elif change:
        draft.decision.messages.append((root, Growth(change)))


def hear(join: Join, growth: Growth) -> None:
    join.below += growth.change
    join.last_grown = growth.place or join.last_grown


def check(draft: Draft, join: Join) -> None:
    """Of a root that has joins below its own."""
    total, limit = join.size + join.below, draft.table.limits.tree_branches
    if total > limit:
        pause.place(draft, Order("hold", ENGINE, "the tree is too large", holder=draft.instance.id))
        raise Halt.named(
            _REFUSAL,
            f"{join.state!r} and the states inside it have {total:,} branches at once; the limit for a tree is "
            f"{limit:,}. The last to be added were {join.last_grown}. Cancel it, or raise Limits.tree_branches",
        )


def awaits_hold(draft: Draft, join: Join) -> bool:
    """Whether its tree is refused. The hold comes down a level at a time, and a recursion would outrun it."""
    root, link = draft.instance.root_uid, draft.instance.link
    if root is None or link is None or join.size == 1 or join.is_closing:
        return False
    error = draft.reader.relative(root)[0].progress.error
    if error is None or error.type != _REFUSAL:
        return False
    # No hold passes a join that is closing.
    above = (draft.reader.relative(uid)[0].progress.join for uid in link.ancestors)
    return not any(each and each.is_closing for each in above)
