"""What an instance waits for, and what can be done to it now.

Each command is decided on and not applied, so no rule is repeated here. `narration/outlook.py` has the words.
"""

from collections.abc import Iterator

from fsm_engine.definition.public_holidays import HolidaysUnavailable
from fsm_engine.definition.schema import State
from fsm_engine.errors import FsmError, InvalidInput, InvalidTransition
from fsm_engine.machine import triggers
from fsm_engine.machine.branches.join import Dismissed
from fsm_engine.machine.branches.tree import Search
from fsm_engine.machine.commands.cancel_stages import Pending
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.events.fire_and_send import takes_events_now
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import ACTIVE, FAILED, FINAL, HELD
from fsm_engine.machine.reader import Routing
from fsm_engine.machine.shown import has_failed_undo, shown
from fsm_engine.machine.steps.attempts import Effect
from fsm_engine.machine.table import Table
from fsm_engine.machine.triggers import BaseTrigger, Cancel, Ending, Fire, Outcome, Repair, Resume, Send
from fsm_engine.models import Action, NextActions, Trigger, Wait, WaitCause
from fsm_engine.narration import outlook
from fsm_engine.queries import views
from fsm_engine.queries.waiting import Waiting
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.sparing import SparingUnit
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import inbox
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import audit, instances

_MOST_UNSETTLED = 100


def next_actions(
    catalog: Catalog, transaction: Transaction, snapshot: Snapshot, within: Within = None
) -> NextActions:
    waits, actions, saved = list[Wait](), list[Action](), None
    if snapshot.phase not in FINAL:
        survey = _Survey(catalog, transaction, snapshot)
        actions = [*survey.commands(), *survey.events()]
        refusal = survey.plain_resume if isinstance(survey.plain_resume, FsmError) else None
        waits = Waiting(survey.trial, snapshot, survey.facts, within).all(refusal, actions)
        if work := snapshot.progress.work:
            saved = survey.trial.saved_progress(snapshot.uid, work.visit, work.kind == "undo")
    return NextActions(
        instance_id=snapshot.id, version=snapshot.version, waits_for=waits, actions=actions, progress=saved
    )


class _Trial(SparingUnit):
    """Its decisions are never applied, so none sees another."""

    # Whether a repair could break an invariant depends on values that the person has yet to give.
    checked = (Resume, Cancel)

    def decide(self, snapshot: Snapshot, trigger: BaseTrigger) -> Decision:
        self._taken.clear()
        self._holders.clear()
        return super().decide(snapshot, trigger)

    def route(
        self, uid: int, visit: int, trigger: Fire | Send, search: Search | None, *, only_cancelled: bool
    ) -> Routing:
        """Passing an event to the branches would lock them, and this is only a read."""
        parents = [uid] if only_cancelled else []
        while parents and (branches := instances.unfinished_children(self.transaction, parents, locks=False)):
            if any(isinstance(each.progress.cancel, Pending) for each in branches):
                return Routing(has_pending_cancel=True)
            parents = [each.uid for each in branches if each.progress.is_cancelling]
        return Routing()


class _Survey:
    def __init__(self, catalog: Catalog, transaction: Transaction, snapshot: Snapshot) -> None:
        self.transaction, self.snapshot = transaction, snapshot
        self.trial = _Trial(catalog, transaction, "none")
        self.table = catalog.table_of(transaction, snapshot)
        self.plain_resume = self._try(Resume(None, False, actor=""))
        self.facts = self._facts()

    def _try(self, trigger: BaseTrigger) -> Decision | FsmError:
        try:
            return self.trial.decide(self.snapshot, trigger)
        except FsmError as refusal:
            return refusal

    def _accepts(self, trigger: BaseTrigger, *, with_other_values: bool = False) -> bool:
        """A command that is allowed and changes nothing, such as a second pause, does not count."""
        answer = self._try(trigger)
        if isinstance(answer, FsmError):
            return with_other_values and isinstance(answer, InvalidInput)
        return answer.has_recorded(trigger.name)

    def _facts(self) -> outlook.Facts:
        snapshot, progress = self.snapshot, self.snapshot.progress
        work, join, node = progress.work, progress.join, self.table.nodes[snapshot.state]
        has_own_join = join is not None and not isinstance(join.stage, Dismissed)
        will_fan_out = node.fan_out and not (has_own_join or progress.is_done or progress.is_cancelling)
        owner = self.trial.relative(work.origin.uid)[1] if work and work.origin else self.table
        is_stopped = will_fan_out and snapshot.phase not in ACTIVE
        history = audit.between(self.transaction, snapshot.uid, 1, snapshot.version) if is_stopped else ()
        return outlook.Facts(
            instance=shown(snapshot),
            cause=self._cause(),
            step=owner.policy(work).step if work else node.run.step if node.run else None,
            key=work.key if work else None,
            is_undo=work is not None and work.kind == "undo",
            is_cancelling=progress.is_cancelling,
            holders=progress.holds or [snapshot.id] * (snapshot.phase is HELD),
            repeats_branches=any("fan" in each.detail and each.to_state == snapshot.state for each in history),
        )

    def _cause(self) -> WaitCause | None:
        """Why it needs a person, if it does."""
        snapshot, progress = self.snapshot, self.snapshot.progress
        work, join = progress.work, progress.join
        if snapshot.damage and not progress.is_cancelling:
            return WaitCause.DAMAGE
        if snapshot.phase not in FAILED:
            return None
        if has_failed_undo(snapshot):
            return WaitCause.FAILED_UNDO
        if join and progress.is_blocked_by_branch:
            is_out_of_reach = not join.is_closing and join.has_too_many_cancelled
            return WaitCause.CANCELLED_BRANCHES if is_out_of_reach else WaitCause.FAILED_BRANCHES
        if not isinstance(self.plain_resume, Decision | HolidaysUnavailable):
            return WaitCause.DOUBT if work else WaitCause.BAD_DATA
        since_failure = audit.between(self.transaction, snapshot.uid, progress.moved.version, snapshot.version)
        if any(record.trigger is Trigger.REPAIR for record in since_failure):
            return WaitCause.REPAIRED
        is_bad_data = progress.error and progress.error.type in outlook.BAD_DATA
        return WaitCause.BAD_DATA if is_bad_data else WaitCause.ERROR

    def commands(self) -> Iterator[Action]:
        facts, is_refused = self.facts, isinstance(self.plain_resume, FsmError)
        if self._accepts(triggers.Pause(actor="")):
            yield outlook.pause(facts)
        if not is_refused:
            yield outlook.resume(facts, force=False)
        # Otherwise `force` is accepted too, but does no more than a plain resume.
        may_need_force = is_refused or facts.cause is WaitCause.CANCELLED_BRANCHES
        if may_need_force and self._accepts(Resume(None, True, actor="")):
            yield outlook.resume(facts, force=True)
        if self._accepts(Resume(Outcome(Ending.RETURNED), False, actor=""), with_other_values=True):
            yield outlook.stand_in(facts)
        if self._accepts(triggers.RetryNow(actor="")):
            yield outlook.retry_now(facts)
        yield from self._repairs()
        yield from self._cancels()

    def _cancels(self) -> Iterator[Action]:
        unsettled = self._unsettled()
        for undo in True, False:
            for force in False, True:
                answer = self._try(trigger := Cancel(undo, force, actor=""))
                if isinstance(answer, Decision) and answer.has_recorded(trigger.name):
                    fates = "; ".join(dict.fromkeys(outlook.unsettled(*each, undo) for each in unsettled))
                    yield outlook.cancel(answer.to_undo, answer.stays, fates, undo=undo, force=force)
                    break

    def _unsettled(self) -> list[tuple[State, bool, bool]]:
        """Each visit that may have had an effect and has no checkpoint: its state, if it runs, if it happened."""
        trial, uid, progress = self.trial, self.snapshot.uid, self.snapshot.progress
        effects = {(each.origin, each.state): each.effect for each in trial.debts([uid], only_doubtful=True)}
        overdue = [each for each in trial.overdue((uid,)) if not trial.provenance(each.instance_uid, each.visit)]
        running = [(each.instance_uid, each.state) for each in overdue if each.kind == "run"]
        if (work := progress.work) and work.kind == "run" and (work.effect or self.snapshot.lease):
            effects[uid, work.state] = work.effect
            running += [(uid, work.state)] if self.snapshot.lease else []
        return [
            (state, (owner, name) in running, effects.get((owner, name)) is Effect.HAPPENED)
            for owner, name in [*effects, *running][:_MOST_UNSETTLED]
            if (state := trial.relative(owner)[1].definition.states.get(name))
        ]

    def _repairs(self) -> Iterator[Action]:
        if self._accepts(Repair(None, None, None, False, (self.snapshot.item,), actor="")):
            yield outlook.repair("item")
        if self._accepts(Repair(None, None, None, False, actor=""), with_other_values=True):
            yield outlook.repair("input")
            if self.table.variables:
                yield outlook.repair("vars")
            if states := [state for state in self.snapshot.steps if self._is_by_hand(state)]:
                yield outlook.correction(states)
        # A move to an end repeats no step, so it needs `force` only if every move does.
        target = next((name for name, node in self.table.nodes.items() if node.end), self.snapshot.state)
        for force in False, True:
            if self._accepts(Repair(None, None, target, force, actor="")):
                yield outlook.repair("goto", force=force)
                break

    def _is_by_hand(self, state: str) -> bool:
        provenance = self.trial.provenance(self.snapshot.uid, state)
        return provenance is not None and provenance.by_hand

    def events(self) -> Iterator[Action]:
        """Guards may read the data and the actor, so they are reported and not evaluated."""
        woken = self._try(triggers.Wake(actor="")) if self._has_due_timer(self.snapshot) else None
        top = woken.after if isinstance(woken, Decision) else self.snapshot
        listening: dict[tuple[Table, str], None] = {}
        for each in views.listeners(self.transaction, top, self._is_reached):
            table = self.trial.catalog.table_of(self.transaction, each)
            if takes_events_now(table, each, self.transaction.now, self.trial):
                listening[table, each.state] = None
        exits = [(table.definition, exit) for table, state in listening for exit in table.exits[state]]
        now = [exit.key for _, exit in exits if exit.kind == "on"]
        task = inbox.of_instance(self.transaction, top.uid) if top.progress.listed else None
        # No event has an empty name, and the refusal lists those that some state ahead has a row for.
        refusal = self._try(Send("", None, None, None, actor=""))
        ahead = refusal.allowed if isinstance(refusal, InvalidTransition) else []
        for event in dict.fromkeys([*now, *ahead]):
            answer = self._try(Send(event, None, None, None, actor=""))
            if event in now or isinstance(answer, Decision | InvalidInput):
                needs_data = isinstance(answer, InvalidInput)
                own_task = task if task and event in task.events else None
                yield from outlook.ways_to_give(
                    event, self.table.definition, exits, own_task, needs_data=needs_data
                )

    def _is_reached(self, each: Snapshot) -> bool:
        is_passing_on = each.phase is not HELD and each.progress.join and each.progress.join.is_closing
        return bool(each.phase in ACTIVE or is_passing_on) and not (each.damage or self._has_due_timer(each))

    def _has_due_timer(self, snapshot: Snapshot) -> bool:
        """It goes ahead of any event, although no worker has looked yet."""
        times = snapshot.wake_at, snapshot.due_at
        return not snapshot.lease and all(at is not None and at <= self.transaction.now for at in times)
