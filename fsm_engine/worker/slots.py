"""How many attempts a worker may begin now, and which."""

import math
from collections.abc import Collection, Sequence

from fsm_engine.clock import SECOND, Micros
from fsm_engine.machine.steps.needs import Company
from fsm_engine.worker.attempts.hung_threads import Stall
from fsm_engine.worker.attempts.jobs import Job
from fsm_engine.worker.attempts.stragglers import Stragglers
from fsm_engine.worker.attempts.turns import Turns
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.round import Round

_SPARE_AFTER = 5 * SECOND


class Slots:
    """Nothing can take a slot from a step. So if slow steps hold them all, a spare opens for other processes."""

    def __init__(self, concurrency: int, stragglers: Stragglers) -> None:
        self._concurrency = concurrency
        self._stragglers = stragglers
        self._turns = Turns()
        self._barred: set[Company] = set()
        self._has_had_company = False
        self.stall = Stall(stragglers, concurrency)

    def free(self, running: Collection[Job], now: Micros) -> tuple[int, Collection[str]]:
        """How many, and the processes that get none of them."""
        if self.stall.has_begun:
            return 0, ()
        if len(running) != self._concurrency or now < self.spare_at(running):
            return max(self._concurrency - len(running), 0), ()
        return 1, {job.call.process for job in running}

    def spare_at(self, running: Collection[Job]) -> float:
        """With a `concurrency` of one there is none, since steps may count on running alone."""
        if not len(running) == self._concurrency > 1 or self.stall.has_begun:
            return math.inf
        return max([job.snapshot.updated_at for job in running]) + _SPARE_AFTER

    def bar(self, running: Collection[Job], ended: Sequence[Job], agenda: Agenda, now: Micros) -> set[Company]:
        """Work out what must not begin now. What was passed over until now is looked for anew."""
        if not (self._has_had_company or self._barred or self._stragglers):
            return set()
        barred = self._turns.barred([*running, *self._stragglers.overdue(now)], ended, agenda.suspect_at, now)
        lifted, self._barred = self._barred - barred, barred
        if Company.FRAGILE in lifted or (lifted and agenda.suspect_at < math.inf):
            agenda.forget()
        return barred

    def follow(self, round: Round, running: Collection[Job], ended: Sequence[Job]) -> None:
        for job in round.begun:
            self._has_had_company |= job.call.company is not None
        if Company.SUSPECT not in round.barred and round.room > 0 and not round.shut_out:
            self._turns.none_came(round.now, is_idle=not running)
        self.bar(running, ended, round.agenda, round.now)
