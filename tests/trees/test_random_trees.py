"""Random trees under random commands, failures and restarts.

The test plays the worker's loop, one commit at a time, so that it chooses every interleaving.
"""

import itertools
import os
import random
from contextlib import suppress

from hypothesis import HealthCheck, Phase, given, note, settings
from hypothesis import strategies as st

from fsm_engine import InvalidTransition
from fsm_engine.clock import SECOND
from fsm_engine.runtime import follow_up
from fsm_engine.store.tables import INSTANCES
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.committer import Committer
from fsm_engine.worker.rounds.round import Round
from tests.support.invariants import check_ended_trees
from tests.support.processes import Declined
from tests.support.trees import machine

ENDED = ("completed", "cancelled")
ACT = {"run": "act", "undo": "act"}
EXITS = {
    "after": {"delay": "1h", "to": "done"},
    "on": {"leave": "done"},
    "catch": {"any": "done"},
}


@st.composite
def machines(draw, depth=2):
    """The states of a branch or a process. A `call` holds its callee's machine until it is registered."""
    works = draw(st.lists(fans(depth) if depth == 2 else works_at(depth), min_size=1, max_size=2))
    names = [*(f"s{n}" for n in range(len(works))), "done"]
    states = {}
    for work, (name, following) in zip(works, itertools.pairwise(names), strict=True):
        exits = {key: EXITS[key] for key in draw(st.sets(st.sampled_from(list(EXITS)))) if work or key == "after"}
        states[name] = {**work, **exits, **({"next": following} if work else {"on": {"go": following}})}
    return machine(**states) | {"end": draw(st.sampled_from(["completed"] * 5 + ["cancelled"]))}


def works_at(depth):
    return st.one_of(st.just(ACT), st.just(ACT), st.just({}), *([fans(depth)] * 2 if depth else []))


@st.composite
def fans(draw, depth):
    kind, size = draw(st.sampled_from(["for_each", "parallel", "call"])), draw(st.integers(1, 3))
    inner, join = machines(depth - 1), draw(st.sampled_from(["all", "any", min(2, size)]))
    if kind == "call":
        return {"call": draw(inner)}
    if kind == "parallel":
        return {"parallel": {f"b{n}": draw(inner) for n in range(size)}, "join": join}
    return {"for_each": [0] * size, "do": draw(inner), "join": join, "max_parallel": draw(st.integers(1, 3))}


COMMANDS = ["pause", "resume", "resume", "force", "cancel", "fire go", "fire go", "send go", "send leave"]
EVENTS = ["commit"] * 6 + ["succeed"] * 6 + ["fail", "fail", "restart", "an hour passes"]


class World:
    def __init__(self, make_engine, clock, monkeypatch):
        self.make_engine, self.clock, self.monkeypatch = make_engine, clock, monkeypatch
        self.numbers, self.effects, self.definitions = itertools.count(), set(), []
        self.engine = make_engine()
        self.forget_jobs()

    def act(self, ctx):
        self.effects.add(ctx.idempotency_key)

    def declare(self, drawn, *, as_process=False):
        states = {name: dict(state) for name, state in drawn["states"].items()}
        if drawn["end"] == "cancelled" and not as_process:
            states["done"] = {"end": "cancelled"}
        for state in states.values():
            if "call" in state:
                state["call"] = self.declare(state["call"], as_process=True)
            if "do" in state:
                state["do"] = self.declare(state["do"])
            if "parallel" in state:
                state["parallel"] = {name: self.declare(each) for name, each in state["parallel"].items()}
        declared = {"initial": drawn["initial"], "states": states}
        if not as_process:
            return declared
        self.definitions.append({"name": f"p{next(self.numbers)}", **declared})
        self.engine.register(self.definitions[-1], {"act": self.act})
        return self.definitions[-1]["name"]

    def forget_jobs(self):
        self.running, self.ended = [], []
        self.committer = Committer(self.engine._catalog, "worker", 30 * SECOND, None)

    def commit(self, slots):
        round = Round(self.ended, self.running, slots + len(self.ended), True, True, Agenda())
        self.committer.commit(round)
        self.ended = [job for job in self.ended if job not in (*round.settled, *round.late)]
        self.running = [job for job in [*self.running, *round.begun] if job not in round.taken_over]

    def end_attempt(self, choice, fails):
        job = self.running.pop(choice % len(self.running))
        job.outcome = job.raised(Declined("no")) if fails else job.returned(job.prepare()())
        self.ended.append(job)

    def restart(self):
        for job in self.running[::2]:
            job.prepare()()
        self.engine.close()
        self.engine = self.make_engine()
        for definition in self.definitions:
            self.engine.register(definition, {"act": self.act})
        self.forget_jobs()
        self.clock.advance("31s")

    def command(self, id, words, *, dies_after_its_commit=False):
        verb, *arguments = words.split()
        with self.monkeypatch.context() as patch, suppress(InvalidTransition):
            if dies_after_its_commit:
                patch.setattr(follow_up, "_DECISIONS_PER_COMMAND", 0)
            self.engine.resume(id, force=True) if verb == "force" else getattr(self.engine, verb)(id, *arguments)

    def unfinished(self):
        return [each for each in self.engine.instances(branches=True) if each.status not in ENDED]

    def play(self, move, choice, flag):
        if move == "commit":
            self.commit(choice % 4)
        elif move in ("succeed", "fail"):
            if self.running:
                self.end_attempt(choice, move == "fail")
            if flag:
                self.commit(3)
        elif move == "restart":
            self.restart()
        elif move == "an hour passes":
            self.clock.advance("1h")
        elif unfinished := self.unfinished():
            target = unfinished[0 if choice > 20 else choice % len(unfinished)]
            self.command(target.id, move, dies_after_its_commit=flag)

    def finish(self):
        """No step fails any more, and a person does whatever is asked of them."""
        self.restart()
        for _ in range(60):
            self.engine.run_until_idle()
            if not (unfinished := self.unfinished()):
                return
            for each in unfinished:
                if each.error and each.branches and each.branches.cancelled and not each.branches.failed:
                    self.command(each.id, "cancel")
                if each.error or each.reason == "operator":
                    self.command(each.id, "resume")
                elif each.reason == "waiting":
                    self.command(each.id, "fire go")
            self.clock.advance("1m")
        raise AssertionError(f"stuck: {unfinished}")


@settings(
    max_examples=int(os.environ.get("FSM_TEST_EXAMPLES", 20)),
    phases=[Phase.generate],
    suppress_health_check=HealthCheck,
)
@given(tree=machines(), seed=st.integers())
def test_any_tree_ends_with_every_join_fired_once_and_every_owed_undo_run(
    make_engine, clock, monkeypatch, tree, seed
):
    world, chance = World(make_engine, clock, monkeypatch), random.Random(f"{seed} {tree}")
    try:
        world.engine.start(world.declare(tree, as_process=True))
        for _ in range(chance.randint(10, 80)):
            world.play(chance.choice(EVENTS + COMMANDS), chance.randrange(30), chance.random() < 0.5)
        assert world.engine.verify() == []
        world.finish()
        check_ended_trees(world.engine, world.effects)
    except AssertionError:
        for each in world.engine.instances(branches=True):
            log = [
                f"{record.trigger} {record.to_state} {record.detail}" for record in world.engine.history(each.id)
            ]
            note("\n  ".join([each.id, *log]))
        raise
    finally:
        empty(world.engine)


def empty(engine):
    with engine._database.write() as transaction:
        for table in reversed(INSTANCES.metadata.sorted_tables):
            transaction.run(table.delete())
    engine.close()
