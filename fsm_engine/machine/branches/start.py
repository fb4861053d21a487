"""Starting branches: `parallel`, `for_each` and `call` differ only in what each branch is given."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from msgspec.structs import replace

from fsm_engine.definition.branches import EACH
from fsm_engine.definition.expressions.templates import ExpressionError, Scope, as_count
from fsm_engine.errors import InvalidInput
from fsm_engine.machine.branches import addresses, breadth, inherited, orders
from fsm_engine.machine.branches.join import Join, Met, Waiting
from fsm_engine.machine.branches.tree import CANCELLED, FAILED, IN_ERROR, LIVE, STUCK, ParentLink
from fsm_engine.machine.draft import ENGINE, Draft
from fsm_engine.machine.failures import Halt
from fsm_engine.machine.instance import Context, Snapshot
from fsm_engine.machine.ranking import rank
from fsm_engine.machine.table import FanOut, Table
from fsm_engine.machine.triggers import Ended, Wake
from fsm_engine.models import Trigger
from fsm_engine.values import Value, admit, kind_of

_STARTS_PER_DECISION = 100
_TRIES_PER_DECISION = 10_000
# An id has at most 255 characters, and a branch's name up to 100.
_LONGEST_STEM = 120


def open_join(draft: Draft, fan_out: FanOut) -> Join:
    """Work out which branches there will be. None of them starts yet."""
    scope, state, deepest = draft.scope(), draft.instance.state, draft.table.limits.depth
    items = _items(draft, fan_out, scope)
    quorum = fan_out.join(scope)
    needed = len(items) if quorum == "all" else 1 if quorum == "any" else as_count(quorum, "`join`")
    if needed > len(items):
        raise Halt.named(
            "QuorumTooLarge", f"`join` of {state!r} needs more branches than the {len(items):,} that it has"
        )
    if items and _depth(draft) > deepest:
        raise Halt.named("TooDeep", f"{state!r} would nest children deeper than the limit of {deepest}")
    most_live = as_count(fan_out.max_parallel(scope), "`max_parallel`") if fan_out.items else len(items)
    stage, digest = Waiting() if needed else Met(draft.now), inherited.freeze(draft.decision, items)
    join = Join(state, draft.progress.visit, stage, len(items), needed, most_live, digest)
    if draft.instance.labels:
        join.labels = inherited.freeze(draft.decision, draft.instance.labels)
    if fan_out.items:
        join.addressed_by = addresses.names(draft.table.branch(state, EACH))
    draft.progress.join = join
    return join


def refresh_items(draft: Draft, join: Join) -> None:
    """After a repair, for the branches that are still to start. A list of another length would not line up."""
    fan_out = draft.table.nodes[join.state].fan_out
    if fan_out and (fan_out.items or fan_out.process):
        with suppress(ExpressionError, Halt):
            if len(items := _items(draft, fan_out, draft.scope())) == join.size:
                join.items = inherited.freeze(draft.decision, items)


def _items(draft: Draft, fan_out: FanOut, scope: Scope) -> list[Value]:
    if fan_out.process:
        return [_childs_input(draft, _callee(draft, fan_out.process), fan_out.input(scope))]
    if fan_out.items is None:
        return [name for name, guard in fan_out.guards.items() if guard is None or guard(scope)]
    items, limits, what = fan_out.items(scope), draft.table.limits, f"`for_each` of {draft.instance.state!r}"
    if not isinstance(items, list | tuple):
        raise Halt.named("NotAList", f"{what} needs a list, but it got {kind_of(items)}")
    if len(items) > limits.branches:
        raise Halt.named("TooManyBranches", f"{what} has {len(items):,} items; the limit is {limits.branches:,}")
    try:
        return list(admit(items, what, limits.model_copy(update={"value_bytes": limits.context_bytes})))
    except InvalidInput as error:
        raise ExpressionError(str(error)) from None


def _callee(draft: Draft, process: str) -> Table:
    callee = draft.reader.callee(process)
    if isinstance(callee, str):
        raise Halt.named("NotFound", f"cannot call {process!r} until it is loaded or registered: {callee}")
    return callee


def _childs_input(draft: Draft, callee: Table, given: Value) -> dict[str, Value]:
    with _as_an_error_of_the_call(callee):
        input = callee.input.validate(given, "input", callee.limits, quoting=False)
        if callee.ranks:
            # Before any record says that the child has started.
            rank(callee, Snapshot.unborn(callee, draft.instance.id, "", draft.now, input), quoting=False)
    return input


@contextmanager
def _as_an_error_of_the_call(callee: Table) -> Iterator[None]:
    try:
        yield
    except InvalidInput as error:
        raise Halt.named("InvalidInput", f"cannot call {callee.process!r}: {error}") from None


def _depth(draft: Draft) -> int:
    return draft.instance.link.depth + 1 if draft.instance.link else 1


def fill_slots(draft: Draft, join: Join) -> None:
    """Resume the branches that are to be retried, and then start new ones, as far as `max_parallel` allows."""
    if join.below and not join.is_closing:
        breadth.check(draft, join)
    orders.pass_down(draft)
    if not _can_fill(join) or join.orders:
        return
    # A caller's own transaction stays small, and a new instance has no uid for its branches to refer to.
    if isinstance(draft.trigger, Wake | Ended) and not draft.unborn:
        if breadth.awaits_hold(draft, join):
            return
        # Each new branch may try every kept event.
        affordable = max(_TRIES_PER_DECISION // (sum(draft.progress.kept.values()) + 1), 1)
        room = min(join.most_live - join.count(LIVE), _STARTS_PER_DECISION, affordable)
        if join.retry:
            _retry(draft, join, room)
            draft.progress.decide_again = not join.count(LIVE)
        else:
            positions = range(join.started, min(join.started + room, join.size))
            _start(draft, join, list(positions))
            join.started = positions.stop
    draft.progress.decide_again |= _can_fill(join)


def _can_fill(join: Join) -> bool:
    is_wanted = join.retry is not None or (join.started < join.size and not join.is_closing)
    return is_wanted and join.count(LIVE) < join.most_live


def _retry(draft: Draft, join: Join, room: int) -> None:
    order = join.retry
    assert order is not None
    wanted = (STUCK,) if join.is_closing else (*IN_ERROR, CANCELLED) if order.force_for else (FAILED, STUCK)
    page, last = orders.branch_rows(draft, join, wanted, order.after, room)
    cancelled = [row for row in page if row.status is CANCELLED]
    if cancelled:
        _start(draft, join, [row.position for row in cancelled])
    for row in page:
        orders.restate(draft, join, row, LIVE)
        if row.status is CANCELLED:
            # The branch that replaces it takes its row, and is counted already.
            del draft.decision.branch_rows[join.visit, row.position]
            join.add(LIVE, -1)
        else:
            draft.decision.messages.append((row.uid, replace(order, after=-1)))
            order = replace(order, not_before=round(order.not_before + order.gap))
            draft.count_branches("resumed")
    join.retry = None if last is None else replace(order, after=last)


def _start(draft: Draft, join: Join, positions: list[int]) -> None:
    fan_out = draft.table.nodes[join.state].fan_out
    assert fan_out is not None
    items = draft.frame(draft.instance.uid, join.items)
    if fan_out.process:
        callee = _callee(draft, fan_out.process)
        input = _childs_input(draft, callee, items[0])
    if not join.started:
        plan = {"total": join.size, "needed": join.needed, "detached": fan_out.is_detached}
        draft.record(Trigger.BRANCH, actor=None if draft.unrecorded else ENGINE, fan=plan, branches={})
    draft.count_branches("started", len(positions))
    if fan_out.process:
        child = _unborn(draft, callee, _parent_link(draft, join), callee.process, input)
        draft.open_record.detail["child"] = child.id
        if fan_out.is_detached:
            assert child.link is not None
            # A process may hand on to its successor for ever, unless it does nothing else.
            depth = 1 if draft.progress.has_rested else child.link.depth
            child.root_uid = None
            child.link = replace(child.link, depth=depth, ancestors=(), covered_until=0, guarded=())
            join.detached_id = child.id
            join.move("meet", counted_at=draft.now)
            return
    else:
        _start_branches(draft, join, fan_out, {position: items[position] for position in positions})
    join.add(LIVE, len(positions))


def _start_branches(draft: Draft, join: Join, fan_out: FanOut, items: dict[int, Value]) -> None:
    parent = draft.instance
    frames = (*(parent.link.frames if parent.link else ()), *_own_frames(draft))
    link = replace(_parent_link(draft, join), frames=frames, is_addressed=bool(join.addressed_by))
    children = []
    context = inherited.inherited(link.frames, draft.frame)
    for position, item in items.items():
        if fan_out.items:
            branch = draft.table.branch(join.state, EACH)
            child = _unborn(draft, branch, replace(link, position=position, index=position), str(position), {})
            child.item = item
        else:
            draft.need_values()
            branch, index = draft.table.branch(join.state, item), parent.link.index if parent.link else None
            child = _unborn(draft, branch, replace(link, position=position, name=item, index=index), item, {})
            child.item = parent.item
        child.inherited = context
        children.append(child)
    if join.addressed_by:
        addresses.give(draft, join, draft.table.branch(join.state, EACH), children)


def _own_frames(draft: Draft) -> list[inherited.Reference]:
    progress = draft.progress
    for part in Context._fields:
        if part not in progress.frozen:
            draft.need_values()
            value = getattr(draft.instance, part)
            progress.frozen = {**progress.frozen, part: inherited.freeze(draft.decision, value) if value else ""}
    return [(draft.instance.uid, part, digest) for part, digest in progress.frozen.items() if digest]


def _parent_link(draft: Draft, join: Join) -> ParentLink:
    parent, above = draft.instance, draft.instance.link
    timers = [*(draft.progress.timers or ()), draft.progress.deadline, above and above.covered_until]
    task = draft.table.nodes[join.state].task
    return ParentLink(
        parent.id,
        join.state,
        join.visit,
        0,
        _depth(draft),
        ancestors=(*(above.ancestors if above else ()), parent.uid),
        covered_until=max(at or 0 for at in timers),
        guarded=tuple(dict.fromkeys([*(above.guarded if above else ()), *(task.events if task else ())])),
    )


def _unborn(draft: Draft, table: Table, link: ParentLink, label: str, input: dict[str, Value]) -> Snapshot:
    parent = draft.instance
    stem = parent.id if len(parent.id) <= _LONGEST_STEM else parent.nonce
    # Nobody can have taken this id: the nonce is random, and the version is this decision's own.
    id = f"{stem}.{label}.{parent.nonce[:6]}{parent.version}"
    nonce = hashlib.sha256(f"{parent.nonce} {parent.version} {link.position}".encode()).hexdigest()[:24]
    child = Snapshot.unborn(table, id, nonce, draft.now, input)
    child.parent_uid, child.root_uid = parent.uid, parent.root_uid or parent.uid
    child.link, child.trace, child.tenant, child.priority = link, parent.trace, parent.tenant, parent.priority
    if (join := draft.progress.join) and join.labels:
        child.labels = draft.frame(parent.uid, join.labels)
    if table.ranks:
        with _as_an_error_of_the_call(table):
            rank(table, child, quoting=False)
    draft.unborn.append((table, child))
    return child
