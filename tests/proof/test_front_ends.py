"""Proofs in the CLI, the API and the Monitor."""

import json
from pathlib import Path

import pytest

from tests.proof.proving import STEPS, table

LOAN = "review: {on: {approved: pay, %s}}\npay: {run: work, external: true, next: done}"
APPROVED = "{state: pay, only_after: {state: review, event: approved}}"


@pytest.fixture
def write(fsm, tmp_path):
    def write(data):
        (tmp_path / "definitions").mkdir(exist_ok=True)
        (tmp_path / "definitions/p.json").write_text(json.dumps(data, indent=1))

    return write


def test_check_prints_the_proofs_of_the_examples_with_their_assumptions(fsm):
    out = fsm("check", "--strict", Path(__file__).parents[2] / "definitions").out
    assert {line.partition(": proved: ")[0] for line in out.splitlines() if ": proved: " in line} == {
        "checkout",
        "loan",
        "payout",
    }
    assert "loan: proved: no payout without approval: `payout` is entered only after `review` took" in out
    for assumption in "steps end", "forces nothing", "`undo=False`", "undone or alerted", "counts only waits":
        assert assumption in out.partition("the proofs assume")[2]


def test_check_prints_the_run_that_breaks_one(fsm, write):
    write(table(LOAN % "skip: pay", APPROVED, "{state: pay, at_most: 1}"))
    out = fsm("check", code=1).out
    assert "p: proved: rule 2" in out
    assert "latest visit\n  1. starts in review\n  2. review: the event skip -> pay\n1 error\n" in out
    [problem] = fsm("check", "--json", code=1).json
    assert (problem["path"], len(problem["run"]), problem["line"] > 1) == ("invariants.rule", 2, True)
    assert "  2. review: the event skip -> pay" in fsm("start", "p", code=1).err


def test_a_missing_step_hides_no_broken_invariant(fsm, write):
    write(table(LOAN.replace("external: true, ", "") % "skip: pay", APPROVED))
    assert [each["path"] for each in fsm("check", "--json", code=1).json] == ["states.pay.run", "invariants.rule"]


def test_check_proves_what_an_application_registers(fsm, tmp_path):
    program = "from fsm_engine import Engine\nengine = Engine('sqlite:///a.db')\nengine.register(%r)\n"
    (tmp_path / "proved_app.py").write_text(program % table(LOAN % "no: off", APPROVED))
    assert "p: proved: rule" in fsm("check", "--app", "proved_app:engine").out


def test_the_diagram_marks_the_run(fsm, write):
    write(table(LOAN % "skip: pay", "{state: pay, at_most: 1}", APPROVED))
    marked = fsm("diagram", "p").out
    assert marked == fsm("diagram", "p", "--invariant", "rule 2").out
    lines = [line.strip() for line in marked.splitlines()]
    assert {"class s0 run", "class s1 run", "s0 --> s1 : move 2 = on skip", "s0 --> s1 : on approved"} <= set(
        lines
    )
    assert ("class s2 run" in lines, 'title: "the marked run breaks: rule 2"' in lines) == (False, True)
    plain = fsm("diagram", "p", "--invariant", "rule")
    assert ("class" in plain.out, "none is marked" in plain.err) == (False, True)
    assert "did you mean 'rule'" in fsm("diagram", "p", "--invariant", "rlue", code=1).err


def test_force_on_the_command_line(fsm, write):
    write(table(LOAN % "no: off", APPROVED))
    assert "pass --force" in fsm("start", "p", "--state", "pay", code=1).err
    fsm("start", "p", "--id", "i", "--state", "pay", "--force")
    assert "forced, although that could break the invariant 'rule'" in " ".join(fsm("show", "i").out.split())
    fsm("start", "p", "--id", "j")
    write(table(LOAN % "skip: pay"))
    fsm("start", "p")
    assert "could break" in " ".join(fsm("change-revision", "j", "--to", "2", code=1).out.split())
    risk = "1 instance could break the invariant 'rule' once moved\n"
    assert (
        f"{risk}Move"
        in fsm("change-revision", "--state", "review", "--to", "2", "--force", answer="n\n", code=1).err
    )
    for options in ["--state", "review", "--dry-run"], ["j"]:
        assert risk in fsm("change-revision", *options, "--to", "2", "--force").out


def test_the_process_page_and_the_api_list_what_is_proved(client, engine):
    data = table(LOAN % "no: off", APPROVED)
    engine.register(data | {"invariants": {"<b>paid</b>": data["invariants"]["rule"]}}, STEPS)
    page = client.get("/processes/p").text
    assert "&lt;b&gt;paid&lt;/b&gt;" in page
    assert "<code>pay</code> is entered only after <code>review</code> took <code>approved</code>" in page
    [proof] = client.get("/api/v1/processes/p").json()["proofs"]
    assert (proof["invariant"], proof["outcome"]) == ("<b>paid</b>", "holds")


def test_force_over_http(client, engine):
    engine.register(table(LOAN % "no: off", APPROVED), STEPS)
    url = "/api/v1/processes/p/instances"
    assert client.post(url, json={"state": "pay"}).status_code == 409
    assert client.post(url, json={"state": "pay", "force": True}).status_code == 201
    engine.start("p", id="i")
    engine.register(table(LOAN % "skip: pay"), STEPS)
    assert "Force them too" in client.get("/bulk/change-revision?process=p&state=review").text
    forced = client.get("/bulk/change-revision?process=p&state=review&force=true").text
    assert "1 instance could break the invariant &#39;rule&#39; once moved" in forced
    assert client.post("/api/v1/instances/i/change-revision", json={}).status_code == 409
    assert client.post("/api/v1/instances/i/change-revision", json={"force": True}).json()["changed"] == 1
