"""Computed labels, and `where`."""

import pytest

from fsm_engine import InvalidInput, admin
from fsm_engine.queries import scanning
from tests.support.processes import DONE, Script, launch, register
from tests.support.trees import each, machine, waits_for

WAIT = {"wait": {"on": {"go": "done", "set": {"set": {"tier": "=event.data.to"}}}}}


def found(engine, **filters):
    return [instance.id for instance in engine.instances(**filters)]


def test_labels_follow_the_input_the_variables_and_the_results(engine):
    labels = {"email": "=input.email", "tier": "=vars.tier", "score": "=steps.rate", "big": "=input.amount > 5"}
    states = {"rate": {"run": "rate", "next": "wait"}, **WAIT}
    register(engine, states, {"rate": Script(7.0)}, labels=labels, vars={"tier": None})
    started = engine.start("p", {"email": "a@b.c", "amount": 9}, id="i", labels={"shop": "x", "email": "a@b.c"})
    assert started.labels == {"shop": "x", "email": "a@b.c", "big": "true"}
    engine.run_until_idle()
    engine.fire("i", "set", {"to": "gold"})
    assert found(engine, labels={"tier": "gold", "score": "7"}) == ["i"]

    engine.fire("i", "set", {"to": None})
    engine.pause("i")
    engine.repair("i", input={"email": "new@b.c"})

    assert engine.get("i").labels == {"shop": "x", "email": "new@b.c", "big": "true", "score": "7"}
    wanted = {"email": "a@b.c"}, {"tier": "gold"}, {"email": "new@b.c"}
    assert [found(engine, labels=each) for each in wanted] == [[], [], ["i"]]


def test_a_label_that_cannot_be_one_refuses_a_start_and_stops_nothing_later(engine):
    register(engine, WAIT, labels={"tier": "=vars.tier"}, vars={"tier": "=input.tier"})
    with pytest.raises(InvalidInput, match=r"input: cannot work out the label 'tier'.*not a list"):
        engine.start("p", {"tier": []})
    with pytest.raises(InvalidInput, match="computes this label itself"):
        engine.start("p", {"tier": "a"}, labels={"tier": "b"})
    engine.start("p", {"tier": "a"}, id="i")

    after = engine.fire("i", "set", {"to": "x" * 300})

    assert (after.status, after.labels) == ("paused", {})
    assert "300 characters" in engine.history("i")[-1].detail["unfit_labels"]["tier"]


def test_a_change_of_revision_brings_its_labels_and_drops_the_old_ones(engine):
    register(engine, WAIT, labels={"old": "=input.a"})
    engine.start("p", {"a": 1}, id="i", labels={"own": "x"})
    register(engine, WAIT, labels={"new": "=input.a + 1"})
    engine.instances().change_revision()

    assert engine.get("i").labels == {"own": "x", "new": "2"}
    assert (found(engine, labels={"old": "1"}), found(engine, labels={"new": "2"})) == ([], ["i"])


def test_start_many_takes_labels_for_all_or_for_each(engine):
    register(engine, WAIT)
    engine.start_many("p", [{}, {}], ids=["a", "b"], labels={"batch": "1"})
    engine.start_many("p", [{}, {}], ids=["c", "d"], labels=[{"batch": "1"}, {"batch": "2"}])
    with pytest.raises(InvalidInput, match="2 inputs but 1 sets of labels"):
        engine.start_many("p", [{}, {}], labels=[{}])

    assert found(engine, labels={"batch": "1"}) == [*"abc"]


def test_branches_and_children_inherit_labels_and_a_childs_own_come_first(engine):
    engine.register(
        {"name": "child", "initial": "wait", "states": {**WAIT, "done": DONE}, "labels": {"kind": "child"}}
    )
    fan = each(list(range(3)), machine(call={"call": "child", "next": "done"}), max_parallel=1)
    register(engine, fan, labels={"kind": "=input.kind"})
    engine.start("p", {"kind": "root"}, id="i", labels={"shop": "x"})
    for _ in range(3):
        engine.fire("i", "go")

    tree = engine.instances(labels={"shop": "x"}, branches=True)
    assert (
        sorted((each.process, each.labels["kind"]) for each in tree)
        == [("child", "child")] * 3 + [("p", "root")] * 4
    )
    assert found(engine, labels={"shop": "x"}) == ["i"]


@pytest.fixture
def amounts(engine, monkeypatch):
    """Instances 0 to 19, of which each fifth has no amount."""
    monkeypatch.setattr(scanning, "_BATCH", 6)
    register(engine, WAIT)
    inputs = [{"amount": n} if n % 5 else {"amount": None, "vip": True} if n % 10 else {} for n in range(20)]
    engine.start_many("p", inputs, ids=map(str, range(20)))
    return engine


def test_where_narrows_the_other_filters_and_what_lacks_the_field_does_not_match(amounts):
    amounts.fire("19", "go")
    for where, numbers in {
        "input.amount > 16": [17, 18],
        "=not input.amount > 2": [1, 2],
        "input.amount > 17 or input.vip": [5, 15, 18],
        "input.amount == null": [5, 15],
        "input.items[0].sku == 'a'": [],
        "instance_id in ['3', '19'] and state == 'wait' and status == 'paused' and started_at <= now": [3],
    }.items():
        selection = amounts.instances(where=where, status="paused")
        assert [int(each.id) for each in selection] == numbers
        assert (selection.count(), bool(selection)) == (len(numbers), bool(numbers))
    all_of_them = amounts.instances(where="true").groups()
    assert all_of_them == amounts.instances().groups() and len(all_of_them) == 2


def test_its_pages_and_its_limit_count_only_the_matches(amounts):
    selection, pages, cursor = amounts.instances(where="input.amount % 3 == 0"), [], None
    while not pages or cursor:
        page = selection.page(2, cursor, newest_first=True)
        pages, cursor = [*pages, [each.id for each in page.items]], page.next_cursor

    assert pages == [["18", "12"], ["9", "6"], ["3"]]
    limited = amounts.instances(where="input.amount > 10", limit=2)
    assert ([each.id for each in limited], limited.count()) == (["11", "12"], 2)


def test_a_command_reaches_only_the_matches(amounts):
    assert amounts.instances(where="input.amount > 10", limit=3).pause().matched == 3
    assert amounts.instances(where="input.amount > 17").cancel(dry_run=True).changed == 2

    assert (found(amounts, reason="operator"), found(amounts, finished=True)) == (["11", "12", "13"], [])


def test_a_mistake_is_refused_and_never_passes_for_no_match(amounts):
    for where, cause in {
        "amount > 5": "write input.amount for a field",
        "input.amount >": "does not parse",
        "__import__('os')": "unknown function",
        "status == 'Waiting'": "there is no status 'Waiting'",
        "input.a and labels.late == true": "a label is text",
        5: "must be an expression",
    }.items():
        with pytest.raises(InvalidInput, match=cause):
            amounts.instances(where=where)
    mistaken = amounts.instances(where="input.amount > '5'", limit=2)
    with pytest.raises(InvalidInput, match="fails on '1': cannot compare text"):
        mistaken.count()
    result = mistaken.cancel()
    assert (result.changed, list(result.skipped)) == (0, ["1", "2"])


def test_it_counts_working_days_by_each_instances_own_calendar(engine):
    launch(engine, WAIT, calendar={"holidays": ["2030-01-02"]})

    assert found(engine, where="add_workdays(started_at, 1).day == 3") == ["i"]


def test_a_branch_is_searched_with_what_it_inherits(engine):
    launch(engine, each([1, 2], waits_for("go")), given={"amount": 2})

    assert [each.item for each in engine.instances(where="item == input.amount", branches=True)] == [2]


def test_a_request_stops_where_its_effort_ends_and_can_go_on_from_there(amounts, monkeypatch):
    monkeypatch.setattr(admin.selections, "FOR_A_REQUEST", scanning.Effort(instances=8))
    selection, sheets, cursor = (
        admin.selections.for_a_request(amounts.instances(where="input.amount in [2, 19]")),
        [],
        None,
    )
    while not sheets or cursor:
        sheet = admin.selections.sheet(selection, 5, cursor, newest_first=False, turns_back=False)
        sheets, cursor = [*sheets, ([each.id for each in sheet.items], sheet.stopped_after)], sheet.next_cursor

    assert sheets == [(["2"], 8), ([], 8), (["19"], None)]
    with pytest.raises(admin.selections.Stopped, match="stopped after reading 8 instances"):
        selection.count()
