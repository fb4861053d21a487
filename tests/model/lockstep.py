"""The state machine: each rule does the same to SQLite and to PostgreSQL, on one clock."""

import sys
from itertools import repeat

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from fsm_engine.testing import FakeClock
from tests.model import effects, guarantees
from tests.model.commits import Fault
from tests.model.definitions import EVENTS, PROCESS, TIMEOUT, revised
from tests.model.deployment import HOSTS, Deployment
from tests.model.ledger import LEASE
from tests.model.service import ENDINGS
from tests.model.view import STORY

_FAULTS = [Fault(skips, lands) for skips in (0, 0, 1) for lands in (True, False)]
_MOST_SLOTS = 3

hosts = st.sampled_from(HOSTS)
faults = st.sampled_from([None] * 3 * len(_FAULTS) + _FAULTS)
endings = st.lists(
    st.sampled_from(["returns"] * 6 + [None] * 3 + ["acts and fails"] + ENDINGS),
    min_size=_MOST_SLOTS,
    max_size=_MOST_SLOTS,
)
choices = st.integers(0, 11)
# How far `expected_version` is from the true one.
version_errors = st.sampled_from([None, None, None, None, 0, 0, -1, 1])
events, keys = st.sampled_from(["go", *EVENTS]), st.sampled_from([None, "k1", "k2"])


class Lockstep(RuleBasedStateMachine):
    checks = (*guarantees.CHECKS, *effects.CHECKS)
    first_keys = st.just([])

    def __init__(self, databases, definitions):
        super().__init__()
        self.databases, self.definitions, self.deployments = databases, definitions, []
        # Were the engine to read the host's clock, every timer and lease would be long past.
        self.clock = FakeClock("2001-01-01T00:00:00Z")

    @property
    def view(self):
        return self.deployments[0].now

    def onlookers(self):
        return self.databases.reused()

    def input_of(self, id, n):
        return {"n": n}

    def both(self, action, *arguments, **options):
        on_sqlite, on_postgres = (action(each, *arguments, **options) for each in self.deployments)
        assert on_sqlite == on_postgres
        return on_sqlite

    def give(self, verb, which, version_error, fault, suits=lambda instance: True, **arguments):
        """Mostly to an instance that the command `suits`, or nearly all would be refused."""
        instances, unfinished = self.view.instances, self.view.unfinished()
        suited = [id for id in unfinished if suits(instances[id])] or unfinished
        ids = suited if suited and which < 10 else sorted(instances)
        id = ids[which % len(ids)]
        if version_error is not None:
            arguments["expected_version"] = instances[id].version + version_error or 2
        self.both(Deployment.command, which % len(HOSTS), verb, id, arguments, fault)

    @initialize(data=st.data(), slots=st.integers(1, _MOST_SLOTS))
    def deploy_and_start_two(self, data, slots):
        definition, keys = data.draw(self.definitions), data.draw(self.first_keys)
        for onlooker in self.onlookers():
            self.deployments.append(Deployment(onlooker, self.clock, definition, slots, keys))
        for n in range(2):
            self.start(n, n, PROCESS, None)
            self.everything_holds()
        self.both(Deployment.commit, 0)
        self.open_with(data)

    def open_with(self, data):
        """Whatever a kind of history begins with."""

    # Callers

    @rule(
        id=st.integers(0, 4), n=st.integers(0, 1), process=st.sampled_from([PROCESS] * 5 + ["other"]), fault=faults
    )
    def start(self, id, n, process, fault):
        arguments = {"process": process, "input": self.input_of(f"i{id}", n)}
        self.both(Deployment.command, n, "start", f"i{id}", arguments, fault)

    @rule(which=choices, version_error=version_errors, fault=faults, event=events, key=keys)
    def fire(self, which, version_error, fault, event, key):
        self.give("fire", which, version_error, fault, _is_waiting, event=event, key=key)

    @rule(
        which=choices,
        version_error=version_errors,
        fault=faults,
        event=events,
        key=keys,
        ttl=st.sampled_from([None, 10]),
    )
    def send(self, which, version_error, fault, event, key, ttl):
        self.give("send", which, version_error, fault, event=event, key=key, ttl=ttl)

    @rule(which=choices, version_error=version_errors, fault=faults)
    def pause(self, which, version_error, fault):
        self.give("pause", which, version_error, fault)

    @precondition(lambda self: any(map(_is_retrying, self.view.instances.values())))
    @rule(which=choices, version_error=version_errors, fault=faults)
    def retry_now(self, which, version_error, fault):
        self.give("retry_now", which, version_error, fault, _is_retrying)

    @precondition(lambda self: any(map(_is_stopped, self.view.instances.values())))
    @rule(
        which=choices,
        version_error=version_errors,
        fault=faults,
        word=st.sampled_from([{}, {}, {"force": True}, {"result": "by hand"}]),
    )
    def resume(self, which, version_error, fault, word):
        self.give("resume", which, version_error, fault, _is_stopped, **word)

    @precondition(lambda self: any(map(_is_stopped, self.view.instances.values())))
    @rule(
        which=choices,
        version_error=version_errors,
        fault=faults,
        patch=st.sampled_from(["vars", "input", "goto"]),
        value=st.integers(0, 5),
        force=st.booleans(),
    )
    def repair(self, which, version_error, fault, patch, value, force):
        states = list(self.deployments[0].definition["states"])
        change = states[value % len(states)] if patch == "goto" else {"n": value}
        self.give("repair", which, version_error, fault, _is_stopped, **{patch: change}, force=force)

    @precondition(lambda self: self.view.checkpoints or len(self.view.unfinished()) > 2)
    @rule(
        which=choices,
        version_error=version_errors,
        fault=faults,
        options=st.sampled_from([{}, {}, {}, {"force": True}, {"undo": False}]),
    )
    def cancel(self, which, version_error, fault, options):
        self.give("cancel", which, version_error, fault, **options)

    @precondition(
        lambda self: sum(name.startswith("choice") for name in self.deployments[0].definition["vars"]) < 2
    )
    @rule(fault=faults)
    def change_revision(self, fault):
        self.both(Deployment.deploy, revised(self.deployments[0].definition))
        self.both(Deployment.move_to_newest_revision, fault)

    # Workers. One that no rule picks is frozen meanwhile.

    @rule(host=hosts, endings=endings, fault=faults, looks=st.booleans())
    def work(self, host, endings, fault, looks):
        self.both(Deployment.end_attempts, host, endings)
        self.both(Deployment.commit, host, fault, looks=looks)

    @rule(turns=st.lists(st.tuples(hosts, endings, faults, st.booleans()), min_size=2, max_size=4))
    def work_for_a_while(self, turns):
        for host, endings, fault, looks in turns:
            self.clock.advance(2)
            self.work(host, endings, fault, looks)

    @rule(host=hosts, endings=endings, fault=st.sampled_from(_FAULTS), looks=st.booleans(), recovers=st.booleans())
    def fail_a_commit(self, host, endings, fault, looks, recovers):
        self.work(host, endings, fault, looks)
        if recovers:
            self.both(Deployment.commit, host)

    @precondition(lambda self: any(worker.in_flight for worker in self.deployments[0].workers.values()))
    @rule(host=hosts, endings=endings, comes_back=st.booleans())
    def freeze_and_be_taken_over(self, host, endings, comes_back):
        frozen = host if self.deployments[0].workers[host].in_flight else 1 - host
        # First the lease lapses, and then the delay after a loss passes.
        for seconds in LEASE, 3:
            self.clock.advance(seconds)
            self.both(Deployment.commit, 1 - frozen)
        if comes_back:
            self.work(frozen, endings, None, looks=True)

    @precondition(lambda self: any(worker.in_flight for worker in self.deployments[0].workers.values()))
    @rule(which=st.none() | choices)
    def overrun_and_maybe_be_cancelled(self, which):
        """Their workers stay alive, so the attempts are known to run on."""
        for seconds in TIMEOUT / 2, TIMEOUT / 2, 2:
            self.clock.advance(seconds)
            for host in HOSTS:
                self.both(Deployment.commit, host)
        if which is not None:
            self.everything_holds()
            self.give("cancel", which, None, None, lambda instance: instance.reason != "waiting")
            self.everything_holds()
            self.both(Deployment.commit, which % len(HOSTS))

    @precondition(lambda self: any(worker.in_flight for worker in self.deployments[0].workers.values()))
    @rule()
    def lose_every_reply(self):
        for host in HOSTS:
            self.work(host, repeat("acts and fails"), None, looks=True)

    @rule(host=hosts, steps_had_acted=st.booleans())
    def restart(self, host, steps_had_acted):
        self.both(Deployment.restart, host, steps_had_acted=steps_had_acted)
        self.both(Deployment.commit, host)

    @rule(seconds=st.sampled_from([1, 9, 10, 19, 20, 29, 30, 100, 3599, 3600]), worker=st.none() | hosts)
    def time_passes(self, seconds, worker):
        self.clock.advance(seconds)
        if worker is not None:
            self.both(Deployment.commit, worker)

    # After every rule

    @invariant()
    def everything_holds(self):
        for deployment in self.deployments:
            deployment.look()
            for check in self.checks:
                check(deployment)
        self.both_databases_tell_the_same_story()

    def both_databases_tell_the_same_story(self):
        for part in STORY:
            on_sqlite, on_postgres = (getattr(each.now, part) for each in self.deployments)
            assert on_sqlite == on_postgres

    def teardown(self):
        try:
            if self.deployments and sys.exception() is None:
                self.wind_up()
        finally:
            for deployment in self.deployments:
                deployment.close()
            self.databases.drop_the_new()

    def wind_up(self):
        self.every_effect_is_accounted_for()
        self.everything_can_still_end()
        self.every_effect_is_accounted_for()

    def work_in_peace(self, host):
        self.work(host, repeat("returns"), None, looks=True)

    def finish_the_calls(self):
        """Returns whether those that are under way have ended, and their outcomes are stored."""
        for _ in range(20):
            for host in HOSTS:
                self.work_in_peace(host)
            self.everything_holds()
            if not any(worker.in_flight for worker in self.deployments[0].all_workers()):
                return True
        return False

    def every_effect_is_accounted_for(self):
        if self.finish_the_calls():
            self.both(effects.every_effect_is_accounted_for)
            # The watchdog has written.
            self.everything_holds()

    def everything_can_still_end(self):
        """Once nothing fails any more, and a person cancels what is left and resumes the undos that failed."""
        for _ in range(20):
            if not (unfinished := self.view.unfinished()):
                return
            for id in unfinished:
                if verb := self._way_to_end(id):
                    self.both(Deployment.command, 0, verb, id, {"force": True})
                    self.everything_holds()
            self.clock.advance(LEASE)
            for host in HOSTS * 2:
                self.work_in_peace(host)
            self.everything_holds()
        raise AssertionError(f"stuck: {[self.view.instances[id] for id in self.view.unfinished()]}")

    def _way_to_end(self, id):
        instance, records = self.view.instances[id], self.view.histories[id]
        if instance.status in ("completed", "cancelled") or instance.reason == "undoing":
            return None
        is_pending = [bool(each.detail.get("pending")) for each in records if each.trigger == "cancel"]
        if is_pending and all(is_pending) and instance.state != "end":
            return "cancel"
        if instance.parent_id is None:
            return "resume" if is_pending or instance.state == "end" else "cancel"
        return None


def _is_waiting(instance):
    return instance.reason in ("waiting", "children")


def _is_retrying(instance):
    return instance.reason == "retrying"


def _is_stopped(instance):
    return instance.status == "error" or instance.reason == "operator"
