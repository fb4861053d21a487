from datetime import date
from decimal import Decimal

import pytest

from fsm_engine import AlreadyExists, DefinitionError, InvalidInput, Limits, NotFound
from tests.support.processes import DONE, Script, launch, register, run, triggers, where

WAIT = {"wait": {"on": {"go": "done"}}}
FIELDS = {"amount": {"type": "decimal", "gt": 0}, "due": {"type": "date", "default": "2030-02-01"}}


def test_an_instance_starts_at_version_one_with_typed_input(engine, clock):
    register(engine, {"work": {"run": "work", "next": "done"}}, {"work": Script()}, input=FIELDS)
    started = engine.start("p", {"amount": "19.90"}, labels={"shop": "north"}, actor="till", note="why")
    assert (started.status, started.reason, started.state, started.version) == ("started", None, "work", 1)
    assert started.input == {"amount": Decimal("19.90"), "due": date(2030, 2, 1)}
    assert (started.labels, started.created_at) == ({"shop": "north"}, clock.now())
    assert engine.get(started.id) == started
    [record] = engine.history(started.id)
    assert (record.trigger, record.actor, record.note, record.at) == ("start", "till", "why", clock.now())
    assert (record.from_state, record.from_status, record.to_status) == (None, None, "started")


def test_start_takes_every_transition_that_needs_no_step(engine):
    states = {
        "size": {"next": [{"when": "input.n > vars.small", "to": "big"}, "done"]},
        "big": {"end": "completed", "output": {"twice": "=input.n * 2"}},
    }
    started = launch(engine, states, given={"n": 7}, vars={"small": "=input.n - 1"})
    assert (started.status, started.output, started.vars) == ("completed", {"twice": 14}, {"small": 6})
    assert triggers(engine) == "start next"


def test_the_same_id_and_input_return_the_instance_that_exists(engine):
    launch(engine, WAIT, given={"amount": "5"}, input=FIELDS)
    finished = engine.fire("i", "go")
    assert engine.start("p", {"due": "2030-02-01", "amount": Decimal(5)}, id="i") == finished
    with pytest.raises(AlreadyExists, match="another input"):
        engine.start("p", {"amount": 6}, id="i")
    engine.register({"name": "q", "initial": "done", "states": {"done": DONE}})
    with pytest.raises(AlreadyExists, match="instance of 'p'"):
        engine.start("q", {"amount": "5"}, id="i")


def test_true_is_not_the_same_input_as_one(engine):
    launch(engine, WAIT, given={"n": [1]})
    with pytest.raises(AlreadyExists):
        engine.start("p", {"n": [True]}, id="i")


def test_a_repeated_start_still_matches_after_a_deploy(engine):
    first = launch(engine, WAIT, given={"amount": 5}, input=FIELDS)
    register(engine, WAIT, input={**FIELDS, "currency": "str"})
    assert engine.start("p", {"amount": 5}, id="i") == first


def test_start_many_is_all_or_none(engine):
    register(engine, WAIT, input=FIELDS)
    with pytest.raises(InvalidInput, match=r"inputs\[600\]\.amount: should be greater than 0"):
        engine.start_many("p", [{"amount": 1}] * 600 + [{"amount": 0}])
    with pytest.raises(AlreadyExists):
        engine.start_many("p", [{"amount": 1}, {"amount": 2}], ids=["a", "a"])
    assert engine.instances().count() == 0

    engine.start("p", {"amount": 2}, id="b")
    started = engine.start_many("p", ({"amount": n} for n in (1, 2, 3, 1)), ids=["c", "b", "a", "c"])
    assert [each.id for each in started] == ["c", "b", "a", "c"]
    assert [each.id for each in engine.instances()] == ["b", "c", "a"]
    assert engine.start_many("p", []) == []

    counts = []
    engine.start_many("p", [{"amount": 1}] * 600, progress=counts.append)
    assert counts == [500, 600]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"input": {"amuont": 1}}, r"input\.amuont: unknown field; did you mean 'amount'"),
        ({"input": [1]}, "must be an object"),
        ({"input": {"amount": "\ud800"}}, "lone surrogate"),
        ({"id": "a\0b"}, "id must be text"),
        ({"id": "x" * 256}, "1 to 255"),
        ({"id": 7}, "id must be text"),
        ({"actor": "\ud800"}, "actor must be text"),
        ({"note": "a\0"}, "note must be valid text"),
        ({"labels": {"n": 1}}, r"labels\.n"),
    ],
)
def test_bad_arguments_are_named_and_start_nothing(engine, arguments, message):
    register(engine, WAIT, input=FIELDS)
    with pytest.raises(InvalidInput, match=message):
        engine.start("p", **{"input": {"amount": 1}, **arguments})
    assert engine.instances().count() == 0


def test_an_unknown_process_or_instance_is_not_found(engine):
    engine.register({"name": "checkout", "initial": "done", "states": {"done": DONE}})
    with pytest.raises(NotFound, match="did you mean 'checkout'"):
        engine.start("chekout")
    for call in (engine.get, engine.wait, engine.history, engine.checkpoints, engine.allowed_events, engine.pause):
        with pytest.raises(NotFound, match="'nobody'"):
            call("nobody")


def test_the_actor_defaults_to_the_environment(engine, monkeypatch):
    launch(engine, WAIT)
    monkeypatch.setenv("FSM_ACTOR", "night shift")
    engine.pause("i")
    first, second = engine.history("i")
    assert "@" in first.actor
    assert second.actor == "night shift"


def test_each_instance_stays_with_its_revision(engine, make_engine):
    old = {"wait": {"on": {"go": "old"}}, "old": {"run": "work", "next": "done"}}
    assert register(engine, old, {"work": Script("first body")}) == 1
    assert register(engine, old) == 1
    engine.start("p", id="i")

    deployed = make_engine()
    assert register(deployed, WAIT, {"work": Script("new body")}) == 2
    assert [each.start("p").revision for each in (engine, deployed, make_engine())] == [1, 2, 2]
    assert register(make_engine(), old, {"work": Script()}) == 1

    deployed.fire("i", "go")
    deployed.run_until_idle()
    assert (engine.get("i").revision, engine.get("i").steps) == (1, {"old": "new body"})
    assert list(make_engine().definition("p").states) == ["wait", "done"]


def test_an_invalid_definition_stores_nothing(engine):
    with pytest.raises(DefinitionError) as refusal:
        register(engine, {"work": {"run": "absent", "next": "nowhere"}})
    assert len(refusal.value.problems) == 2
    with pytest.raises(NotFound):
        engine.start("p")


def test_the_limits_are_settings(make_engine):
    engine = make_engine(limits=Limits(value_bytes=1000, context_bytes=1500, kept_events=2))
    states = {"a": {"run": "work", "undo": "undo", "next": "b"}, "b": {"on": {"go": "done"}}}
    undo = Script()
    failed = run(engine, states, {"work": Script("x" * 900), "undo": undo}, {"text": "x" * 900})
    assert (failed.error.type, len(engine.checkpoints("i"))) == ("ContextTooLarge", 1)
    with pytest.raises(InvalidInput, match="1,000 bytes"):
        engine.start("p", {"text": "x" * 1000})
    engine.send("i", "go")
    engine.send("i", "go")
    with pytest.raises(InvalidInput, match="2 events, which is the limit"):
        engine.send("i", "go")
    engine.cancel("i")
    engine.run_until_idle()
    assert (where(engine), undo.count, engine.verify()) == ("cancelled a", 1, [])
