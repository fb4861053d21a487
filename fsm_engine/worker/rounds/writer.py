"""Writing a round's decisions, so that one which cannot be written fails alone.

They are written together, and an error then does not say whose it was. So the next round writes its decisions one
at a time. The first to fail is set aside, and that round is rolled back too, since its other decisions may have
counted on the one that failed.
"""

import logging

from fsm_engine.errors import StorageError
from fsm_engine.machine.decision import Decision
from fsm_engine.runtime.apply import apply
from fsm_engine.store.db.database import Collision, Transaction
from fsm_engine.worker.rounds.decider import Decider
from fsm_engine.worker.rounds.round import Round

log = logging.getLogger("fsm_engine.worker")

# A decision that loses more in a row is in no race: a row that it needs is missing, or one is in its way.
_MOST_COLLISIONS = 5


class SetAside(Collision):
    """The round was rolled back. The next one will do without the decision that could not be written."""


class Writer:
    def __init__(self, *, announces: bool) -> None:
        self._announces = announces
        self._collisions = 0
        self._goes_one_by_one = False
        self.is_behind = False
        """It has set an instance aside, and written nothing since."""

    def write(self, transaction: Transaction, round: Round, decider: Decider) -> None:
        if self._goes_one_by_one:
            transaction.begin()
        round.is_one_statement = not transaction.has_begun
        missed = set[int]()
        for batch in [[each] for each in round.decisions] if self._goes_one_by_one else [round.decisions]:
            try:
                missed |= apply(transaction, batch, announces=self._announces, unlocked=round.unlocked.keys())
            except Exception as error:
                if (fault := fault_of_a_decision(transaction, error)) is None:
                    raise
                if self._goes_one_by_one:
                    self._set_aside(round, batch[0], fault, decider)
                    raise SetAside(f"a decision on {batch[0].after.id!r} cannot be written") from None
                self._collisions += 1
                self._goes_one_by_one = not isinstance(fault, Collision) or self._collisions >= _MOST_COLLISIONS
                raise Collision(str(fault)) from None
        self._collisions, self._goes_one_by_one, self.is_behind = 0, False, False
        if missed:
            round.leave_out(missed)

    def _set_aside(self, round: Round, decision: Decision, fault: Exception, decider: Decider) -> None:
        self._collisions, self._goes_one_by_one, self.is_behind = 0, False, True
        instance = decision.after
        if isinstance(fault, StorageError):
            log.error("%r is set aside, since a change to it cannot be written: %s", instance.id, fault)
        else:
            log.exception("a bug in fsm-engine keeps %r from being written; please report it", instance.id)
        decider.leave_alone(instance.uid)
        for job in round.settled:
            if job.uid == instance.uid:
                job.has_missed, job.write_faults = True, (*job.write_faults, fault)


def fault_of_a_decision(transaction: Transaction, error: Exception) -> Exception | None:
    """None for what would stop any write, such as an outage, a full disk or a missing key."""
    if transaction.is_own_error(error):
        return transaction.rejection(error)
    return None if isinstance(error, StorageError) and not isinstance(error, Collision) else error
