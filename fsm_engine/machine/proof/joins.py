"""The moves of a state with branches.

Theory of operation. Branches share no values, and no invariant depends on the order of two branches' moves. So
the search runs them one after another, each as far as it likes, and keeps only counts of those that have had
their turn. Ten branches then cost the sum of their positions, and not the product. What a branch does after its
parent has moved on, it could as well have done before.
"""

from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from fsm_engine.definition.branches import EACH
from fsm_engine.definition.expressions.templates import parse
from fsm_engine.definition.fields import field_at
from fsm_engine.definition.places import Place
from fsm_engine.definition.schema_types import is_expression
from fsm_engine.machine.failures import OUTCOME_UNKNOWN
from fsm_engine.machine.proof.guards import Case
from fsm_engine.machine.proof.names import Name, is_variable
from fsm_engine.machine.proof.positions import UNANSWERED, Error, Join, Move, Needed, Position, Successor
from fsm_engine.machine.proof.watchers import Memory
from fsm_engine.machine.proof.world import World, assuming, in_case, rarely
from fsm_engine.machine.table import Table


def size_name(place: Place) -> Name:
    return "size", place[0] or "", place[1]


def sizes(table: Table, state: str) -> tuple[int, float]:
    """The fewest and the most elements that the list of a `for_each` can have."""
    items = table.definition.states[state].for_each
    if isinstance(items, list):
        return len(items), len(items)
    path = parse(items[1:]).as_path()
    spec = field_at(table.definition.input, path[1:]) if path and path[0] == "input" else None
    if spec is None or spec.type != "list":
        return 0, inf
    return spec.min_length or 0, inf if spec.max_length is None else spec.max_length


def _opened(world: World, at: Position) -> Join:
    state = at.table.definition.states[at.state]
    needed: Needed = 1 if state.join == "any" else "computed" if is_expression(state.join) else state.join
    if state.parallel:
        return Join(needed, to_start=tuple(state.parallel))
    least, most = sizes(at.table, at.state) if size_name(at.place) in world.tracked else (0, inf)
    return Join(needed, least=least, most=most)


def branch(world: World, at: Position) -> Iterator[Successor]:
    """The next branch has its turn."""
    if world.counts_waits or not at.is_gathering:
        return
    join, silent = at.join, Move("gather", at.table, at.state, is_told=False)
    if join is None:
        if not (world.is_one_piece(at) or (at.is_cancelled and at.node.is_cancellable)):
            yield silent, replace(at, join=_opened(world, at))
    elif join.under_way:
        first, parent = join.under_way[0], replace(at, join=replace(join, under_way=join.under_way[1:]))
        yield silent, replace(first, parent=parent, memory=Memory(at.memory.entries, first.memory.marks))
    elif join.to_start:
        yield from _of_parallel(world, at, join)
    else:
        yield from _of_for_each(world, at, join)


def _of_parallel(world: World, at: Position, join: Join) -> Iterator[Successor]:
    name, parallel = join.to_start[0], at.table.definition.states[at.state].parallel or {}
    guard, rest = join.guard(parallel[name]), replace(join, to_start=join.to_start[1:])
    others = (at.table.branch(at.state, each) for each in rest.to_start)
    has_rival = bool(join.needed != "all" or at.node.catches) and any(map(_may_end_at_once, others))
    outcomes = world.guards(at.table).test(guard, Case(at.known))
    if guard and join.has_stale_guards:
        outcomes = [(holds, Case(at.known, assumed=(f"`{guard}` was {holds}",))) for holds in (True, False)]
    for holds, case in outcomes:
        parent, guards = replace(at, known=case.known, join=rest), (guard,) if guard else ()
        if holds:
            for move, after in _start(world, parent, name):
                move = in_case(move, case, guards)
                yield assuming(move, "no other branch decides the join first") if has_rival else move, after
        else:
            yield in_case(Move("left out", at.table, at.state, name, is_told=False), case, guards), parent


def _may_end_at_once(table: Table) -> bool:
    first = table.nodes[table.definition.initial]
    return not first.run and bool(first.has_next or first.end or first.fan_out)


def _of_for_each(world: World, at: Position, join: Join) -> Iterator[Successor]:
    state = at.table.definition.states[at.state]
    items, may_lack_room = (
        state.for_each,
        (join.has_unfinished or join.is_met) and "max_parallel" in state.model_fields_set,
    )
    written = f"`{' '.join(items[1:].split()):.200}`" if isinstance(items, str) else "the list"
    has_any = join.completed or join.has_unfinished
    # Once the join is met, no more are started.
    if not join.least or join.is_met:
        move = Move("no more", at.table, at.state, is_told=False)
        yield (
            move if has_any else assuming(move, f"{written} is empty"),
            replace(at, join=replace(join, least=0, most=0)),
        )
    parent = replace(at, join=replace(join, least=max(join.least - 1, 0), most=join.most - 1))
    for move, after in _start(world, parent, EACH):
        another = f"{written} has {'another' if has_any else 'an'} element"
        move = assuming(move, "`max_parallel` has room for it") if may_lack_room else move
        yield move if join.least else assuming(move, another), after


def _start(world: World, parent: Position, name: str) -> Iterator[Successor]:
    join, table = parent.join, parent.table.branch(parent.state, name)
    assert join is not None
    memory = Memory(parent.memory.entries, world.watcher.inherited(parent.memory.marks))
    is_met = isinstance(join.needed, int) and join.completed >= join.needed
    is_late = parent.is_late or is_met or join.is_missed(to_come=1 + len(join.to_start) + join.most)
    first = replace(world.first(table, parent.known, memory, parent), is_late=is_late)
    yield Move("branch", table, first.state, is_told=first.memory != memory), first
    move = Move("not started", table, first.state, is_told=False)
    yield (
        rarely(move, f"the branch {name!r} has yet to start"),
        replace(parent, join=replace(join, has_unfinished=True)),
    )


def back_to_parent(
    world: World, at: Position, *, has_completed: bool = False, is_held: bool = False
) -> Iterator[Position]:
    if (parent := at.parent) is None:
        return
    assert parent.join is not None
    join = counted(world, parent.join, at.error, has_completed=has_completed)
    marks = world.watcher.gathered(join.marks, at.memory.marks, has_completed=has_completed)
    # What it has learnt of the input holds for all. Its variables are its own.
    settled = {name for name, *_ in parent.known}
    known = parent.known | {each for each in at.known if not is_variable(each[0]) and each[0] not in settled}
    parent = replace(parent, known=known, memory=Memory(at.memory.entries, parent.memory.marks))
    yield replace(parent, join=replace(join, marks=marks, is_held=join.is_held or is_held))


def counted(world: World, join: Join, error: Error | None, *, has_completed: bool) -> Join:
    if not world.has_races:
        is_counted = error is None and isinstance(join.needed, int)
        join = replace(
            join,
            error=join.error or error,
            unfailed=_one_more(join, join.unfailed) if is_counted else join.unfailed,
        )
    if has_completed:
        return replace(join, completed=_one_more(join, join.completed))
    return replace(join, has_unfinished=True)


def _one_more(join: Join, count: int) -> int:
    """Counting past what is needed would only make more positions."""
    return min(count + 1, join.needed if isinstance(join.needed, int) else 1)


def join(world: World, at: Position) -> Iterator[Successor]:
    join = at.join
    if join is None or not join.is_gathered or world.counts_waits:
        return
    if join.is_dismissed:
        yield Move("gather", at.table, at.state, is_told=False), world.without_join(at)
        return
    move = Move("join", at.table, at.state)
    may_be_met = join.needed == "computed" and join.completed > 0
    if (join.is_met or may_be_met) and not join.is_held:
        move = move if join.is_met else assuming(move, "`join` needs no more")
        after = world.without_join(at)
        yield move, replace(after, is_done=True, memory=world.watcher.succeeded(after.memory, at.place, at.node))


def miss(world: World, at: Position) -> Iterator[Successor]:
    join = at.join
    if join is None or not join.is_gathered or world.counts_waits:
        return
    if join.is_missed():
        move = Move("miss", at.table, at.state, error=join.error)
        yield from failed(world, at, assuming(move, "`join` needs more") if join.needed == "computed" else move)
    elif world.has_races and (join.completed or join.has_unfinished):
        # An expression or a limit can stop any branch, and one that is then resumed may go on as if it had not.
        for error in errors_told_apart(world, at, may_be_unknown=True):
            move = rarely(Move("miss", at.table, at.state, error=error), "a branch fails with that on its way")
            yield from failed(world, at, move)


def failed(world: World, at: Position, move: Move) -> Iterator[Successor]:
    """A row of `catch` is taken. Or else it stops until it is resumed, which only its parent can act on."""
    assert move.error is not None
    rows = [row for key, _ in at.node.catching(move.error.failure()) for row in world.rows(at, "catch", key)]
    for taken, after in world.take(at, move, rows):
        if taken.exit:
            yield taken, after
        elif would_be_heard(world, at):
            yield taken, replace(after, error=move.error)


def would_be_heard(world: World, at: Position) -> bool:
    """Whether its failure could make an ancestor take a row of `catch`."""
    if world.has_races or at.parent is None or at.error:
        return False
    return bool(errors_told_apart(world, at.parent, may_be_unknown=False))


def errors_told_apart(world: World, at: Position, *, may_be_unknown: bool) -> list[Error]:
    """One for each way in which its own `catch` and those of its ancestors can take an error."""
    keys, each = list(at.node.catches), at
    while each.parent and not world.has_races:
        each = each.parent
        keys += each.node.catches
    if not keys:
        return []
    names = ["", *(key for key in dict.fromkeys(keys) if key != "any"), *["BaseException"] * ("Exception" in keys)]
    causes = dict.fromkeys([*UNANSWERED, *names]) if may_be_unknown else ()
    errors = [*map(Error, names), *(Error(name, is_unknown=True) for name in causes)]
    return [each for each in errors if each != Error(OUTCOME_UNKNOWN) or not may_be_unknown]
