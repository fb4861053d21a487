"""Checks of expressions: each parses, and reads only what can exist where it stands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.exits import Exit
from fsm_engine.definition.expressions import ExpressionError, Path, expressions_in, parse
from fsm_engine.definition.fields import fields_at, show_location
from fsm_engine.definition.schema import FieldSpec, Timer
from fsm_engine.values import Value

_ALWAYS = ("input", "vars", "steps", "now", "started_at", "instance_id")
_IN_ROWS = {"event": ("on", ("name", "data", "actor")), "error": ("catch", ("type", "message"))}


@dataclass(frozen=True)
class _Site:
    """One expression. It is evaluated in `exit`'s row, else on entering `state`, else at the start."""

    path: Path
    source: str
    state: str | None = None
    exit: Exit | None = None


def check(subject: Subject) -> None:
    results = _Results(subject)
    variables = set(subject.definition.vars)
    for exit in subject.all_exits():
        variables.update(exit.row.set, exit.row.append)
    for site in _sites(subject):
        try:
            references = parse(site.source).references()
        except ExpressionError as error:
            subject.error(site.path, str(error))
            continue
        for reference in references:
            match reference:
                case ("input", *keys):
                    _check_fields(subject, site, "input", subject.definition.input, tuple(keys))
                case ("vars", *_) if site.path[0] == "vars":
                    subject.error(site.path, "a starting value cannot read the variables")
                case ("vars", str(name), *_) if name not in variables:
                    subject.unknown(site.path, f"nothing sets the variable {name!r}", name, variables)
                case ("steps", str(name), *_):
                    results.check(site, name)
                case (str(name), *keys) if name in _IN_ROWS:
                    _check_row_name(subject, site, name, tuple(keys))
                case (str(name), *_) if name not in _ALWAYS:
                    _report_name(subject, site, name, variables)


def _sites(subject: Subject) -> Iterator[_Site]:
    def within(value: Value, path: Path, state: str | None = None, exit: Exit | None = None) -> list[_Site]:
        return [_Site(place, source, state, exit) for place, source in expressions_in(value, path)]

    definition = subject.definition
    yield from within(definition.vars, ("vars",))
    if definition.deadline:
        yield from within(definition.deadline.delay, ("deadline", "delay"))
    for name, state in definition.states.items():
        here = ("states", name)
        yield from within({"args": state.args, "output": state.output}, here, name)
        if state.idempotency_key is not None:
            yield _Site((*here, "idempotency_key"), state.idempotency_key, name)
        for position, requirement in enumerate(state.require):
            yield _Site((*here, "require", position), requirement, name)
    for exit in subject.all_exits():
        row = exit.row
        if row.when is not None:
            yield _Site((*exit.path, "when"), row.when, exit.state, exit)
        yield from within({"set": row.set, "append": row.append}, exit.path, exit.state, exit)
        if isinstance(row, Timer):
            yield from within({"delay": row.delay, "at": row.at}, exit.path, exit.state)


def _check_fields(
    subject: Subject, site: _Site, what: str, fields: Mapping[str, FieldSpec] | None, keys: Path
) -> None:
    for depth, key in enumerate(keys):
        declared = fields_at(fields, keys[:depth])
        if declared is not None and isinstance(key, str) and key not in declared:
            owner = what + show_location(keys[:depth])
            subject.unknown(site.path, f"{owner} has no declared field {key!r}", key, declared)
            return


def _check_row_name(subject: Subject, site: _Site, name: str, keys: Path) -> None:
    kind, parts = _IN_ROWS[name]
    if site.exit is None or site.exit.kind != kind:
        subject.error(site.path, f"`{name}` exists only in the rows of `{kind}`; `set` a variable there")
    elif keys and keys[0] not in parts:
        subject.error(site.path, f"`{name}` has no field {keys[0]!r}; it has {', '.join(parts)}")
    elif keys[:1] == ("data",):
        _check_fields(subject, site, "event.data", subject.definition.events.get(site.exit.key), keys[1:])


def _report_name(subject: Subject, site: _Site, name: str, variables: set[str]) -> None:
    owners = {"input": subject.definition.input or {}, "vars": variables, "steps": subject.definition.states}
    for owner, names in owners.items():
        if name in names:
            subject.error(site.path, f"unknown name {name!r}; did you mean '{owner}.{name}'?")
            return
    subject.unknown(site.path, f"unknown name {name!r}", name, (*_ALWAYS, *_IN_ROWS))


class _Results:
    """Which states' results may, and which must, exist on entering each state, as bit sets."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        states = subject.definition.states
        self.bits = {name: 1 << position for position, name in enumerate(states) if states[name].run}
        self.entering: dict[str, tuple[int, int]] = {}
        pending = [(subject.definition.initial, 0, 0)]
        while pending:
            name, may, must = pending.pop()
            known = self.entering.get(name)
            merged = _merged(known, may, must)
            if name in states and merged != known:
                self.entering[name] = merged
                pending += [(exit.row.to, *self._leaving(exit)) for exit in subject.exits[name] if exit.row.to]
        # By the place where a row is written, so a shared row is judged over all the states that have it.
        self.in_row: dict[Path, tuple[int, int]] = {}
        for exit in subject.all_exits():
            if exit.state in self.entering:
                self.in_row[exit.path] = _merged(self.in_row.get(exit.path), *self._leaving(exit))

    def _leaving(self, exit: Exit) -> tuple[int, int]:
        may, must = self.entering[exit.state]
        own = self.bits.get(exit.state, 0)
        if exit.kind == "catch":
            return may, must
        is_race = exit.kind == "deadline" or self.subject.definition.states[exit.state].next is not None
        return may | own, must | own if exit.kind == "next" or not is_race else must

    def check(self, site: _Site, name: str) -> None:
        subject, states = self.subject, self.subject.definition.states
        if name not in states:
            subject.unknown(site.path, f"steps.{name}: unknown state {name!r}", name, states)
        elif subject.damage.near("states", name):
            return
        elif name not in self.bits:
            subject.error(site.path, f"steps.{name}: the state {name!r} runs no step, so it has no result")
        elif site.state is None or (site.state in self.entering and not subject.damage.places):
            self._check_order(site, name)

    def _check_order(self, site: _Site, name: str) -> None:
        if site.exit:
            may, must = self.in_row[site.exit.path]
        else:
            may, must = self.entering[site.state] if site.state else (0, 0)
        if not may & self.bits[name]:
            self.subject.error(site.path, f"steps.{name}: the state {name!r} cannot come before this")
        elif not must & self.bits[name]:
            self.subject.warn(
                site.path, f"steps.{name}: some path skips {name!r}; get(steps, {name!r}, null) is the safe form"
            )


def _merged(known: tuple[int, int] | None, may: int, must: int) -> tuple[int, int]:
    return (known[0] | may, known[1] & must) if known else (may, must)
