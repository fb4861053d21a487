"""Very many errors, and a very long history."""

import pytest
import sqlalchemy as sa

from fsm_engine import Engine
from fsm_engine.store.alerts import alerts
from fsm_engine.store.queues import claims, lanes
from fsm_engine.store.reads import filters, instance_search
from fsm_engine.testing import FakeClock
from fsm_engine.worker.rounds.agenda import Agenda
from fsm_engine.worker.rounds.committer import Committer
from fsm_engine.worker.rounds.round import Round
from tests.benchmarks.copies import multiply
from tests.support.costs import effort
from tests.support.fleet import ORDER
from tests.support.processes import PATIENCE, Script, register
from tests.support.sizes import sized
from tests.support.sql import execute

# Rows as they are while they wait in both queues.
PASS_THROUGH = """
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {})
INSERT INTO fsm_instances (
    id, nonce, process, revision, state, status, version, created_at, updated_at, status_since, progress,
    ready_at, due_at, step, lane
) SELECT n, n, 'order', 1, 'charge', 'started', 1, 0, 0, 0, '{{}}', n, n, 'order/act', 'order' FROM numbers
"""


def test_10_a_flood_of_errors_with_three_watchdogs_a_slow_sink_and_one_watchdog_killed(engine, fleet):
    count = sized(600, 10_000)
    register(engine, {"a": {"next": {"when": "input.missing", "to": "done"}}}, watchdog={"error": "0s"})
    engine.start_many("p", [{}] * count)
    for _ in range(3):
        fleet.spawn(watches=True, hold_after=0)
    cut_off = fleet.next_call()

    order = engine.start("order")
    engine.run_until_idle()
    assert engine.get(order.id).status == "completed"

    fleet.kill(cut_off.pid)
    for pid in fleet.workers:
        fleet.release(pid)
    # As it would in two minutes.
    execute(engine, "UPDATE fsm_sinks SET leased_until = 0")
    assert fleet.listen(PATIENCE)[0].key == cut_off.key
    fleet.work_until(lambda: len(engine.alerts()) >= count)
    assert len({each.instance_id for each in engine.alerts(open=None)}) == len(engine.alerts(open=None)) == count
    assert len(execute(engine, "SELECT * FROM fsm_notifications")) <= 3


@pytest.mark.usefixtures("no_autovacuum")
def test_18_a_worker_looks_past_the_work_that_was_done_under_an_old_snapshot(engine, make_engine):
    engine.register(ORDER, {"act": Script()})
    agenda, committer = Agenda(), Committer(engine._catalog, "worker", 30_000_000, None)

    def efforts():
        agenda.forget(bookmarks_too=False)
        committer.commit(Round([], [], 1, True, True, agenda))
        abilities = engine._catalog.abilities()._replace(
            due_from=agenda.due_from, ready_from=agenda.bookmarks["order"]
        )
        given = {"now": 2**62, "most": 50, "lane": "order", "bookmarks": agenda.bookmarks, **abilities._asdict()}
        return [effort(engine, each, True, **given) for each in (lanes.CLAIM, claims.CLAIM_DUE, lanes.SURVEY)]

    with make_engine()._database.read() as old_snapshot:
        instance_search.count(old_snapshot, {}, None)
        before = efforts()
        execute(engine, PASS_THROUGH.format(sized(10_000, 1_000_000)))
        execute(
            engine, "UPDATE fsm_instances SET status = 'completed', ready_at = NULL, due_at = NULL, lane = NULL"
        )
        after = efforts()
    execute(engine, "DELETE FROM fsm_instances")
    assert all(then <= 2 * first + 20 for first, then in zip(before, after, strict=True)), (before, after)


def test_a_start_that_commits_long_after_it_was_made_is_still_found(on_postgres):
    clock, app = FakeClock(), sa.create_engine(on_postgres.replace("postgresql:", "postgresql+psycopg:"))
    with Engine(on_postgres, clock=clock) as engine, engine.worker(poll=0.05):
        engine.register(ORDER, {"act": Script()})
        with app.begin() as connection:
            engine.start("order", id="late", connection=connection)
            clock.advance("1h")
            assert engine.wait(engine.start("order").id, PATIENCE).status == "completed"
        assert engine.wait("late", PATIENCE).status == "completed"
    app.dispose()


@pytest.mark.usefixtures("no_autovacuum")
def test_18_claims_the_watchdog_and_counts_do_no_more_work_beside_a_long_history_and_an_old_snapshot(
    engine, make_engine
):
    originals = sized(200, 5_000)
    given = {"now": 2**62, "most": 50, "lane": "order", "bookmarks": {"order": 0}}
    given |= claims.Abilities(["order/act"], [])._asdict()
    unfinished = sa.select(sa.func.count()).where(*filters.conditions({"finished": False}))

    def efforts():
        engine.start_many("order", [{}] * 5)
        execute(engine, "ANALYZE")
        of_workers = lanes.CLAIM, claims.CLAIM_DUE, lanes.SURVEY, alerts.WATCHED
        found = [*(effort(engine, each, True, **given) for each in of_workers), effort(engine, unfinished, False)]
        engine.run_until_idle()
        return found

    engine.register(ORDER, {"act": Script()})
    engine.start_many("order", [{}] * originals, ids=map(str, range(originals)))
    engine.run_until_idle()
    before = efforts()
    multiply(engine, originals, sized(20, 200), with_logs=False)
    with make_engine()._database.read() as old_snapshot:
        seen = instance_search.count(old_snapshot, {}, None)
        after = efforts()
        assert instance_search.count(old_snapshot, {}, None) == seen
    assert all(then <= 2 * first + 20 for first, then in zip(before, after, strict=True)), (before, after)
    # `verify` would find that the copies have no logs.
    execute(engine, "DELETE FROM fsm_instances WHERE uid < 0")
