"""Where a real instance stands in the search: its log is played to a watcher, and its values are read."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import groupby
from math import inf

from msgspec.structs import replace

from fsm_engine.clock import to_micros
from fsm_engine.definition.expressions.templates import Scope
from fsm_engine.definition.places import Place
from fsm_engine.machine.branches import join as stages
from fsm_engine.machine.commands.cancel_stages import Pending
from fsm_engine.machine.decision import Record
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import COMPLETED, FINAL, Phase
from fsm_engine.machine.proof import joins
from fsm_engine.machine.proof.positions import CANCELLED, Join, Move, Position, Timer, deadline_of, timers_of
from fsm_engine.machine.proof.promises import Promise
from fsm_engine.machine.proof.prover import Verdict, prove
from fsm_engine.machine.proof.renaming import Log, changes_in
from fsm_engine.machine.proof.waits import Callees
from fsm_engine.machine.proof.watchers import AtMost, Memory, Watcher
from fsm_engine.machine.proof.world import World
from fsm_engine.machine.table import Table
from fsm_engine.models import Status, Trigger

DETAILS_READ = frozenset(
    {"checkpoint", "left_in_doubt", "awaits_more", "fan", "due_at", "pending", "renamed", "mapped"}
    | {"from_revision", "from_path", "invariants"}
)
"""With the name of a record's event, they are all that is needed of its detail."""
_MOST_COUNTED = 100
_ENDED = (Status.COMPLETED, Status.CANCELLED)


@dataclass
class Life:
    """An instance, a branch or a called child, as a command would leave it."""

    instance: Snapshot
    table: Table
    log: Log
    stored: int
    """How many of them came before the command."""
    scope: Scope = field(default_factory=dict)
    branch_names: Sequence[str] = ()
    """Those that its `parallel` chose when it opened, if some have yet to start."""
    children: "list[Life]" = field(default_factory=list)

    def visits_with_branches(self) -> "Iterator[list[Life]]":
        def visit(child: Life) -> int:
            return child.instance.link.visit if child.instance.link else 0

        return (list(group) for _, group in groupby(sorted(self.children, key=visit), visit))


def _not_replaced(children: list[Life]) -> dict[int, Life]:
    """Of one visit, by position. A forced resume starts a cancelled branch anew."""
    oldest_first = sorted(children, key=lambda each: each.instance.uid)
    return {each.instance.link.position: each for each in oldest_first if each.instance.link}


def judge(life: Life, promise: Promise, callees: Callees) -> Verdict:
    """What had broken an old claim before the command is excused. A verdict on what has happened has no run."""
    claim, was = promise
    replay = _Replay(life, claim.watcher, has_command=True)
    excused = _Replay(life, was.watcher, has_command=False).breaks if was and replay.breaks else 0
    is_overdue = was is None and claim.longest_wait is not None and sum(_waited(life)) > claim.longest_wait
    if replay.breaks > excused or is_overdue:
        return Verdict(claim, "broken")

    def starts(world: World) -> Iterator[tuple[Move, Position]]:
        if at := _position(world, life, replay):
            memory = Memory(replay.entries, at.memory.marks)
            yield Move("under way", at.table, at.state), replace(at, memory=memory)

    return prove(life.table, claim, callees, starts)


class _Replay:
    """Visits are told to the watcher under the names that their states have now."""

    def __init__(self, top: Life, watcher: Watcher, *, has_command: bool) -> None:
        self._watcher = watcher
        self._has_command = has_command
        self.entries = self.breaks = 0
        self.marks: dict[str, int] = {}
        """By id, without what its branches have yet to hand over."""
        self._changes = changes_in(self._log(top))
        self._revision = self._log(top)[-1][1].revision if self._log(top) else top.table.revision
        self._play(top, 0, 0)

    def _log(self, life: Life) -> Log:
        return life.log if self._has_command else life.log[: life.stored]

    def _play(self, life: Life, passed: int, marks: int) -> int:
        """`passed` counts the changes of revision that came before it. Returns its marks with its branches'."""
        watcher, groups, gathered, in_doubt = self._watcher, life.visits_with_branches(), 0, set[int]()

        def place(state: str) -> Place:
            return reduce(lambda at, change: change.moved(at), self._changes[passed:], (path, state))

        def tell(memory: Memory) -> int:
            self.entries, self.breaks = memory.entries, self.breaks + memory.is_broken
            return memory.marks

        path: str | None = None
        for record, table in self._log(life):
            detail, was = record.detail, record.from_state or ""
            if record.trigger is Trigger.REVISE:
                # Unless this gives the state that it is in now, the change has made it enter that state.
                was, passed = self._changes[passed].moved((path, was))[1], passed + 1
            path = table.path
            checkpoint, is_entry = detail.get("checkpoint"), _is_entry(record, was)
            has_succeeded = checkpoint and checkpoint["kind"] == "run" and checkpoint["visit"] not in in_doubt
            is_cancelled = _is_cancelled(record)
            if has_succeeded or is_entry or is_cancelled:
                marks, gathered = watcher.joined(marks, gathered), 0
            if has_succeeded and was in table.nodes:
                marks = tell(watcher.succeeded(Memory(self.entries, marks), place(was), table.nodes[was]))
            if (doubt := detail.get("left_in_doubt")) and (node := table.nodes.get(doubt["state"])):
                in_doubt.add(doubt["visit"])
                marks = tell(watcher.left_in_doubt(Memory(self.entries, marks), place(node.name), node))
            if record.trigger is Trigger.EVENT and "awaits_more" not in detail:
                marks = tell(watcher.took(Memory(self.entries, marks), place(was), detail["event"]["name"]))
            if is_entry:
                now = record.to_state
                marks = tell(watcher.entered(Memory(self.entries, marks), place(now), table.nodes[now]))
            if is_cancelled:
                marks = tell(watcher.cancelled(Memory(self.entries, marks)))
            if _starts_branches(record):
                gathered = self._play_branches(next(groups, []), passed, marks)
        self.marks[life.instance.id] = marks
        if life.instance.phase in FINAL:
            self.marks[life.instance.id] = watcher.joined(marks, gathered)
        return watcher.joined(marks, gathered)

    def _play_branches(self, children: list[Life], passed: int, marks: int) -> int:
        """Returns what their join has from them."""
        watcher, gathered = self._watcher, 0
        counted = {each.instance.uid for each in _not_replaced(children).values()}
        for child in children:
            if child.instance.path:
                its = self._play(child, self._changes_before(child, passed), watcher.inherited(marks))
                if child.instance.uid in counted:
                    gathered = watcher.gathered(gathered, its, has_completed=child.instance.phase is COMPLETED)
        return gathered

    def _changes_before(self, child: Life, at_least: int) -> int:
        """A branch that had to wait for its turn may have started in a later revision than the first of them."""
        (start, table), changes = child.log[0], self._changes
        at_most = len(changes) - sum(record.trigger is Trigger.REVISE for record, _ in self._log(child))
        revisions = [*(each.from_revision for each in changes), self._revision]
        possible = [at for at in range(at_least, at_most + 1) if revisions[at] == table.revision]
        # There are several only if the instance has come back to that revision.
        return next((at for at in possible[:-1] if changes[at].at >= start.at), max(possible, default=at_least))


def _is_entry(record: Record, was: str) -> bool:
    """The record that ends an instance also says how long its last visit took."""
    return was != record.to_state or (record.stayed is not None and record.to_status not in _ENDED)


def _is_cancelled(record: Record) -> bool:
    return record.to_status is Status.CANCELLED or (
        record.trigger is Trigger.CANCEL and "pending" not in record.detail
    )


def _starts_branches(record: Record) -> bool:
    return "fan" in record.detail and not record.detail["fan"].get("detached")


def _position(world: World, life: Life, replay: _Replay) -> Position | None:
    instance, table, progress = life.instance, life.table, life.instance.progress
    if instance.phase in FINAL or (progress.is_cancelling and not progress.join):
        return None
    entered, timers = progress.entered.at, timers_of(table, instance.state)
    if progress.timers is not None:
        timers = tuple(Timer(due - entered, at) for at, due in enumerate(progress.timers) if due is not None)
    deadline = None if progress.deadline is None else progress.deadline - entered
    before, so_far = _waited(life) if world.counts_waits else (0, 0)
    if table.nodes[instance.state].fan_out and not (progress.is_done or (progress.join and progress.join.started)):
        # The waits of its branches will come on top.
        before, so_far = before + so_far, 0
    at = Position(
        table,
        instance.state,
        world.guards(table).of_an_instance(life.scope),
        Memory(0, replay.marks.get(instance.id, 0)),
        is_done=progress.is_done,
        timers=timers,
        deadline=deadline if progress.setup == "done" else deadline_of(table),
        is_cancelled=progress.is_cancelling or isinstance(progress.cancel, Pending),
        waited=before,
        stayed=so_far,
    )
    return replace(at, join=_join(world, life, replay))


def _join(world: World, life: Life, replay: _Replay) -> Join | None:
    real = life.instance.progress.join
    fan_out = life.table.nodes[real.state].fan_out if real else None
    if real is None or fan_out is None or (fan_out.process and not world.counts_waits):
        return None
    of_visit = [each for each in life.children if each.instance.link and each.instance.link.visit == real.visit]
    restarts = real.retry is not None and real.retry.force_for is not None
    children = [
        each
        for each in _not_replaced(of_visit).values()
        if not (restarts and each.instance.phase is Phase.CANCELLED)
    ]
    is_decided = real.is_closing or isinstance(real.stage, stages.Met)
    join = Join(
        0
        if is_decided
        else "all"
        if real.needed == real.size
        else real.needed
        if real.needed <= _MOST_COUNTED
        else "computed",
        at_a_time=real.most_live,
        is_dismissed=isinstance(real.stage, stages.Dismissed),
    )
    if (left := real.size - len(children)) and not is_decided and fan_out.items:
        join = replace(join, least=1, most=left if left <= _MOST_COUNTED or world.counts_waits else inf)
    elif left and not is_decided and not fan_out.process:
        started = {each.instance.link.name for each in children if each.instance.link}
        join = replace(join, to_start=tuple(name for name in life.branch_names if name not in started))
    under_way = Counter[Position]()
    for child in children:
        if position := _position(world, child, replay):
            late = (
                child.instance.created_at - life.instance.progress.entered.at if real.size > real.most_live else 0
            )
            waited = position.waited + max(late, 0) * world.counts_waits
            under_way[replace(position, is_cancelled=position.is_cancelled or real.is_closing, waited=waited)] += 1
        else:
            has_completed, its_marks = child.instance.phase is COMPLETED, replay.marks.get(child.instance.id, 0)
            marks = world.watcher.gathered(join.marks, its_marks, has_completed=has_completed)
            join = replace(
                joins.counted(world, join, None if has_completed else CANCELLED, has_completed=has_completed),
                marks=marks,
            )
    # More that are alike can do nothing that these cannot.
    enough = max(
        2,
        real.needed * isinstance(join.needed, int),
        world.watcher.most + 1 if isinstance(world.watcher, AtMost) else 0,
    )
    return replace(
        join, under_way=tuple(each for each, count in under_way.items() for _ in range(min(count, enough)))
    )


def _waited(life: Life) -> tuple[float, float]:
    """Before this visit, and in it. It leaves out steps, a pause, and the time by which a timer was seen late."""
    total = visit = 0.0
    groups, is_held, is_up_to_branches, before = life.visits_with_branches(), False, False, None
    for record, table in life.log:
        detail = record.detail
        if before and before.to_status is Status.PAUSED and not (is_held or is_up_to_branches):
            visit += max(min(record.at, to_micros(detail["due_at"]) if "due_at" in detail else inf) - before.at, 0)
        is_up_to_branches &= "checkpoint" not in detail
        if record.from_state and record.trigger is not Trigger.REVISE and _is_entry(record, record.from_state):
            total, visit, is_up_to_branches = total + visit, 0, False
        if _starts_branches(record):
            children, most = next(groups, []), table.definition.states[record.to_state].max_parallel
            # If they had to take turns, the clock tells more than the slowest of them.
            is_up_to_branches = isinstance(most, int) and len(children) <= most
            # It may have waited for the branches of the visit before.
            total += visit
            visit = max((sum(_waited(each)) for each in children), default=0) * is_up_to_branches
        is_held = record.trigger is Trigger.PAUSE or (is_held and record.trigger is not Trigger.RESUME)
        before = record
    return total, visit
