import signal
import subprocess
import sys
from decimal import Decimal

import pytest

from fsm_engine.testing import run_for


def start(engine, **input):
    return engine.start("agent", {"task": "Summarise the outage", **input}).id


def tools_run(ledger):
    return [effect.subject for effect in ledger.effects("tool")]


def turns_billed(ledger):
    return [int(effect.details["turn"]) for effect in ledger.effects("model")]


def test_a_risky_tool_runs_only_after_approval(engine, ledger):
    agent = start(engine)
    engine.run_until_idle()
    assert (engine.get(agent).state, tools_run(ledger)) == ("approval", ["search"])

    engine.fire(agent, "approved")
    engine.run_until_idle()

    assert engine.get(agent).output == {"answer": "The summary is published.", "spent": Decimal("0.06")}
    assert (tools_run(ledger), turns_billed(ledger)) == (["search", "publish"], [1, 2, 3])


def test_the_model_is_told_of_a_rejection(engine, ledger):
    agent = start(engine)
    engine.run_until_idle()
    engine.fire(agent, "rejected", actor="editor")
    engine.run_until_idle()

    assert "not approved" in engine.get(agent).output["answer"]
    assert tools_run(ledger) == ["search"]


def test_an_approval_that_never_comes_ends_the_run(engine, ledger):
    agent = start(engine)
    run_for(engine, "1d")

    assert (engine.get(agent).status, tools_run(ledger)) == ("cancelled", ["search"])


def test_a_model_that_never_answers_is_stopped_at_the_budget(engine, make_engine, definitions, ledger):
    seen = []

    def model(task, transcript):
        seen.append(len(transcript))
        return {"tool": "search", "text": task, "cost": "0.10"}

    agent = start(engine, budget="0.30")
    with_model = make_engine(resources={"model": model})
    with_model.load(definitions / "agent.yaml")
    with_model.run_until_idle()

    assert engine.get(agent).output == {"answer": None, "spent": Decimal("0.30")}
    assert (seen, turns_billed(ledger)) == ([0, 1, 2], [])


@pytest.mark.parametrize(
    ("operation", "number", "billed"),
    [
        pytest.param("tool", 1, [1, 2, 3], id="during the search"),
        # The second call was never checkpointed, so it alone is paid for twice.
        pytest.param("model", 2, [1, 2, 2, 3], id="during the second model call"),
    ],
)
def test_a_killed_worker_costs_no_checkpointed_call(
    engine, url, clock, definitions, ledger, operation, number, billed
):
    agent = start(engine)
    arguments = [url, definitions / "agent.yaml", clock.now().isoformat(), operation, str(number)]
    with subprocess.Popen(
        [sys.executable, "-m", "tests.examples.stalling_worker", *arguments],
        cwd=definitions.parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as worker:
        assert worker.stdout.readline() == "stalled\n"
        worker.kill()
        assert worker.wait() == -signal.SIGKILL
    assert engine.get(agent).reason == "executing"

    run_for(engine, "1m")
    engine.fire(agent, "approved")
    engine.run_until_idle()

    assert engine.get(agent).state == "answered"
    assert (turns_billed(ledger), tools_run(ledger)) == (billed, ["search", "publish"])
