"""A damaged definition is refused with a problem, or else it can be stored, read back, drawn and compiled."""

import copy
import json
import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from fsm_engine import Definition, Limits
from fsm_engine.definition.branches import nested
from fsm_engine.definition.diagram import mermaid
from fsm_engine.definition.loading.loader import examine, examine_path
from fsm_engine.definition.loading.source import read_source
from fsm_engine.definition.schema import canonical, digest
from fsm_engine.machine.table import Table
from fsm_engine.values import decode, encode
from tests.support.fuzzing import ANYTHING, searching

FILES = [Path(__file__).parents[1] / "definition" / name for name in ("every_key.yaml", "every_branch.yaml")]
TIMED = {
    "name": "timed",
    "input": {"n": {"type": "float", "gt": 0, "default": 1}, "at": {"type": "datetime", "ge": "2030-01-01"}},
    "schedule": [{"cron": "@daily", "timezone": "UTC", "missed": "all", "input": {"at": "=now"}}],
    "pools": {"api": {"concurrency": 2, "rate": "40/s"}},
    "initial": "work",
    "states": {"work": {"run": "work", "pool": "api", "next": "done"}, "done": {"end": "completed"}},
}
SAMPLES = [TIMED, *(read_source(file, Limits()).data for file in FILES)]
TEXTS = [(".json", json.dumps(TIMED, indent=1).encode()), *((".yaml", file.read_bytes()) for file in FILES)]
SYNTAX = [
    *(bytes([each]) for each in b"[]{},:?-#|>'\"\\\t\n\r \0\xff"),
    *(
        b"&a ",
        b"*a",
        b"&a [*a]",
        b"<<: ",
        b"&a {<<: *a}",
        b"!!binary ",
        b"!!int ",
        b"!!python/name:len ",
        b"---\n",
    ),
    *(b"%YAML 1.1\n---\n", b".nan", b".inf", b"1e999", b"0x" + b"f" * 5_000, b"9" * 5_000, b"0o8", b"~", b"="),
    *(b"2030-02-30", b"9999-12-31 23:59:59.9999999", b"0001-01-01T00:00:00+23:00", b'"\\ud800"', b'"\\0"'),
    *(b"[" * 150 + b"]" * 150, b"\xef\xbb\xbf", b"\xe2\x80\xa8", b"[]", b"{}", b"true"),
]


def slots(data):
    for key in list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ():
        yield data, key
        yield from slots(data[key])


def assert_refused_or_usable(findings):
    assert bool(findings.processes) != any(problem.severity == "error" for problem in findings.problems)
    assert all(str(problem).encode() for problem in findings.problems)
    for process in findings.processes:
        stored = Definition.model_validate(decode(encode(canonical(process.definition))))
        assert digest(stored) == digest(process.definition)
        assert mermaid(stored) and all(Table(table, 1, Limits()) for table in nested(stored))


@searching(16)
@given(st.sampled_from(SAMPLES), st.lists(ANYTHING, min_size=1, max_size=2), st.randoms(use_true_random=True))
def test_any_data(sample, slips, chance):
    data = copy.deepcopy(sample)
    places = list(slots(data))
    for slip, (holder, key) in zip(slips, chance.sample(places, len(slips)), strict=True):
        if isinstance(holder, dict) and isinstance(slip, str | int) and chance.random() < 0.3:
            holder[slip] = holder.pop(key)
        else:
            holder[key] = slip
    assert_refused_or_usable(examine(data, None, Limits()))


@searching(10)
@given(st.lists(st.sampled_from(SYNTAX), min_size=1, max_size=2), st.randoms(use_true_random=True))
def test_any_file(tmp_path, slips, chance):
    suffix, text = chance.choice(TEXTS)
    for slip in slips:
        # Mostly in place of a whole word, or few would get past the YAML parser.
        start, end = chance.choice([word.span() for word in re.finditer(rb"\w+|\n", text)])
        text = text[:start] + slip + text[end if chance.random() < 0.8 else start :]
    file = tmp_path / f"process{suffix}"
    file.write_bytes(text)
    assert_refused_or_usable(examine_path(file, with_steps=False))
