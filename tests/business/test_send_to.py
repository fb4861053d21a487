"""Events that know only a value: early, late and repeated."""

import asyncio
import threading
from itertools import product

import pytest

from fsm_engine import AlreadyExists, InvalidInput, InvalidTransition, Limits, NotAllowed
from fsm_engine.runtime.maintenance.pruning import forget_what_send_to_is_done_with
from fsm_engine.testing import run_for
from tests.support.processes import PATIENCE, Gate, Script, in_flight, register, triggers, where
from tests.support.trees import both, waits_for

ADD = {"append": {"seen": "=event.data.n"}}
WAIT = {"wait": {"on": {"add": [{"when": "event.data.n < 0", "refuse": "Too small."}, ADD], "go": "done"}}}
TOP = {"events": {"add": {"n": "int"}}, "vars": {"seen": []}}
SEVEN = {"customer": 7}


@pytest.fixture
def carts(engine):
    register(engine, WAIT, identifiers={"customer": "=input.customer"}, **TOP)
    return engine


def with_a_step(engine, ask, **state):
    states = {"ask": {"run": "ask", "next": "wait", **state}, **WAIT}
    register(engine, states, {"ask": ask}, identifiers={"customer": "=steps.ask"}, **TOP)


def add(engine, n, key=None, **options):
    return engine.send_to("p", SEVEN, "add", {"n": n}, key=key or f"k{n}", **options)


def test_the_holder_takes_it_once_whichever_way_it_is_repeated(carts):
    carts.start("p", SEVEN, id="i")

    first, again = add(carts, 1, actor="shop"), add(carts, 1)

    assert (first.outcome, again.outcome, again.instance) == ("applied", "duplicate", first.instance)
    assert carts.send("i", "add", {"n": 1}, key="k1").outcome == "duplicate"
    carts.send("i", "add", {"n": 2}, key="k2")
    assert (add(carts, 2).outcome, carts.get("i").vars["seen"]) == ("duplicate", [1, 2])


def test_events_that_come_before_the_step_returns_are_taken_in_its_commit_in_order(engine):
    gate = Gate("7")
    with_a_step(engine, Script(gate))
    engine.start("p", id="i")
    with in_flight(engine, gate):
        results = [add(engine, n, actor="provider", note="hook") for n in (2, 1, 2)]
        assert [(each.outcome, each.instance) for each in results] == [("kept", None)] * 2 + [("duplicate", None)]
        assert [(each.value, each.data, each.lapsed) for each in engine.early_events()] == [
            ("7", {"n": n}, False) for n in (2, 1)
        ]

    assert (engine.get("i").vars["seen"], engine.early_events().count()) == ([2, 1], 0)
    assert triggers(engine) == "start begin checkpoint keep keep next event event"
    assert (engine.history("i")[-1].actor, engine.history("i")[-1].note) == ("provider", "hook")
    assert (add(engine, 1).outcome, add(engine, 1).instance.id) == ("duplicate", "i")


def test_a_new_instance_keeps_an_early_event_through_its_first_step(engine):
    states = {"first": {"run": "work", "next": "wait"}, **WAIT}
    register(engine, states, {"work": Script()}, identifiers={"customer": "=input.customer"}, **TOP)
    add(engine, 1)
    engine.send_to("p", SEVEN, "go", key="g")
    with engine.worker():
        engine.wait(engine.start("p", {"customer": 8}, state="done").id, PATIENCE)
        assert engine.wait(engine.start("p", SEVEN).id, PATIENCE).vars["seen"] == [1]


def test_of_two_in_one_batch_only_the_first_gets_it(carts):
    carts.send_to("p", SEVEN, "go", key="g")

    assert [each.status for each in carts.start_many("p", [SEVEN, SEVEN])] == ["completed", "paused"]


def test_a_late_event_is_refused_and_a_repeat_is_a_duplicate_even_after_the_holder_is_deleted(carts, clock):
    carts.start("p", SEVEN, id="i")
    add(carts, 1)
    carts.fire("i", "go")
    assert add(carts, 1).instance.status == "completed"
    carts.prune("0s")
    clock.advance("6d")

    assert (add(carts, 1).outcome, add(carts, 1).instance) == ("duplicate", None)
    with pytest.raises(
        InvalidTransition, match="ended or gave it up at 2030-01-01 00:00:00 UTC, which is within the `ttl` of 7d"
    ):
        add(carts, 2)
    assert carts.start("p", SEVEN, id="next").vars["seen"] == []
    assert [add(carts, n).outcome for n in (1, 2)] == ["duplicate", "applied"]


def test_the_end_of_a_holder_counts_only_within_the_ttl(carts, clock):
    carts.fire(carts.start("p", SEVEN).id, "go")
    clock.advance("1h")

    assert add(carts, 1, ttl="1h").outcome == "kept"


def test_an_event_for_an_instance_that_was_cancelled_during_its_step_never_reaches_the_next(engine):
    gate = Gate("7")
    with_a_step(engine, Script(gate))
    engine.start("p", id="i")
    with in_flight(engine, gate):
        add(engine, 1)
        engine.cancel("i")

    assert [each["name"] for each in engine.history("i")[-1].detail["unread"]] == ["add"]
    assert [(each.kind, each.instance_id) for each in engine.run_watchdog()] == [("unmatched_event", "i")]
    with pytest.raises(InvalidTransition, match="ended"):
        add(engine, 2)
    engine.start("p", id="next")
    engine.run_until_idle()
    assert engine.get("next").vars["seen"] == []


def test_or_start_starts_the_holder_once_and_again_after_its_end(carts):
    results = [add(carts, n, or_start=SEVEN) for n in (1, 2, 1)]
    assert [each.outcome for each in results] == ["applied", "applied", "duplicate"]
    [cart] = carts.instances()
    assert cart.vars["seen"] == [1, 2] and results[2].instance == cart

    carts.fire(cart.id, "go")
    assert add(carts, 2, or_start=SEVEN).instance.id == cart.id
    assert add(carts, 3, or_start=SEVEN).instance.vars["seen"] == [3]


def test_or_start_is_all_or_nothing(engine):
    register(engine, WAIT, identifiers={"customer": "=input.customer", "card": "=input.card"}, **TOP)
    engine.start("p", {"customer": 9, "card": 1})
    for n, input, error, cause in [
        (1, {"customer": 8}, InvalidInput, "would not hold customer '7' from its start, but '8'"),
        (1, "text", InvalidInput, "or_start must be an object"),
        (1, {**SEVEN, "card": 1}, AlreadyExists, "'card' is held"),
        (-1, SEVEN, InvalidTransition, "Too small"),
    ]:
        with pytest.raises(error, match=cause):
            add(engine, n, "key", or_start=input)
    assert (engine.instances().count(), engine.early_events().count()) == (1, 0)
    assert add(engine, 1, "key", or_start=SEVEN).outcome == "applied"


def test_one_that_lapses_alerts_once_stays_to_be_read_and_reaches_nobody(make_engine, clock):
    told = []
    engine = make_engine(notify=told.append)
    register(engine, WAIT, identifiers={"customer": "=input.customer"}, **TOP)
    for n in 1, 2:
        engine.send_to("p", {"customer": "c-secret"}, "add", {"n": n}, key=f"k{n}", ttl="1h")
    assert engine.run_watchdog() == []
    clock.advance("1h")

    assert engine.start("p", {"customer": "c-secret"}).vars["seen"] == []
    opened = engine.run_watchdog()
    assert [(each.kind, each.instance_id) for each in opened] == [("unmatched_event", None)] * 2
    assert (engine.run_watchdog(), engine.health().ok, engine.verify()) == ([], False, [])
    [message] = told
    assert "2 events of 'p'" in message.text and "c-secret" not in message.text
    assert [each.data for each in engine.early_events(lapsed=True)] == [{"n": 1}, {"n": 2}]
    assert engine.send_to("p", {"customer": "c-secret"}, "add", {"n": 1}, key="k1").outcome == "applied"

    assert engine.acknowledge(opened[0].id).resolved_at
    clock.advance("31d")
    forget_what_send_to_is_done_with(engine._database, threading.Event())
    assert [each.key for each in engine.early_events()] == ["k2"]


def test_one_that_lapses_or_is_refused_in_a_mailbox_alerts_too(engine):
    states = {"first": {"on": {"open": "wait"}}, **WAIT}
    register(engine, states, identifiers={"customer": "=input.customer"}, **TOP)
    add(engine, -1)
    engine.start("p", SEVEN, id="i")
    assert add(engine, 1, ttl="1h").outcome == "kept"
    engine.send("i", "add", {"n": 2}, ttl="1h")
    run_for(engine, "1h")

    assert engine.fire("i", "open").vars["seen"] == []
    assert [(each.kind, each.instance_id, each.message.split(", ")[-1]) for each in engine.run_watchdog()] == [
        ("unmatched_event", "i", "lapsed before any row took it"),
        ("unmatched_event", "i", "was refused by a row"),
    ]


def test_their_number_is_limited_for_each_process(make_engine, clock):
    engine = make_engine(limits=Limits(kept_events=2))
    register(engine, WAIT, identifiers={"customer": "=input.customer"}, **TOP)
    add(engine, 1, ttl="1h"), add(engine, 2)

    with pytest.raises(InvalidInput, match="2 events already wait for an instance of 'p'"):
        add(engine, 3)
    assert add(engine, 2).outcome == "duplicate"
    clock.advance("1h")
    assert add(engine, 3).outcome == "kept"


def test_what_no_instance_could_take_is_refused_at_once(carts):
    given = {"process": "p", "identifier": SEVEN, "event": "add", "data": {"n": 1}, "key": "k"}
    for change, error, cause in [
        ({"event": "ad"}, InvalidTransition, "to 'p': no state ahead has a row for it.*did you mean 'add'"),
        ({"data": {"n": "x"}}, InvalidInput, r"add: data\.n"),
        ({"identifier": {"client": 7}}, InvalidInput, "its identifiers are: customer"),
        ({"key": None}, InvalidInput, "key must be text"),
        ({"ttl": 0}, InvalidInput, "longer than zero"),
        ({"ttl": "367d"}, InvalidInput, "at most 366d"),
    ]:
        with pytest.raises(error, match=cause):
            carts.send_to(**given | change)
    assert asyncio.run(carts.aio.send_to(**given)).outcome == "kept"


def test_it_never_decides_a_task(engine):
    register(engine, {"wait": {"task": {}, "on": {"go": "done"}}}, identifiers={"customer": "=input.customer"})
    engine.send_to("p", SEVEN, "go", key="early")
    engine.start("p", SEVEN, id="i")
    with pytest.raises(NotAllowed):
        engine.send_to("p", SEVEN, "go", key="late")
    started = engine.send_to("p", {"customer": 8}, "go", key="new", or_start={"customer": 8})

    assert (where(engine), len(engine.refusals("i"))) == ("paused/waiting wait", 1)
    assert (started.outcome, started.instance.state) == ("kept", "wait")


@pytest.mark.parametrize("or_start", [None, SEVEN])
def test_it_commits_and_rolls_back_with_the_caller(carts, app, or_start):
    for n, end in (1, "rollback"), (2, "commit"):
        with app.connect() as connection:
            add(carts, n, "key", or_start=or_start, connection=connection)
            with pytest.raises(InvalidInput):
                add(carts, "x", connection=connection)
            getattr(connection, end)()

    assert (carts.find("p", SEVEN) or carts.start("p", SEVEN)).vars["seen"] == [2]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_an_open_transaction_that_keeps_one_holds_up_only_the_instance_that_it_is_for(engine, app):
    has_returned = threading.Event()

    def ask(ctx):
        has_returned.set()
        return ctx.input["customer"]

    with_a_step(engine, ask)
    with app.connect() as connection, engine.worker():
        add(engine, 1, connection=connection)
        engine.send_to("p", SEVEN, "go", key="g", connection=connection)
        engine.start("p", SEVEN, id="i")
        assert has_returned.wait(PATIENCE)
        engine.send_to("p", {"customer": 8}, "go", key="g")

        assert engine.wait(engine.start("p", {"customer": 8}).id, PATIENCE).status == "completed"
        assert (engine.get("i").state, engine.get("i").identifiers) == ("ask", {})
        connection.commit()
        assert engine.wait("i", PATIENCE).vars["seen"] == [1]


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_more_locked_values_than_slots_stall_no_step_timer_or_schedule(engine, app, clock):
    later = {
        "sleep": {"after": {"delay": "1h", "to": "wait", "set": {"v": "=input.n"}}},
        "wait": {"on": {"go": "done"}},
    }
    with_a_step(engine, lambda ctx: ctx.input["n"])
    register(engine, later, name="timed", identifiers={"customer": "=vars.v"})
    register(engine, {"wait": later["wait"]}, name="ticks", identifiers={"customer": "0"}, schedule="@hourly")
    register(engine, {"sleep": {"after": {"delay": "1h", "to": "done"}}}, name="other")
    inputs = [{"n": n} for n in range(30)]
    held_up = engine.start_many("timed", inputs)
    clock.advance("1s")
    bystanders = [engine.start("other")]
    clock.advance("1h")
    held_up += engine.start_many("p", inputs)
    clock.advance("1s")
    engine.send_to("p", {"customer": 99}, "go", key="k")
    bystanders.append(engine.start("p", {"n": 99}))
    with app.connect() as connection:
        for process, n in product(["p", "timed", "ticks"], range(30)):
            engine.send_to(process, {"customer": n}, "go", key="k", connection=connection)
        with engine.worker(concurrency=2):
            assert {engine.wait(each.id, PATIENCE).status for each in bystanders} == {"completed"}
            assert engine.instances(status="completed").count() == 2
            connection.commit()
            assert {engine.wait(each.id, PATIENCE).status for each in held_up} == {"completed"}
    engine.run_until_idle()
    assert [each.status for each in engine.instances(process="ticks")] == ["completed"]


@pytest.mark.parametrize("work", [{"parallel": {"a": waits_for("go")}}, {"call": "child"}])
def test_an_early_event_reaches_a_branch_that_starts_in_the_commit_that_takes_the_value(engine, work):
    engine.register({"name": "child", **waits_for("go")})
    states = {"ask": {"run": "ask", "next": "fan"}, "fan": {**work, "next": "done"}}
    register(engine, states, {"ask": Script(7)}, identifiers={"customer": "=steps.ask"})
    engine.send_to("p", SEVEN, "go", key="k")
    engine.start("p", id="i")

    engine.run_until_idle()

    assert (engine.get("i").status, engine.run_watchdog(), engine.verify()) == ("completed", [], [])


def test_an_early_event_reaches_a_branch_that_was_waiting_already(engine):
    fan = both({"a": waits_for("go")}, on={"name": {"set": {"customer": 7}}})
    register(engine, fan, identifiers={"customer": "=vars.customer"})
    engine.start("p", id="i")
    engine.send_to("p", SEVEN, "go", key="k")

    assert engine.fire("i", "name").status == "completed"


@pytest.mark.parametrize("what", ["labels", "identifiers"])
def test_what_an_early_event_brings_about_refuses_no_start(engine, what):
    top = {"identifiers": {"customer": "=input.customer"}}
    top[what] = top.get(what, {}) | {"note": "=vars.note"}
    register(engine, {"wait": {"on": {"put": {"set": {"note": "=event.data.note"}}, "go": "done"}}}, **top)
    engine.send_to("p", SEVEN, "put", {"note": "y" * 300}, key="k")

    started = engine.start("p", SEVEN)

    assert (started.status, started.identifiers) == ("paused" if what == "labels" else "error", {"customer": "7"})


def test_an_early_event_that_repeats_one_for_another_identifier_is_in_the_log(engine):
    register(engine, WAIT, identifiers={"customer": "=input.customer", "card": "=input.card"}, **TOP)
    add(engine, 1, key="k")
    engine.send_to("p", {"card": 5}, "add", {"n": 2}, key="k")

    assert engine.start("p", {**SEVEN, "card": 5}, id="i").vars["seen"] == [1]
    assert engine.history("i")[0].detail["duplicates"]["k"]["data"] == {"n": 2}


def test_a_repair_drops_what_was_sent_to_the_wrong_value_and_alerts(engine):
    identifiers = {"customer": "=input.customer", "card": "=input.card"}
    register(engine, {"first": {"on": {"open": "wait"}}, **WAIT}, identifiers=identifiers, **TOP)
    engine.start("p", {**SEVEN, "card": 5}, id="i")
    add(engine, 1)
    engine.send_to("p", {"card": 5}, "add", {"n": 2}, key="k2")
    engine.send_to("p", {"customer": 8}, "add", {"n": 3}, key="k3")

    engine.pause("i")
    engine.repair("i", input={"customer": 8})
    engine.resume("i")

    assert engine.fire("i", "open").vars["seen"] == [2, 3]
    engine.run_watchdog()
    assert [(each.kind, "a repair" in each.message) for each in engine.alerts()] == [("unmatched_event", True)]


@pytest.mark.parametrize("how", ["start", "start_many", "or_start", "call"])
def test_a_new_instance_that_ends_on_one_early_event_alerts_on_the_rest(carts, how):
    register(
        carts,
        {"ask": {"run": "ask", "next": "call"}, "call": {"call": "p", "input": SEVEN, "next": "done"}},
        {"ask": Script(1)},
        name="parent",
    )
    carts.send_to("p", SEVEN, "go", key="1")
    if how == "or_start":
        with pytest.raises(InvalidTransition, match="would end without taking"):
            add(carts, 1, or_start=SEVEN)
    add(carts, 1)

    if how == "start_many":
        carts.start_many("p", [{"customer": 8}, SEVEN])
    else:
        carts.start("parent" if how == "call" else "p", SEVEN)
    carts.run_until_idle()
    carts.run_watchdog()

    assert carts.instances(process="p", status="completed", branches=True).count() == 1
    assert ([each.kind for each in carts.alerts()], carts.verify()) == (["unmatched_event"], [])


def test_a_late_event_for_a_value_that_its_holder_has_moved_on_from_is_refused(engine, clock):
    rows = {"again": {"set": {"ref": 8}}, **WAIT["wait"]["on"]}
    register(engine, {"wait": {"on": rows}}, identifiers={"customer": "=vars.ref"}, vars={"ref": 7, "seen": []})
    engine.fire(engine.start("p").id, "again")

    with pytest.raises(InvalidTransition, match="gave it up"):
        add(engine, 1)
    clock.advance("7d")
    assert add(engine, 1).outcome == "kept"
