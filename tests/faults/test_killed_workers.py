"""Real worker processes, on the real clock, stopped in every way."""

import random
import signal
from collections import Counter

import pytest

from tests.support.fleet import QUICK, STEPS, TREE
from tests.support.invariants import check_ended_trees, check_none_repeated
from tests.support.processes import PATIENCE, Script, triggers, where
from tests.support.sizes import sized


def is_finished(engine, count):
    assert engine.instances(status="error").count() == 0
    return engine.instances(status="completed").count() == count


def kill_again_and_again(fleet, is_over):
    """Keeps three workers going. Returns how many were killed."""
    chance, calls_left, kills = random.Random(1), {}, 0

    def spawn():
        # It is killed while at full speed. Should the kill be slow to come, it waits for it.
        life = chance.randint(60, 160)
        calls_left[fleet.spawn(concurrency=10, hold_after=life + 30, **QUICK).pid] = life

    for _ in range(3):
        spawn()
    while (calls := fleet.listen(0.2)) or not is_over():
        for call in calls:
            calls_left[call.pid] -= 1
            if calls_left[call.pid] == 0:
                fleet.kill(call.pid)
                kills += 1
                spawn()
    return kills


def test_three_workers_are_killed_again_and_again(engine, fleet):
    ids = [each.id for each in engine.start_many("order", [{}] * 500)]
    kills = kill_again_and_again(fleet, lambda: is_finished(engine, 500))

    checkpoints = [(id, each) for id in ids for each in engine.checkpoints(id)]
    assert [(id, each.state) for id, each in checkpoints] == [(id, state) for id in ids for state in STEPS]
    visits = {(id, each.state, each.idempotency_key) for id, each in checkpoints}
    assert {(call.id, call.state, call.key) for call in fleet.calls} == visits
    check_none_repeated(engine, [each for _, each in checkpoints], fleet.calls)
    assert len({call.key for call in fleet.calls}) == 2000
    assert kills >= 9
    assert len(fleet.calls) > 2000, "no kill fell inside a step, so the test showed nothing"


def test_no_tenant_passes_its_limits_while_four_workers_are_killed_in_turn(engine, fleet):
    charge = {"run": "act", "args": {"fate": "linger"}, "pool": "gateway", "next": "done"}
    pools = {"gateway": {"concurrency": 9, "per_tenant": {"concurrency": 2, "rate": "30/s"}}}
    states = {"charge": charge, "done": {"end": "completed"}}
    billing = {"name": "billing", "tenant": "=input.shop", "pools": pools, "initial": "charge", "states": states}
    engine.register(billing, {"act": Script()})
    count, inside, most, kills = sized(300, 6_000), {}, Counter(), 0
    shops = {
        each.id: each.tenant for each in engine.start_many("billing", [{"shop": n % 6} for n in range(count)])
    }

    def spawn():
        return fleet.spawn(definitions=[billing], concurrency=4, lease=3, poll=0.1)

    for worker in [spawn() for _ in range(4)]:
        fleet.await_log(worker.pid, "worker started")
    while (calls := fleet.listen(0.2)) or not is_finished(engine, count):
        for call in (each for each in calls if each.pid in fleet.workers):
            if hasattr(call, "has_left"):
                del inside[call.has_left]
                continue
            inside[call.receipt] = call
            most |= Counter(shops[each.id] for each in inside.values())
            assert len(inside) <= 9
            if len(fleet.calls) > 120 * (kills + 1):
                fleet.kill(call.pid)
                inside, kills = {key: each for key, each in inside.items() if each.pid != call.pid}, kills + 1
                spawn()

    assert (max(most.values()), kills >= 4) == (2, True)
    assert engine.audit(trigger="retry").count(), "no kill fell inside a step, so the test showed nothing"
    for shop in set(shops.values()):
        began = sorted(
            each.at for each in engine.audit() if "began" in each.detail and shops[each.instance_id] == shop
        )
        assert min((later - first).total_seconds() for first, later in zip(began, began[30:], strict=False)) >= 1


def test_workers_are_killed_all_through_nested_trees(engine, fleet):
    engine.register(TREE, {"act": Script("here")})
    roots = engine.start_many("tree", [{"is_wanted": n % 2 == 0} for n in range(30)])

    def is_over():
        assert engine.instances(branches=True, status="error").count() == 0
        return all(each.status in ("completed", "cancelled") for each in engine.instances())

    kills = kill_again_and_again(fleet, is_over)

    assert [engine.get(root.id).status for root in roots] == ["completed", "cancelled"] * 15
    for root in roots:
        assert [each.state for each in engine.checkpoints(root.id) if each.kind == "run"] == ["before", "rows"]
        assert sum(row is not None for row in engine.get(root.id).steps["rows"]) == 3
    keys = {call.key for call in fleet.calls}
    check_none_repeated(engine, check_ended_trees(engine, keys), fleet.calls)
    assert kills >= 5
    assert len(fleet.calls) > len(keys), "no kill fell inside a step, so the test showed nothing"


def test_02_four_workers_share_the_database_and_no_step_runs_twice(engine, fleet):
    ids = [each.id for each in engine.start_many("order", [{}] * sized(480, 5_000))]
    for _ in range(4):
        fleet.spawn(concurrency=10, hold_after=0)
    # All four hold work before any may go on, so they really do share it.
    while len({call.pid for call in fleet.calls}) < 4:
        assert fleet.listen(PATIENCE)
    for pid in fleet.workers:
        fleet.release(pid)
    # A caller competes with them for the lock.
    for _ in range(20):
        ids.append(engine.start("order").id)
        fleet.listen(0)
    fleet.work_until(lambda: is_finished(engine, len(ids)))
    assert Counter((call.id, call.state) for call in fleet.calls) == {
        (id, step): 1 for id in ids for step in STEPS
    }


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_stopped_worker_checkpoints_its_attempt_and_begins_no_other(engine, fleet, stop):
    engine.start("order", id="i")
    worker = fleet.spawn(hold_after=0)
    call = fleet.next_call()
    worker.send_signal(stop)
    fleet.await_stopping(worker.pid)
    fleet.release(worker.pid)
    assert worker.wait(PATIENCE) == 0
    assert (where(engine), engine.get("i").steps) == ("running/ready reserve", {"charge": call.receipt})


def test_a_second_signal_stops_the_worker_at_once(engine, fleet):
    engine.start("order", id="i")
    worker = fleet.spawn(hold_after=0)
    fleet.next_call()
    worker.terminate()
    fleet.await_stopping(worker.pid)
    worker.terminate()
    assert (worker.wait(PATIENCE), where(engine)) == (-signal.SIGTERM, "running/executing charge")


def test_05_a_worker_killed_in_an_undo_is_followed_in_order_under_the_same_keys(engine, fleet):
    engine.start("order", id="i")
    worker = fleet.spawn(hold_key="-3", **QUICK)
    while len(fleet.calls) < 3:
        assert fleet.listen(PATIENCE)
    assert engine.cancel("i").version == engine.cancel("i").version
    worker.terminate()
    fleet.await_stopping(worker.pid)
    fleet.release(worker.pid)
    worker.wait(PATIENCE)

    doomed = fleet.spawn(hold_key="-2-undo", **QUICK)
    while len(fleet.calls) < 5:
        assert fleet.listen(PATIENCE)
    fleet.kill(doomed.pid)
    fleet.spawn(**QUICK)
    assert engine.wait("i", PATIENCE).status == "cancelled"
    fleet.listen(0)
    undos = fleet.calls[3:]
    assert [call.state for call in undos] == ["invoice", "reserve", "reserve", "charge"]
    assert len({call.key for call in undos}) == 3
    assert triggers(engine).count("retry") == 1
