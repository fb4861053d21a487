"""Racing starts, early and repeated webhooks and racing approvers, beside workers that are killed."""

import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from fsm_engine import AlreadyExists, InvalidTransition
from fsm_engine.store.writes import instances
from tests.support.fleet import QUICK
from tests.support.processes import DONE, Script, launch, register
from tests.support.races import race
from tests.support.sizes import sized

LOAN = {
    "name": "loan",
    "identifiers": {"customer": "=input.customer", "kyc": "=steps.ask and input.ref"},
    "vars": {"seen": []},
    "initial": "ask",
    "states": {
        "ask": {"run": "act", "args": {"fate": "linger"}, "next": "wait"},
        "wait": {"on": {"news": {"append": {"seen": "=event.data.n"}}, "close": "done"}},
        "done": DONE,
    },
}
CART = {"wait": {"on": {"add": {"append": {"seen": "=event.data.n"}}, "close": "done"}}}
BY_CUSTOMER = {"identifiers": {"customer": "=input.customer"}, "vars": {"seen": []}}


def test_no_value_has_two_holders_and_each_event_is_taken_once_while_workers_are_killed(
    engine, make_engine, fleet
):
    customers, chance = range(sized(60, 600)), random.Random(1)
    engine.register(LOAN, {"act": Script()})
    callers = [make_engine() for _ in range(4)]

    def call(number):
        """Each caller makes every call, in an order of its own. Two customers share each reference."""
        for customer in customers:
            for n in random.Random(customer * 4 + number).sample(range(3), 3):
                if n:
                    callers[number].send_to("loan", {"kyc": customer // 2}, "news", {"n": n}, key=str(n))
                else:
                    with suppress(AlreadyExists):
                        callers[number].start("loan", {"customer": customer, "ref": customer // 2})

    def spawn():
        return fleet.spawn(definitions=[LOAN], concurrency=5, **QUICK).pid

    calls_left, kills = {spawn(): chance.randint(8, 16) for _ in range(2)}, 0
    with ThreadPoolExecutor(4) as pool:
        calling = [pool.submit(call, number) for number in range(4)]
        while (
            not all(each.done() for each in calling)
            or engine.instances(state="ask").count() > engine.instances(status="error").count()
        ):
            for each in fleet.listen(0.05):
                calls_left[each.pid] -= 1
                if calls_left[each.pid] == 0:
                    fleet.kill(each.pid)
                    calls_left[spawn()], kills = chance.randint(20, 40), kills + 1
        assert [each.result() for each in calling] == [None] * 4

    loans = list(engine.instances())
    assert sorted(each.input["customer"] for each in loans) == list(customers)
    holders = [each for each in loans if "kyc" in each.identifiers]
    assert sorted(int(each.identifiers["kyc"]) for each in holders) == list(range(len(customers) // 2))
    assert Counter((each.error and each.error.type, *sorted(each.vars["seen"])) for each in loans) == {
        (None, 1, 2): len(holders),
        ("IdentifierTaken",): len(holders),
    }
    assert engine.early_events().count() == 0 and kills >= 2


def test_of_twenty_starts_on_one_value_one_wins_and_the_rest_name_it(engine, make_engine):
    register(engine, CART, **BY_CUSTOMER)
    results = race([lambda each=each: each.start("p", {"customer": 7}) for each in many(make_engine, 20)])

    [winner] = engine.instances()
    assert Counter(getattr(each, "instance_id", None) for each in results) == {winner.id: 19, None: 1}


def test_racing_repeats_of_one_start_all_succeed(engine, make_engine):
    register(engine, CART, **BY_CUSTOMER)
    calls = [
        lambda each=each: each.start_many("p", [{"customer": 7}, {}], ids=["a", "b"])
        for each in many(make_engine, 8)
    ]

    assert [[each.id for each in result] for result in race(calls)] == [["a", "b"]] * 8


def test_events_that_race_each_other_and_the_end_of_their_holder_are_each_taken_once(engine, make_engine):
    register(engine, CART, **BY_CUSTOMER)

    def shop(caller, numbers):
        for n in numbers:
            caller.send_to("p", {"customer": 7}, "add", {"n": n}, key=str(n), or_start={"customer": 7})
            if n % 5 == 0:
                with suppress(InvalidTransition):
                    caller.send_to("p", {"customer": 7}, "close", key=str(n))

    orders = [random.Random(seed).sample(range(40), 40) for seed in range(4)]
    calls = [lambda each=each: shop(*each) for each in zip(many(make_engine, 4), orders, strict=True)]
    assert race(calls) == [None] * 4

    assert sorted(n for cart in engine.instances() for n in cart.vars["seen"]) == list(range(40))
    assert engine.instances(finished=False).count() <= 1 < engine.instances().count()


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_an_event_still_arrives_if_its_value_changes_hands_again_and_again(engine, make_engine, monkeypatch):
    register(engine, CART, **BY_CUSTOMER)
    other, carts, lock = make_engine(), [engine.start("p", {"customer": 7})], instances.lock

    def too_late(transaction, uids):
        if len(carts) < 30:
            other.fire(carts[-1].id, "close")
            carts.append(other.start("p", {"customer": 7}))
        return lock(transaction, uids)

    monkeypatch.setattr(instances, "lock", too_late)
    sent = engine.send_to("p", {"customer": 7}, "add", {"n": 1}, key="1")
    assert (len(carts), sent.instance.id, sent.instance.vars["seen"]) == (30, carts[-1].id, [1])


def test_twenty_approvers_who_race_for_two_places_give_exactly_two(engine, make_engine):
    task = {"roles": ["credit"], "approvals": {"approved": 2}}
    launch(engine, {"review": {"task": task, "on": {"approved": {"to": "done", "set": {"by": "=event.actors"}}}}})
    approvers = dict(zip([f"person {n}" for n in range(20)], many(make_engine, 20), strict=True))

    results = race(
        [
            lambda name=name: approvers[name].fire("i", "approved", actor=name, roles=["credit"])
            for name in approvers
        ]
    )

    counted = [
        name for name, result in zip(approvers, results, strict=True) if not isinstance(result, InvalidTransition)
    ]
    audited = [each.actor for each in engine.audit(trigger="event")]
    assert len(counted) == 2 and sorted(audited) == sorted(counted) and engine.get("i").vars["by"] == audited


def many(make_engine, count):
    return [make_engine() for _ in range(count)]


def test_two_batches_with_the_same_values_in_opposite_orders_do_not_deadlock(engine, make_engine):
    register(engine, CART, **BY_CUSTOMER)
    inputs, other = [{"customer": n} for n in range(150)], make_engine()

    outcomes = race([lambda: engine.start_many("p", inputs), lambda: other.start_many("p", inputs[::-1])])

    assert {type(each) for each in outcomes} == {list, AlreadyExists}
    assert engine.instances().count() == 150
