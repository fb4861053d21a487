"""A process with no schedule, pool or transactional step pays for none of them."""

from fsm_engine.testing import run_for
from tests.support.processes import Script, register
from tests.support.sql import record_statements

PLAIN = {
    "a": {"run": "work", "undo": "work", "next": "b"},
    "b": {"run": "work", "on": {"go": "c"}},
    "c": {"after": {"delay": 5, "to": "done"}},
}


def test_each_call_takes_so_many_statements_and_no_more(engine, url, monkeypatch):
    statements, counts = record_statements(engine, monkeypatch), []
    for call in (
        lambda: register(engine, PLAIN, {"work": Script()}),
        lambda: register(engine, PLAIN),
        lambda: engine.start("p", id="i"),
        engine.run_until_idle,
        lambda: engine.fire("i", "go"),
        lambda: run_for(engine, 10),
        engine.run_until_idle,
    ):
        statements.clear()
        call()
        counts.append(len(statements))
    # On PostgreSQL those that begin and end a transaction are among them.
    # A worker says that it is live once in a quarter of its lease, and the first time puts its revision in force.
    assert counts == ([5, 1, 3, 27, 5, 19, 1] if url.startswith("sqlite") else [12, 3, 1, 25, 5, 32, 3])


def test_a_fire_looks_up_its_key_in_one_statement(engine, monkeypatch):
    register(engine, {"a": {"on": {"go": "done"}}})
    engine.start("p", id="i")
    statements = record_statements(engine, monkeypatch)
    engine.fire("i", "go", key="k")
    assert sum("FROM fsm_event_keys" in sql for sql, _ in statements) == 1
