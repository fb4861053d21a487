"""One database with two hosts, each an engine and its worker, and all that can be done to them."""

import hashlib
import itertools
from functools import partial
from types import SimpleNamespace
from unittest import mock

from fsm_engine import Engine, FsmError, SendResult, SendToResult, StorageError
from fsm_engine.runtime import starts
from fsm_engine.values import decode
from tests.model import workers
from tests.model.commits import Commits, Fault
from tests.model.definitions import OTHER_PROCESS, all_states
from tests.model.ledger import LEASE, Attempt, Command, Ledger
from tests.model.outside import Outside
from tests.model.service import GOES_ON, Service
from tests.model.view import View, of_instances

HOSTS = (0, 1)
_NO_TIME_IN_IDS = SimpleNamespace(time_ns=lambda: 0)


class Deployment:
    """Each action returns its answer, which must be the same on any database."""

    def __init__(self, onlooker, clock, definition, slots, keys):
        self.onlooker, self.clock, self.definition, self._slots = onlooker, clock, definition, slots
        self.ledger, self.commits = Ledger(clock), Commits()
        self.service, self._worker_numbers = Service(self.ledger), itertools.count()
        self.engines, self.workers, self._dead = {}, {}, []
        self.outside = Outside(self)
        self.keys, self.is_between_keys = keys, False
        """Those that a host is started with. Between keys, a change from the first to the second is unfinished."""
        for host in HOSTS:
            self._boot(host)
        self.engines[0].register(OTHER_PROCESS)
        self.stored = onlooker.everything()
        self.before = self.now = View(self.engines[0], of_instances(self.stored))
        self.command_just_given = None
        self._commands_seen = 0

    @property
    def states(self):
        return all_states(self.definition)

    def close(self):
        for engine in self.engines.values():
            engine.close()

    def look(self):
        """After each rule. The checks then compare `before` with `now`."""
        self.stored, self.before = self.onlooker.everything(), self.now
        if (tables := of_instances(self.stored)) != self.now.tables:
            self.now = View(self.engines[0], tables, self.before)
        self.times, self.ledger.times = self.ledger.times, set()
        given, self._commands_seen = self.ledger.commands[self._commands_seen :], len(self.ledger.commands)
        self.command_just_given = given[0] if given else None

    def view_anew(self):
        return View(self.engines[0], of_instances(self.onlooker.everything()), self.now)

    def all_workers(self):
        return [*self.workers.values(), self.outside]

    # Callers

    def command(self, host, verb, id, arguments, fault=None):
        """The only thing that its rule does, so whatever changed was its doing."""
        ledger = self.ledger
        command = Command(verb, id, arguments, self.clock.now(), note=f"command {len(ledger.commands)}")
        ledger.commands.append(command)
        ledger.note_writer(None, command.at)
        if verb in ("pause", "resume", "cancel"):
            command.offered = self.engines[host].next_actions(id).actions
        if arguments.get("force"):
            ledger.forced.append(len(ledger.attempts))
        given = {"actor": "caller", **arguments, "note": command.note} | ({"id": id} if id else {})
        if verb in ("fire", "send", "send_to"):
            given["data"] = {"note": command.note}
        # It seeds the jitter, and is part of each key and of the ids of branches.
        random = hashlib.sha256(command.note.encode()).digest()
        with (
            self.commits.suffering(fault),
            mock.patch.object(starts, "unique_bytes", lambda size: random[:size]),
            mock.patch.object(starts, "time", _NO_TIME_IN_IDS),
        ):
            try:
                answer = getattr(self.engines[host], verb)(**given)
            except FsmError as error:
                answer = self.failure(error)
                command.error = error
            else:
                is_sent = isinstance(answer, SendResult | SendToResult)
                command.answer, command.outcome = (answer.instance, answer.outcome) if is_sent else (answer, None)
                command.id = id or (command.answer and command.answer.id)
        command.has_landed = self.commits.landed > 0
        return answer

    def deploy(self, definition):
        self.definition = definition
        return [engine.register(definition, self.service.steps) for engine in self.engines.values()]

    def move_to_newest_revision(self, fault):
        self.ledger.note_writer(None, self.clock.now())
        with self.commits.suffering(fault):
            try:
                return self.engines[0].instances(process=self.definition["name"]).change_revision(actor="caller")
            except StorageError as error:
                return self.failure(error)

    def failure(self, error):
        if not isinstance(error, StorageError):
            return type(error).__name__, str(error)
        assert self.commits.has_struck, f"the database refused a write: {error}"
        return "the commit failed"

    # Workers

    def commit(self, host, fault=None, *, looks=True):
        worker, ledger, now = self.workers[host], self.ledger, self.clock.now()
        ledger.note_writer(worker.name, now)
        for attempt in worker.time_out():
            attempt.is_superseded, attempt.timed_out_at = True, now
        is_in_doubt, begun = worker.name in ledger.doubts, len(ledger.attempts)
        if is_in_doubt and fault:
            # Finding out takes a commit of its own, except after a round of one statement, which only PostgreSQL
            # has. So the only fault that means the same on both is the loss of whichever commit comes first.
            fault = Fault(0, lands=False)
        with self.commits.suffering(fault):
            try:
                # After a failure, the first may only find out what became of that commit.
                for _ in range(1 + is_in_doubt):
                    worker.commit(looks=looks or is_in_doubt)
            except StorageError as error:
                self.failure(error)
                ledger.note_commit(worker.name, now, has_failed=True)
            else:
                ledger.note_commit(worker.name, now, has_failed=False)
        self._store_late_outcomes(worker)
        return [(each.id, each.key) for each in ledger.attempts[begun:]]

    def end_attempts(self, host, endings):
        """The oldest first. None leaves one as it is. A lookup that finds nothing goes on into its step."""
        worker, outcomes = self.workers[host], []
        for call, ending in zip(list(worker.in_flight.values()), endings, strict=False):
            if ending:
                call.switch(ending)
                outcomes.append((call.attempt.key, call.attempt.ending))
        self._store_late_outcomes(worker)
        return outcomes

    def _store_late_outcomes(self, worker):
        for attempt in worker.late_outcomes():
            self.ledger.note_writer(None, self.clock.now())
            self.note_late_outcome(attempt)

    def note_late_outcome(self, attempt):
        """Just before it is stored."""
        attempt.was_heard_late = True
        for each in self.ledger.attempts if attempt.has_returned else ():
            each.met_a_late_success |= each.key == attempt.key and not each.is_committed
        attempt.was_heard_in_time = self.engines[0].get(attempt.id).status not in ("completed", "cancelled")

    def restart(self, host, *, steps_had_acted):
        """Its worker dies with whatever it had in hand."""
        worker = self.workers[host]
        for call in worker.in_flight.values() if steps_had_acted else ():
            if call.attempt.args is not None:
                call.switch(GOES_ON)
        # A call that is dropped would be unwound at some later moment, and would then report.
        self._dead.append(worker)
        self.ledger.excused.add(worker.name)
        self.engines[host].close()
        self._boot(host)

    def _boot(self, host):
        engine = self.engines[host] = Engine(self.onlooker.url, clock=self.clock, notify=[], keys=self.keys)
        engine.register(self.definition, self.service.steps)
        self.commits.watch(engine)
        name = f"worker {next(self._worker_numbers)}"
        self.workers[host] = workers.HandDriven(engine, name, self._slots, partial(self._note_job, name))

    def _note_job(self, worker, job):
        ctx, kind = job.context, job.call.work.kind
        return self.note_beginning(
            worker, job.uid, job.snapshot.id, ctx.state, ctx.idempotency_key, kind, ctx.steps
        )

    def note_beginning(self, worker, uid, id, state, key, kind, reads):
        own = f"instance_uid = {uid} AND actor = '{worker}'"
        records = self.onlooker.rows(f"SELECT instance_uid, detail FROM fsm_audit WHERE {own}")
        results = self.onlooker.rows("SELECT instance_uid, idempotency_key, result FROM fsm_checkpoints")
        attempt = Attempt(
            number=len(self.ledger.attempts),
            worker=worker,
            id=id,
            state=state,
            key=key,
            kind=kind,
            reads=reads,
            began_at=self.clock.now(),
            safe_until=self.clock.now() + LEASE,
            began_in_transaction=self.commits.open > 0,
            stored_results=[(row["idempotency_key"], decode(row["result"])) for row in results],
            stored_beginnings=sum("began" in decode(row["detail"]) for row in records),
        )
        self.ledger.note_beginning(attempt)
        return attempt
