import re
import socket
import sys

import httpx

from fsm_engine import Engine
from tests.support.commands import running
from tests.support.processes import PATIENCE


def awaited(stream, pattern):
    return next(found for line in stream if (found := re.search(pattern, line)))[1]


def client_of(process):
    return httpx.Client(
        base_url=awaited(process.stdout, r"Monitor is at (\S+);"), timeout=PATIENCE, trust_env=False
    )


def test_serve_needs_no_definitions_and_runs_the_watchdog(outage):
    outage(2)
    with running("serve", "--port", "0") as process, client_of(process) as client:
        awaited(process.stderr, "(the carrier is down)")
        assert client.get("/healthz").status_code == 200
        assert len(client.get("/api/v1/alerts").json()["items"]) == 2
        process.terminate()
        assert process.wait(PATIENCE) == 0


def test_serve_can_be_a_worker_too(fsm, monkeypatch):
    fsm("init")
    monkeypatch.setenv("FSM_TOKENS", "ci:s3cret,ann:0ther:role=a+process=greting")
    with running("serve", "--worker", "--port", "0") as process, client_of(process) as client:
        assert awaited(process.stderr, "'ann' names the process 'greting'.*did you mean (.*)") == "'greeting'?"
        assert client.get("/?token=s3cret").status_code == 401
        client.headers["Authorization"] = "Bearer s3cret"
        assert client.post("/api/v1/processes/greeting/instances", json={"id": "g"}).status_code == 201
        assert client.post("/api/v1/instances/g/send", json={"event": "approved"}).status_code == 200
        with Engine() as engine:
            assert engine.wait("g", PATIENCE).status == "completed"
        process.terminate()
        assert "s3cret" not in "".join(process.communicate(timeout=PATIENCE))
        assert process.returncode == 0


def test_serve_says_why_it_cannot_and_creates_nothing(fsm, tmp_path, monkeypatch):
    assert "FSM_TOKENS" in fsm("serve", "--host", "0.0.0.0", code=1).err
    with monkeypatch.context() as patch:
        patch.setenv("FSM_TOKENS", f"a:{'x' * 16},b:{'y' * 15}")
        said = fsm("serve", "--host", "0.0.0.0", code=1).err
        assert "entry 2" in said and "fewer than 16 characters" in said and "yyy" not in said
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in fsm("serve", "--port", taken.getsockname()[1], code=1).err
    monkeypatch.setitem(sys.modules, "fastapi", None)
    for command in ["serve"], ["demo", "--serve"]:
        assert "pip install 'fsm-engine[web]'" in fsm(*command, code=1).err
    assert list(tmp_path.iterdir()) == []


def test_a_worker_serves_its_metrics_on_loopback(fsm):
    fsm("init")
    with running("worker", "--metrics-port", "0") as process:
        port = awaited(process.stderr, r"/metrics on 127\.0\.0\.1, port (\d+)")
        metrics = httpx.get(f"http://127.0.0.1:{port}/metrics", trust_env=False).text
        assert 'fsm_instances{process="greeting",reason="waiting",status="paused"} 0.0' in metrics
        assert "in use" in fsm("worker", "--metrics-port", port, code=1).err


def test_the_demo_leaves_things_to_do_in_the_monitor(fsm):
    with running("demo", "--serve", "--port", "0") as process, client_of(process) as client:
        front = client.get("/").text
        assert "Unavailable" in front and "OutcomeUnknown" in front
        assert client.post("/api/v1/bulk/resume", json={"status": "error"}).json()["changed"] == 4
        with Engine("sqlite:///fsm-demo/fsm.db") as engine:
            assert engine.wait("order-30", PATIENCE).status == "completed"
            assert [task.instance_id for task in engine.tasks(roles=["credit"])] == ["loan-1"]
        process.terminate()
        assert process.wait(PATIENCE) == 0
