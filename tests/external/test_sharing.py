"""Priorities, tenants, pools and breakers."""

import pytest

from fsm_engine.narration.pools import outage
from tests.external.remote import charging, ids_of, register_pooled, start_for
from tests.support.processes import Gate, in_flight, register


def breaker_of(engine):
    return engine.stats().pools[0].breaker


def test_a_higher_priority_goes_first_and_a_low_one_is_not_starved(engine, remote):
    register(engine, charging(), priority="=input.priority")
    engine.start("p", {"priority": 9}, id="low")
    engine.start_many("p", [{"priority": 1}] * 40)
    claimed = [item.instance_id for _ in range(4) for item in remote.claim(limit=8)]
    assert "low" in claimed[24:]


def test_tenants_take_turns_from_one_claim_to_the_next(engine, remote):
    register(engine, charging(), tenant="=input.shop")
    start_for(engine, *"aaaabbc")
    assert [remote.take(limit=1).instance_id for _ in range(7)] == ["a0", "b4", "c6", "a1", "b5", "a2", "a3"]


def test_a_pool_limits_all_tenants_and_each(engine, remote, clock):
    register_pooled(engine, {"concurrency": 3, "per_tenant": {"concurrency": 2}})
    start_for(engine, *"aaab")
    items = {item.instance_id: item for item in remote.claim()}
    assert sorted(items) == ["a0", "a1", "b3"]
    remote.complete(items["b3"])
    assert remote.claim() == []
    engine.start_many("p", [{"shop": "c"}] * 2)
    remote.take(lease="1h")
    assert remote.claim() == []
    clock.advance(30)
    assert len(remote.claim()) == 2


def test_a_rate_spaces_the_claims(engine, remote, clock):
    register_pooled(engine, {"rate": "1/s", "per_tenant": {"rate": "6/min"}})
    start_for(engine, *"aab")
    claimed = []
    for _ in range(11):
        claimed.append(ids_of(remote.claim()))
        clock.advance(1)
    assert claimed == [["a0"], ["b2"], *[[]] * 8, ["a1"]]


def test_python_and_external_steps_share_a_pool(engine, remote):
    pools, gate = {"gateway": {"concurrency": 1}}, Gate()
    register(engine, charging(pool="gateway"), pools=pools)
    register(engine, charging(pool="gateway", external=False), {"charge": gate}, pools=pools, name="q")
    engine.start("q")
    with in_flight(engine, gate):
        engine.start("p")
        assert remote.claim() == []
    remote.take()


def test_a_paused_pool_gives_out_nothing(engine, remote):
    register_pooled(engine, {"concurrency": 5})
    start_for(engine, *"ab")
    item = remote.take(limit=1)
    engine.pause_pool("gateway")
    remote.complete(item)
    assert remote.claim() == []
    engine.resume_pool("gateway")
    remote.take()


def test_an_overdue_attempt_keeps_its_place_while_its_heartbeats_go_on(engine, remote, clock):
    register_pooled(engine, {"concurrency": 1}, timeout="20s", catch={"StepTimeout": "done"})
    start_for(engine, *"abc")
    slow = remote.take()
    for _ in range(3):
        clock.advance(25)
        assert (remote.claim(), remote.is_cancelled(slow)) == ([], True)
    assert engine.get("a0").status == "completed"
    remote.fail(slow)
    assert remote.take().instance_id == "b1"
    clock.advance(29)
    assert remote.claim() == []
    clock.advance(1)
    assert remote.take().instance_id == "c2"


def test_a_breaker_sends_probes_that_use_no_attempt_until_one_succeeds(engine, remote, clock):
    register_pooled(engine, {"breaker": {"failures": 2, "probe": "1m"}}, retry={"attempts": 2})
    start_for(engine, *"aaaaaa")
    for item in remote.claim(limit=2):
        remote.fail(item)
    assert (breaker_of(engine), [alert.kind for alert in engine.run_watchdog()]) == ("open", ["pool_down"])
    probed = []
    for _ in range(8):
        clock.advance(59)
        assert remote.claim() == []
        clock.advance(1)
        probed.append(remote.take())
        remote.fail(probed[-1])
    assert len(set(ids_of(probed[:6]))) == 6
    clock.advance(60)
    waves = []
    while items := remote.claim():
        waves.append(len(items))
        for item in items:
            remote.complete(item)
        clock.advance(1)
    assert (waves, engine.instances(status="completed").count()) == ([1, 4, 1], 6)


def test_a_lookup_that_finds_nothing_does_not_close_a_breaker(engine, remote, clock):
    register_pooled(engine, {"breaker": {"failures": 2, "probe": "1m"}}, lookup="find", retry={"attempts": 2})
    start_for(engine, *"ab")
    for item in remote.claim():
        remote.fail(item)
    for _ in range(4):
        clock.advance(60)
        while (probe := remote.claim()[0]).kind == "lookup":
            remote.complete(probe, None)
            assert breaker_of(engine) == "open"
        remote.fail(probe)
        assert remote.claim() == []
    for _ in range(3):
        clock.advance(60)
        for item in remote.claim():
            remote.complete(item, "receipt")
    assert engine.instances(status="completed").count() == 2


def test_an_at_most_once_probe_in_doubt_halts_the_breaker(engine, remote, clock):
    register_pooled(engine, {"breaker": {"failures": 1, "probe": "1m"}}, delivery="at_most_once")
    start_for(engine, *"abc")
    remote.fail(remote.take(limit=1))
    clock.advance(60)
    remote.fail(remote.take())
    clock.advance("1h")
    assert (remote.claim(), breaker_of(engine)) == ([], "halted")
    engine.resume_pool("gateway")
    remote.take()


def test_the_pool_is_the_first_cause_of_a_wait_only_if_it_is_full_or_held(engine, remote):
    def causes():
        return [wait.kind for wait in engine.next_actions("a1").waits_for]

    register_pooled(engine, {"concurrency": 1})
    start_for(engine, *"aa")
    assert causes() == ["worker", "pool"]
    engine.pause_pool("gateway")
    assert causes() == ["pool", "worker"]
    engine.resume_pool("gateway")
    remote.take()
    assert causes() == ["pool", "worker"]


@pytest.mark.parametrize("limits", [{"concurrency": 1}, {"per_tenant": {"concurrency": 1}}])
def test_a_probe_is_said_to_wait_for_the_place_of_an_overdue_attempt(engine, remote, clock, limits):
    register_pooled(engine, {**limits, "breaker": {"failures": 1, "probe": "5s"}}, timeout="10s")
    start_for(engine, *"aa")
    hung = remote.take()
    for _ in range(2):
        clock.advance(10)
        assert remote.is_cancelled(hung) and remote.claim() == []
    assert breaker_of(engine) == "open" and "It waits for a free place" in outage(engine.stats().pools[0])
    remote.fail(hung)
    assert "free place" not in outage(engine.stats().pools[0])
