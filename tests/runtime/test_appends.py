"""A list that grows by `append` costs the same to write at any length, and reads back whole."""

from datetime import date
from decimal import Decimal

import pytest

from fsm_engine import Limits
from fsm_engine.machine import pieces
from fsm_engine.store.writes import instances
from fsm_engine.values import size_of
from tests.support.processes import Script, launch, run
from tests.support.sql import execute, record_statements
from tests.support.trees import each

KILOBYTE = "x" * 1_000
ELEMENTS = [KILOBYTE, {"$decimal": "é", "price": Decimal("19.90")}, [date(2030, 1, 1), 2**70], None, KILOBYTE * 9]
COUNT = {"n": "=vars.n + 1"}
ROWS = {
    "add": {"to": "wait", "set": COUNT, "append": {"log": "=event.data.x"}},
    "add to both": {"to": "wait", "append": {"log": "=event.data.x", "other": "=event.data.x"}},
    "count": {"to": "wait", "set": COUNT},
    "trim": {"to": "wait", "set": {"log": "=vars.log[-2:]"}},
    "stop": "done",
}


def begin(engine):
    return launch(engine, {"wait": {"on": ROWS}}, vars={"log": [], "n": 0})


def add(engine, *elements, event="add"):
    for element in elements:
        instance = engine.fire("i", event, {"x": element})
    return instance


def stored_pieces(engine):
    return execute(engine, "SELECT count(*) FROM fsm_values WHERE name LIKE 'vars/%'")[0][0]


def sizes(engine):
    with engine._database.read() as transaction:
        [snapshot] = instances.by_ids(transaction, ["i"])
    return snapshot.sizes["vars"], size_of(snapshot.vars)


@pytest.mark.parametrize("driver", ["steps", "fire"])
def test_late_turns_write_and_measure_no_more_than_early_ones(engine, monkeypatch, driver):
    statements, measured, marks = record_statements(engine, monkeypatch), [], []
    monkeypatch.setattr(pieces, "size_of", lambda value: measured.append(size_of(value)) or measured[-1])

    def turn():
        marks.append((len(statements), sum(measured)))
        return KILOBYTE

    if driver == "steps":
        again = [{"when": "vars.n < 90", "to": "a", "set": COUNT, "append": {"log": "=steps.a"}}, {"to": "done"}]
        run(engine, {"a": {"run": "turn", "next": again}}, {"turn": turn}, vars={"log": [], "n": 0})
    else:
        begin(engine)
        for _ in range(90):
            add(engine, turn())

    def cost(first, last):
        (start, measured_before), (end, measured_after) = marks[first], marks[last]
        return sum(len(str(values)) for _, values in statements[start:end]), measured_after - measured_before

    assert all(0 < late < 1.1 * early for early, late in zip(cost(9, 27), cost(63, 81), strict=True))
    assert engine.get("i").vars == {"log": [KILOBYTE] * 90, "n": 90}


def test_it_reads_back_as_it_was_after_every_kind_of_change(engine):
    begin(engine)
    for event in ["add"] * 11 + ["count", "add to both", "add", "trim", "add to both"]:
        shown = add(engine, *ELEMENTS, event=event).vars
        assert repr(engine.get("i").vars) == repr(shown)
        assert len(set(sizes(engine))) == 1
    assert shown == {"log": ELEMENTS[-2:] + ELEMENTS, "n": 65, "other": ELEMENTS * 2}
    assert stored_pieces(engine) == 4


def test_a_short_list_is_stored_with_the_other_variables(engine):
    begin(engine)
    add(engine, *[KILOBYTE] * 8)
    assert stored_pieces(engine) == 0


def test_a_repair_replaces_all_of_it(engine):
    begin(engine)
    add(engine, *ELEMENTS * 3)
    engine.pause("i")
    engine.repair("i", vars={"log": "none"})
    assert (engine.get("i").vars["log"], stored_pieces(engine)) == ("none", 0)


def test_one_decision_may_seal_a_list_replace_it_and_seal_it_again(engine):
    long = {"append": {"log": KILOBYTE * 9}}
    changes = [long, long, {"set": {"log": [1]}}, long]
    states = {f"s{n}": {"next": {"to": f"s{n + 1}", **change}} for n, change in enumerate(changes)}
    launch(engine, states | {"s4": {"next": "done"}})
    assert (engine.get("i").vars, stored_pieces(engine)) == ({"log": [1, KILOBYTE * 9]}, 1)


def test_a_long_list_that_was_stored_whole_is_written_once_more(engine, monkeypatch):
    launch(engine, {"wait": {"on": ROWS}}, vars={"log": [KILOBYTE] * 100, "n": 0})
    add(engine, 1)
    statements = record_statements(engine, monkeypatch)
    assert add(engine, 2).vars["log"] == [*[KILOBYTE] * 100, 1, 2]
    assert len(str([values for _, values in statements])) < 5_000


@pytest.mark.parametrize(("spare", "status"), [(0, "completed"), (-1, "error")])
def test_the_limit_on_the_context_counts_it_to_the_byte(make_engine, spare, status):
    engine = make_engine(limits=Limits(context_bytes=len("{}") + size_of({"log": [KILOBYTE] * 18}) + spare))
    again = [{"when": "len(vars.log) < 18", "to": "a", "append": {"log": KILOBYTE}}, {"to": "done"}]
    assert launch(engine, {"a": {"next": again}}, vars={"log": []}).status == status


def test_branches_inherit_all_of_it_and_their_parent_goes_on_appending(engine):
    row, work = {"append": {"log": KILOBYTE * 9}}, Script(lambda ctx: len(ctx.vars["log"]))
    fan = each([1, 2], {"run": "work"}, max_parallel=1, next={"to": "done", **row})
    ended = run(engine, {"a": {"next": {"to": "fan", **row}}, **fan}, {"work": work})
    assert (ended.steps["fan"], ended.vars) == ([1, 1], {"log": [KILOBYTE * 9] * 2})


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE fsm_values SET value = 'oops' WHERE name = 'vars/1/log'",
        "DELETE FROM fsm_values WHERE name = 'vars/0/log'",
        "DELETE FROM fsm_values WHERE name = 'vars'",
    ],
)
def test_a_damaged_piece_is_found_and_the_instance_can_be_cancelled(make_engine, damage):
    engine = make_engine()
    begin(engine)
    add(engine, *ELEMENTS * 3)
    execute(engine, damage)
    assert "its stored vars cannot be read" in str(engine.verify())
    assert engine.cancel("i").status == "cancelled"
