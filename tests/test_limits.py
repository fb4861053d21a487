"""Each row of the limits table, at its default, in a process that dies if it takes much memory or time."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.forks import LIBRARIES, Forked

TOO_LARGE = "is larger than the limit of 4 MiB"
CONTEXT = "error ContextTooLarge: .*limit of 32 MiB"
ALIASES = "DefinitionError: .*with its aliases expanded, the file passes the limit of 1 MiB"
# What each function of tests/support/excesses.py prints. "accepted" is for the same, just inside the limit.
OUTCOMES = {
    "large_input": f"accepted\nTooLarge: input {TOO_LARGE}",
    "endless_input": f"TooLarge: input {TOO_LARGE}",
    "escaped_input": f"TooLarge: input {TOO_LARGE}",
    "large_event": f"TooLarge: .*data {TOO_LARGE}",
    "large_result": f"error .*result.* {TOO_LARGE}",
    "large_variable": f"error .*vars.text {TOO_LARGE}",
    "deep_value": "accepted\nInvalidInput: .*deeper than the limit of 100 levels",
    "large_context": CONTEXT,
    "large_outputs_resumed": f"{CONTEXT}\ncompleted",
    "large_outputs_cancelled": f"{CONTEXT}\ncancelled",
    "large_file": "DefinitionError: .*the file is larger than the limit of 1 MiB",
    "large_definition": "DefinitionError: the definition is larger than the limit of 1 MiB",
    **dict.fromkeys(["alias_bomb", "merge_bomb", "deep_alias_bomb"], ALIASES),
    "many_states": "accepted\nDefinitionError: .*2,001 states are more than the limit of 2,000",
    "many_states_by_aliases": "DefinitionError: .*states are more than the limit of 2,000",
    "many_branches": "error TooManyBranches: .*100,001 items; the limit is 100,000",
    "large_tree": r"error TreeTooLarge: .*the limit for a tree is 1,000,000.*\n[12]\d{3} instances",
    "deep_children": "error TooDeep: .*deeper than the limit of 50\n50 children",
    "many_kept_events": "accepted\nInvalidInput: .*keeps 10,000 events, which is the limit",
    **{
        f"long_{name}": f"accepted\nInvalidInput: .*{name}.* 1 to 255 printable characters.*"
        for name in ("id", "actor", "key", "label")
    },
    "long_note": "accepted\nInvalidInput: note .*at most 10,000 characters.*",
    "hungry_expression": "error ExpressionError: .*too much work.*",
    "large_shared_row": "accepted",
}


@pytest.mark.parametrize("excess", OUTCOMES)
def test_the_refusal_names_the_limit(excess, migrated_sqlite, tmp_path):
    shutil.copyfile(migrated_sqlite, tmp_path / "fsm.db")
    with Forked(
        [sys.executable, "-m", "tests.support.excesses", excess, tmp_path],
        imported=(*LIBRARIES, "fsm_engine.engine"),
        cwd=Path(__file__).parents[1],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as child:
        printed, errors = child.communicate()
    assert child.returncode == 0, errors
    assert re.fullmatch(OUTCOMES[excess], printed.strip())
