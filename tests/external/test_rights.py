"""A worker whose rights name processes or steps."""

import pytest

from fsm_engine import Caller, Engine
from fsm_engine.web import create_app
from tests.external.remote import Remote, charging
from tests.support.monitor import client_of
from tests.support.processes import DONE, where

CALLERS = {
    "all": Caller("all"),
    "p": Caller("of-p", rights="work", processes="p"),
    "q": Caller("of-q", rights="work", processes="q"),
    "charge": Caller("charger", rights="work", steps="charge"),
    "q/charge": Caller("q-charger", rights="work", steps="q/charge"),
    "p and charge": Caller("p-charger", rights="work", processes="p", steps=["charge", "q/refund"]),
    "find": Caller("finder", rights="work", steps="find"),
    "refund": Caller("refunder", rights="work", steps="refund"),
}


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with Engine(f"sqlite:///{tmp_path_factory.mktemp('idle')}/fsm.db", notify=[]) as idle:
        app = create_app(idle, authenticate=lambda request: CALLERS[request.headers["user"]])
        with client_of(app) as client:
            yield app, client


@pytest.fixture
def worker(guarded, engine):
    app, client = guarded
    app.state.engine = engine

    def signed_in(name):
        client.headers["user"] = name
        return Remote(client)

    return signed_in


def define(engine, name, states):
    engine.register({"name": name, "initial": next(iter(states)), "states": {**states, "done": DONE}})


def heard(worker, item):
    """The callers whose heartbeat is taken."""
    return {name for name in CALLERS if worker(name).post("heartbeat", token=item.token).status_code == 200}


def test_a_claim_gets_only_what_the_rights_name(engine, worker):
    for name in "p", "q":
        define(engine, name, charging())
    for caller, processes in ("p", "p"), ("q/charge", "q"), ("p and charge", "p"), ("charge", "pq"):
        engine.instances(finished=False).cancel(undo=False)
        engine.start("p")
        engine.start("q")
        assert "".join(sorted(item.process for item in worker(caller).claim("charge"))) == processes
    for caller, step in (
        ("p", "q/charge"),
        ("charge", "refund"),
        ("q/charge", "p/charge"),
        ("p and charge", "refund"),
    ):
        refusal = worker(caller).post("claim", steps=["charge", step])
        assert (refusal.status_code, f"may not claim '{step}'" in refusal.text) == (403, True)


def test_a_report_on_another_s_step_is_one_on_no_step(engine, worker, clock):
    define(engine, "p", charging(lookup="find", timeout="20s"))
    engine.start("p", id="i")
    item = worker("all").take()
    unknown = worker("q").post("complete", token="none").text
    for caller in "q", "find":
        assert [worker(caller).post(each, token=item.token).text for each in ("complete", "fail")] == [unknown] * 2
    assert (heard(worker, item), where(engine)) == (
        {"all", "p", "charge", "p and charge"},
        "running/executing pay",
    )

    clock.advance("1h")
    worker("refund").claim("refund")
    clock.advance("1h")
    assert heard(worker, worker("all").take("lookup")) == {"all", "p", "find"}
    assert heard(worker, item) == {"all", "p", "charge", "p and charge"}
    for _ in range(2):
        worker("charge").complete(item, "late")
    assert worker("q").post("complete", token=item.token).text == unknown


def test_the_undo_that_a_parent_runs_for_its_child_is_the_child_s_step(engine, worker):
    define(engine, "q", charging(undo="refund"))
    define(engine, "p", {"calls": {"call": "q", "next": "wait"}, "wait": {"on": {"go": "done"}}})
    engine.start("p", id="i")
    engine.run_until_idle()
    remote = worker("q")
    remote.complete(remote.take())
    engine.run_until_idle()
    engine.cancel("i")
    assert worker("p").claim() == []
    undo = worker("q").take("undo")
    assert heard(worker, undo) == {"all", "q", "refund"}
    worker("q").complete(undo)
    worker("q").complete(undo)
    assert engine.get("i").status == "cancelled"
