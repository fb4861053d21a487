"""Playing the log of a real instance and its branches to a watcher."""

from functools import reduce

from fsm_engine.definition.places import Place
from fsm_engine.machine.lifecycle import COMPLETED, FINAL
from fsm_engine.machine.proof.lives import (
    Life,
    accepts_a_cancel,
    begins_a_visit,
    not_replaced,
    starts_branches,
)
from fsm_engine.machine.proof.renaming import Log, changes_in
from fsm_engine.machine.proof.watchers import Memory, Watcher
from fsm_engine.models import Trigger


class Replay:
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
        had_work = False
        for record, table in self._log(life):
            detail, was = record.detail, record.from_state or ""
            if record.trigger is Trigger.REVISE:
                # Unless this gives the state that it is in now, the change has made it enter that state.
                was, passed = self._changes[passed].moved((path, was))[1], passed + 1
            path = table.path
            checkpoint, is_entry = detail.get("checkpoint"), begins_a_visit(record, was)
            has_succeeded = checkpoint and checkpoint["kind"] == "run" and checkpoint["visit"] not in in_doubt
            is_cancelled = accepts_a_cancel(record)
            if has_succeeded or is_entry or is_cancelled:
                marks, gathered = watcher.joined(marks, gathered), 0
            if has_succeeded and was in table.nodes:
                marks = tell(watcher.succeeded(Memory(self.entries, marks), place(was), table.nodes[was]))
            if (doubt := detail.get("left_in_doubt")) and (node := table.nodes.get(doubt["state"])):
                in_doubt.add(doubt["visit"])
                marks = tell(watcher.left_in_doubt(Memory(self.entries, marks), place(node.name), node))
            if record.trigger is Trigger.EVENT and "awaits_more" not in detail:
                marks = tell(watcher.took(Memory(self.entries, marks), place(was), detail["event"]["name"]))
            if now := table.nodes.get(record.to_state):
                if is_entry:
                    marks = tell(watcher.entered(Memory(self.entries, marks), place(now.name), now))
                gets_work_later = self._changes[passed:] and self._changes[-1].has_work_at(place(now.name))
                has_got_work = now.has_work and not (is_entry or had_work)
                if has_got_work or (gets_work_later and not now.has_work):
                    marks = tell(watcher.given_work(Memory(self.entries, marks), place(now.name)))
                had_work = now.has_work
            if is_cancelled:
                marks = tell(watcher.cancelled(Memory(self.entries, marks)))
            if starts_branches(record):
                gathered = self._play_branches(next(groups, []), passed, marks)
        self.marks[life.instance.id] = marks
        if life.instance.phase in FINAL:
            self.marks[life.instance.id] = watcher.joined(marks, gathered)
        return watcher.joined(marks, gathered)

    def _play_branches(self, children: list[Life], passed: int, marks: int) -> int:
        """Returns what their join has from them."""
        watcher, gathered = self._watcher, 0
        counted = {each.instance.uid for each in not_replaced(children).values()}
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
