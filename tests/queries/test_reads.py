"""Selections, `wait` and `verify`."""

import pytest
import sqlalchemy as sa

from fsm_engine import InvalidInput, StorageError
from tests.support.processes import DONE, Declined, Script, launch, register, run, where

WAIT = {"wait": {"on": {"go": "done"}}}


@pytest.fixture
def ids(engine):
    register(engine, WAIT)
    engine.register({"name": "q", "initial": "done", "states": {"done": DONE}})
    ids = [each.id for each in engine.start_many("p", [{}] * 250)]
    engine.start("q", id="other")
    for id in ids[:3]:
        engine.fire(id, "go")
    return ids


def test_filters_combine(engine, ids):
    assert [each.id for each in engine.instances()] == [*ids, "other"]
    assert [each.id for each in engine.instances(status="Completed")] == [*ids[:3], "other"]
    assert [each.id for each in engine.instances(process="p", state="done")] == ids[:3]
    assert engine.instances(process="p", status="paused").count() == 247
    limited = engine.instances(limit=200)
    assert (limited.count(), len(list(limited))) == (200, 200)


def test_pages_miss_nothing_while_their_instances_change(engine, ids):
    waiting, seen, cursor = engine.instances(status="paused"), [], None
    for size in (100, 100, 47):
        page = waiting.page(size, cursor)
        seen += [engine.cancel(each.id).id for each in page.items[:2]] + [each.id for each in page.items[2:]]
        cursor = page.next_cursor
    assert (seen, cursor) == (ids[3:], None)


def test_a_cursor_that_is_cut_short_or_of_another_list_is_refused(engine, ids):
    for cursor in engine.instances().page(1).next_cursor[:-1], engine.audit().page(1).next_cursor:
        with pytest.raises(InvalidInput, match="cursor"):
            engine.instances().page(1, cursor)


def test_an_argument_too_large_to_print_is_refused_like_any_other(engine, ids):
    for name in "process", "status", "limit", "since", "parent":
        with pytest.raises(InvalidInput, match="a huge int"):
            engine.instances(**{name: 10**5_000})
    with pytest.raises(InvalidInput, match="a huge int"):
        engine.pause(ids[0], expected_version=10**5_000)


def test_bad_filters_are_refused(engine):
    with pytest.raises(InvalidInput, match="did you mean 'error'"):
        engine.instances(status="eror")
    with pytest.raises(InvalidInput, match="cursor"):
        engine.instances().page(10, "'; --")
    with pytest.raises(InvalidInput, match="size"):
        engine.instances().page(0)


def test_wait_returns_at_an_end_or_an_error(engine):
    launch(
        engine,
        {"wait": {"on": {"go": "work"}}, "work": {"run": "work", "next": "done"}},
        {"work": Script(Declined(), 1)},
    )
    with pytest.raises(TimeoutError, match="still paused"):
        engine.wait("i", timeout=0)
    with engine.worker():
        engine.fire("i", "go")
        assert engine.wait("i").status == "error"
        engine.resume("i")
        assert engine.wait("i").status == "completed"


def tamper(engine, statement):
    with engine._database.write() as transaction:
        assert transaction.run(sa.text(statement)).rowcount > 0


def test_verify_finds_each_kind_of_damage(make_engine):
    engine = make_engine()
    states = {"a": {"run": "work", "undo": "work", "next": {"to": "b", "set": {"n": 1}}}, "b": {"on": {"go": "c"}}}
    register(engine, states | {"c": {"on": {"later": "done"}}}, {"work": Script()})
    damages = {
        "DELETE FROM fsm_audit WHERE version = 2 AND {owner}": "its log has 3 records",
        "UPDATE fsm_instances SET state = 'a' WHERE {row}": "its log ends paused in 'b'",
        "UPDATE fsm_instances SET status = 'running', reason = 'ready' WHERE {row}": "no worker will ever look",
        "UPDATE fsm_instances SET revision = 9 WHERE {row}": "revision 9 of 'p' is missing",
        "UPDATE fsm_audit SET to_state = 'c' WHERE version = 3 AND {owner}": "by no row of revision 1",
        "UPDATE fsm_audit SET to_status = 'completed' WHERE version = 2 AND {owner}": "follows a final record",
        "UPDATE fsm_audit SET detail = 'oops' WHERE {owner}": "cannot be read",
        "DELETE FROM fsm_checkpoints WHERE {owner}": "which is not stored",
        "UPDATE fsm_values SET value = '{{}}' WHERE {owner}": "not those that its log adds up to",
        "DELETE FROM fsm_mailbox WHERE {owner}": "its mailbox has 0",
        "DELETE FROM fsm_debts WHERE {owner}": "but 0 are stored",
    }
    ids = [each.id for each in engine.start_many("p", [{}] * (len(damages) + 1))]
    engine.run_until_idle()
    for id in ids:
        engine.send(id, "later")
    assert engine.verify() == []
    for id, statement in zip(ids, damages, strict=False):
        row = f"id = '{id}'"
        tamper(
            engine, statement.format(row=row, owner=f"instance_uid = (SELECT uid FROM fsm_instances WHERE {row})")
        )
    tamper(engine, f"DELETE FROM fsm_instances WHERE id = '{ids[-1]}'")
    found = engine.verify()
    for id, expected in zip(ids, damages.values(), strict=False):
        assert any(problem.startswith(id) and expected in problem for problem in found), expected
    assert "fsm_audit: 4 rows belong to no instance" in found


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE fsm_instances SET progress = 'oops' WHERE uid = 1",
        "UPDATE fsm_values SET value = 'oops' WHERE instance_uid = 1",
        "UPDATE fsm_instances SET revision = 9 WHERE uid = 1",
    ],
)
def test_a_damaged_instance_does_not_stall_its_batch(make_engine, damage):
    engine = make_engine()
    launch(engine, {"work": {"run": "work", "next": "done"}}, {"work": Script()}, {"n": 0})
    engine.start_many("p", [{"n": 1}] * 99)
    tamper(engine, damage)
    engine.run_until_idle()
    assert (engine.instances(status="completed").count(), engine.get("i").error.type) == (99, "DamagedInstance")
    with pytest.raises(StorageError):
        engine.resume("i")


def test_one_bad_result_or_expression_does_not_stall_its_batch(engine):
    work = Script(lambda ctx: object() if ctx.input["n"] == 1 else ctx.input["n"])
    states = {"work": {"run": "work", "next": {"when": "1 / steps.work > 0", "to": "done"}}}
    register(engine, states, {"work": work})
    engine.start_many("p", [{"n": n} for n in range(2, 100)] + [{"n": 1}])
    assert run(engine, states, given={"n": 0}).error.type == "ExpressionError"
    assert (engine.instances(status="completed").count(), work.count, where(engine)) == (98, 100, "error work")
