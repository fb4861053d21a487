"""Callers go on while workers are killed and the database restarts. `make soak` runs the long form."""

import random
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from fsm_engine import Engine, InvalidTransition, StorageError
from tests.support import postgres
from tests.support.fleet import Fleet
from tests.support.invariants import check_ended_trees, check_none_repeated
from tests.support.processes import DONE, Script
from tests.support.sizes import IS_SOAK, sized

KILLS, RESTARTS = sized(4, 200), sized(1, 10)
MOST_GROWTH_MEGABYTES = 5
ACT = {"run": "act", "undo": "act"}
SALE = {
    "name": "sale",
    "pools": {"stock": {"concurrency": 8}},
    "initial": "charge",
    "states": {
        "charge": {**ACT, "next": "reserve"},
        "reserve": {**ACT, "pool": "stock", "on": {"paid": "ship"}},
        "ship": {"for_each": [1, 2], "do": ACT, "next": "mail"},
        "mail": {**ACT, "next": "done"},
        "done": DONE,
    },
}


class Storm:
    def __init__(self, url, server, engine, fleet):
        self.url, self.server, self.engine, self.fleet = url, server, engine, fleet
        self.chance = random.Random(1)
        self.calls_left, self.kills, self.restarts = {}, 0, 0
        self.started, self.sent, self.cancelled, self.unsent = [], set(), set(), []
        self.memory = []
        self.survivor = self.spawn(concurrency=2)
        for _ in range(2):
            self.spawn_doomed()

    def spawn(self, **settings):
        return self.fleet.spawn(definitions=[SALE], lease=1, poll=0.1, **settings).pid

    def spawn_doomed(self):
        # It is killed while at full speed. Should the kill be slow to come, it waits for it.
        life = self.chance.randint(5, 60)
        self.calls_left[self.spawn(concurrency=10, hold_after=life + 5)] = life

    def call(self):
        """Only what returned is written down."""
        id = f"sale-{len(self.started)}"
        self.engine.start("sale", id=id)
        self.started.append(id)
        self.unsent.append(id)
        if len(self.unsent) > 10:
            self.settle(self.unsent.pop(self.chance.randrange(10)))

    def settle(self, id):
        self.engine.send(id, "paid", key="bank")
        self.sent.add(id)
        with suppress(InvalidTransition):
            if self.chance.random() < 0.2:
                self.cancelled.add(self.engine.cancel(id).id)

    def strike(self):
        for call in self.fleet.listen(0.01):
            if call.pid in self.calls_left:
                self.calls_left[call.pid] -= 1
        for pid in [pid for pid, left in self.calls_left.items() if left <= 0]:
            self.fleet.kill(pid)
            del self.calls_left[pid]
            self.kills += 1
            # All in the first half, so that on SQLite too one worker lives through the second.
            if self.restarts < min(RESTARTS, self.kills * 2 * RESTARTS // KILLS):
                self.restart()
                break
            if self.kills > KILLS * 0.6:
                self.memory.append(resident_megabytes(self.survivor))
        while len(self.calls_left) < 2:
            self.spawn_doomed()

    def restart(self):
        self.restarts += 1
        if self.server:
            self.server.crash()
            with pytest.raises(StorageError):
                self.engine.start("sale")
            self.server.start()
            # One that was just starting has found no database, and has ended as it should.
            for pid in [pid for pid in self.calls_left if self.fleet.workers[pid].poll() is not None]:
                self.calls_left[pid] = 0
            return
        # SQLite has no server. All who have the file open die, so the next to come must recover its log.
        self.engine.close()
        for pid in list(self.fleet.workers):
            self.fleet.kill(pid)
        assert Path(f"{self.url.removeprefix('sqlite:///')}-wal").stat().st_size
        self.calls_left.clear()
        self.survivor = self.spawn(concurrency=2)


def resident_megabytes(pid):
    [line] = (line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith("VmRSS"))
    return int(line.split()[1]) / 1000


@pytest.fixture(params=["sqlite", "postgres"])
def storm(request, tmp_path):
    with ExitStack() as stack:
        server = request.getfixturevalue("own_server") if request.param == "postgres" else None
        url = (
            stack.enter_context(postgres.empty_database(server.url)) if server else f"sqlite:///{tmp_path}/fsm.db"
        )
        engine = stack.enter_context(Engine(url, notify=[]))
        engine.register(SALE, {"act": Script()})
        yield Storm(url, server, engine, stack.enter_context(Fleet(url)))


def test_no_acknowledged_call_is_lost_and_no_checkpointed_step_repeated(storm):
    engine, fleet = storm.engine, storm.fleet
    fleet.await_log(storm.survivor, "worker started")
    # A few kills may all fall between steps, so it goes on until one has cut a step off.
    while storm.kills < KILLS or len({call.key for call in fleet.calls}) == len(fleet.calls):
        if engine.instances(finished=False, limit=60).count() < 60:
            storm.call()
        storm.strike()
    for pid in storm.calls_left:
        fleet.kill(pid)
    for id in storm.unsent:
        storm.settle(id)
    fleet.work_until(lambda: not engine.instances(finished=False, branches=True))

    ends = {each.id: each.status for each in engine.instances()}
    assert ends == {id: "cancelled" if id in storm.cancelled else "completed" for id in storm.started}
    events = [each.instance_id for each in engine.audit(trigger="event")]
    assert len(events) == len(set(events)) and storm.sent - storm.cancelled <= set(events)
    keys = {call.key for call in fleet.calls}
    check_none_repeated(engine, check_ended_trees(engine, keys), fleet.calls)
    repeats = len(fleet.calls) - len(keys)
    assert (storm.restarts, repeats > 0) == (RESTARTS, True), "no kill fell inside a step"
    if IS_SOAK:
        print(
            f"\n{storm.kills} kills, {storm.restarts} restarts, {len(storm.started):,} instances,"
            f" {len(keys):,} steps and undos, {repeats:,} repeats under the same key;"
            f" one worker went from {storm.memory[0]:.1f} to {storm.memory[-1]:.1f} MB"
        )
        assert storm.memory[-1] - storm.memory[0] < MOST_GROWTH_MEGABYTES
