"""A round decides from the worker's own copies, and its write finds out which of them were no longer true."""

import time

import psycopg
import pytest
import sqlalchemy as sa
from msgspec.structs import replace

from fsm_engine import StorageError
from fsm_engine.clock import SECOND
from fsm_engine.store.db.database import Collision
from fsm_engine.store.db.postgres.server_time import ServerTime, moment
from fsm_engine.store.writes import contexts, instances
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.committer import Committer
from fsm_engine.worker.rounds.round import Round
from tests.support.processes import Script, register, triggers, where
from tests.support.sql import execute, record_statements

only_postgres = pytest.mark.parametrize("url", ["postgres"], indirect=True)
THREE_STEPS = {
    "a": {"run": "work", "undo": "work", "args": {"n": 1}, "next": {"to": "b", "set": {"x": 1}}},
    "b": {"run": "work", "next": "c"},
    "c": {"run": "work", "next": "done"},
}


class Worker:
    """Its attempts have all returned by the next round."""

    def __init__(self, engine, ids, states=THREE_STEPS):
        register(engine, states, {"work": Script()})
        engine.start_many("p", [{}] * len(ids), ids=list(ids))
        self.committer, self.agenda, self.jobs = Committer(engine._catalog, "w", 30 * SECOND, None), Agenda(), []
        self.commit()

    def round(self):
        for job in self.jobs:
            job.outcome = job.returned(job.call.work.state)
        return Round(self.jobs, [], 50, takes_timers=True, checks_running=False, agenda=self.agenda)

    def commit(self):
        self.committer.commit(round := self.round())
        return self.follow_up(round)

    def follow_up(self, round):
        self.jobs = [job for job in self.jobs if job not in (*round.settled, *round.late)] + round.begun
        return sorted(job.snapshot.id for job in round.settled)


def test_an_instance_that_has_changed_is_left_out_and_decided_anew(engine):
    worker = Worker(engine, "ijk")
    engine.pause("j")
    assert worker.commit() == ["i", "k"]
    assert (triggers(engine, "j"), engine.checkpoints("j"), engine.get("j").vars) == ("start begin pause", [], {})
    assert worker.commit() == ["i", "j", "k"]
    assert (where(engine, "j"), engine.get("j").steps) == ("paused/operator a", {"a": "a"})


@pytest.mark.parametrize("change", ["lease_token = 'another'", f"awaited_until = {2**60}"])
def test_so_is_one_that_has_changed_without_a_new_version(engine, change):
    worker = Worker(engine, "ij")
    execute(engine, f"UPDATE fsm_instances SET {change} WHERE id = 'j'")
    assert (worker.commit(), triggers(engine, "j")) == (["i"], "start begin")


@only_postgres
def test_instances_that_a_caller_has_locked_hold_up_no_other(engine, make_engine):
    worker = Worker(engine, "abcdefgh")
    engine.start("p", id="z")
    worker.agenda.forget()
    with make_engine()._database.write() as caller:
        for id in "abcdefgh":
            instances.lock_by_id(caller, id)
        assert [worker.commit() for _ in range(5)] == [[], ["z"], ["z"], ["z"], []]
    assert (where(engine, "z"), worker.commit()) == ("completed done", [*"abcdefgh"])


def test_a_loop_replaces_its_result_in_the_statement_that_stores_the_next(engine):
    again = {"a": {"run": "work", "undo": "work", "settle": True, "next": "a"}}
    worker = Worker(engine, "ij", again)
    assert [worker.commit() for _ in range(3)] == [["i", "j"]] * 3
    assert execute(engine, "SELECT visit FROM fsm_checkpoints WHERE read_as = 'a'") == [(3,), (3,)]


def send_into_the_void(worker, url, monkeypatch):
    """A round whose statement gets no reply. Returns what makes it arrive."""
    held_back = []

    def lose(cursor, *statement, **options):
        held_back.append(statement)
        raise psycopg.OperationalError("the connection is lost")

    def deliver():
        with psycopg.connect(url, autocommit=True) as connection:
            psycopg.RawCursor(connection).execute(*held_back[0])

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(psycopg.RawCursor, "execute", lose)
        worker.committer.commit(round := worker.round())
    round.leave_unconfirmed()
    return deliver


@only_postgres
@pytest.mark.parametrize("arrives", ["before the question", "after the question", "never"])
def test_a_statement_with_no_reply_is_stored_once_whenever_it_arrives(engine, url, monkeypatch, arrives):
    worker = Worker(engine, "ijk")
    engine.pause("i")
    deliver = send_into_the_void(worker, url, monkeypatch)
    if arrives == "before the question":
        deliver()
    assert worker.commit() == ["i", "j", "k"]
    if arrives == "after the question":
        deliver()
    assert [worker.commit() for _ in range(3)] == [["j", "k"], ["j", "k"], []]
    assert [triggers(engine, id) for id in "ij"] == ["start begin pause checkpoint", "start begin next next next"]


@only_postgres
@pytest.mark.parametrize("arrives", [False, True])
def test_a_lost_reply_makes_no_worker_wait_for_a_caller(engine, make_engine, url, monkeypatch, arrives):
    worker = Worker(engine, "ij")
    deliver = send_into_the_void(worker, url, monkeypatch)
    if arrives:
        deliver()
    with make_engine()._database.write() as caller:
        instances.lock_by_id(caller, "i")
        assert [worker.commit() for _ in range(4)] == [["j"], ["j"], ["j"], []]
    assert [worker.commit() for _ in range(3)] == [["i"]] * 3
    assert [triggers(engine, id) for id in "ij"] == ["start begin next next next"] * 2


@only_postgres
def test_it_works_where_every_transaction_is_serializable_by_default(url, make_engine):
    with psycopg.connect(url, autocommit=True) as admin:
        admin.execute(f"ALTER DATABASE {admin.info.dbname} SET default_transaction_isolation TO serializable")
    engine = make_engine()
    worker = Worker(engine, "i")
    with engine._database.write(lazily=True) as transaction:
        assert transaction._cursor.execute("SHOW transaction_isolation").fetchone() == ("read committed",)
    assert worker.commit() == ["i"]


@only_postgres
def test_the_settings_of_writers_reach_no_reader_and_no_step(engine):
    show = sa.text("SELECT current_setting('enable_seqscan'), current_setting('plan_cache_mode')")
    with engine._database.write(by_key=True) as transaction:
        assert transaction.run(show).one() == ("off", "force_generic_plan")
    with engine._database.read() as transaction:
        assert transaction.run(show).one() == ("on", "auto")
    with engine._database.lend(5) as loan:
        assert loan.connection.execute(show).one() == ("on", "auto")


# Time


def servers_time(engine):
    return execute(engine, "SELECT CAST(extract(epoch FROM clock_timestamp()) * 1e6 AS bigint)")[0][0]


@only_postgres
def test_a_single_statement_has_the_server_s_time_whatever_the_host_s_is(make_engine, monkeypatch):
    real = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: real() + 3600 * 10**9)
    engine, onlooker = make_engine(clock=None), make_engine(clock=None)
    register(engine, {"a": {"on": {"go": "done"}}})
    for number in range(50):
        before = servers_time(onlooker)
        engine.start("p", id=str(number))
        [(at,)] = execute(onlooker, "SELECT created_at FROM fsm_instances WHERE id = :id", id=str(number))
        assert before <= at <= servers_time(onlooker)


@only_postgres
@pytest.mark.parametrize("claims_too", [False, True])
def test_nothing_is_written_at_a_time_that_the_server_has_not_reached(make_engine, claims_too):
    engine = make_engine(clock=None)
    worker = Worker(engine, "i")
    if claims_too:
        worker.agenda.forget()

    def set_the_server_s_clock_back():
        engine._database._time.note(servers_time(engine) + 20 * SECOND, moment())

    set_the_server_s_clock_back()
    with pytest.raises(Collision):
        worker.commit()
    assert (triggers(engine), worker.commit()) == ("start begin", ["i"])
    set_the_server_s_clock_back()
    engine.start("p")
    assert execute(engine, "SELECT max(at) FROM fsm_audit")[0][0] <= servers_time(engine)


@only_postgres
def test_an_early_estimate_is_not_taken_for_a_fault_of_the_instance(make_engine):
    make_engine(clock=None).register({"name": "child", "initial": "z", "states": {"z": {"end": "completed"}}})
    engine = make_engine(clock=None)
    register(engine, {"a": {"call": "child", "next": "done"}})
    engine._database._time.note(servers_time(engine) + 20 * SECOND, moment())
    assert engine.start("p").status == "completed"


def test_an_estimate_lasts_a_second_and_not_through_the_host_s_sleep():
    clock, asked = ServerTime(), moment()
    assert clock.estimate(asked) is None
    clock.note(5_000, asked)
    assert clock.estimate(replace(asked, stopwatch=asked.stopwatch + 70)) == 5_070
    assert clock.estimate(replace(asked, stopwatch=asked.stopwatch + SECOND)) is None
    assert clock.estimate(replace(asked, calendar=asked.calendar + 60 * SECOND)) is None


# Large contexts


def test_timers_with_large_inputs_are_each_read_about_once_and_starve_no_step(engine, clock, monkeypatch):
    engine.register(
        {
            "name": "heavy",
            "initial": "wait",
            "states": {
                "wait": {"after": {"delay": 5, "when": "len(input.text) > 0", "to": "done"}},
                "done": {"end": "completed"},
            },
        }
    )
    engine.start_many("heavy", [{"text": "x" * 1_000_000}] * 30)
    worker, read, give = Worker(engine, "i"), [], contexts._give
    monkeypatch.setattr(contexts, "_give", lambda *given: (read.append(len(given[1])), give(*given)))
    clock.advance(5)
    engine.start("p", id="bystander")
    worker.agenda = Agenda()
    worker.commit()
    assert where(engine, "bystander") == "running/executing a"
    read.clear()
    while engine.instances(process="heavy", finished=False).count():
        worker.commit()
    assert (max(read), sum(read)) == (5, 25)


def test_each_queue_is_served_even_if_the_one_before_has_used_up_its_time(engine, clock, monkeypatch):
    worker = Worker(engine, "ij", {"a": {"run": "work", "after": {"delay": 1, "to": "done"}}})
    worker.commit()
    monkeypatch.setattr("fsm_engine.worker.rounds.decider._DECIDING_SECONDS", -1)
    clock.advance(1)
    engine.start("p", id="k")
    worker.agenda.forget()
    worker.commit()
    assert [where(engine, id) for id in "ijk"] == ["completed done", "paused/waiting a", "running/executing a"]


def test_a_round_writes_all_that_usual_steps_need_together(engine, url, monkeypatch):
    worker = Worker(engine, "abcdefgh")
    statements, counts = record_statements(engine, monkeypatch), []
    for _ in THREE_STEPS:
        statements.clear()
        assert len(worker.commit()) == 8
        counts.append(len(statements))
    # On SQLite: the check, and then one for each table.
    assert counts == ([6, 4, 5] if url.startswith("sqlite") else [1, 1, 1])


def test_a_round_that_loses_every_time_is_reported_and_does_not_spin_for_ever(engine, monkeypatch):
    def lose(committer, round):
        raise Collision("a row changed after it was read")

    monkeypatch.setattr(Committer, "commit", lose)

    with pytest.raises(StorageError, match="a row changed"):
        engine.run_until_idle()
