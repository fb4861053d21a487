"""Trees as the watchdog, the bulk commands, retention and `verify` see them."""

import pytest

from fsm_engine.testing import run_for
from tests.support.processes import DONE, Declined, Script, launch, register, run, where
from tests.support.sql import execute
from tests.support.trees import WORK, by_item, each, ids, statuses, waits_for


def alerts(engine):
    engine.run_watchdog()
    return sorted((alert.kind, alert.instance_id) for alert in engine.alerts())


def test_a_parent_leaves_the_paused_alert_to_its_live_branches(engine, clock):
    launch(engine, each([1, 2], waits_for("go")))
    engine.fire("i", "go")
    clock.advance("25h")
    assert alerts(engine) == [("paused", ids(engine)[1])]
    engine.fire("i", "go")
    assert alerts(engine) == []


def test_a_branch_is_not_stuck_while_its_parent_has_a_timer_pending(engine):
    launch(engine, each([1], waits_for("go"), after={"delay": "10d", "set": {"reminded": True}}))
    run_for(engine, "10d")
    assert alerts(engine) == []
    run_for(engine, "25h")
    assert alerts(engine) == [("paused", *ids(engine))]


def test_a_held_tree_is_one_alert(engine, clock):
    launch(engine, each([1, 2], waits_for("go")))
    engine.pause("i")
    clock.advance("25h")
    assert alerts(engine) == [("paused", "i")]


def test_a_failed_branch_alerts_while_its_parent_still_waits_for_the_others(make_engine, clock):
    messages = []
    engine = make_engine(notify=[messages.append])
    run(engine, each(["a", "b"], waits_for("go", run="work")), {"work": by_item(a=[Declined("no")])})
    clock.advance("3h")
    assert (where(engine), alerts(engine)) == ("paused/children fan", [("error", ids(engine)[0])])
    assert ids(engine)[0] in messages[0].text


def test_a_branch_that_no_worker_takes_is_unclaimed(engine, clock):
    launch(engine, each([1], {"run": "work"}), {"work": Script()})
    clock.advance("11m")
    assert alerts(engine) == [("unclaimed", *ids(engine))]


def test_bulk_commands_act_on_roots_and_reach_their_branches(engine):
    failing = by_item(a=[Declined("no")] * 3 + ["A"])
    register(engine, each(["a", "b"], {"run": "work"}), {"work": failing})
    engine.start_many("p", [{}] * 3)
    assert engine.instances().pause().changed == 3
    assert engine.instances(branches=True, reason="operator").count() == 9
    assert engine.instances().resume().changed == 3
    engine.run_until_idle()
    assert engine.instances(status="error").resume().changed == 3
    engine.run_until_idle()
    assert (engine.instances(status="completed").count(), failing.count) == (3, 9)


def test_a_bulk_command_may_match_parents_and_their_branches_at_once(engine):
    work = Script(*[Declined("no")] * 2, "made")
    run(engine, each([[1, 2]], {"for_each": "=item", "do": {"run": "work"}}), {"work": work})
    assert engine.instances(branches=True, status="error").resume().matched == 4
    engine.run_until_idle()
    assert (engine.get("i").steps, work.count) == ({"fan": [["made", "made"]]}, 4)


def test_a_rate_holds_for_the_branches_that_a_resume_runs_again(engine):
    work = Script(*[Declined("no")] * 4, None)
    run(engine, each([1, 2, 3, 4], {"run": "work"}), {"work": work})
    engine.instances(status="error").resume(rate="1/m")
    run_for(engine, "90s")
    assert work.count == 4 + 2
    run_for(engine, "2m")
    assert where(engine) == "completed done"


def test_only_whole_finished_trees_are_pruned(engine, clock):
    states = each([[1, 2]], {"for_each": "=item", "do": WORK}, next="wait") | {"wait": {"on": {"go": "done"}}}
    run(engine, states, {"work": Script(), "undo": Script()}, {"n": 1})
    clock.advance("2d")
    assert engine.prune("1d") == 0
    engine.fire("i", "go")
    clock.advance("2d")
    assert engine.prune("1d") == 1
    for table in "instances", "audit", "checkpoints", "values", "branches", "frames", "branch_messages", "debts":
        assert execute(engine, f"SELECT count(*) FROM fsm_{table}") == [(0,)]


def test_an_open_alert_on_a_branch_keeps_its_tree(engine, clock):
    do = {"run": "work", "delivery": "at_most_once"}
    run(engine, each([1], do, catch={"OutcomeUnknown": "done"}), {"work": Script(TimeoutError())})
    assert (where(engine), alerts(engine)) == ("completed done", [("unknown_outcome", *ids(engine))])
    clock.advance("2d")
    assert engine.prune("1d") == 0
    engine.acknowledge(engine.alerts()[0].id)
    assert engine.prune("1d") == 1


def test_stats_count_roots(engine):
    launch(engine, each([1, 2], waits_for("go")))
    assert [(each.status, each.reason, each.count) for each in engine.stats().groups] == [
        ("paused", "children", 1)
    ]


@pytest.mark.parametrize(
    ("harm", "finding"),
    [
        ("DELETE FROM fsm_branches WHERE position = 1", "its parent does not know of it"),
        ("UPDATE fsm_branches SET status = 'counted'", "its parent has it as counted"),
        ("UPDATE fsm_branches SET visit = 7", "left unfinished branches of visit 7 behind"),
    ],
)
def test_verify_finds_a_tree_that_disagrees_with_itself(make_engine, harm, finding):
    engine = make_engine()
    launch(engine, each([1, 2], waits_for("go")))
    execute(engine, harm)
    assert finding in " ".join(map(str, engine.verify()))


def test_a_damaged_branch_fails_alone_and_its_tree_can_be_cancelled(make_engine):
    engine = make_engine()
    launch(engine, each([1, 2], {"run": "work"}) | {"done": DONE}, {"work": Script()})
    execute(engine, f"UPDATE fsm_instances SET progress = '[' WHERE id = '{ids(engine)[0]}'")
    engine.run_until_idle()
    assert (engine.get("i").error.type, statuses(engine)) == ("DamagedInstance", ["error", "completed"])
    assert engine.cancel("i").status == "cancelled"


def test_a_tree_whose_branches_are_abandoned_is_cancelled_and_undone(engine):
    states = {"before": {**WORK, "next": "fan"}, **each([[1, 2]], {"for_each": "=item", "do": waits_for("go")})}
    undo = Script()
    run(engine, states, {"work": Script(), "undo": undo}, watchdog={"paused": "1h", "abandon_after": "1h"})
    for _ in range(3):
        engine.run_watchdog()
        run_for(engine, "2h")
    assert (where(engine), undo.count) == ("cancelled fan", 1)
