"""Claims that wait, and claims that race."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from queue import Queue
from select import select

import pytest

from fsm_engine import admin
from fsm_engine.store.queues import lanes
from fsm_engine.web.api.work import LongPolls
from tests.external.remote import answer_on, charging, register_pooled, start_for, waiting_claim
from tests.support.costs import effort
from tests.support.processes import PATIENCE, register, where


@pytest.fixture
def news(monkeypatch):
    """Queues that get an entry as each claim arrives, looks for work, and is answered."""
    news = {name: Queue() for name in ("arrived", "looked", "answered")}
    claim, look = LongPolls.claim, admin.work.claim

    async def noted_claim(*given):
        news["arrived"].put(None)
        items = await claim(*given)
        news["answered"].put(items)
        return items

    def noted_look(engine, steps, limit, *rest):
        items = look(engine, steps, limit, *rest)
        news["looked"].put(limit)
        return items

    monkeypatch.setattr(LongPolls, "claim", noted_claim)
    monkeypatch.setattr(admin.work, "claim", noted_look)
    return lambda name, count=1: [news[name].get(timeout=PATIENCE) for _ in range(count)]


def test_a_claim_waits_for_work_or_for_its_time_to_pass(engine, remote, news, make_engine):
    with waiting_claim(remote) as connection:
        news("looked")
        # The first is at the front of the line, and the second alone in another.
        assert (remote.claim("charge", wait="20ms"), remote.claim("refund", wait="20ms")) == ([], [])
        elsewhere = make_engine()
        register(elsewhere, charging())
        elsewhere.start("p", id="i")
        assert answer_on(connection) == ["i"]


def test_a_client_that_has_gone_gets_no_work(engine, remote, news):
    register(engine, charging())
    with waiting_claim(remote) as first:
        news("looked")
        with waiting_claim(remote):
            news("arrived", 2)
        engine.start_many("p", [{}] * 2, ids=["a", "b"])
        assert answer_on(first) == ["a"]
    assert (news("answered", 2)[1], where(engine, "b")) == ([], "started pay")
    with waiting_claim(remote, steps=["nothing"]):
        news("arrived")
    assert news("answered") == [[]]


def test_hundreds_of_claims_wait_with_few_threads_and_connections(engine, remote, news):
    register(engine, charging())
    threads, pool = threading.active_count(), engine._database.engine.pool
    with ExitStack() as stack:
        claims = [stack.enter_context(waiting_claim(remote, limit=number + 1)) for number in range(300)]
        news("arrived", 300)
        assert len(set(news("looked", 8))) == 1
        assert (threading.active_count() - threads <= 4, pool.checkedout() <= 4) == (True, True)
        assert [remote.client.get(path).status_code for path in ("/", "/api/v1/stats")] == [200, 200]
        engine.start("p", id="i")
        assert [answer_on(each) for each in select(claims, [], [], PATIENCE)[0]] == [["i"]]
    assert sum(map(len, news("answered", 300))) == 1


def test_servers_that_claim_at_once_give_out_each_item_once_and_keep_to_the_pool(engine, make_engine):
    register_pooled(engine, {"concurrency": 5, "per_tenant": {"concurrency": 2}})
    register(engine, charging(), name="q")
    start_for(engine, *"abc" * 10)
    engine.start_many("q", [{}] * 30)
    given, running, lock = [], [], threading.Lock()
    give_up_at = time.monotonic() + PATIENCE

    def work(server):
        while len(given) < 60 and time.monotonic() < give_up_at:
            items = admin.work.claim(server, frozenset(["charge"]), 3, 10**9, "node")
            with lock:
                given.extend(item.instance_id for item in items)
                running.extend(item.instance_id[0] for item in items if item.process == "p")
                assert len(running) <= 5 and all(running.count(shop) <= 2 for shop in running)
            for item in items:
                with lock:
                    if item.process == "p":
                        running.remove(item.instance_id[0])
                admin.work.complete(server, item.token, None)

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(work, [engine, engine, make_engine(), make_engine()]))
    assert (len(set(given)), len(given), engine.instances(status="completed").count()) == (60, 60, 60)


@pytest.mark.usefixtures("no_autovacuum")
def test_looking_for_work_does_not_read_the_timers_of_other_processes(engine, remote, monkeypatch):
    register(engine, charging())
    register(engine, {"wait": {"after": {"delay": "1h", "to": "done"}}}, name="other")
    survey, looks = lanes.survey, []

    def noted(transaction, abilities, bookmarks):
        looks.append({"now": transaction.now, "bookmarks": bookmarks, **abilities._asdict()})
        return survey(transaction, abilities, bookmarks)

    monkeypatch.setattr(lanes, "survey", noted)
    remote.claim()
    [look], costs = looks, []
    for count in 10, 1000:
        engine.start_many("other", [{}] * count)
        costs.append(effort(engine, lanes.SURVEY, True, **look))
    assert costs[1] < 2 * costs[0]
