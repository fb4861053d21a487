"""Branches and children on the command line."""

import json

import pytest

from fsm_engine import Engine
from fsm_engine.testing import FakeClock, run_for
from tests.support.processes import DONE, Declined, Script, launch, register, run
from tests.support.trees import WORK, both, by_item, each, ids, machine, waits_for

JUST_WORK = {"run": "work"}


@pytest.fixture
def engine(fsm):
    """On the database that `fsm` uses by default."""
    with Engine(clock=FakeClock(), notify=[]) as engine:
        yield engine


def catch_up(engine):
    """What `fsm` queued is due by the real clock, which has run ahead of this engine's."""
    run_for(engine, "1h")


def section(ran, heading):
    """Its lines, with single spaces."""
    lines = ran.out.split(f"\n{heading}\n")[1].split("\n\n")[0].splitlines()
    return [" ".join(line.split()) for line in lines]


def commands(ran):
    return [line.split(" #")[0].split("fsm")[-1].strip() for line in section(ran, "Next") if line[0] != "#"]


def test_show_has_the_tree_before_and_after_the_join(fsm, engine):
    launch(engine, each(["a", "b", "c"], waits_for("go"), join=2))
    a, b, c = ids(engine)
    fired = fsm("fire", "i", "go")
    assert "fan: 1 of 3 completed, 2 needed" in fired.out
    assert commands(fired) == ["fire i go"]
    assert section(fsm("show", "i"), "Branches") == [
        "fan: 1 of 3 completed, 2 needed",
        f'[1] "b" paused (waiting) in wait {b}',
        f'[2] "c" paused (waiting) in wait {c}',
        f'[0] "a" completed in done {a}',
    ]
    assert "children 1" in " ".join(fsm("stats").out.split())

    engine.fire("i", "go")
    shown = fsm("show", "i")
    assert section(shown, "Branches")[0] == "fan: 2 of 3 completed, 2 needed, 1 cancelled"
    for words in "branches: 3 started", f"event go passed to the branch {a}", "for_each done":
        assert words in shown.out
        assert words in fsm("audit", "i").out
    page = fsm("show", c).out
    for words in "parent   i, which started it in fan", 'item     [2] "c"', "started in wait by its parent i":
        assert words in page


def test_json_nests_the_tree_and_each_state_has_its_own_progress(fsm, engine):
    engine.register({"name": "child", "initial": "wait", "states": {"wait": {"on": {"go": "done"}}, "done": DONE}})
    states = {
        "spawn": {"call": "child", "detach": True, "next": "fan"},
        **both({"inner": {"for_each": [7], "do": {"call": "child"}}}),
    }
    launch(engine, states)
    detached, _ = ids(engine)
    tree = fsm("show", "i", "--json").json["tree"]
    assert [(each["state"], each["detached"]) for each in tree["progress"]] == [("spawn", True), ("fan", False)]
    [inner] = tree["branches"][1]["tree"]["branches"]
    [leaf] = inner["tree"]["branches"]
    assert (inner["item"], leaf["process"], leaf["reason"], leaf["tree"]) == (7, "child", "waiting", None)
    shown = fsm("show", "i")
    assert section(shown, "Branches")[:2] == [
        "spawn: detached",
        f"call child paused (waiting) in wait {detached}",
    ]
    assert f"called {detached}" in shown.out


def test_a_wide_fan_shows_its_failures_first_and_how_to_list_the_rest(fsm, engine, paste):
    work = by_item(last=[Declined("no funds")])
    run(engine, each([*map(str, range(39)), "last"], JUST_WORK, max_parallel=1), {"work": work})
    shown = fsm("show", "i")
    lines = section(shown, "Branches")
    assert lines[:3] == [
        "fan: 39 of 40 completed, 1 failed",
        f'[39] "last" error (Declined) in fan {ids(engine)[-1]}',
        "no funds",
    ]
    assert (len(lines), lines[-1].split(";")[0]) == (23, "20 not shown")
    assert len(paste(lines[-1], "fsm list").out.splitlines()) == 41
    timeline = "\n".join(section(shown, "Timeline"))
    assert timeline.count("branches: ") == 29
    assert "\n".join(section(paste(timeline, "fsm show"), "Timeline")).count("branches: ") == 41
    assert f"because of the branch {ids(engine)[-1]}" in timeline


def test_events_of_a_wide_fan_are_suggested_by_branch_id(fsm, engine):
    launch(engine, each(list(range(200)), waits_for("go"), max_parallel=200))
    assert commands(fsm("show", "i")) == [f"fire {ids(engine)[0]} go", "list --parent i --status paused"]


def test_users_text_stays_text(fsm, engine):
    hostile = "[red]\x1b[2J\nNext"
    run(engine, each("=input.rows", JUST_WORK), {"work": Script(Declined(hostile))}, {"rows": [hostile]})
    shown = fsm("show", "i")
    assert "\x1b" not in shown.out
    assert section(shown, "Branches")[2] == r"[red]\x1b[2J\nNext"


def test_filters_reach_branches_only_when_asked(fsm, engine, paste):
    run(engine, each(["a", "b"], waits_for("go", **JUST_WORK)), {"work": by_item(a=[Declined("no")])})
    assert [each["id"] for each in fsm("list", "--json").json] == ["i"]
    assert [each["id"] for each in fsm("list", "--parent", "i", "--json").json] == ids(engine)
    assert len(fsm("list", "--branches", "--json").json) == 3
    assert "add --branches" in fsm("list", "--status", "error").err
    assert "add --branches" in fsm("resume", "--status", "error").err
    assert "no instance 'j'" in fsm("list", "--parent", "j", code=1).err
    # It widens a selection, so alone it would mean everything.
    fsm("cancel", "--branches", "--yes", code=2)
    assert "paused 1 of 2" in fsm("pause", "--parent", "i", "--yes").out
    assert "resumed 1 of 1" in paste(fsm("list", "--branches", "--group").out, "fsm resume", answer="y\n").out


def test_a_parent_in_error_points_to_its_failed_leaf_which_points_back(fsm, engine):
    run(engine, each([["a"]], {"for_each": "=item", "do": JUST_WORK}), {"work": Script(Declined("no"), "A")})
    [leaf] = ids(engine, *ids(engine))
    assert commands(fsm("show", "i")) == [f"show {leaf}", f"repair {leaf} --item JSON", "resume i", "cancel i"]

    resumed = fsm("resume", leaf)
    assert commands(resumed)[-1] == "resume i"
    assert "stays in error until it is resumed too" in resumed.out
    fsm("resume", "i")
    with Engine() as worker:
        register(worker, each([["a"]], {"for_each": "=item", "do": JUST_WORK}), {"work": Script("A")})
        worker.run_until_idle()
    assert engine.get("i").status == "completed"


def test_a_bulk_resume_of_branches_says_that_their_parent_waits(fsm, engine):
    run(engine, each([1], JUST_WORK), {"work": Script(Declined("no"))})
    assert "stays in error until it is resumed too" in fsm("resume", "--parent", "i", "--yes").err
    assert "it waits to be resumed too" in fsm("show", "i").out


def test_a_branch_in_doubt_needs_a_word_first(fsm, engine):
    run(engine, each([1], {**JUST_WORK, "delivery": "at_most_once"}), {"work": Script(TimeoutError())})
    shown = fsm("show", "i")
    assert commands(shown) == [f"show {ids(engine)[0]}", "resume i", "cancel i"]
    assert "once each such branch is resumed with --result or --force" in shown.out


def test_a_cancelled_branch_is_replaced_with_force(fsm, engine, paste):
    launch(engine, each([1], waits_for("go")))
    assert commands(fsm("cancel", *ids(engine))) == ["show i"]
    shown = fsm("show", "i")
    force = f"resume i --force --expected-version {engine.get('i').version}"
    assert commands(shown) == [force, force.replace("--force", "--result JSON"), "cancel i"]
    assert "fan: 0 of 1 completed\n" in paste(shown.out, "fsm resume i --force").out


def test_a_branch_held_through_an_ancestor_points_to_it(fsm, engine):
    launch(engine, each([[1]], {"for_each": "=item", "do": waits_for("go")}))
    [middle] = ids(engine)
    [leaf] = ids(engine, middle)
    engine.pause(middle)
    assert commands(fsm("show", "i"))[0] == f"resume {middle}"
    engine.pause("i")
    assert commands(fsm("show", leaf)) == [f"resume {middle}", "resume i", f"cancel {leaf}"]
    engine.resume(middle)
    assert commands(fsm("show", leaf)) == ["resume i", f"cancel {leaf}"]
    engine.resume("i")
    told = fsm("audit", leaf).out
    for words in "held through i", f"no longer held through {middle}", "resumed through i":
        assert words in told


def test_the_timeline_names_the_branch_behind_a_kept_event_and_an_undo(fsm, engine):
    launch(
        engine,
        each([1], waits_for("go", **WORK), next="wait") | {"wait": {"on": {"end": "done"}}},
        {"work": Script(), "undo": Script()},
    )
    engine.send("i", "go")
    engine.run_until_idle()
    engine.cancel("i")
    engine.run_until_idle()
    [branch], shown = ids(engine), fsm("show", "i").out
    assert f"kept event go taken by the branch {branch}" in shown
    assert f"undo of {branch} done" in shown


def test_run_sits_out_a_branchs_short_backoff(fsm, tmp_path):
    states = each([1, 2], {"run": "flaky", "retry": {"delay": "50ms"}}) | {"done": DONE}
    (tmp_path / "p.json").write_text(json.dumps({"name": "p", "initial": "fan", "states": states}))
    code = "from fsm_engine import step\n@step\ndef flaky(ctx):\n    assert ctx.attempt > 2\n"
    (tmp_path / "p.py").write_text(code)
    ran = fsm("run", "p.json", "--json").json
    assert (ran["status"], ran["tree"]["progress"][0]["completed"]) == ("completed", 2)


@pytest.mark.parametrize("is_held", [False, True])
def test_a_move_back_to_the_state_warns_that_every_branch_runs_again(fsm, engine, is_held):
    work = by_item(bad=[Declined("no")])
    do = waits_for("go", **JUST_WORK) if is_held else JUST_WORK
    run(engine, each("=input.rows", do), {"work": work}, {"rows": ["a", "bad", "c"]})
    if is_held:
        engine.pause("i")
    repaired = fsm("repair", "i", "--input", '{"rows": ["a", "b", "c"]}', "--goto", "fan")
    assert commands(repaired) == ["resume i", "cancel i"]
    for words in "these branches are closed", "start ALL branches anew under new keys, completed ones too":
        assert words in repaired.out
    fsm("resume", "i")
    catch_up(engine)
    assert len(set(work.keys)) == 6


def test_a_wrong_item_is_repaired(fsm, engine):
    run(engine, each(["a", "bad"], JUST_WORK), {"work": by_item(bad=[Declined("no")])})
    bad = ids(engine)[1]
    for id in "i", bad:
        assert f"repair {bad} --item JSON" in commands(fsm("show", id))
    assert "has no item" in fsm("repair", "i", "--item", "1", code=1).err
    assert fsm("repair", bad, "--item", '"b"', "--json").json["item"] == "b"
    fsm("resume", "i")
    catch_up(engine)
    assert engine.get("i").steps["fan"] == ["a", "b"]


@pytest.mark.parametrize(
    "work",
    [
        {"call": "child", "input": "=input"},
        {"for_each": "=input.n", "do": JUST_WORK},
        {"for_each": "=[1]", "do": JUST_WORK, "join": "=input.n"},
    ],
)
def test_a_parent_with_bad_data_is_told_to_repair_its_input(fsm, engine, work):
    engine.register({"name": "child", "input": {"n": "list"}, "initial": "done", "states": {"done": DONE}})
    run(engine, {"fan": {**work, "next": "done"}}, {"work": Script()}, {"n": 2})
    assert commands(fsm("show", "i"))[0] == "repair i --input JSON"


@pytest.mark.parametrize("way_out", ["by hand", "give up"])
def test_a_losers_failed_undo_is_called_one(fsm, engine, paste, way_out):
    steps = {"work": Script(), "undo": Script(Declined("no"))}
    run(engine, each(["a", "b"], waits_for("go", **WORK), join="any"), steps)
    engine.fire("i", "go")
    engine.run_until_idle()
    loser = ids(engine)[1]
    parent, branch = fsm("show", "i"), fsm("show", loser)
    for words in "1 failed to undo", "error (undo: Declined)", "run the failed undos again":
        assert words in parent.out
    assert commands(parent) == [f"show {loser}", "resume i", "cancel i --no-undo"]
    by_hand = f"resume {loser} --result null --expected-version {engine.get(loser).version}"
    assert commands(branch) == [f"resume {loser}", by_hand, "show i"]
    if way_out == "by hand":
        paste(branch.out, f"fsm resume {loser} --result")
    else:
        paste(parent.out, "fsm cancel")
    engine.run_until_idle()
    assert engine.get("i").status == ("completed" if way_out == "by hand" else "cancelled")


def test_an_event_is_suggested_with_the_guard_it_must_pass(fsm, engine):
    rows = {"go": {"when": "event.actor == item", "to": "done"}, "stop": [{"when": "index", "to": "done"}, "done"]}
    launch(engine, each(["a", "b"], machine(wait={"on": rows})))
    assert section(fsm("show", "i"), "Next") == [
        "fsm fire i go # only if event.actor == item; give --actor",
        "fsm fire i stop",
    ]


def test_a_parent_names_what_blocks_it_now(fsm, engine, paste):
    work = by_item(a=[Declined("no"), "A"], b=[KeyError("b")], c=[KeyError("c")])
    run(engine, each(["a", "b", "c"], {**JUST_WORK, "retry": False}, max_parallel=1), {"work": work})
    a, b, c = ids(engine)
    engine.resume(a)
    engine.run_until_idle()
    shown = fsm("show", "i")
    assert f"error of its branch {a}, which no longer has it" in shown.out
    assert commands(shown)[:2] == [f"show {b}", f"show {c}"]

    engine.cancel(c)
    shown = fsm("show", "i")
    force = f"resume i --force --expected-version {engine.get('i').version}"
    assert commands(shown) == [f"show {b}", f"repair {b} --item JSON", force, "cancel i"]
    paste(shown.out, "fsm resume")


def test_a_deep_tree_is_cut_short_and_names_its_deepest_failure(fsm, engine):
    run(engine, {"again": {"call": "p", "next": "done"}})
    deepest = "i"
    while below := ids(engine, deepest):
        [deepest] = below
    shown = fsm("show", "i")
    lines = section(shown, "Branches")
    assert len(lines) == 12
    assert lines[-2] == f"the deepest failure: error (TooDeep) in again {deepest}"
    assert commands(shown)[0] == f"show {deepest}"
