"""One instance of the real engine, whose tree does only what it is told, one decision at a time."""

import itertools
from contextlib import suppress
from datetime import timedelta

from fsm_engine import FsmError
from fsm_engine.clock import SECOND, to_micros
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.lifecycle import ACTIVE, FINAL, UNDOING
from fsm_engine.machine.triggers import Ended, Ending, Outcome, Slot, Wake
from fsm_engine.runtime.commands import command
from fsm_engine.store.writes import instances
from tests.proof.random_tables import ERRORS, EVENTS

HOUR = 3_600 * SECOND
SUCCESS = Outcome(Ending.RETURNED, {})
_numbers = itertools.count()


def failing(ending, name):
    return Outcome(ending, failure=Failure.named(name or "Unnamed", "it failed"))


class Stage:
    def __init__(self, engine, clock, process, input, **adoption):
        self.engine, self.clock = engine, clock
        self.id = engine.start(process, input, **adoption).id
        self.waited = 0
        self.given_up = []

    @property
    def now(self):
        return to_micros(self.clock.now())

    def tree(self):
        with self.engine._database.read() as transaction:
            found = level = [instances.bare_by_id(transaction, self.id)]
            while level := instances.children(transaction, [each.uid for each in level]):
                found = found + sorted(level, key=lambda each: each.uid)
        return found

    def unfinished(self):
        return [each for each in self.tree() if each.phase not in FINAL]

    def snapshot(self, id):
        with self.engine._database.read() as transaction:
            return instances.bare_by_id(transaction, id)

    def wake(self, id, slot=None):
        return command(self.engine._catalog, id, Wake(actor="worker", slot=slot))

    def begin(self, id):
        """The lease of the attempt that is then in flight, if any."""
        return self.wake(id, Slot(f"lease {next(_numbers)}", self.now + 10**6 * HOUR, lambda _: True)).after.lease

    def end(self, id, lease, outcome, **options):
        command(self.engine._catalog, id, Ended(lease, outcome, actor="worker", **options))

    def lose(self, id, lease, error="WorkerLost"):
        """It is known to be running still, for a while."""
        ending = Ending.LOST if error == "WorkerLost" else Ending.TIMED_OUT
        self.end(id, lease, failing(ending, error), running_until=self.now + 300 * SECOND)
        self.given_up.append((id, lease))

    def hear_late_successes(self):
        while self.given_up:
            self.end(*self.given_up.pop(), SUCCESS)

    def catch_up(self, *, with_steps=False):
        """All that the engine does by itself, and every undo."""
        for _ in range(40):
            has_moved = False
            for each in self.unfinished():
                has_moved |= bool(self.wake(each.id).records)
                latest = self.snapshot(each.id)
                is_due = latest.lease or (latest.ready_at is not None and latest.ready_at <= self.now)
                if is_due and (with_steps or latest.progress.undo) and (lease := self.begin(each.id)):
                    self.end(each.id, lease, SUCCESS)
                    has_moved = True
                has_moved |= latest.progress.is_due_again
            if not has_moved:
                return True
        return False

    def pass_time(self, micros, *, is_wait=False):
        self.clock.advance(timedelta(microseconds=max(micros, 0)))
        self.waited += max(micros, 0) * is_wait

    def wait(self, most):
        """Up to the next timer, if there is nothing to do but wait."""
        self.hear_late_successes()
        tree = self.unfinished() if self.catch_up(with_steps=True) else []
        is_at_rest = all(each.phase in ACTIVE or each.phase is UNDOING for each in tree)
        if tree and is_at_rest and all(each.ready_at is None for each in tree):
            self.pass_time(min([most, *(each.due_at - self.now for each in tree if each.due_at)]), is_wait=True)

    def do_something(self, chance, states, *, by_hand):
        """`states` are those of each table, by its path. Nothing is forced. False once it has ended."""
        engine, tree = self.engine, self.unfinished()
        if not tree:
            return False
        one = chance.choice(tree)
        id, data = one.id, {"ok": chance.random() < 0.6}

        def attempt():
            if lease := self.begin(id):
                outcome = chance.choices(["succeed", "refuse", "raise", "lose", "go on"], [8, 2, 1, 2, 2])[0]
                if outcome == "lose":
                    self.lose(id, lease, chance.choice(["WorkerLost", "StepTimeout"]))
                elif outcome != "go on":
                    ending = Ending.REFUSED if outcome == "refuse" else Ending.RAISED
                    self.end(
                        id, lease, SUCCESS if outcome == "succeed" else failing(ending, chance.choice(ERRORS))
                    )

        def repair():
            with suppress(FsmError):
                engine.pause(id)
            changes = [
                {"goto": chance.choice(states[one.process, one.path])},
                {"vars": {"n": 0}},
                {"vars": {"flag": True}},
            ]
            changes += [{"input": {"vip": chance.random() < 0.5}}, {"input": {"amount": chance.choice([1, 9])}}]
            try:
                engine.repair(id, **chance.choice([changes[0], *changes]))
            finally:
                engine.resume(id)

        actions = {
            attempt: 10 if one.ready_at is not None or one.lease else 0,
            lambda: self.wake(id): 4,
            lambda: self.catch_up(): 2,
            lambda: engine.fire(id, chance.choice(EVENTS), data, wait=0): 5,
            lambda: engine.send(id, chance.choice(EVENTS), data): 1.5,
            lambda: self.wait(chance.choice([HOUR // 2, 30 * HOUR])): 3,
            lambda: self.pass_time(chance.choice([20 * SECOND, 20 * SECOND, 3 * HOUR, 10 * HOUR])): 1.5,
            self.hear_late_successes: 2 * bool(self.given_up),
            lambda: engine.cancel(id): 0.7,
            lambda: engine.pause(id): 0.2,
            lambda: engine.resume(id): 6 * (one.phase not in ACTIVE),
            lambda: engine.resume(id, result={}): 3
            * (one.phase not in ACTIVE and (by_hand or not one.progress.join)),
            repair: 2.5 * by_hand,
        }
        with suppress(FsmError):
            chance.choices(list(actions), list(actions.values()))[0]()
        return True
