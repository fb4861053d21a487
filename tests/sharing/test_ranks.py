"""An instance's tenant and priority: where they come from, and what they may be."""

from decimal import Decimal

import pytest

from fsm_engine import DefinitionError, InvalidInput
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Script, register

WAIT = {"a": {"on": {"go": "done"}}}
FROM_INPUT = {"tenant": "=input.shop", "priority": "=get(input, 'priority', 5)"}


def ranks(instances):
    return [(each.tenant, each.priority) for each in instances]


def test_with_no_key_there_is_no_tenant_and_the_priority_is_5(engine):
    register(engine, WAIT)
    assert ranks([engine.start("p"), *engine.instances()]) == [(None, 5)] * 2


def test_they_are_computed_at_the_start_and_stay(engine):
    register(engine, WAIT, tenant="=input.shop", priority="=1 if input.urgent else 5")
    started = engine.start("p", {"shop": "a", "urgent": True}, id="i")
    engine.pause("i")
    engine.repair("i", input={"shop": "b", "urgent": False})
    register(engine, WAIT, tenant="other", priority=9)
    assert engine.instances().change_revision().changed == 1
    assert ranks([started, engine.get("i"), engine.start("p")]) == [("a", 1), ("a", 1), ("other", 9)]


def test_one_tenant_has_one_spelling_and_is_a_filter(engine):
    register(engine, WAIT, **FROM_INPUT)
    shops = [7, "7", 7.0, Decimal("7.00"), " 7 ", 70, "é", "e\u0301", 0, "a/b"]
    started = engine.start_many("p", [{"shop": shop} for shop in shops])
    assert [each.tenant for each in started] == [*"77777", "70", "é", "é", "0", "a/b"]
    counts = [engine.instances(tenant=each).count() for each in (7, "7", "e\u0301", 0, "nobody")]
    assert counts == [5, 5, 2, 1, 0]
    assert engine.instances(tenant=70).cancel().changed == 1
    with pytest.raises(InvalidInput, match="tenant: a tenant must be a number, or text"):
        engine.instances(tenant=["7"])


@pytest.mark.parametrize("shop", ["a/b", "/", "0", "ü" * 255, '"\\', "%_", "😀"])
def test_any_tenant_s_steps_run(engine, shop):
    pools = {"api": {"per_tenant": {"concurrency": 1, "rate": "1/s"}}}
    register(
        engine,
        {"a": {"run": "work", "pool": "api", "next": "done"}},
        {"work": Script()},
        pools=pools,
        **FROM_INPUT,
    )
    engine.start_many("p", [{"shop": shop}] * 3)
    run_for(engine, 1)
    assert engine.instances(tenant=shop, status="completed").count() == 2


def test_branches_and_children_inherit_them_unless_a_child_has_its_own(engine):
    for name, top in ("plain", {}), ("own", {"priority": 8}):
        engine.register({"name": name, "initial": "a", "states": {**WAIT, "done": DONE}, **top})
    fan = {
        "rows": {"for_each": [1], "do": {"call": "plain"}},
        "own": {"call": "own"},
        "detached": {"call": "plain", "detach": True},
    }
    register(engine, {"a": {"parallel": fan, "next": "done"}}, **FROM_INPUT)
    engine.start("p", {"shop": "a", "priority": 2})
    found = {(each.process, each.tenant, each.priority) for each in engine.instances(branches=True)}
    assert found == {("p", "a", 2), ("plain", "a", 2), ("own", "a", 8)}
    assert engine.instances(tenant="a", branches=True).count() == 8


@pytest.mark.parametrize(
    ("input", "cause"),
    [
        *(
            ({"shop": "a", "priority": each}, "a priority must be a whole number from 1 to 9")
            for each in (0, 10, 1.5)
        ),
        *(({"shop": "a", "priority": each}, "a priority must be") for each in (True, "1", None, [1])),
        *(
            ({"shop": each}, "a tenant must be")
            for each in (None, "", " ", True, ["a"], {"a": 1}, "a\nb", 10**300)
        ),
        ({"shop": "x" * 256}, "not 256 characters"),
        ({}, "cannot work out its tenant: `input.shop`"),
    ],
)
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_bad_one_refuses_the_start(engine, input, cause):
    register(engine, WAIT, **FROM_INPUT)
    with pytest.raises(InvalidInput, match=cause):
        engine.start("p", input, id="i")
    with pytest.raises(InvalidInput, match=r"^inputs\[1\]: "):
        engine.start_many("p", [{"shop": "fine"}, input])
    assert engine.instances().count() == 0


def test_a_bad_one_in_a_child_is_its_parent_s_error_and_quotes_no_value(engine):
    engine.register({"name": "child", "initial": "a", "states": {**WAIT, "done": DONE}, **FROM_INPUT})
    register(engine, {"a": {"call": "child", "input": "=input", "next": "done"}})
    error = engine.start("p", {"shop": ["secret"]}).error
    assert (error.type, "a tenant must be" in error.message, "secret" in error.message) == (
        "InvalidInput",
        True,
        False,
    )
    assert engine.instances(branches=True).count() == 1


def test_a_tick_with_a_bad_one_starts_in_error_and_a_repair_gives_it_one(engine):
    register(engine, WAIT, schedule="@hourly", **FROM_INPUT)
    run_for(engine, "1h")
    [failed] = engine.instances()
    assert "its tenant" in failed.error.message
    with pytest.raises(InvalidInput, match="a tenant must be"):
        engine.repair(failed.id, input={"shop": True})
    engine.repair(failed.id, input={"shop": "a", "priority": 3})
    assert ranks([engine.resume(failed.id), *engine.instances(tenant="a")]) == [("a", 3)] * 2


@pytest.mark.parametrize(
    ("top", "cause"),
    [
        ({"priority": 0}, "priority: a priority must be a whole number from 1 to 9, not 0"),
        ({"priority": "high"}, "priority: a priority must be"),
        ({"priority": "1 if input.urgent else 5"}, "else 5'; an expression starts with `=`"),
        ({"pools": {"api": {"breaker": 3}}}, r"should be `true`, or a mapping such as \{failures: 3\}, not 3"),
        ({"pools": {"api": {"breaker": "on"}}}, r"such as \{failures: 10\}, not 'on'"),
        ({"tenant": ["a"]}, "tenant: a tenant must be"),
        ({"tenant": "=input.shp", "input": {"shop": "str"}}, "no declared field 'shp'; did you mean 'shop'"),
        ({"tenant": "=vars.x", "vars": {"x": 1}}, "`tenant` is computed at the start, so it cannot read `vars`"),
        ({"pools": {"api": {"per_tenant": {}}}}, "`per_tenant` needs `concurrency`, `rate` or both"),
        ({"pools": {"api": {"per_tenant": {"breaker": True}}}}, "unknown key 'breaker'"),
        ({"pools": {"api": {"breaker": {"failures": 0}}}}, "pools.api.breaker.failures"),
        ({"pools": {"api": {"breaker": {"probes": "1s"}}}}, "did you mean 'probe'"),
    ],
)
@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_mistake_in_the_definition_is_named(engine, top, cause):
    with pytest.raises(DefinitionError, match=cause):
        register(engine, WAIT, **top)


@pytest.mark.parametrize("url", ["sqlite"], indirect=True)
def test_a_forgotten_equals_sign_is_warned_of(engine, caplog):
    register(engine, WAIT, tenant="input.shop")
    assert "for its value, write `=input.shop`" in caplog.text
