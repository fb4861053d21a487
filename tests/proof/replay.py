"""Makes the real engine do what a counterexample says."""

from contextlib import suppress
from math import inf

from fsm_engine import FsmError, InvalidTransition
from fsm_engine.clock import SECOND
from fsm_engine.machine.lifecycle import FINAL, UNDOING
from fsm_engine.machine.proof.positions import UNANSWERED
from fsm_engine.machine.triggers import Ending
from tests.proof.stage import HOUR, SUCCESS, Stage, failing

_USUAL_INPUT = {"vip": False, "kind": "a", "amount": 1, "items": []}
_LONGER_THAN_ANY_LIMIT = 100 * HOUR


def replay(engine, clock, process, run):
    given = {name[1]: value for move in run for name, value in move.given if name[0] == "input"}
    stage = Stage(engine, clock, process, _USUAL_INPUT | given)
    _Player(stage, run[0].table).play(run)
    stage.hear_late_successes()
    stage.catch_up()
    # A cancel waits for the branches that cannot be cancelled.
    for _ in range(10):
        if any(each.phase is UNDOING for each in stage.unfinished()):
            stage.wait(_LONGER_THAN_ANY_LIMIT)
            with suppress(FsmError):
                stage.engine.fire(stage.id, "go")
    return stage


class _Player:
    def __init__(self, stage, root):
        self.stage = stage
        self.ids = {root: stage.id}
        self.used = set()
        self.in_flight = {}
        self.entered = {}

    def play(self, run):
        for position, move in enumerate(run):
            if move.kind == "again":
                told = [at for at in range(position) if run[at].is_told]
                # The deadline may end the instance in the middle of a round.
                with suppress(InvalidTransition):
                    while self.stage.waited < min(move.waited, _LONGER_THAN_ANY_LIMIT) and self.stage.unfinished():
                        self.play(run[told[-int(move.key)] : position])
            elif self.stage.unfinished():
                self._make(move)
        for id in list(self.in_flight):
            self._let_it_succeed(id)

    def _make(self, move):
        stage, node = self.stage, move.table.nodes[move.state]
        if move.kind == "branch" or (move.kind == "start" and move.table not in self.ids):
            self.ids[move.table] = self._unused_branch(move.table)
            return
        if move.kind in ("start", "gather", "left out", "no more"):
            return
        id = self.ids[move.table]
        if move.kind == "wait" or (move.waited and move.kind in ("on", "next")):
            self._let_it_succeed(id)
            self._wait_in(id, move.waited - SECOND * (move.kind == "on"))
        match move.kind:
            case "succeed" if node.run:
                # What interrupts it comes while the attempt is in flight, and is taken at the checkpoint.
                self.in_flight[id] = stage.begin(id)
                if not node.has_next:
                    self._let_it_succeed(id)
            case "succeed" if node.fan_out.process:
                child = self._child_of(id)
                stage.end(child, stage.begin(child), SUCCESS)
                stage.engine.fire(child, "hurry")
            case "fail" | "doubt":
                self._fail(id if node.run else self._child_of(id), move)
            case "on":
                data = {name[2]: value for name, value in move.given if name[0] == "event"}
                (stage.engine.send if id in self.in_flight else stage.engine.fire)(id, move.key, data)
            case "after" | "deadline":
                progress = stage.snapshot(id).progress
                due = progress.timers[int(move.key)] if move.kind == "after" else progress.deadline
                is_up_to_a_step = any(each.lease or each.ready_at is not None for each in stage.unfinished())
                stage.pass_time(due - stage.now, is_wait=not is_up_to_a_step)
            case "cancel":
                stage.engine.cancel(id)
        if move.to or move.kind in ("cancel", "park"):
            self._let_it_succeed(id)
        stage.catch_up()
        if move.kind == "doubt":
            stage.hear_late_successes()

    def _wait_in(self, id, micros):
        stage = self.stage
        snapshot = stage.snapshot(id)
        if snapshot.phase not in FINAL:
            until = snapshot.progress.entered.at + (_LONGER_THAN_ANY_LIMIT if micros == inf else micros)
            timers = filter(None, [*(snapshot.progress.timers or ()), snapshot.progress.deadline])
            stage.pass_time(min([until, *timers]) - stage.now, is_wait=True)

    def _let_it_succeed(self, id):
        if id in self.in_flight:
            self.stage.end(id, self.in_flight.pop(id), SUCCESS)

    def _fail(self, id, move):
        stage, error = self.stage, move.error
        if error.name == "BranchCancelled" and id != self.ids[move.table]:
            stage.engine.cancel(id)
            return
        if error.is_unknown and error.name in UNANSWERED:
            stage.lose(id, stage.begin(id), error.name)
            return
        if move.kind == "doubt":
            stage.lose(id, stage.begin(id))
            stage.pass_time(2 * SECOND)
        stage.end(id, stage.begin(id), failing(Ending.RAISED if error.is_unknown else Ending.REFUSED, error.name))

    def _child_of(self, id):
        self.stage.catch_up()
        parent = self.stage.snapshot(id)
        return [each.id for each in self.stage.tree() if each.parent_uid == parent.uid][-1]

    def _unused_branch(self, table):
        self.stage.catch_up()
        tree = self.stage.tree()
        if table.path is None:
            return [each.id for each in tree if each.process == table.process][-1]
        above = next(
            id
            for each, id in self.ids.items()
            if (each.path or "") == "/".join(table.path.split("/")[:-2]) and each.root is table.root
        )
        parent = self.stage.snapshot(above)
        mine = [each for each in tree if each.parent_uid == parent.uid and each.path == table.path]
        visits = sorted({each.link.visit for each in mine if each.id not in self.used})
        is_open = parent.progress.join and parent.progress.join.visit in visits
        visit = parent.progress.join.visit if is_open else visits[0]
        self.used.add(
            id := next(each.id for each in mine if each.link.visit == visit and each.id not in self.used)
        )
        return id
