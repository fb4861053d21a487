"""An external worker. Its calls go into the same ledger as any other, so every check covers them.

The engine tells it nothing of its leases, so it goes by the onlooker to know whether a report comes late.
"""

import itertools
from datetime import timedelta
from functools import partial
from types import SimpleNamespace

import pytest
from greenlet import greenlet

from fsm_engine import InvalidInput, RetryAfter, StorageError
from fsm_engine.clock import SECOND, span
from fsm_engine.values import decode
from fsm_engine.worker.external import reports
from fsm_engine.worker.external.claims import digest_of
from tests.model.definitions import TIMEOUT
from tests.model.ledger import LEASE
from tests.support.processes import Declined

_DETAILS = "SELECT instance_uid, detail FROM fsm_audit"


class Outside:
    def __init__(self, deployment):
        self._deployment, self._numbers = deployment, itertools.count()
        self.in_flight = {}
        """Each token's call."""
        self._reports = []
        """Those that have been answered, to be repeated."""

    def claim(self, host, limit, fault):
        """Each claim has a name of its own, so that one whose answer is lost excuses no other."""
        deployment, name = self._deployment, f"claim {next(self._numbers)}"
        steps = [f"{step}_{state}" for step in ("act", "undo", "find") for state in deployment.states]
        claims = deployment.engines[host]._external_claims
        deployment.ledger.note_writer(None, deployment.clock.now())
        with deployment.commits.suffering(fault):
            try:
                items = claims.claim(frozenset([*steps, "act", "undo", "find"]), limit, span(LEASE), name)
            except StorageError as error:
                deployment.ledger.excused.add(name)
                return deployment.failure(error)
        assert len(items) <= limit
        for item in items:
            self._begin(name, item)
        return [item.model_dump(exclude={"token"}) for item in items]

    def _begin(self, name, item):
        deployment, (step, _, state) = self._deployment, item.step.partition("_")
        assert state, f"the Python step {step} was handed out"
        [holder] = self._holders(item.token)
        attempt = deployment.note_beginning(
            name, holder["uid"], holder["id"], state, item.idempotency_key, item.kind, {}
        )
        if "timeout" in deployment.states[state] and item.kind != "undo":
            attempt.times_out_at = deployment.clock.now() + timedelta(seconds=TIMEOUT)
        call = self.in_flight[item.token] = greenlet(partial(self._call, item, attempt, step))
        call.attempt = attempt
        call.switch()

    def _holders(self, token):
        rows = self._deployment.onlooker.rows("SELECT uid, id, lease_token FROM fsm_instances")
        return [row for row in rows if row["lease_token"] == digest_of(token)]

    def _call(self, item, attempt, step):
        ctx = SimpleNamespace(
            idempotency_key=item.idempotency_key,
            progress=item.progress,
            save_progress=partial(self._heartbeat, item.token, attempt),
        )
        try:
            result = self._deployment.service.steps[step](ctx, **({} if step == "find" else item.args))
        except (Declined, RetryAfter, ConnectionError) as error:
            report = _failing(item.token, error)
        else:
            report = partial(reports.complete, token=item.token, result=result)
        if attempt.ending == "returns nonsense":
            with pytest.raises(InvalidInput):
                report(self._catalog)
            attempt.ending, report = "acts and fails", _failing(item.token, ConnectionError())
        del self.in_flight[item.token]
        self._report(item.token, attempt, report)

    @property
    def _catalog(self):
        return self._deployment.engines[0]._catalog

    def _is_over(self, token, attempt):
        now = self._deployment.clock.now()
        self._deployment.ledger.note_writer(attempt.worker, now)
        if attempt.times_out_at and attempt.times_out_at <= now:
            attempt.is_superseded, attempt.timed_out_at = True, attempt.times_out_at
        return bool(attempt.timed_out_at) or not self._holders(token)

    def _heartbeat(self, token, attempt, progress):
        """Returns whether the progress was stored. `cancelled` does not tell: a cancelled call still saves."""
        is_over = self._is_over(token, attempt)
        is_cancelled = reports.heartbeat(self._catalog, token, progress)
        assert is_cancelled or not is_over, f"attempt {attempt.number} is over, and was told to go on"
        attempt.safe_until = self._deployment.clock.now() + LEASE
        rows = self._deployment.onlooker.rows("SELECT instance_uid, value FROM fsm_progress")
        return any(row["value"] == str(progress) for row in rows)

    def _report(self, token, attempt, report):
        is_late, attempt.has_ended = self._is_over(token, attempt), True
        self._deployment.ledger.note_writer(None, self._deployment.clock.now())
        if is_late and attempt.kind != "lookup":
            self._deployment.note_late_outcome(attempt)
        attempt.was_heard_late |= is_late
        attempt.is_committed, attempt.may_be_lost = True, is_late
        report(self._catalog)
        self._reports += [report, _failing(token, Declined())]

    def end_attempts(self, endings):
        calls = list(zip(list(self.in_flight.values()), endings, strict=False))
        for call, ending in calls:
            if ending:
                call.switch(ending)
        return [(call.attempt.key, call.attempt.ending) for call, _ in calls]

    def report_again(self):
        """Only the first report on a token counts. A later one may still make a move that has come due."""
        earlier = self._outcomes_in_the_log()
        self._deployment.ledger.note_writer(None, self._deployment.clock.now())
        while self._reports:
            self._reports.pop()(self._catalog)
        assert self._outcomes_in_the_log() == earlier, "a second report counted"

    def _outcomes_in_the_log(self):
        details = [decode(row["detail"]) for row in self._deployment.onlooker.rows(_DETAILS)]
        errors = [each.get("error", {}).get("type") for each in details if "attempt" in each]
        return sum(error not in ("WorkerLost", "StepTimeout", "OutcomeUnknown") for error in errors)


def _failing(token, error):
    retry_after = 5 * SECOND if isinstance(error, RetryAfter) else None
    told = {"type": type(error).__name__, "message": "no", "permanent": isinstance(error, Declined)}
    return partial(reports.fail, token=token, **told, retry_after=retry_after)
