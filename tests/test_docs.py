"""The examples in the docs run as they are written.

A block whose first line is a comment with a file's name is saved as that file. Other Python blocks are one
program, and shell blocks are run, apart from the `make` commands that run these very tests.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, Limits
from fsm_engine.cli.views.definitions import problem_line
from fsm_engine.definition.loading.loader import examine_path
from fsm_engine.runtime.proving import proved
from fsm_engine.store.migrations import VERSION_TABLE
from fsm_engine.store.tables import metadata
from fsm_engine.web import create_app
from tests.support.forks import write_script
from tests.support.monitor import client_of

ROOT = Path(__file__).parents[1]
INDEX = ROOT / "docs/README.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
WITH_PROGRAMS = (
    "README tutorial api branches monitor permissions fastapi django deploying idempotent-steps sharing"
)
WITH_PROGRAMS += " identifiers search tasks feeds erasure encryption moving outages invariants"


def run(folder, *command):
    with tempfile.TemporaryDirectory() as scripts:
        needed = write_script(Path(scripts, "fsm"), "fsm_engine")
        path = os.pathsep.join([scripts, str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(
            command, cwd=folder, env={**os.environ, "PATH": path}, pass_fds=needed, capture_output=True, text=True
        )
    assert done.returncode == 0, f"{command[-1]}\n{done.stdout}{done.stderr}"
    return done.stdout


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


@pytest.mark.parametrize(
    "page", [str(page.relative_to(ROOT)) for page in PAGES if page.stem in WITH_PROGRAMS.split() and page != INDEX]
)
def test_the_examples_run(page, tmp_path):
    program, _ = follow(page, tmp_path)
    assert "assert " in program
    run(tmp_path, sys.executable, "-c", program)


@pytest.mark.parametrize(
    ("page", "old", "new"),
    [
        ("README.md", "to: refunded}", "to: shipped}"),
        ("docs/how-to/invariants.md", "14d, to: refused", "14d, to: pay"),
        ("docs/start/tutorial.md", "    next: paid", "    catch: {any: review}\n    next: paid"),
    ],
)
def test_each_counterexample_is_what_its_slip_gives(page, old, new, tmp_path, monkeypatch):
    table = next(block for language, block in blocks_of(page) if language == "yaml")
    monkeypatch.chdir(tmp_path)
    (file := Path(table.split()[1])).parent.mkdir(exist_ok=True)
    file.write_text(table.replace(old, new))
    findings, _ = proved(examine_path(file, with_steps=False), Limits())
    assert ("text", problem_line(findings.problems[0]).plain + "\n") in blocks_of(page)


def test_the_tests_on_the_testing_page_pass_and_print_what_it_shows(tmp_path):
    _, printed = follow("docs/how-to/testing.md", tmp_path)
    assert ("2 passed" in printed, blocks_of("docs/how-to/testing.md")[-1][1] in printed) == (True, True)


def follow(page, tmp_path):
    """Returns the page's program, and what its shell blocks printed."""
    program, printed = [], []
    for language, block in blocks_of(page):
        if name := re.match(r"# (\S+\.(?:yaml|py))\n", block):
            (tmp_path / name[1]).parent.mkdir(exist_ok=True)
            (tmp_path / name[1]).write_text(block)
        elif language == "python":
            program.append(block)
        elif language != "text" and not block.startswith("make "):
            printed.append(run(tmp_path, "sh", "-ec", block))
    return "\n".join(program), "".join(printed)


def test_the_operator_s_recipes_run(tmp_path):
    with Engine(f"sqlite:///{tmp_path}/fsm.db", resources={"ledger": tmp_path / "ledger.db"}) as engine:
        engine.load(ROOT / "definitions" / "checkout.yaml")
        for id in ("rejected-order", "cancelled-order"):
            engine.start("checkout", {"order_id": id, "amount": 9000, "email": "a@example.com"}, id=id)
        engine.run_until_idle()
        engine.fire("rejected-order", "rejected", actor="finance")
        engine.cancel("cancelled-order", actor="support")
        pages = ("alerts", "recovering", "audit", "retention")
        blocks = [block for page in pages for block in blocks_of(f"docs/how-to/{page}.md")]
        [query] = [block for language, block in blocks if language == "sql"]
        with engine._database.read() as transaction:
            assert transaction.run(sa.text(query)).all() == [("support", 1)]
    printed = "".join(run(tmp_path, "sh", "-ec", block) for language, block in blocks if language == "sh")
    assert "rejected-order" in printed
    assert "cancelled-order" in printed
    assert "finance" in (tmp_path / "day.csv").read_text()


def test_the_calls_of_the_http_api_run(tmp_path):
    blocks = dict(blocks_of("docs/reference/http-api.md"))
    with Engine(f"sqlite:///{tmp_path}/fsm.db") as engine, client_of(create_app(engine)) as client:
        engine.load(ROOT / "fsm_engine" / "cli" / "starter")
        calls = blocks["sh"].replace("http://127.0.0.1:8000", str(client.base_url))
        run(tmp_path, "sh", "-ec", f"export no_proxy=127.0.0.1\n{calls}")
        engine.run_until_idle()
        assert engine.get("g1").status == "completed"
        assert client.get("/api/v1/instances/g2").json() == json.loads(blocks["json"])


def test_the_definition_on_the_concepts_page_is_sound(tmp_path):
    (tmp_path / "order.yaml").write_text(dict(blocks_of("docs/concepts/terms.md"))["yaml"])
    findings = examine_path(tmp_path, with_steps=False)
    assert (len(findings.processes), findings.problems) == (1, [])


def test_the_architecture_names_every_table_and_only_files_that_exist():
    page = (ROOT / "docs/concepts/architecture.md").read_text()
    assert set(re.findall(r"`(fsm_\w+)`", page)) == {*metadata.tables, VERSION_TABLE, "fsm_audit_log"}
    paths = set(re.findall(r"`([\w/]+(?:\.py|/))`", page)) - {"fsm_engine/"}
    assert [path for path in paths if not any((ROOT / "fsm_engine").rglob(path))] == []


def test_the_tests_behind_the_guarantees_exist():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/contributing.md").read_text()))
    defined = {
        name for file in (ROOT / "tests").rglob("*.py") for name in re.findall(r"def (\w+)", file.read_text())
    }
    assert (len(named) > 50, named - defined) == (True, set())


def test_the_index_lists_every_page():
    listed = {INDEX.parent / target for target in re.findall(r"\]\(([^)#]+)", INDEX.read_text())}
    assert set(INDEX.parent.rglob("*.md")) - listed == {INDEX}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        file = page.parent / target if target else page
        headings = re.findall(r"^#+ (.*)", file.read_text(), re.M) if anchor else []
        anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
        assert (file.exists(), anchor in ["", *anchors]) == (True, True), f"{target}#{anchor}"
