"""Who may decide, how many must, and what their inbox shows."""

import asyncio
from datetime import UTC, datetime

import pytest

from fsm_engine import InvalidInput, InvalidTransition, NotAllowed, admin
from fsm_engine.machine.staleness import BranchMarks
from fsm_engine.runtime.sighting import Sighting
from fsm_engine.testing import run_for
from tests.support.processes import DONE, Script, launch, register, where
from tests.support.sql import execute
from tests.support.trees import both, each, ids, machine, waits_for

CREDIT = ["credit"]
ROWS = {
    "approved": {"to": "done", "set": {"by": "=event.actors"}},
    "rejected": [{"when": "not get(event.data, 'reason')", "refuse": "Say why."}, "done"],
}


def review(rows=ROWS, state=None, **task):
    terms = {"roles": CREDIT, "exclude": ["=input.requester"], "approvals": {"approved": 2}}
    return {"task": terms | task, "on": rows, **(state or {})}


def opened(engine, top=None, **options):
    return launch(engine, {"review": review(**options)}, given={"requester": "Zoë", "amount": 5}, **top or {})


def approve(engine, actor, id="i", roles=CREDIT, **options):
    return engine.fire(id, "approved", actor=actor, roles=roles, **options)


def inbox(engine, actor="ann", roles=CREDIT):
    return [task.instance_id for task in engine.tasks(actor=actor, roles=roles)]


def test_two_different_people_approve_and_each_is_audited(engine):
    opened(engine, title='=f"Loan of {input.amount}"')
    approve(engine, "ann", note="fine", roles=["credit", "other"])

    [task] = engine.tasks(actor="bo", roles=CREDIT)
    assert (task.title, task.due, task.events) == ("Loan of 5", None, ["approved", "rejected"])
    assert (task.approvals, task.needed) == ({"approved": ["ann"]}, {"approved": 2, "rejected": 1})
    assert (inbox(engine, " ANN"), where(engine)) == ([], "paused/waiting review")

    assert approve(engine, "bo").vars == {"by": ["ann", "bo"]}
    assert [(each.actor, each.note, each.detail["approval"]) for each in engine.audit(trigger="event")] == [
        ("ann", "fine", {"actors": ["ann"], "needed": 2, "roles": CREDIT}),
        ("bo", None, {"actors": ["ann", "bo"], "needed": 2, "roles": CREDIT}),
    ]
    assert inbox(engine, "cy") == []


def test_a_refusal_says_why_is_stored_apart_and_changes_no_version(engine):
    opened(engine)
    version = approve(engine, "Ann").version
    tries = [
        ("cy", [], "needs the role credit"),
        ("cy", ["Credit", "c"], "needs the role credit"),
        (" ZOE\u0308 ", CREDIT, "excludes this person"),
        ("\uff41NN", CREDIT, "has given it already"),
    ]
    for actor, roles, why in tries:
        assert inbox(engine, actor, roles) == []
        with pytest.raises(NotAllowed, match=why) as refusal:
            approve(engine, actor, roles=roles)
        assert type(refusal.value) is NotAllowed

    assert engine.get("i").version == version == len(engine.history("i"))
    stored = engine.refusals("i")
    assert {(each.version, each.state, each.event) for each in stored} == {(version, "review", "approved")}
    assert all(why in each.reason for each, (_, _, why) in zip(stored, tries, strict=True))


def test_only_the_latest_refusals_are_kept_and_they_go_with_their_instance(engine):
    opened(engine)
    for number in range(103):
        with pytest.raises(NotAllowed):
            approve(engine, str(number), roles=None)

    assert [each.actor for each in engine.refusals("i")] == [str(number) for number in range(3, 103)]
    engine.cancel("i")
    assert engine.prune("0s") == 1


def test_a_refusal_in_a_callers_transaction_leaves_it_usable(engine, app):
    opened(engine)
    with app.begin() as connection:
        with pytest.raises(NotAllowed):
            approve(engine, "zoë", connection=connection)
        approve(engine, "ann", connection=connection)

    assert (len(engine.refusals("i")), engine.get("i").version) == (1, 2)


def test_any_other_event_needs_one_person_even_one_who_has_approved(engine):
    opened(engine)
    approve(engine, "ann", roles="credit")
    with pytest.raises(NotAllowed):
        engine.fire("i", "rejected", actor="cy")
    with pytest.raises(InvalidTransition, match=r"^Say why\.$") as refusal:
        engine.fire("i", "rejected", actor="ann", roles=CREDIT)

    assert type(refusal.value) is InvalidTransition and engine.refusals("i")[-1].reason == "Say why."
    assert engine.fire("i", "rejected", {"reason": "no"}, actor="ann", roles=CREDIT).state == "done"


def test_it_covers_shared_rows_of_its_own_events_and_no_others(engine):
    shared = {"approved": "done", "withdraw": "done"}
    opened(engine, {"on": shared}, rows={"approved": {"when": "input.amount > 9", "to": "done"}})
    with pytest.raises(NotAllowed):
        approve(engine, "cy", roles=[])
    assert [approve(engine, actor).state for actor in ("ann", "bo")] == ["review", "done"]

    engine.start("p", {"requester": "a", "amount": 1}, id="j")
    assert engine.send("j", "withdraw").outcome == "applied"


def test_neither_send_nor_a_kept_event_decides_it(engine):
    launch(engine, {"first": {"on": {"open": "review"}}, "review": review(approvals={})}, given={"requester": "z"})
    assert engine.send("i", "approved", actor="ann").outcome == "kept"
    engine.fire("i", "open")
    with pytest.raises(NotAllowed, match="a person must `fire` it"):
        engine.send("i", "approved", actor="ann")

    assert where(engine) == "paused/waiting review"
    actions = [each for each in engine.next_actions("i").actions if each.event]
    assert [(each.command, each.task.roles) for each in actions] == [("fire", CREDIT)] * 2


def test_each_approval_must_pass_the_rows_but_only_the_last_is_judged_by_who_gave_them(engine):
    rows = [
        {"when": "event.data.sum != input.amount", "refuse": '=f"The amount is {input.amount}."'},
        {"when": "event.data.ok and 'boss' in event.actors", "to": "done"},
    ]
    opened(engine, {"events": {"approved": {"sum": "int", "ok": "bool"}}}, rows={"approved": rows})
    with pytest.raises(InvalidTransition, match="The amount is 5"):
        approve(engine, "ann", data={"sum": 6, "ok": True})
    with pytest.raises(InvalidInput):
        approve(engine, "ann")
    right = {"data": {"sum": 5, "ok": True}}
    approve(engine, "ann", **right)
    with pytest.raises(InvalidTransition, match="no row's `when` holds"):
        approve(engine, "bo", **right)

    assert approve(engine, "boss", **right).state == "done"


def test_a_repeated_key_is_no_second_approval_and_no_refusal(engine):
    opened(engine)
    assert approve(engine, "ann", key="k").version == approve(engine, " ANN", key="k").version == 2
    with pytest.raises(NotAllowed):
        approve(engine, "cy", key="k", roles=[])

    assert approve(engine, "bo", key="k").vars == approve(engine, "bo", key="k").vars == {"by": ["ann", "bo"]}


def test_keys_are_personal_through_a_parent_too(engine):
    launch(engine, both({"a": machine(review=review())}), given={"requester": "z"})

    versions = [approve(engine, actor, key="k").version for actor in ("ann", "ann", "bo", "bo")]

    assert (engine.get("i").status, len(set(versions))) == ("completed", 2)


def test_someone_in_a_thousand_groups_has_an_inbox_and_decides(engine):
    opened(engine, approvals={})
    roles = [*(f"group {n}" for n in range(1_000)), "credit"]

    assert (inbox(engine, roles=roles), engine.tasks(actor="ann", roles=roles).count()) == (["i"], 1)
    assert approve(engine, "ann", roles=roles).status == "completed"


@pytest.mark.parametrize("row", [{"to": "review"}, {"set": {"n": 1}}], ids=["a new visit", "the same visit"])
def test_approvals_are_used_up_by_their_row(engine, row):
    opened(engine, rows={"approved": row, "stop": "done"})
    approve(engine, "ann"), approve(engine, "bo")

    assert [task.approvals for task in engine.tasks(actor="ann", roles=CREDIT)] == [{}]


def test_approvals_end_with_the_visit(engine):
    opened(engine, rows={**ROWS, "again": "review"})
    approve(engine, "ann")
    engine.fire("i", "again", actor="bo", roles=CREDIT)

    assert approve(engine, "bo").state == "review"


def test_a_repair_of_the_input_clears_the_approvals_and_one_of_a_variable_does_not(engine):
    opened(engine, title="=str(input.amount)")
    approve(engine, "ann")
    for change, left in ({"vars": {"by": []}}, {"approved": ["ann"]}), ({"input": {"amount": 900}}, {}):
        engine.pause("i")
        assert inbox(engine, "bo") == []
        engine.repair("i", **change)
        engine.resume("i")
        [task] = engine.tasks(actor="bo", roles=CREDIT)
        assert task.approvals == left

    assert task.title == "900"
    assert engine.history("i")[-2].detail["approvals_voided"] == {"approved": ["ann"]}


@pytest.mark.parametrize(
    ("change", "still_counts"),
    [
        (lambda engine: engine.fire("i", "edit", {"sum": 99}), False),
        (lambda engine: (engine.pause("i"), engine.repair("i", vars={"sum": 99}), engine.resume("i")), False),
        (lambda engine: engine.fire("i", "edit", {"sum": 10}), True),
        (lambda engine: run_for(engine, "2h"), True),
    ],
    ids=["an edit", "a repair", "an edit to the same", "a timer"],
)
def test_an_approval_is_for_the_title_that_its_giver_saw(engine, change, still_counts):
    top = {"vars": {"sum": 10, "tag": ""}, "on": {"edit": {"set": {"sum": "=event.data.sum"}}}}
    escalation = {"after": {"delay": "1h", "set": {"tag": "Urgent: "}}}
    opened(engine, top, state=escalation, title="=f'{vars.tag}Pay {vars.sum}'")
    approve(engine, "ann")

    change(engine)

    assert (approve(engine, "bo").status == "completed") == still_counts


def test_a_timer_escalates_and_whoever_it_excludes_no_longer_counts(engine):
    escalate = {"after": {"delay": "1d", "set": {"roles": ["boss"], "barred": ["ANN"]}}}
    top = {"vars": {"roles": "credit", "barred": None}}
    opened(engine, top, state=escalate, roles="=vars.roles", exclude="=vars.barred", approvals={"approved": 3})
    approve(engine, "ann"), approve(engine, "bo")
    run_for(engine, "1d")

    assert (inbox(engine, "cy"), inbox(engine, "ann", ["boss"]), inbox(engine, "cy", ["boss"])) == ([], [], ["i"])
    with pytest.raises(NotAllowed):
        approve(engine, "cy")
    approve(engine, "cy", roles=["boss"])
    assert approve(engine, "dee", roles=["boss"]).vars["by"] == ["bo", "cy", "dee"]


def test_a_timer_that_no_worker_has_seen_counts_all_the_same(engine, clock):
    escalate = {"after": {"delay": "1d", "set": {"roles": ["boss"]}}}
    opened(engine, {"vars": {"roles": CREDIT}}, state=escalate, roles="=vars.roles")
    clock.advance("1d")

    with pytest.raises(NotAllowed):
        approve(engine, "ann")


@pytest.mark.parametrize("due", ["3d", "=now + duration('3d')", "='3d'", "2030-01-04"])
def test_the_alert_opens_when_it_is_due_and_not_before_whatever_happens_meanwhile(engine, clock, due):
    opened(engine, due=due)
    clock.advance("2d")
    approve(engine, "ann")
    clock.advance("23h")
    assert engine.run_watchdog() == []
    clock.advance("1h")

    [alert] = engine.run_watchdog()
    assert (alert.kind, alert.message) == (
        "paused",
        "nobody has decided its task, which is due at 2030-01-04 00:00:00 UTC",
    )
    approve(engine, "bo")
    engine.run_watchdog()
    assert engine.alerts() == []


@pytest.mark.parametrize(
    "term", [{"roles": "=[]"}, {"exclude": "=input.nobody"}, {"approvals": {"approved": "=0"}}, {"due": "=[1]"}]
)
def test_terms_that_cannot_be_worked_out_let_nobody_decide(engine, term):
    assert opened(engine, **term).error.type == "ExpressionError"
    assert inbox(engine) == []
    with pytest.raises(InvalidTransition):
        approve(engine, "ann")


def test_it_opens_when_the_work_of_its_state_is_done(engine):
    state = review(state={"run": "assign"}, roles="=steps.review")
    launch(engine, {"review": state}, {"assign": Script("credit")}, {"requester": "z"})
    assert inbox(engine) == []
    with pytest.raises(InvalidTransition, match="its step has not finished"):
        approve(engine, "ann")

    engine.run_until_idle()
    assert inbox(engine) == ["i"]


def test_the_inbox_pages_soonest_due_first_across_roles(engine):
    register(engine, {"review": review(roles="=input.roles", due="=input.due", exclude="=input.but")})
    engine.register(
        {"name": "open", "initial": "a", "states": {"a": {"task": None, "on": {"go": "b"}}, "b": DONE}}
    )
    engine.start("open", id="anyone's")
    inputs = {
        "never": (["a"], None, None),
        "third": (["a", "b"], "3d", "ann_"),
        "other": (["c"], "1h", None),
        "barred": (["a"], "1h", "a%n"),
        "first": (["b"], datetime(1960, 1, 1, tzinfo=UTC), None),
        "second": (["a"], "2d", "ann"),
    }
    engine.start_many(
        "p", [dict(zip(("roles", "due", "but"), each, strict=True)) for each in inputs.values()], ids=list(inputs)
    )
    tasks, pages, cursor = engine.tasks(actor="A%N", roles=["a", "b"]), [], None

    while not pages or cursor:
        page = tasks.page(2, cursor)
        pages, cursor = [*pages, [each.instance_id for each in page.items]], page.next_cursor

    assert pages == [["first", "second"], ["third", "anyone's"], ["never"]]
    assert (tasks.count(), inbox(engine, roles=[])) == (5, ["anyone's"])
    assert asyncio.run(engine.aio.tasks(actor="x", roles=["a"], process="p", limit=3).count()) == 3


def test_a_branchs_task_is_decided_through_the_branch_or_its_parent(engine):
    tasks = {name: machine(review=review(roles=name)) for name in ("legal", "credit")}
    launch(engine, both(tasks), given={"requester": "zoe"})
    legal, credit = ids(engine)
    assert (inbox(engine), inbox(engine, roles=["legal"])) == ([credit], [legal])
    for give in lambda: approve(engine, "zoe"), lambda: engine.send("i", "approved"):
        with pytest.raises(NotAllowed):
            give()
    with pytest.raises(InvalidTransition, match="Say why"):
        engine.fire("i", "rejected", actor="ann", roles=CREDIT)
    assert [len(engine.refusals(id)) for id in ("i", legal, credit)] == [3, 2, 1]

    approve(engine, "ann"), approve(engine, "bo", credit)
    approve(engine, "ann", roles=["legal"]), approve(engine, "cy", roles=["legal"])
    assert where(engine) == "completed done"


def test_an_approval_for_one_item_counts_for_that_branch_alone(engine):
    rows = {"approved": {"when": "event.data.n == item", "to": "done"}}
    launch(engine, each([1, 2, 3], machine(review=review(rows, exclude='=f"owner {item}"'))))
    approve(engine, "ann", data={"n": 2})
    with pytest.raises(NotAllowed, match="excludes"):
        approve(engine, "owner 3", data={"n": 3})

    assert [task.approvals for task in engine.tasks(actor="bo", roles=CREDIT)] == [{}, {"approved": ["ann"]}, {}]


def test_a_parents_task_is_checked_before_the_event_is_passed_on(engine):
    rows = {"approved": {"when": "false", "to": "done"}}
    fan = both({"a": machine(wait={"on": {"approved": "done"}})}, **review(rows, approvals={}))
    launch(engine, fan, given={"requester": "z"})
    with pytest.raises(NotAllowed):
        approve(engine, "cy", roles=[])

    assert approve(engine, "ann").status == "completed"


@pytest.mark.parametrize(
    "work", [{"parallel": {"a": machine(**both({"b": waits_for("approved")}))}}, {"call": "child"}]
)
def test_no_branch_goes_round_the_task_of_an_ancestor(engine, work):
    engine.register({"name": "child", **waits_for("approved")})
    fan = {**work, "next": "done", **review({"approved": {"when": "false", "to": "done"}})}
    launch(engine, {"first": {"on": {"open": "fan"}}, "fan": fan}, given={"requester": "z"})
    engine.send("i", "approved")
    engine.fire("i", "open")
    [leaf] = [each.id for each in engine.instances(branches=True) if each.state == "wait"]

    for go_round in (
        lambda: engine.send(leaf, "approved"),
        lambda: approve(engine, "ann", leaf),
        lambda: approve(engine, "ann"),
    ):
        with pytest.raises(NotAllowed):
            go_round()
    engine.run_until_idle()

    assert where(engine, leaf) == "paused/waiting wait"
    register(engine, {"first": {"on": {"open": "fan"}}, "fan": {**work, "next": "done"}})
    assert "which events the task" in engine.instances(process="p").change_revision().skipped["i"]


def test_a_branch_with_a_task_of_its_own_is_judged_by_that(engine):
    branch = machine(review=review(roles="legal", approvals={}))
    launch(engine, both({"a": branch}, **review()), given={"requester": "z"})

    approve(engine, "ann", ids(engine)[0], roles=["legal"])

    assert engine.get("i").status == "completed"


def test_a_guard_that_reads_the_whole_event_judges_each_approval(engine):
    opened(engine, rows={"approved": [{"when": "get(event, 'data').amount > 100", "refuse": "Too much."}, "done"]})

    with pytest.raises(InvalidTransition, match="Too much"):
        approve(engine, "ann", data={"amount": 999})


def test_the_tasks_of_branches_follow_a_hold_a_repair_and_a_cancel_of_the_root(engine):
    launch(engine, both({"a": machine(**both({"b": machine(review=review())}))}), given={"requester": "z"})
    approve(engine, "ann")
    engine.pause("i")
    assert inbox(engine, "bo") == []
    engine.repair("i", input={"amount": 900})
    engine.resume("i")

    assert [task.approvals for task in engine.tasks(actor="ann", roles=CREDIT)] == [{}]
    engine.cancel("i")
    assert inbox(engine) == []


def test_a_change_of_revision_keeps_the_approvals_or_is_skipped(engine):
    states = {"review": review({**ROWS, "pass": "other"}, approvals={"approved": 3}), "other": review()}
    launch(engine, states, given={"requester": "z"})
    approve(engine, "ann"), approve(engine, "bo")
    register(engine, {"review": {"on": ROWS}})
    assert "would lose the approvals of 'approved'" in engine.instances().change_revision().skipped["i"]
    register(engine, {"other": review()})
    assert (
        "would lose the approvals" in engine.instances().change_revision(states={"review": "other"}).skipped["i"]
    )

    register(engine, {"check": review(roles="boss", title="Reworded")})
    assert engine.instances().change_revision(states={"review": "check"}).changed == 1

    assert (inbox(engine), inbox(engine, roles=["boss"])) == ([], ["i"])
    assert approve(engine, "ann", roles=["boss"]).vars["by"] == ["bo", "ann"]


def test_someone_elses_approval_does_not_outdate_what_a_person_saw(engine):
    seen = Sighting(opened(engine, approvals={"approved": 3}).version, *BranchMarks())
    approve(engine, "ann")

    assert approve(engine, "bo", expected_version=seen).version == 3


def test_someone_who_may_only_decide_tasks_gives_no_other_event(engine):
    opened(engine, {"on": {"withdraw": "done"}})
    as_ann = {"expected_version": None, "actor": "ann", "roles": CREDIT, "note": None, "only_for_a_task": True}
    with pytest.raises(admin.commands.NoSuchTask):
        admin.commands.fire(engine, "i", "withdraw", None, **as_ann)

    assert admin.commands.fire(engine, "i", "approved", None, **as_ann).fate == "applied"


def test_a_damaged_instance_leaves_the_inbox_when_it_is_cancelled(make_engine):
    engine = make_engine()
    opened(engine)
    execute(engine, "UPDATE fsm_instances SET progress = '{'")

    engine.cancel("i")

    assert inbox(engine) == []


def test_a_row_refuses_in_any_state_and_a_kept_event_is_dropped_there(engine):
    states = {"a": {"on": {"ship": "b"}}, "b": {"on": {"arrive": "c"}}, "c": {"on": {"stop": "done"}}}
    launch(engine, states, on={"stop": {"from": "b", "refuse": "Too late."}})
    engine.send("i", "stop")
    engine.fire("i", "ship")
    assert engine.history("i")[-1].detail["refused"] == "Too late."
    for give in engine.fire, engine.send:
        with pytest.raises(InvalidTransition, match=r"^Too late\.$"):
            give("i", "stop")

    assert [each.event for each in engine.next_actions("i").actions if each.event] == ["arrive"] * 2
    assert engine.fire("i", "arrive").state == "c"
