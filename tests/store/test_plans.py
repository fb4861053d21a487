"""The queries that must not slow down as the tables grow each search their own index."""

import re

import pytest

from fsm_engine import admin
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Horizon
from fsm_engine.store.events import identifiers
from fsm_engine.store.queues import claims, lanes
from fsm_engine.store.reads import audit_queries, figures, filters
from fsm_engine.store.tables import AUDIT
from tests.support.processes import DONE, register
from tests.support.sql import execute, plan_of, plan_of_sql, record_statements

pytestmark = pytest.mark.usefixtures("no_autovacuum")

ABOUT = {"now": 0, "most": 50, "lane": "p", "bookmarks": {"p": 0}, **claims.Abilities(["p/work"], [])._asdict()}
ABOUT |= {"after": "p/", "full": [], "hands": {"p/a": 1}, "pool": "api", "lanes": ["p"], "names": ["api"]}
OF_WORKERS = [
    (claims.CLAIM_DUE, "fsm_instances_due"),
    (lanes.CLAIM, "fsm_instances_ready"),
    (lanes.NEXT_IN_LANE, "fsm_instances_ready"),
    (lanes.NEXT_TENANTS, "fsm_instances_turns"),
    (lanes.CLAIM_FOR_TENANTS, "fsm_instances_turns"),
    (lanes.FRONTS, "fsm_instances_ready"),
    *((lanes.SURVEY, f"fsm_instances_{each}") for each in ("due", "ready", "turns", "suspects")),
    (alerts.WATCHED, "fsm_instances_watched"),
]
LISTS = [
    ({"status": "error"}, "fsm_instances_by_status"),
    ({"process": "rare"}, "fsm_instances_by_process"),
    ({"process": "p", "status": "error"}, "fsm_instances_by_status"),
    ({"reason": "retrying"}, "fsm_instances_by_status"),
    ({"process": "p", "error": "Timeout"}, "fsm_instances_by_status"),
    ({"status": "error", "newest_first": True}, "fsm_instances_by_status"),
    ({"process": "rare", "newest_first": True}, "fsm_instances_by_process"),
    ({"tenant": "rare"}, "fsm_instances_by_tenant"),
    ({"labels": [[["customer"], ["7"]]]}, "fsm_labels_by_value"),
]
AUDIT_PAGES = [
    ({"actor": "clerk"}, "fsm_audit_by_actor"),
    ({"event": "approve"}, "fsm_audit_by_event"),
    ({"from_state": "appeal"}, "fsm_audit_by_from_state"),
    ({"to_state": "declined"}, "fsm_audit_by_to_state"),
    ({"since": 2**62}, "fsm_audit_by_time"),
    ({"since": 2**62, "newest_first": True}, "fsm_audit_by_time"),
]
# SQLite calls it a search when it reads a whole table for a minimum.
SCAN = r"(Seq Scan on|SCAN) fsm_(instances|audit|labels)\b|SEARCH fsm_(instances|audit|labels)\b(?! USING)"
SQLITE_SORT, POSTGRES_SORT = "TEMP B-TREE", "Sort Key"


@pytest.fixture
def crowded(engine):
    register(engine, {"wait": {"on": {"go": "done"}, "after": {"delay": "1d", "to": "done"}}})
    engine.register({"name": "rare", "initial": "done", "states": {"done": DONE}})
    engine.start_many("p", [{}] * 3000)
    engine.start_many("rare", [{}] * 10)
    execute(engine, "INSERT INTO fsm_labels SELECT uid, 'customer', uid FROM fsm_instances")
    yield engine
    execute(engine, "DELETE FROM fsm_labels")


def check(plan, index, *unwanted):
    assert index in plan
    assert not re.search("|".join([SCAN, *unwanted]), plan), plan


def check_workers(engine):
    for query, index in OF_WORKERS:
        check(plan_of(engine, query, writes=True, **ABOUT), index, SQLITE_SORT, POSTGRES_SORT)


def first_page(search, filter):
    return search.page_query({**filter, "newest_first": None}, None, 100, "newest_first" in filter)


def check_lists(engine):
    """PostgreSQL may sort what it expects to be a few rows."""
    for filter, index in LISTS:
        query = first_page(filters, filter | {"only_roots": True})
        check(plan_of(engine, query), index, SQLITE_SORT)
    for part in filters.by_status({"finished": False, "only_roots": True}):
        # Nearly all are paused here, so for those the table's own order is as good.
        if part["status"] != "paused":
            check(plan_of(engine, first_page(filters, part)), "fsm_instances_by_status", SQLITE_SORT)
    for filter, index in AUDIT_PAGES:
        query = first_page(audit_queries, filter)
        check(plan_of(engine, query), index, SQLITE_SORT)
    check(plan_of(engine, figures.ENDINGS, since=0, most=5000), "fsm_audit_endings", SQLITE_SORT)


def test_claims_timers_and_the_watchdog_stay_on_their_indexes_whatever_the_statistics(crowded):
    check_workers(crowded)
    execute(crowded, "ANALYZE")
    check_workers(crowded)


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_following_one_instance_reads_only_what_is_new(crowded):
    engine = crowded
    engine.start("p", id="i")
    execute(
        engine,
        "INSERT INTO fsm_audit (instance_uid, version, at, trigger, to_state, to_status, actor, detail)"
        " SELECT uid, n, 0, 'event', 'wait', 'paused', 'a', '{}' FROM fsm_instances, generate_series(2, 5000) n"
        " WHERE id = 'i'",
    )
    execute(engine, "ANALYZE")
    with engine._database.read() as transaction:
        seen = transaction.horizon(AUDIT, Horizon())
    engine.start("p")
    with engine._database.read() as transaction:
        commits = audit_queries.Commits(seen, transaction.horizon(AUDIT, seen))
        place = audit_queries.place_before(transaction, commits)
    plan = plan_of(engine, audit_queries.page_query({"instance": "i", "commits": commits}, place, 100))
    execute(engine, "DELETE FROM fsm_audit WHERE version > 1")
    check(plan, "fsm_audit_pk")


def test_lists_stay_on_their_indexes(crowded):
    # PostgreSQL gathers statistics by itself. SQLite has none unless someone asks.
    if crowded._database.engine.name == "sqlite":
        check_lists(crowded)
    execute(crowded, "ANALYZE")
    check_lists(crowded)


@pytest.mark.parametrize(
    "read",
    [
        pytest.param(admin.figures.overview, id="overview"),
        pytest.param(admin.figures.recent_endings, id="recent"),
        pytest.param(lambda engine: admin.processes.detail(engine, "p", None), id="process"),
        *(
            pytest.param(lambda engine, given=given: admin.selections.select(engine, **given).page(), id=name)
            for name, given in {
                "ended": {"process": "over", "status": "completed", "ended_since": "0s"},
                "changed": {"changed_by": "key", "status": "completed"},
                "stuck": {"process": "over", "state": "done", "stuck": "paused"},
            }.items()
        ),
        pytest.param(admin.figures.troubles, id="troubles"),
        pytest.param(admin.figures.capacity, id="workers"),
        pytest.param(lambda engine: admin.selections.select(engine, step="p/work").count(), id="queued"),
        pytest.param(lambda engine: engine.health(), id="health"),
    ],
)
def test_no_statement_of_a_polled_page_reads_the_finished_instances(engine, clock, monkeypatch, read):
    register(engine, {"wait": {"on": {"go": "done"}}})
    engine.register({"name": "over", "initial": "done", "states": {"done": DONE}})
    engine.start_many("over", [{}] * 3000)
    clock.advance("1h")
    engine.start_many("p", [{}] * 3)
    if engine._database.engine.name != "sqlite":
        execute(engine, "ANALYZE")
    statements = record_statements(engine, monkeypatch)
    read(engine)
    queries = [(sql, parameters) for sql, parameters in statements if "FROM fsm_" in sql]
    assert queries
    for sql, parameters in queries:
        plan = plan_of_sql(engine, sql, parameters)
        assert not re.search(SCAN, plan), f"{sql}\n{plan}"


def test_the_inbox_and_send_to_search_their_indexes(engine, monkeypatch):
    review = {"task": {"roles": ["a", "b"], "due": "1d"}, "on": {"go": "done"}}
    register(engine, {"review": review}, identifiers={"n": "=input.n"}, on={"news": {}})
    engine.start_many("p", [{"n": n} for n in range(1500)])
    if engine._database.engine.name != "sqlite":
        execute(engine, "ANALYZE")
    statements = record_statements(engine, monkeypatch)

    assert len(engine.tasks(actor="ann", roles=["a"]).page(10).items) == 10
    [(sql, parameters)] = [each for each in statements if "fsm_tasks" in each[0]]
    plan = plan_of_sql(engine, sql, parameters)
    check(plan, "fsm_tasks_by_role", SQLITE_SORT, "(Seq Scan on|SCAN) fsm_tasks")
    for query, index in (
        (identifiers._FREE_ALL, "fsm_identifiers_held"),
        (identifiers.to_forget(0), "fsm_identifiers_free"),
    ):
        check(plan_of(engine, query, writes=True, **({"uid": 1, "now": 0} if "held" in index else {})), index)
