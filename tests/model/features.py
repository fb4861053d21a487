"""The state machine with more rules and checks, for definitions that use the features of a business or a fleet.

They are kept apart from `Lockstep` so that its short histories stay full of failures.
"""

from itertools import repeat

from hypothesis import strategies as st
from hypothesis.stateful import precondition, rule

from tests.model import erasure, feeds, identifiers, maintenance, sharing, tasks
from tests.model.definitions import EXCLUDED, PROCESS, ROLE, VALUES, input_of
from tests.model.deployment import HOSTS, Deployment
from tests.model.ledger import LEASE
from tests.model.lockstep import Lockstep, choices, endings, events, faults, hosts
from tests.model.onlooker import KEYS

# Who fires what at a task, with which role.
_TURNS = [
    *(("ann", ROLE, "go"), (" Ann", ROLE, "go"), (EXCLUDED.title(), ROLE, "go"), ("dee", "guest", "go")),
    *(("dee", "guest", "count"), ("cy", ROLE, "go"), ("eve", ROLE, "go")),
]
mostly = st.sampled_from([True, True, False])


def opening_rule(**strategies):
    """A rule that every history also begins with. Left to chance, a short run would hardly see it."""

    def declare(method):
        declared = rule(**strategies)(method)
        declared.opens_with = st.fixed_dictionaries(strategies)
        return declared

    return declare


class WithRecords(Lockstep):
    """A feed, erasure, encryption and copying."""

    checks = (*Lockstep.checks, *erasure.CHECKS, *maintenance.CHECKS)
    first_keys = st.sampled_from([KEYS, []])
    has_been_copied = False

    def onlookers(self):
        """New ones, since a key and a copy each leave triggers."""
        return [self.databases.new(is_sqlite) for is_sqlite in (True, False)]

    def input_of(self, id, n):
        return input_of(id, n)

    def open_with(self, data):
        members = [member for kind in type(self).__mro__ for member in vars(kind).values()]
        for opening in data.draw(st.permutations([each for each in members if hasattr(each, "opens_with")])):
            self.everything_holds()
            opening(self, **data.draw(opening.opens_with))

    def each(self, action, *arguments):
        for deployment in self.deployments:
            action(deployment, *arguments)

    @opening_rule(
        host=hosts,
        most=st.sampled_from([3, 1, 8, 500]),
        waits=st.booleans(),
        ages=st.sampled_from([[0], [0], [], [1], [1, 0], [0, 0]]),
        faults=st.tuples(faults, faults),
    )
    def read_the_feed(self, host, most, waits, ages, faults):
        self.clock.advance(LEASE * waits)
        self.each(feeds.poll, host, most, faults[0])
        for age in ages:
            self.each(feeds.acknowledge, 1 - host, age, faults[1])
        self.each(feeds.lag_is_what_is_unhandled)

    @rule(which=choices, ends_it=mostly, fault=faults)
    def erase(self, which, ends_it, fault):
        ids = sorted(self.view.instances)
        id = ids[which % len(ids)]
        if ends_it and id in self.view.unfinished():
            self.both(Deployment.command, 0, "cancel", id, {"force": True, "undo": False})
            self.everything_holds()
        self.both(erasure.erase, which % len(HOSTS), id, fault)

    @precondition(lambda self: len(self.deployments[0].keys) != 1)
    @rule(is_interrupted=st.booleans())
    def change_the_key(self, is_interrupted):
        self.both(maintenance.rekey, is_interrupted)

    @precondition(lambda self: not self.has_been_copied)
    @rule(ends_steps=mostly)
    def swap_databases(self, ends_steps):
        if ends_steps:
            self.finish_the_calls()
        self.has_been_copied = (
            self.both(lambda each: maintenance.copy(each, self.databases.new(not each.onlooker.is_sqlite)))
            == "done"
        )

    def wind_up(self):
        super().wind_up()
        for id in sorted({self.view.root_of(id) for id in self.view.instances}):
            self.both(erasure.erase, 0, id, None)
        self.everything_holds()
        self.clock.advance(LEASE)
        self.each(feeds.drain)


class Business(WithRecords):
    """Labels, identifiers and tasks."""

    checks = (*WithRecords.checks, *identifiers.CHECKS, *tasks.CHECKS)

    @opening_rule(
        host=hosts,
        value=st.sampled_from(VALUES),
        event=events,
        keys=st.sampled_from([["w1", "w1"], ["w1"], ["w2"], ["w2", "w3"]]),
        ttl=st.sampled_from([3600, 10]),
        then=st.sampled_from(["start", None, None, "or_start"]),
        fault=faults,
    )
    def send_to(self, host, value, event, keys, ttl, then, fault):
        (name, number), count = value, len(self.deployments[0].ledger.commands)
        arguments = {"process": PROCESS, "identifier": {name: number}, "event": event, "ttl": ttl}
        input = input_of(f"for {count}", 0) | {"customer": number}
        if then == "or_start" and name == "customer":
            arguments["or_start"] = input
        for key in keys:
            self.both(Deployment.command, host, "send_to", None, arguments | {"key": key}, fault)
            self.everything_holds()
        if then == "start":
            self.both(Deployment.command, 1 - host, "start", f"for {count}", {"process": PROCESS, "input": input})

    @opening_rule(which=choices, times=st.sampled_from([2, 1, 3]))
    def count_rounds(self, which, times):
        """That changes a label, an identifier and the title of a task."""
        for _ in range(times):
            self.give("send", which, None, None, lambda instance: not instance.parent_id, event="count")
            self.everything_holds()

    @opening_rule(which=choices, turns=st.permutations(_TURNS), skips=st.integers(0, 4), fault=faults)
    def approve(self, which, turns, skips, fault):
        if not (waiting := tasks.open_tasks(self.deployments[0])):
            return
        for number, (actor, role, event) in enumerate(turns[skips:]):
            given, id = {"event": event, "actor": actor, "roles": [role]}, waiting[which % len(waiting)]
            self.both(Deployment.command, which % len(HOSTS), "fire", id, given, None if number else fault)
            self.everything_holds()


class Sharing(WithRecords):
    """External steps, saved progress and a pool that is paused."""

    checks = (*WithRecords.checks, *sharing.CHECKS)

    @opening_rule(turns=st.lists(st.tuples(hosts, endings, st.integers(1, 3), faults), min_size=1, max_size=3))
    def work_outside(self, turns):
        for host, ended, limit, fault in turns:
            self.clock.advance(2)
            self.both(lambda each, ended=ended: each.outside.end_attempts(ended))
            self.both(lambda each, told=(host, limit, fault): each.outside.claim(*told))
        self.each(lambda each: each.outside.report_again())

    @opening_rule(host=hosts, then=st.sampled_from(["be taken over", "wait", None]))
    def save_progress(self, host, then):
        self.begin_what_is_due(host)
        self.both(sharing.save_progress)
        if then == "wait":
            self.end_calls("asks to wait")
        for seconds in {"wait": [10], "be taken over": [LEASE, 3], None: []}[then]:
            self.clock.advance(seconds)
            self.begin_what_is_due(1 - host)
        self.both(sharing.save_progress)

    @opening_rule(host=hosts, fault=faults, resumes=mostly)
    def pause_the_pool(self, host, fault, resumes):
        self.both(sharing.hold_pool, host, "pause_pool", fault)
        self.end_calls("asks to wait")
        self.clock.advance(10)
        self.begin_what_is_due(1 - host)
        self.everything_holds()
        if resumes:
            self.both(sharing.hold_pool, host, "resume_pool", None)

    def begin_what_is_due(self, host):
        self.both(Deployment.commit, host)
        self.both(lambda each: each.outside.claim(host, 2, None))

    def end_calls(self, ending):
        self.both(lambda each: each.outside.end_attempts(repeat(ending)))
        for host in HOSTS:
            self.work(host, repeat(ending), None, looks=True)

    def work_in_peace(self, host):
        super().work_in_peace(host)
        self.both(lambda each: each.outside.end_attempts(repeat("returns")))
        self.both(lambda each: each.outside.claim(host, 3, None))

    def wind_up(self):
        self.both(sharing.hold_pool, 0, "resume_pool", None)
        super().wind_up()
