"""Checks across processes: each `call` names one, and its `input` fits."""

from collections.abc import Iterator

from fsm_engine.definition.checks.processes import Callee, Processes
from fsm_engine.definition.checks.steps import has_split_expression
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.fields import fields_at, show_location
from fsm_engine.support.text import closest, did_you_mean, listing
from fsm_engine.values import Value


def check(subject: Subject, processes: Processes) -> None:
    for name, state in subject.states.items():
        if not state.call or state.end:
            continue
        here, callee = ("states", name), processes.find(state.call)
        if callee is None:
            hint = did_you_mean(state.call, processes.names) or f"; the processes are: {listing(processes.names)}"
            subject.error((*here, "call"), f"unknown process {state.call!r}{hint}")
        elif not subject.damage.near(*here):
            # A stored callee may be the next to be replaced, and two processes may call each other.
            report = subject.warn if callee.is_stored else subject.error
            for keys, message in _misfits(callee, {} if state.input is None else state.input, ()):
                report((*here, "call") if state.input is None else (*here, "input", *keys), message)


def _misfits(callee: Callee, given: Value, keys: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(given, list):
        for position, item in enumerate(given):
            yield from _misfits(callee, item, (*keys, position))
    fields = fields_at(callee.input, keys)
    if fields is None or not isinstance(given, dict):
        return
    owner = f"the input{show_location(keys)} of {callee.name!r}"
    meant = set()
    for key, value in given.items():
        if key in fields:
            yield from _misfits(callee, value, (*keys, key))
        elif not (value is None and has_split_expression(given)):
            meant.add(closest(key, fields))
            yield (*keys, key), f"{owner} has no field {key!r}{did_you_mean(key, fields)}"
    for key, field in fields.items():
        if key not in given and key not in meant and not field.has_default:
            yield keys, f"{owner} needs the field {key!r}"
