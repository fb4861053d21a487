"""Proving a claim from where a real instance stands, with the values that it has and what its log says."""

from collections import Counter
from collections.abc import Iterator
from math import inf

from msgspec.structs import replace

from fsm_engine.machine.branches import join as stages
from fsm_engine.machine.commands.cancel_stages import Pending
from fsm_engine.machine.lifecycle import COMPLETED, FINAL, Phase
from fsm_engine.machine.proof import joins
from fsm_engine.machine.proof.lives import (
    Life,
    not_replaced,
    waited_by,
)
from fsm_engine.machine.proof.positions import CANCELLED, Join, Move, Position, Timer, deadline_of, timers_of
from fsm_engine.machine.proof.promises import Promise
from fsm_engine.machine.proof.prover import Verdict, prove
from fsm_engine.machine.proof.replay import Replay
from fsm_engine.machine.proof.waits import Callees
from fsm_engine.machine.proof.watchers import AtMost, Memory
from fsm_engine.machine.proof.world import World

_MOST_COUNTED = 100


def judge(life: Life, promise: Promise, callees: Callees) -> Verdict:
    """What had broken an old claim before the command is excused. A verdict on what has happened has no run."""
    claim, was = promise
    replay = Replay(life, claim.watcher, has_command=True)
    excused = Replay(life, was.watcher, has_command=False).breaks if was and replay.breaks else 0
    is_overdue = was is None and claim.longest_wait is not None and sum(waited_by(life)) > claim.longest_wait
    if replay.breaks > excused or is_overdue:
        return Verdict(claim, "broken")

    def starts(world: World) -> Iterator[tuple[Move, Position]]:
        if at := _position(world, life, replay):
            memory = Memory(replay.entries, at.memory.marks)
            yield Move("under way", at.table, at.state), replace(at, memory=memory)

    return prove(life.table, claim, callees, starts)


def _position(world: World, life: Life, replay: Replay) -> Position | None:
    instance, table, progress = life.instance, life.table, life.instance.progress
    if instance.phase in FINAL or (progress.is_cancelling and not progress.join):
        return None
    entered, timers = progress.entered.at, timers_of(table, instance.state)
    if progress.timers is not None:
        timers = tuple(Timer(due - entered, at) for at, due in enumerate(progress.timers) if due is not None)
    deadline = None if progress.deadline is None else progress.deadline - entered
    before, so_far = waited_by(life) if world.counts_waits else (0, 0)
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


def _join(world: World, life: Life, replay: Replay) -> Join | None:
    real = life.instance.progress.join
    fan_out = life.table.nodes[real.state].fan_out if real else None
    if real is None or fan_out is None or (fan_out.process and not world.counts_waits):
        return None
    of_visit = [each for each in life.children if each.instance.link and each.instance.link.visit == real.visit]
    restarts = real.retry is not None and real.retry.force_for is not None
    children = [
        each
        for each in not_replaced(of_visit).values()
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
