"""Checks across processes: each `call` names one, and its `input` fits."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from fsm_engine.definition.checks.steps import has_split_expression
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.expressions import Path
from fsm_engine.definition.fields import fields_at, show_location
from fsm_engine.text import did_you_mean, listing
from fsm_engine.values import Value

ProcessNames = Callable[[], Iterable[str]]


class Processes:
    """Those that a `call` may name. `elsewhere` is asked only when one is not in the load, since that is slow."""

    def __init__(self, loaded: Mapping[str, Subject], elsewhere: ProcessNames) -> None:
        self.loaded = loaded
        self._elsewhere = elsewhere

    @cached_property
    def names(self) -> list[str]:
        return sorted({*self.loaded, *self._elsewhere()})


def check(subject: Subject, processes: Processes) -> None:
    for name, state in subject.states.items():
        if not state.call or state.end:
            continue
        if callee := processes.loaded.get(state.call):
            if not subject.damage.near("states", name) and not callee.damage.near("input"):
                _check_input(subject, ("states", name), callee, {} if state.input is None else state.input)
        elif state.call not in processes.names:
            hint = did_you_mean(state.call, processes.names) or f"; the processes are: {listing(processes.names)}"
            subject.error(("states", name, "call"), f"unknown process {state.call!r}{hint}")


def _check_input(subject: Subject, state: Path, callee: Subject, given: Value, keys: Path = ()) -> None:
    if isinstance(given, list):
        for position, item in enumerate(given):
            _check_input(subject, state, callee, item, (*keys, position))
    fields = fields_at(callee.definition.input, keys)
    if fields is None or not isinstance(given, dict):
        return
    here = (*state, "input", *keys)
    owner = f"the input{show_location(keys)} of {callee.definition.name!r}"
    meant = set()
    for key, value in given.items():
        if key in fields:
            _check_input(subject, state, callee, value, (*keys, key))
        elif not (value is None and has_split_expression(given)):
            meant.add(subject.unknown((*here, key), f"{owner} has no field {key!r}", key, fields))
    for key, field in fields.items():
        if key not in given and key not in meant and "default" not in field.model_fields_set:
            subject.error(here if given or keys else (*state, "call"), f"{owner} needs the field {key!r}")
