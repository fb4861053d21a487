"""Shows that the tests can fail: takes each safeguard out of a copy of the engine, and runs them on that."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

ROOT = Path(__file__).parents[2]
PAYMENTS, BUSINESS, SHARING = (
    f"tests/model/test_model.py::test_the_guarantees_hold_and_both_databases_agree[{model}]"
    for model in ("payments", "business", "sharing")
)


class Removal(NamedTuple):
    safeguard: str
    file: str
    edits: dict[str, str]
    tests: str = "tests/model"


REMOVALS = [
    Removal(
        "the check of a caller's version",
        "runtime/commands.py",
        {"elif expected not in (None, snapshot.version) and": "elif False and"},
    ),
    Removal(
        "the check of a worker's version", "store/queues/claims.py", {"self.version == snapshot.version and ": ""}
    ),
    Removal(
        "the check of the version as a round writes",
        "store/writes/instance_rows.py",
        {'"version": before.version,': ""},
        "tests/worker/test_rounds.py",
    ),
    Removal("the fencing token", "machine/decide.py", {"trigger.lease != instance.lease": "not instance.lease"}),
    Removal(
        "reading back that a visit has its checkpoint",
        "store/writes/instances.py",
        {"codec.load(kind, text)": 'codec.load(kind, text.replace("Checkpointed", "Queued"))'},
    ),
    Removal(
        "asking whether an unanswered commit landed",
        "worker/rounds/committer.py",
        {"if witness is None:": "if True:"},
    ),
    Removal(
        "the doubt after an error that is not retried",
        "machine/triggers.py",
        {"is_ruled_out = not": "is_ruled_out = self.failure and self.is_permanent(policy) or not"},
        PAYMENTS,
    ),
    Removal(
        "keeping the doubt of an earlier attempt",
        "machine/steps/outcomes.py",
        {"work.effect = max(work.effect, effect)": "work.effect = effect"},
        "tests/effects/test_doubt.py",
    ),
    Removal(
        "waiting for an attempt that is overdue",
        "machine/steps/overdue.py",
        {"if draft.progress.overdue_until is None:": "if True:"},
        PAYMENTS,
    ),
    Removal(
        "an overdue attempt's place in its pool",
        "machine/steps/overdue.py",
        {"pool=policy.pool,": "pool=None,"},
        "tests/effects/test_running_attempts.py",
    ),
    Removal(
        "counting a late success",
        "machine/steps/late.py",
        {"if outcome.ending is Ending.INTERRUPTED:": "if True:"},
        PAYMENTS,
    ),
    Removal(
        "a cancel's lookup",
        "machine/steps/undo.py",
        {"if debt.effect is Effect.IN_DOUBT and node and node.lookup:": "if False:"},
        PAYMENTS,
    ),
    Removal(
        "counting each tenant's places",
        "machine/steps/pools.py",
        {"self.by_tenant[tenant or NO_TENANT] += places": "pass"},
        "tests/sharing/test_tenant_limits.py",
    ),
    Removal(
        "halting after a probe in doubt",
        "machine/steps/breaker.py",
        {'if verdict.kind == "doubt":': "if False:"},
        "tests/sharing/test_outages.py",
    ),
    Removal(
        "the fence around progress",
        "runtime/heartbeats.py",
        {"instance.lease == token": "True"},
        "tests/sharing/test_progress.py",
    ),
    Removal(
        "giving an attempt the saved progress",
        "machine/steps/calls.py",
        {"if work.last_error else None": "if False else None"},
        SHARING,
    ),
    Removal(
        "holding back a paused pool",
        "runtime/pool_commands.py",
        {"pool.state.is_paused, True": "pool.state.is_paused, False"},
        SHARING,
    ),
    Removal(
        "telling an external call that it is over",
        "worker/external/reports.py",
        {'standing != "wanted"': 'standing == "cancelled"'},
        SHARING,
    ),
    Removal(
        "hearing a late report only once",
        "machine/steps/late.py",
        {"draft.decision.heard = token": "pass"},
        SHARING,
    ),
    Removal(
        "keeping a label current",
        "machine/indexing.py",
        {"labels[name] = value": "labels.setdefault(name, value)"},
        BUSINESS,
    ),
    Removal("giving a new holder the early events", "machine/indexing.py", {"early += found": "pass"}, BUSINESS),
    Removal("the keys of `send_to`", "runtime/send_to.py", {"if not is_new:": "if False:"}, BUSINESS),
    Removal(
        "a task's `exclude`",
        "machine/events/task_permission.py",
        {"if actor in current.excluded:": "if False:"},
        BUSINESS,
    ),
    Removal("the second approval", "machine/events/tasks.py", {"len(others) + 1 >= needed": "True"}, BUSINESS),
    Removal(
        "the check of a feed's token",
        "runtime/feeds/polling.py",
        {"feed is None or feed.token != token": "feed is None"},
        BUSINESS,
    ),
    Removal("a feed's place inside a batch", "store/feeds/backlog.py", {"if not has_more:": "if True:"}, BUSINESS),
    Removal(
        "erasing results",
        "store/erasure.py",
        {'{"result": "null", "read_as": None}': '{"read_as": None}'},
        SHARING,
    ),
    Removal("erasing notes", "store/erasure.py", {'encode(left), "note": None}': "encode(left)}"}, BUSINESS),
    Removal(
        "sealing every column anew",
        "runtime/maintenance/rekeying.py",
        {'if kept == "sealed" or': 'if each.name == "value" or'},
        BUSINESS,
    ),
    Removal(
        "locking the source of a copy",
        "runtime/maintenance/copying.py",
        {'leaving._replace(stage="moved")': "None"},
        BUSINESS,
    ),
]


def first_failure(tests, removal=None):
    """Its message, or None if all passed. An error in setting a test up proves nothing, so it ends the run."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder)
        for name in "fsm_engine", "tests":
            shutil.copytree(ROOT / name, copy / name, ignore=shutil.ignore_patterns("__pycache__"))
        shutil.copy(ROOT / "pyproject.toml", copy)
        for code, without_it in removal.edits.items() if removal else ():
            file = copy / "fsm_engine" / removal.file
            if (source := file.read_text()).count(code) != 1:
                sys.exit(f"{removal.file} no longer has `{code}` exactly once")
            file.write_text(source.replace(code, without_it))
        ran = subprocess.run(
            [sys.executable, "-m", "pytest", "--exitfirst", "--quiet", "--junitxml=report.xml", *tests],
            cwd=copy,
            env=os.environ | {"PYTHONPATH": folder, "CI": "true", "FSM_TEST_EXAMPLES": "40"},
            capture_output=True,
            text=True,
        )
        failure = ElementTree.parse(copy / "report.xml").find(".//failure")
    if failure is None and ran.returncode:
        sys.exit(ran.stdout + ran.stderr)
    return None if failure is None else failure.get("message").splitlines()[0]


def main(words):
    """With `words`, only the safeguards whose names have one of them."""
    removals = [each for each in REMOVALS if not words or any(word in each.safeguard for word in words)]
    if failure := first_failure({removal.tests for removal in removals}):
        sys.exit(f"The tests fail with nothing removed: {failure}")
    unnoticed = 0
    for removal in removals:
        failure = first_failure([removal.tests], removal)
        tests = removal.tests.partition("::")[0]
        print(f"Without {removal.safeguard}, {tests} {f'fails: {failure:.200}' if failure else 'PASSES'}")
        unnoticed += failure is None
    sys.exit(unnoticed > 0)


if __name__ == "__main__":
    main(sys.argv[1:])
