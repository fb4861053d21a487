"""A real `fsm serve` with no Python worker, and the Node worker of the docs."""

import json
import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import httpx
import pytest

from fsm_engine import Engine
from fsm_engine.cli.target import Target
from fsm_engine.support.polling import polls
from fsm_engine.testing import FakeClock
from fsm_engine.worker.external import minder
from tests.external.remote import Remote, answer_on, charging, waiting_claim
from tests.support.commands import running
from tests.support.processes import DONE, PATIENCE, Script, register, where

PAGE = Path(__file__).parents[2] / "docs/how-to/external-steps.md"
NAP = {"nap": {"after": {"delay": "10ms", "to": "done"}}}
MIXED = {"own": {"run": "own", "next": "pay"}, **charging()}


def eventually(condition):
    assert any(condition() for _ in polls(PATIENCE * 10**6))


def define(name, states, **top):
    definition = {"name": name, "initial": next(iter(states)), "states": {**states, "done": DONE}, **top}
    Path(f"definitions/{name}.json").write_text(json.dumps(definition))


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("definitions").mkdir()


@contextmanager
def serving(url, port=0):
    with running("serve", "--db", url, "--port", port) as process:
        address = next(found for line in process.stdout if (found := re.search(r"is at (\S+);", line)))[1]
        with httpx.Client(base_url=address, timeout=PATIENCE, trust_env=False) as client:
            yield process, Remote(client)


def test_serve_alone_runs_timers_branches_and_schedules(project, url, engine, make_engine):
    each = {"for_each": [1, 2], "do": {"initial": "nap", "states": {**NAP, "done": DONE}}, "next": "pay"}
    define("p", {"each": each, **charging(timeout="500ms", catch={"StepTimeout": "done"})})
    define("caller", {"call": {"call": "p", "next": "nap"}, **NAP})
    define("nightly", charging(run="tidy"), schedule="0 3 * * *")
    Path("definitions/p.py").write_text("raise SystemExit('step code was imported')")
    # As if an earlier server had run until long ago.
    past = make_engine(clock=FakeClock("2020-01-01T00:00:00Z"))
    past.load("definitions/nightly.json")
    live = make_engine(clock=None)
    register(live, NAP, name="other")
    live.start("other", id="other")
    register(live, {"nap": {"after": {"delay": "10ms", "to": "own"}}, **MIXED}, {"own": Script()}, name="mixed")
    live.start("mixed", id="mixed")

    with serving(url) as (process, remote):
        assert remote.client.post("/api/v1/processes/caller/instances", json={"id": "i"}).status_code == 201
        # No claim comes meanwhile, which would do the server's work for it.
        eventually(lambda: live.instances(process="p", state="pay", branches=True).count())
        eventually(lambda: live.instances(process="nightly").count())
        token = remote.take().token
        assert live.wait("i", PATIENCE).status == "completed"
        assert (where(live, "other"), where(live, "mixed")) == ("paused/waiting nap", "running/ready own")
        remote.complete(remote.claim("tidy")[0])
        with waiting_claim(remote) as first, waiting_claim(remote) as second:
            remote.claim("charge", wait="50ms")
            process.terminate()
            assert (answer_on(first), answer_on(second)) == ([], [])
        printed = "".join(process.communicate(timeout=PATIENCE))
    assert (process.returncode, "nightly" in printed, token in printed) == (0, True, False)


def test_serve_loads_only_the_sound_definitions_that_need_no_function(project, caplog):
    define("a", charging(pool="gateway"), pools={"gateway": {"concurrency": 1}})
    define("at_odds", charging(pool="gateway"), pools={"gateway": {"concurrency": 2}})
    define("broken", charging(next="nowhere"))
    define("caller", {"call": {"call": "a", "next": "done"}})
    define("mixed", charging(undo={"run": "refund", "external": False}))
    define("unrelated", NAP)
    define("in_python", {"own": {"run": "own", "next": "done"}})
    with Target().open_for_a_server() as engine:
        assert engine.processes() == ["a", "caller"]
    assert set(re.findall(r"not loaded: \S*?(\w+)\.json", caplog.text)) == {"at_odds", "broken"}
    [line] = [each for each in caplog.messages if "Python" in each]
    assert "the process 'mixed' has external steps, but needs a Python function for refund." in line
    assert "`fsm serve --worker`" in line


def test_serve_follows_the_revisions_that_others_store(engine, make_engine, clock, monkeypatch):
    monkeypatch.setattr(minder, "_BETWEEN_LOOKS", 0)
    server = make_engine()

    def revise(engine, name, limit, steps=None, **top):
        states = charging(pool=name, **{"undo": {"run": "refund", "external": False}} if steps else {})
        register(engine, states, steps, name=name, pools={name: {"concurrency": limit}}, **top)

    def limits():
        minding.look()
        return {pool.name: pool.concurrency for pool in engine.stats().pools}

    revise(server, "loaded", 1)
    with minder.Minder(server._catalog, server._settings(poll="10ms")) as minding:
        for limit in 2, 3:
            revise(engine, "loaded", limit)
            revise(engine, "mixed", limit, {"refund": Script()})
            revise(engine, "stored", limit, schedule=f"{limit} * * * *")
            eventually(lambda limit=limit: limits() == {"loaded": 1, "mixed": 2, "stored": limit})
        clock.advance("3m")
        eventually(engine.instances(process="stored").count)
    assert [each.revision for each in engine.instances()] == [2]


@contextmanager
def node_worker(address, lease):
    environment = {**os.environ, "FSM_URL": str(address), "FSM_TOKEN": "s3cret", "LEASE": lease}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(["node", "worker.mjs"], env=environment, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_node_worker_of_the_docs(project, monkeypatch):
    if not shutil.which("node"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Node is not installed (no node on the PATH)")
    for block, name in re.findall(r"^```\w+\n((?:#|//) (\S+)\n.*?)^```", PAGE.read_text(), re.M | re.S):
        Path(name).write_text(block)
    monkeypatch.setenv("FSM_TOKENS", "node:s3cret")
    url = "sqlite:///fsm.db"

    def progress():
        saved = engine.next_actions("i").progress
        return saved.value["done"] if saved else 0

    with serving(url) as (server, remote), Engine(url) as engine:
        engine.start("report", {"pages": 10_000}, id="i")
        address = remote.client.base_url
        with node_worker(address.netloc.decode(), "1s") as worker:
            assert "ERR_INVALID_URL" in worker.stderr.readline()
        with node_worker(address, "1s"):
            eventually(lambda: progress() >= 2)
        eventually(lambda: engine.get("i").reason != "executing")
        saved = progress()
        with node_worker(address, "1m") as worker:
            assert worker.stdout.readline() == f"page {saved + 1}\n"
            server.kill()
            server.wait(PATIENCE)
            assert any("ECONNREFUSED" in line for line in islice(worker.stderr, 3))
            saved = progress()
            with serving(url, address.port):
                eventually(lambda: progress() > saved + 1)
                engine.cancel("i")
                engine.start_many("report", [{"pages": 1}, {"pages": 0}], ids=["short", "empty"])
                assert engine.wait("i", PATIENCE).status == "cancelled"
                assert engine.wait("short", PATIENCE).output == {"pages": 1}
                assert engine.wait("empty", PATIENCE).error.type == "RangeError"
        errors = [each.detail["error"]["message"] for each in engine.history("i") if "error" in each.detail]
        assert errors[-2:] == ["the worker's lease lapsed during the attempt", "told to stop"]
        assert (engine.history("empty")[-1].detail["attempt"], engine.verify()) == (1, [])
