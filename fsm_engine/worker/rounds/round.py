"""One round of a worker: what it is asked to do, and what it did."""

from collections.abc import Collection, Sequence

from msgspec import Struct, field

from fsm_engine.clock import Micros
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.steps.needs import Company
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.rounds.agenda import Agenda

# Steps that begin together end together, and each then idles while the others are decided on. Small rounds split
# such a crowd. Their limit doubles while they are full, so that a busy worker shares a commit among many.
SMALL_ROUND = 8


class Round(Struct):
    """What to do, and then what was done."""

    ended: Sequence[Job]
    """Their outcomes are to be committed."""
    running: Sequence[Job]
    free_slots: int
    """How many attempts it may begin, in the slots of `ended` too. Zero when the worker is stopping."""
    takes_timers: bool
    checks_running: bool
    agenda: Agenda
    overdue: Sequence[str] = ()
    """The tokens of the attempts that were given up, and still run in this process."""
    barred: set[Company] = field(default_factory=set)
    """The attempts that it must not begin. Those that it does begin add to this."""
    shut_out: Collection[str] = ()
    """The processes that get no slot, since the only free one is the spare for all others."""
    has_news: bool = False
    """Work may have come since the last poll."""
    makes_offers: bool = True
    """Of a pool's places, to other workers. One that ends when it is idle would not see them lapse."""

    now: Micros = 0
    most_attempts: int = SMALL_ROUND
    leases_until: Micros = 0
    leases_end_at: float = 0
    """The same by this host's clock."""
    decisions: list[Decision] = field(default_factory=list)
    begun: list[Job] = field(default_factory=list)
    cancelled: list[Job] = field(default_factory=list)
    taken_over: list[Job] = field(default_factory=list)
    settled: list[Job] = field(default_factory=list)
    late: list[Job] = field(default_factory=list)
    """They ended after they were taken over. Any that are neither settled nor late wait for the next round."""
    unlocked: dict[int, Job] = field(default_factory=dict)
    """By uid, those of the settled that were decided on without a lock."""
    has_missed: bool = False
    making_way: Collection[Job] = ()
    """Those of `ended` whose slots go to the queue, and not to their next steps."""
    must_look: bool = False
    """It has changed the queues in a way that the agenda cannot follow."""
    still_full: Collection[str] = ()
    """The pools that were full at the last look, and whose freed places it has filled again."""
    has_renewed: bool = False
    renewed: Sequence[Job] = ()
    is_written: bool = False
    """Only the commit is left, so an error leaves it in doubt."""
    is_one_statement: bool = False
    """It commits as it runs, so any error leaves it in doubt."""
    confirmed: list[Decision] = field(default_factory=list)
    """Those of an earlier round, which this one has found to be stored."""

    @property
    def room(self) -> int:
        """For how many more attempts."""
        return min(self.free_slots, self.most_attempts) - len(self.begun)

    def leave_out(self, missed: set[int]) -> None:
        for uid in missed:
            self.unlocked.pop(uid).has_missed = self.has_missed = True
        self.decisions = [each for each in self.decisions if each.after.uid not in missed]
        self.settled = [job for job in self.settled if job.uid not in missed]
        self.begun = [job for job in self.begun if job.uid not in missed]

    def leave_unconfirmed(self) -> None:
        """The statement got no reply, and may yet arrive. Later rounds find out, for each instance by itself."""
        successors = {job.uid: job for job in self.begun}
        for decision in self.decisions:
            job = self.unlocked[decision.after.uid]
            job.has_missed, job.unconfirmed = True, (decision, successors.get(job.uid))
