"""One live instance for each value."""

import threading
import uuid
from decimal import Decimal

import pytest

from fsm_engine import AlreadyExists, InvalidInput, NotFound, step
from fsm_engine.runtime.maintenance.pruning import forget_what_send_to_is_done_with
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Gate, Script, in_flight, register, where
from tests.support.sql import execute

WAIT = {"wait": {"on": {"go": "done", "rename": {"set": {"name": "=event.data.to"}}}}}
CUSTOMER = {"customer": "=input.customer"}
KYC = {"ask": {"run": "ask", "next": "use"}, "use": {"run": "use", "next": "wait"}, **WAIT}
REF = {"kyc": "=steps.ask.ref"}


def holder(engine, **identifier):
    found = engine.find("p", identifier)
    return found and found.id


def test_a_start_on_a_held_value_names_the_holder_and_writes_nothing(engine):
    register(engine, WAIT, identifiers=CUSTOMER)
    assert engine.start("p", {"customer": 7}, id="a").identifiers == {"customer": "7"}

    for same in 7, "7", " 7 ", 7.0, Decimal("7.00"):
        for id in None, "b":
            with pytest.raises(AlreadyExists, match="'customer' is held by 'a'") as clash:
                engine.start("p", {"customer": same}, id=id)
            assert clash.value.instance_id == holder(engine, customer=same) == "a"
    assert engine.start("p", {"customer": 7}, id="a").version == 1
    assert engine.instances().count() == 1 and holder(engine, customer="07") is None


def test_an_instance_that_fails_as_it_starts_holds_its_value_too(engine):
    register(engine, WAIT, identifiers=CUSTOMER, vars={"ratio": "=1 / 0"})
    assert engine.start("p", {"customer": 7}, id="a").status == "error"

    with pytest.raises(AlreadyExists):
        engine.start("p", {"customer": 7})


def test_each_process_and_each_identifier_has_values_of_its_own(engine):
    register(engine, WAIT, identifiers={**CUSTOMER, "order": "=input.order"})
    engine.register({**engine.definition("p").model_dump(), "name": "q"})
    reference = uuid.uuid4()
    engine.start("p", {"customer": 1, "order": 2}, id="a")
    engine.start("p", {"customer": 2, "order": str(reference)}, id="b")
    engine.start("q", {"customer": 1}, id="c")

    assert [holder(engine, customer=1), holder(engine, order=2), holder(engine, order=reference)] == [*"aab"]


@pytest.mark.parametrize("end", ["go", "cancel", "deadline", "damaged"])
def test_any_end_frees_the_value_but_a_hold_does_not(engine, end):
    register(engine, WAIT, identifiers=CUSTOMER, deadline="1d")
    engine.start("p", {"customer": 7}, id="a")
    engine.pause("a")
    assert holder(engine, customer=7) == "a"
    engine.resume("a")

    if end == "damaged":
        execute(engine, "UPDATE fsm_values SET value = '{' WHERE name = 'identifiers'")
    if end == "go":
        engine.fire("a", "go")
    elif end == "deadline":
        run_for(engine, "1d")
    else:
        engine.cancel("a")

    assert holder(engine, customer=7) is None
    engine.prune("0s")
    assert engine.start("p", {"customer": 7}).status == "paused"


def test_a_value_is_held_while_the_undos_run(engine):
    gate = Gate()
    register(
        engine,
        {"a": {"run": "do", "undo": "undo", "next": "wait"}, **WAIT},
        {"do": Script(), "undo": Script(gate)},
        identifiers=CUSTOMER,
    )
    engine.start("p", {"customer": 7}, id="a")
    engine.run_until_idle()
    engine.cancel("a")
    with in_flight(engine, gate):
        assert holder(engine, customer=7) == "a"
    assert holder(engine, customer=7) is None


def test_start_many_starts_none_if_two_share_a_value(engine):
    register(engine, WAIT, identifiers=CUSTOMER)
    inputs = [{"customer": number} for number in range(502)]
    for twin in 0, 501:
        with pytest.raises(AlreadyExists, match=rf"inputs\[502\]: .* held by inputs\[{twin}\]") as clash:
            engine.start_many("p", [*inputs, {"customer": str(twin)}], ids=map(str, range(503)))
        assert (clash.value.instance_id, engine.instances().count()) == (str(twin), 0)


@pytest.mark.parametrize("is_transactional", [False, True])
def test_a_later_collision_keeps_the_checkpoint_and_runs_nothing_more(engine, is_transactional):
    asked, use = [], Script()

    @step(transactional=is_transactional)
    def ask(ctx):
        asked.append(ctx.instance_id)
        return {"ref": "r"}

    register(engine, KYC, {"ask": ask, "use": use}, identifiers=REF)
    engine.start_many("p", [{}, {}], ids=["a", "b"])
    assert holder(engine, kyc="r") is None
    engine.run_until_idle()

    first = holder(engine, kyc="r")
    [second] = engine.instances(status="error")
    assert (second.error.type, second.steps, use.count) == ("IdentifierTaken", {"ask": {"ref": "r"}}, 1)
    assert repr(first) in second.error.message
    assert engine.resume(second.id).error.type == "IdentifierTaken"

    engine.fire(first, "go")
    engine.resume(second.id)
    engine.run_until_idle()
    assert (holder(engine, kyc="r"), sorted(asked), use.count) == (second.id, ["a", "b"], 2)


@pytest.mark.parametrize("is_taken", [False, True])
def test_a_result_that_comes_during_a_hold_is_held_from_its_checkpoint(engine, is_taken):
    gate = Gate({"ref": "r"})
    ask = Script(*[{"ref": "r"}] * is_taken, gate)
    register(engine, KYC, {"ask": ask, "use": Script()}, identifiers=REF)
    engine.start("p", id=(id := "a"))
    if is_taken:
        engine.run_until_idle()
        engine.start("p", id=(id := "b"))
    with in_flight(engine, gate):
        engine.pause(id)

    assert (where(engine, id), holder(engine, kyc="r")) == ("paused/operator ask", "a")
    assert (engine.resume(id).status == "error") is is_taken


def test_a_value_follows_the_variables_and_null_holds_nothing(engine):
    register(engine, WAIT, identifiers={"name": "=vars.name"}, vars={"name": None})
    for id in "ab":
        engine.start("p", id=id)
    for name in "x", "y":
        engine.fire("a", "rename", {"to": name})
    assert engine.history("a")[-1].detail["identifiers"] == {"name": "y"}
    engine.fire("b", "rename", {"to": "x"})
    assert [holder(engine, name=name) for name in "xy"] == ["b", "a"]

    assert engine.fire("a", "rename", {"to": ""}).identifiers == {}
    assert engine.fire("b", "rename", {"to": ["a list"]}).error.type == "ExpressionError"


def test_a_repair_moves_the_value_or_is_refused(engine):
    register(engine, WAIT, identifiers=CUSTOMER)
    engine.start_many("p", [{"customer": 1}, {"customer": 2}], ids=["a", "b"])
    engine.pause("a")

    with pytest.raises(AlreadyExists) as clash:
        engine.repair("a", input={"customer": 2})
    assert (clash.value.instance_id, engine.get("a").input) == ("b", {"customer": 1})
    engine.repair("a", input={"customer": 3})
    assert [holder(engine, customer=number) for number in (1, 2, 3)] == [None, "b", "a"]


def test_a_repair_ends_a_collision_and_is_refused_only_for_one_of_its_own(engine):
    register(engine, WAIT, identifiers={"name": "=vars.name"}, vars={"name": "=input.name", "other": 0})
    engine.start_many("p", [{"name": name} for name in "abc"], ids=[*"abc"])
    assert engine.fire("b", "rename", {"to": "a"}).error.type == "IdentifierTaken"

    engine.repair("b", vars={"other": 1})
    with pytest.raises(AlreadyExists):
        engine.repair("b", vars={"name": "c"})
    engine.repair("b", vars={"name": "d"})

    assert (engine.resume("b").status, holder(engine, name="d")) == ("paused", "b")


def test_a_change_of_revision_takes_and_frees_values_and_skips_a_collision(engine):
    register(engine, WAIT)
    engine.start_many("p", [{"customer": number} for number in (1, 1, 2)], ids=[*"abc"])
    register(engine, WAIT, identifiers=CUSTOMER)

    for dry_run in True, False:
        assert holder(engine, customer=1) is None
        result = engine.instances().change_revision(dry_run=dry_run)
        assert (result.changed, list(result.skipped)) == (2, ["b"]) and "held by 'a'" in result.skipped["b"]
    assert [holder(engine, customer=number) for number in (1, 2)] == ["a", "c"]

    engine.instances(revision=2).change_revision(1)
    assert (holder(engine, customer=1), engine.get("a").identifiers) == (None, {})


def test_a_child_or_a_tick_that_collides_is_in_error_and_its_parent_may_catch_that(engine):
    register(engine, WAIT, identifiers={"only": "one"}, schedule="@hourly")
    call = {"call": "p", "next": "done", "catch": {"IdentifierTaken": "busy"}}
    engine.register({"name": "parent", "initial": "a", "states": {"a": call, "done": DONE, "busy": DONE}})
    engine.start("p", id="a")

    assert engine.start("parent").state == "busy"
    run_for(engine, "1h")
    assert [each.error.type for each in engine.instances(process="p", status="error")] == ["IdentifierTaken"]


def test_an_instance_hands_its_value_on_to_its_successor(engine):
    states = {
        "wait": {"on": {"go": "again"}},
        "again": {"call": "p", "input": "=input", "detach": True, "next": "done"},
    }
    register(engine, states, identifiers=CUSTOMER)
    engine.start("p", {"customer": 7}, id="a")

    successor = engine.fire("a", "go").steps["again"]["id"]

    assert (holder(engine, customer=7), where(engine, successor)) == (successor, "paused/waiting wait")


def test_the_output_of_branches_is_held_before_the_next_state(engine):
    states = {"ask": {"parallel": {"a": {"run": "ask"}}, "next": "wait"}, **WAIT}
    register(engine, states, {"ask": Script("r")}, identifiers={"kyc": "=steps.ask.a"})
    engine.start_many("p", [{}, {}])
    engine.run_until_idle()

    assert sorted(where(engine, each.id) for each in engine.instances()) == ["error ask", "paused/waiting wait"]


def test_bad_values_and_names_are_refused_with_their_cause(engine):
    register(engine, WAIT, identifiers=CUSTOMER)
    for value in [7], True, "x" * 256, "a\nb":
        with pytest.raises(InvalidInput, match="input: cannot work out the identifier 'customer'"):
            engine.start("p", {"customer": value})
    for given, cause in [
        ({"custmer": 7}, "did you mean 'customer'"),
        ({"customer": None}, "not null"),
        ({"customer": 7, "kyc": 1}, "give one identifier"),
        (7, "give one identifier"),
    ]:
        with pytest.raises(InvalidInput, match=cause):
            engine.find("p", given)
    with pytest.raises(NotFound):
        engine.find("q", {"customer": 7})


def test_the_clean_up_forgets_only_values_that_have_been_free_for_the_longest_ttl(engine, clock):
    register(engine, WAIT, identifiers=CUSTOMER)
    engine.start_many("p", [{"customer": number} for number in range(3)], ids=[*"abc"])
    engine.fire("a", "go")
    clock.advance("2d")
    engine.fire("b", "go")
    clock.advance("365d")

    forget_what_send_to_is_done_with(engine._database, threading.Event())

    assert execute(engine, "SELECT count(*) FROM fsm_identifiers") == [(2,)]
    assert holder(engine, customer=2) == "c"


@pytest.mark.parametrize("damage", ["DELETE FROM fsm_labels", "UPDATE fsm_labels SET value = 'us'"])
def test_verify_finds_an_index_of_labels_that_differs(make_engine, damage):
    engine = make_engine()
    register(engine, WAIT)
    engine.start("p", id="a", labels={"region": "eu"})
    execute(engine, damage)

    assert engine.verify() == ["a: its labels are not those that the index has for it"]


def test_verify_finds_an_index_that_differs(make_engine):
    engine = make_engine()
    register(engine, WAIT, identifiers=CUSTOMER)
    engine.start("p", {"customer": 7}, id="a")
    execute(engine, "DELETE FROM fsm_identifiers")

    assert engine.verify() == ["a: it is waiting, and its identifiers are not those that the index has for it"]
