"""All that can happen next to one instance or branch. The rows, and their order, are those of the compiled table.

Retries, pauses, resumes and pools only put off one of these moves, so they have none of their own.
"""

from collections.abc import Callable, Iterable, Iterator
from math import inf

from msgspec.structs import replace

from fsm_engine.definition.exits import Kind
from fsm_engine.machine.proof import joins
from fsm_engine.machine.proof.positions import CANCELLED, UNANSWERED, Error, Move, Position, Successor
from fsm_engine.machine.proof.world import World, assuming, rarely

_HELD_UP = "it is held up there"


def successors(world: World, at: Position) -> Iterator[Successor]:
    node = at.node
    kinds: Iterable[str] = MOVES
    if at.join and at.join.is_dismissed:
        kinds = ("branch", "join")
    elif at.is_stalled:
        kinds = ("deadline", "park")
    elif node.end:
        kinds = ("end", "cancel", "park")
    elif at.is_cancelled and node.is_cancellable:
        kinds = ("succeed", "branch", "cancel")
    is_late = at.error or (at.is_late and (node.has_work or not node.has_next))
    for kind in kinds:
        for move, after in MOVES[kind](world, at):
            if is_late and move.is_told:
                move = rarely(move, "the branch gets this far before its parent cancels it")
            if world.allows(move):
                yield move, after


def _succeed(world: World, at: Position) -> Iterator[Successor]:
    if not at.is_done and world.is_one_piece(at):
        memory = world.watcher.succeeded(at.memory, at.place, at.node)
        move = Move("succeed", at.table, at.state, is_told=not _is_timed_apart(world, at))
        yield move, replace(at, is_done=True, memory=memory)


def _is_timed_apart(world: World, at: Position) -> bool:
    """What its branches have waited is told as the visit ends, and their success must come after that."""
    return world.counts_waits and at.node.fan_out is not None


def _fail(world: World, at: Position) -> Iterator[Successor]:
    for error in _errors(world, at):
        yield from joins.failed(world, at, Move("fail", at.table, at.state, error=error))


def _fail_in_doubt(world: World, at: Position) -> Iterator[Successor]:
    """`catch` moves on, and then an attempt that was given up turns out to have succeeded."""
    node = at.node
    memory = world.watcher.left_in_doubt(at.memory, at.place, node)
    for error in _errors(world, at) if memory != at.memory else ():
        move = Move("doubt", at.table, at.state, error=error)
        if node.is_at_most_once and not (error.is_unknown and error.name in UNANSWERED):
            if not (error.is_unknown and node.lookup):
                continue
            move = rarely(move, "its lookup finds the result later")
        elif at.parent:
            move = rarely(move, "that is before the branch has ended")
        yield from (each for each in joins.failed(world, replace(at, memory=memory), move) if each[0].exit)


def _errors(world: World, at: Position) -> list[Error]:
    node = at.node
    if at.is_done or not world.is_one_piece(at) or (node.fan_out and node.fan_out.is_detached):
        return []
    return joins.errors_told_apart(world, at, may_be_unknown=node.is_at_most_once or node.fan_out is not None)


def _next(world: World, at: Position) -> Iterator[Successor]:
    node = at.node
    if node.has_next and (at.is_done or not node.has_work):
        move = Move("next", at.table, at.state, is_told=not node.has_work or _is_timed_apart(world, at))
        yield from (each for each in world.take(at, move, world.rows(at, "next")) if each[0].exit)


def _event(world: World, at: Position) -> Iterator[Successor]:
    node = at.node
    for event in node.events if node.listens(at.is_done) else ():
        told = replace(at, memory=world.watcher.took(at.memory, at.place, event))
        for move, after in _interrupt(world, told, "on", event):
            if move.exit and move.exit.row.refuse is None:
                yield assuming(move, "it was sent ahead") if node.has_next and not node.has_work else move, after


def _timer(world: World, at: Position) -> Iterator[Successor]:
    if not (at.timers and at.node.listens(at.is_done)):
        return
    first, deadline = min(at.timers), at.table.definition.deadline
    ends_the_visit = deadline and at.deadline is not None and (deadline.to or at.node.is_cancellable)
    for timer in at.timers:
        if timer.delay != inf and (timer != first or (ends_the_visit and (at.deadline or 0) <= timer.delay)):
            continue
        others = tuple(each for each in at.timers if each != timer)
        has_rivals = at.deadline is not None or (others and max(at.timers).delay == inf) or world.has_clocks(at)
        for move, after in _interrupt(world, replace(at, timers=others), "after", str(timer.position)):
            yield assuming(move, "no other timer or deadline comes first") if has_rivals else move, after


def _deadline(world: World, at: Position) -> Iterator[Successor]:
    """One with no `to` is a cancel."""
    if at.deadline is None or at.node.end:
        return
    passed, has_rivals = replace(at, deadline=None), at.timers or world.has_clocks(at)
    if world.rows(at, "deadline"):
        for move, after in _interrupt(world, passed, "deadline", ""):
            yield assuming(move, "no timer comes first") if has_rivals else move, after
    elif world.counts_waits:
        move = Move("deadline", at.table, at.state)
        yield assuming(move, "no timer comes first") if has_rivals else move, replace(passed, is_cancelled=True)


def _interrupt(world: World, at: Position, kind: Kind, key: str) -> Iterator[Successor]:
    is_rare = _is_between_moves(world, at) and (kind != "on" or at.node.has_work)
    for move, after in world.take(at, Move(kind, at.table, at.state, key), world.rows(at, kind, key)):
        yield rarely(move, _HELD_UP) if is_rare else move, after


def _is_between_moves(world: World, at: Position) -> bool:
    """Left to itself, the engine does not stop here."""
    node = at.node
    if node.fan_out and not at.is_done:
        is_decided = at.join is not None and (at.join.is_met or at.join.is_missed())
        return (at.is_gathering or is_decided) and not world.is_one_piece(at)
    return bool(node.end) or (node.has_next and not node.run)


def _cancel(world: World, at: Position) -> Iterator[Successor]:
    if not at.node.is_cancellable:
        return
    move = Move("cancel", at.table, at.state)
    for each in _end_cancelled(world, at):
        yield rarely(move, _HELD_UP) if _is_between_moves(world, at) else move, each


def _end(world: World, at: Position) -> Iterator[Successor]:
    move = Move("end", at.table, at.state, is_told=False)
    if at.node.end == "cancelled":
        yield from ((move, each) for each in _end_cancelled(world, at))
    elif at.node.end and at.parent:
        yield from ((move, each) for each in joins.back_to_parent(world, at, has_completed=True))


def _end_cancelled(world: World, at: Position) -> Iterable[Position]:
    at = world.without_join(at)
    at = replace(at, memory=world.watcher.cancelled(at.memory))
    if at.memory.is_broken:
        return [at]
    return joins.back_to_parent(world, replace(at, error=CANCELLED))


def _park(world: World, at: Position) -> Iterator[Successor]:
    """A branch gets no further before its parent moves on."""
    if at.parent is None:
        return
    move, rests = Move("park", at.table, at.state, is_told=False), not _is_between_moves(world, at)
    at = world.without_join(at)
    for after in joins.back_to_parent(world, at, is_held=at.is_stalled or not at.node.is_cancellable):
        yield move if rests else rarely(move, f"a branch is held up in {at.state!r}"), after


MOVES: dict[str, Callable[[World, Position], Iterable[Successor]]] = {
    "succeed": _succeed,
    "next": _next,
    "event": _event,
    "timer": _timer,
    "fail": _fail,
    "doubt": _fail_in_doubt,
    "deadline": _deadline,
    "cancel": _cancel,
    "end": _end,
    "branch": joins.branch,
    "join": joins.join,
    "miss": joins.miss,
    "park": _park,
}
