"""What `next_actions` offers is accepted, what it leaves out is not, and it says what an instance waits for."""

import asyncio
from contextlib import contextmanager, nullcontext
from datetime import timedelta

import pytest

from fsm_engine import FsmError, NotFound, WaitKind
from tests.effects.bank import AT_MOST_ONCE, ONE_TRY, WAIT, begin, below, cancel, pay, reserve
from tests.support.processes import DONE, Declined, Gate, Script, in_flight, register, where
from tests.support.sql import execute
from tests.support.trees import WORK, by_item, each, ids, waits_for

STEP = {"work": {**WORK, "next": "review"}, "review": {"on": {"go": "done"}}}
ONCE = {"work": {**STEP["work"], "delivery": "at_most_once"}, "review": STEP["review"]}
TIMED = {"a": {"on": {"early": "done"}, "after": {"delay": "1h", "to": "b"}}, "b": {"on": {"late": "done"}}}
FIRM = {**STEP, "review": {"cancellable": False, "on": {"go": "after"}}, "after": {"on": {"late": "done"}}}
FIRM_BRANCH = each([1], {"initial": "work", "states": {**FIRM, "done": DONE}})
NESTED = each([[1]], {"for_each": "=item", "do": waits_for("go")})
CHILD = {
    "name": "child",
    "initial": "a",
    "events": {"sign": {"by": "str"}, "seal": {"by": "str"}},
    "states": {"a": {"on": {"sign": "b"}}, "b": {"on": {"seal": "done"}}, "done": DONE},
}
VALUES = {"result": 1, "data": {"by": "me"}, "input": {"x": 1}, "vars": {"n": 2}, "item": 9, "goto": "done"}
VALUES["results"] = {"work": 2}


def situation(states, waits, *, work=None, undo=None, then="run", at=(), **top):
    """`then` names what happens after the start. `at` leads to a branch: the first of the root's is (0,)."""

    @contextmanager
    def arrange(engine, clock, id):
        gate = Gate()
        steps = {"work": Script(gate) if "fly" in then else work or Script(), "undo": undo or Script()}
        engine.register(CHILD)
        register(engine, states, steps, vars={"n": 1}, **top)
        engine.start("p", id=id)
        happenings = {
            "run": engine.run_until_idle,
            "pause": lambda: engine.pause(id),
            "cancel": lambda: engine.cancel(id),
            "go": lambda: engine.fire(id, "go"),
            "repair": lambda: engine.repair(id, vars={"n": 3}),
            "answer": lambda: engine.resume(id, result=1),
            "later": lambda: clock.advance("2h"),
            "drop": lambda: engine.cancel(ids(engine, id)[0]),
        }
        with in_flight(engine, gate) if "fly" in then else nullcontext():
            for name in then.removeprefix("fly").split():
                happenings[name]()
            target = id
            for position in at:
                target = ids(engine, target)[position]
            yield target
        # Or it would take the next one's place at the gate.
        if engine.get(id).status not in ("completed", "cancelled"):
            engine.cancel(id, undo=False, force=True)

    return arrange, waits


FAILS, LOST = Script(Declined("no")), Script(TimeoutError())
RACE = each([1, 2], waits_for("go", **WORK), join="any")
SITUATIONS = {
    "started": situation(STEP, "worker:work", then=""),
    "in a pool": situation(
        {**STEP, "work": {**STEP["work"], "pool": "bank"}},
        "pool:bank worker:work",
        then="",
        pools={"bank": {"concurrency": 1}},
    ),
    "executing": situation(STEP, "attempt:work", then="fly"),
    "held in flight": situation(STEP, "hold attempt:work", then="fly pause"),
    "cancelled in flight": situation(STEP, "attempt:work", then="fly cancel"),
    "retrying": situation(STEP, "retry:work", work=LOST),
    "waiting": situation(STEP, "event:go"),
    "before a timer": situation(TIMED, "event:early timer"),
    "past a timer": situation(TIMED, "event:late timer", then="later"),
    "past its deadline": situation(STEP, "timer", then="run later", deadline="1h"),
    "held": situation(STEP, "hold", then="run pause"),
    "failed": situation(STEP, "error:work", work=FAILS),
    "repaired": situation(STEP, "repaired:work", work=FAILS, then="run repair"),
    "bad data": situation({"a": {"next": {"when": "vars.n > 5", "to": "done"}}}, "bad_data"),
    "in doubt": situation(ONCE, "doubt:work", work=LOST),
    "held after a result by hand": situation(ONCE, "hold", work=LOST, then="run answer pause"),
    "not cancellable": situation(FIRM, "event:go"),
    "a pending cancel": situation(FIRM, "cancel:review event:go", then="run later run", deadline="1h"),
    "a branch's pending cancel": situation(FIRM_BRANCH, "cancel:review event:go", then="run cancel run", at=(0,)),
    "its cancelling parent": situation(FIRM_BRANCH, "branches:fan", then="run cancel run"),
    "undoing": situation(STEP, "worker:undo", then="run cancel"),
    "undo failed": situation(STEP, "failed_undo:undo", undo=FAILS, then="run cancel run"),
    "completed": situation(STEP, "", then="run go"),
    "cancelled": situation(STEP, "", then="run cancel run"),
    "a parent": situation(NESTED, "branches:fan event:go"),
    "a caller": situation({"a": {"call": "child", "next": "done"}}, "branches:a event:sign"),
    "a held parent": situation(NESTED, "hold", then="run pause"),
    "held through its root": situation(NESTED, "hold", then="run pause", at=(0, 0)),
    "a failed branch": situation(each([1]), "error:work", work=FAILS, at=(0,)),
    "its parent": situation(each(["a", "b"]), "failed_branches", work=by_item(a=[Declined("no")])),
    "a parent of doubt": situation(each([1], {**WORK, "delivery": "at_most_once"}), "failed_branches", work=LOST),
    "a parent of a cancelled branch": situation(each([1], waits_for("go")), "cancelled_branches", then="run drop"),
    "a loser's failed undo": situation(RACE, "failed_undo:undo", undo=FAILS, then="run go run", at=(1,)),
    "the loser's parent": situation(RACE, "failed_undo", undo=FAILS, then="run go run"),
}


def told(wait):
    name = None if wait.kind is WaitKind.HOLD else wait.name
    return ":".join(filter(None, [wait.cause or wait.kind, name]))


def give(engine, id, command, event=None, **keywords):
    getattr(engine, command)(id, *filter(None, [event]), **keywords)


@pytest.mark.parametrize("name", SITUATIONS)
def test_each_action_is_accepted_and_nothing_else_is(engine, clock, name):
    arrange, waits = SITUATIONS[name]
    with arrange(engine, clock, "first") as id:
        version = engine.get(id).version
        found = engine.next_actions(id)
        assert (found.instance_id, found.version) == (id, version)
        assert " ".join(map(told, found.waits_for)) == waits
        offered = [(each.command, each.event, {*each.options, *each.needs} - {"data"}) for each in found.actions]
        others = [
            *((command, None, {}) for command in ("pause", "resume", "cancel")),
            *(("repair", None, {part: VALUES[part]}) for part in ("input", "vars", "item", "results", "goto")),
            ("resume", None, {"result": 1}),
            *((verb, event, {}) for verb in ("fire", "send") for event in ("go", "early", "late", "sign", "seal")),
        ]
        for command, event, keywords in others:
            if (command, event, {*keywords}) not in offered:
                try:
                    give(engine, id, command, event, **keywords, **({"data": VALUES["data"]} if event else {}))
                except FsmError:
                    continue
                assert engine.get(id).version == version, f"{command} {event} {keywords} was not offered"

    for number, action in enumerate(found.actions):
        with arrange(engine, clock, f"trial{number}") as id:
            version, values = engine.get(id).version, {name: VALUES[name] for name in action.needs}
            give(engine, id, action.command, action.event, **action.options, **values, expected_version=version)
            assert engine.get(id).version > version, action


def test_a_resume_names_the_step_and_its_key(engine, clock):
    work = Script(TimeoutError())
    arrange, _ = situation(ONCE, "", work=work)
    with arrange(engine, clock, "i"):
        found, [key] = engine.next_actions("i"), work.keys
    force, result = (action for action in found.actions if action.command == "resume")
    assert found.waits_for[0].idempotency_key == key
    assert (force.options, result.needs) == ({"force": True}, ["result"])
    assert force.effect == f"Run the step work again under the key {key}, although it may have happened."


def test_an_event_says_where_it_leads_and_what_it_needs(engine):
    rows = [{"when": "event.data.n > 1", "to": "done"}, {"when": "event.actor == 'boss'", "to": "b"}]
    states = {"a": {"on": {"go": rows}, "after": {"delay": "1h", "to": "b"}}, "b": {"on": {"end": "done"}}}
    register(engine, states, events={"go": {"n": "int", "why": {"type": "str", "default": ""}}})
    started = engine.start("p", id="i")
    found = engine.next_actions("i")
    fire, send, later = (action for action in found.actions if action.event)
    assert (fire.needs, fire.fields, fire.guards) == (["data"], {"n": "int"}, [row["when"] for row in rows])
    assert fire.effect == "Move to done if event.data.n > 1; or move to b if event.actor == 'boss'."
    assert (send.command, send.guards, later.effect) == ("send", [], "Keep end until a state takes it.")
    assert found.waits_for[-1].at == started.created_at + timedelta(hours=1)
    assert asyncio.run(engine.aio.next_actions("i")) == found


def test_an_unknown_instance_is_not_found(engine):
    with pytest.raises(NotFound):
        engine.next_actions("nobody")


def test_a_damaged_instance_can_only_be_cancelled(make_engine):
    engine = make_engine()
    register(engine, TIMED)
    engine.start("p", id="i")
    execute(engine, "UPDATE fsm_instances SET progress = '{'")
    found = engine.next_actions("i")
    assert ([*map(told, found.waits_for)], {each.command for each in found.actions}) == (["damage"], {"cancel"})
    assert engine.cancel("i").status == "cancelled"


def actions(engine, command, id="i"):
    return [action for action in engine.next_actions(id).actions if action.command == command]


def waits(engine, kind, id="i"):
    return [wait for wait in engine.next_actions(id).waits_for if wait.kind == kind]


def names(steps):
    return sorted(step.step for step in steps)


def test_a_cancel_says_what_it_would_undo_and_what_would_stay(engine, bank):
    begin(engine, reserve() | pay(next="wait") | WAIT, bank.steps())
    plain, bare = actions(engine, "cancel")
    assert (plain.options, names(plain.undoes), names(plain.stays)) == ({}, ["reserve"], ["charge"])
    assert plain.effect == "Give up for good, and undo reserve in reserve; what stays done: charge in pay."
    assert (bare.options, bare.undoes, names(bare.stays)) == ({"undo": False}, [], ["charge", "reserve"])
    cancel(engine)
    [record] = engine.audit(trigger="cancel")
    assert record.detail["stays"] == [step.model_dump() for step in plain.stays]
    assert bank.ledger == ["reserve", "charge r1", "release"]


def test_a_cancel_counts_the_steps_of_branches(engine, bank):
    begin(engine, each([1, 2, 3], {"run": "charge", "undo": "refund"}, next="wait") | WAIT, bank.steps())
    plain, _ = actions(engine, "cancel")
    assert ([(step.state, step.count) for step in plain.undoes], plain.stays) == ([("fan/do/fan", 3)], [])


def test_only_a_forced_cancel_is_offered_in_a_state_that_is_not_cancellable(engine, clock):
    arrange, _ = situation(FIRM, "")
    with arrange(engine, clock, "i"):
        plain, bare = actions(engine, "cancel")
        assert (plain.options, bare.options) == ({"force": True}, {"undo": False, "force": True})
        assert "not cancellable" in plain.effect and names(plain.undoes) == ["work"]
        engine.fire("i", "go")
        assert [action.options for action in actions(engine, "cancel")] == [{}, {"undo": False}]


def test_a_pending_cancel_says_since_when(engine, clock):
    arrange, _ = situation(FIRM, "", then="run later run", deadline="1h")
    with arrange(engine, clock, "i"):
        [wait], [record] = waits(engine, "cancel"), engine.audit(trigger="cancel")
        assert (wait.name, wait.at) == ("review", record.at)
        assert "is pending, since review is not cancellable" in wait.text
        engine.fire("i", "go")
        assert waits(engine, "cancel") == []


def test_an_attempt_that_timed_out_is_named_until_it_ends(engine, bank):
    slow = bank.slowly()
    begin(engine, pay(next="wait", **AT_MOST_ONCE) | WAIT, bank.steps(slow))
    [wait] = waits(engine, "overdue")
    assert (wait.name, [wait.idempotency_key]) == ("charge", bank.charge.keys)
    assert wait.at == engine.history("i")[-1].at + timedelta(minutes=10)
    assert "An undo or a forced repeat would wait" in wait.text
    assert {"force": True} in [action.options for action in actions(engine, "resume")]
    slow.finish(engine)
    assert ([*map(told, engine.next_actions("i").waits_for)], actions(engine, "resume")) == (["event:go"], [])


@pytest.mark.parametrize("command", ["cancel", "resume"])
def test_a_cancel_or_a_forced_repeat_waits_for_that_attempt_and_for_no_worker(engine, bank, command):
    begin(engine, pay(undo="refund", **AT_MOST_ONCE), bank.steps(bank.slowly()))
    getattr(engine, command)("i", force=True)
    [wait] = engine.next_actions("i").waits_for
    assert (wait.kind, "The instance waits for that attempt" in wait.text) == ("overdue", True)


def test_an_overdue_attempt_is_named_after_its_visit_too(engine, bank):
    begin(engine, pay(catch={"StepTimeout": "wait"}, **ONE_TRY) | WAIT, bank.steps(bank.slowly()))
    assert [*map(told, engine.next_actions("i").waits_for)] == ["overdue:charge", "event:go"]


@pytest.mark.parametrize("is_by_hand", [True, False])
def test_only_a_result_that_was_given_by_hand_is_offered_for_repair(engine, bank, is_by_hand):
    begin(engine, pay(next="wait", delivery="at_most_once") | WAIT, bank.steps(OSError() if is_by_hand else "r1"))
    if is_by_hand:
        engine.resume("i", result="typo")
    assert actions(engine, "repair") == []
    engine.pause("i")
    assert (["results"] in [action.needs for action in actions(engine, "repair")]) == is_by_hand


@pytest.mark.parametrize("how", ["branch", "child"])
@pytest.mark.parametrize("command", ["fire", "send"])
def test_a_cancelling_parent_offers_the_events_of_a_branch_whose_cancel_is_pending(engine, bank, how, command):
    states = {"firm": {"cancellable": False, "on": {"go": "wait"}}} | WAIT
    begin(engine, below(how, engine, states, bank.steps()), bank.steps())
    cancel(engine)
    assert [action.event for action in actions(engine, command)] == ["go"]
    getattr(engine, command)("i", "go")
    engine.run_until_idle()
    assert where(engine) == "cancelled fan"
