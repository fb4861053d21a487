"""Checks of expressions: each parses, and reads only what can exist where it stands."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from fsm_engine.definition.checks.paths import Move, spread
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.exits import Exit
from fsm_engine.definition.expressions import ExpressionError, Path, expressions_in, parse
from fsm_engine.definition.fields import fields_at, show_location
from fsm_engine.definition.schema import FieldSpec, Timer
from fsm_engine.text import misspelt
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
    shared_rows = [row for rows in subject.definition.on.values() for row in rows]
    for row in [*shared_rows, *(exit.row for exit in subject.all_exits())]:
        variables.update(row.set, row.append)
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
    for exit in subject.written_rows():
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
    if name not in subject.damage.words:
        match = misspelt(name, (*_ALWAYS, *_IN_ROWS))
        hint = f"did you mean {match!r}?" if match else f"the names are: {', '.join(_ALWAYS)}"
        subject.error(site.path, f"unknown name {name!r}; {hint}")


class _Results:
    """Which states' results may exist, and which may be missing, at each place, as bit sets."""

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        states = subject.definition.states
        self.bits = {name: 1 << position for position, name in enumerate(states) if states[name].run}
        moves = {
            name: [self._move(exit) for exit in exits if exit.row.to] for name, exits in subject.exits.items()
        }
        initial = subject.definition.initial
        present = spread({initial: 0}, {name: [m._replace(loses=0) for m in moves[name]] for name in moves})
        missing = spread({initial: ~0}, {name: [m._replace(gains=0) for m in moves[name]] for name in moves})
        self.entering = {name: (present[name], missing[name]) for name in present}
        # By the place where a row is written, so a shared row is judged over all the states that have it.
        self.in_row: dict[Path, tuple[int, int]] = {}
        for exit in subject.all_exits():
            if exit.state in self.entering:
                move, (may_have, may_lack) = self._move(exit), self.in_row.get(exit.path, (0, 0))
                self.in_row[exit.path] = (
                    may_have | present[exit.state] | move.gains,
                    may_lack | (missing[exit.state] & ~move.loses),
                )

    def _move(self, exit: Exit) -> Move:
        """It gains the state's result if the work may be done, and loses the doubt if it must be."""
        own = 0 if exit.kind == "catch" else self.bits.get(exit.state, 0)
        has_next = self.subject.definition.states[exit.state].next is not None
        is_race = exit.kind == "deadline" or (has_next and exit.kind != "next")
        return Move(exit.row.to or exit.state, own, 0 if is_race else own)

    def check(self, site: _Site, name: str) -> None:
        subject, states = self.subject, self.subject.definition.states
        if name not in states:
            subject.unknown(site.path, f"steps.{name}: unknown state {name!r}", name, states)
        elif name not in self.bits:
            if not subject.damage.near("states", name):
                subject.error(site.path, f"steps.{name}: the state {name!r} runs no step, so it has no result")
        elif site.state is None:
            self._check_order(site, name, 0, ~0)
        elif subject.has_every_route:
            known = self.in_row.get(site.exit.path) if site.exit else self.entering.get(site.state)
            if known:
                self._check_order(site, name, *known)

    def _check_order(self, site: _Site, name: str, may_have: int, may_lack: int) -> None:
        if not may_have & self.bits[name]:
            self.subject.error(site.path, f"steps.{name}: the state {name!r} cannot come before this")
        elif may_lack & self.bits[name]:
            self.subject.warn(
                site.path, f"steps.{name}: some path skips {name!r}; get(steps, {name!r}, null) is the safe form"
            )
