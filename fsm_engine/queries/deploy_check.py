"""Which live instances would be stranded if the workers had only the given step functions. It only reads."""

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from fsm_engine.definition.calendars import codes_in
from fsm_engine.definition.exits import reachable
from fsm_engine.definition.expressions import templates
from fsm_engine.definition.expressions.templates import ExpressionError, Template
from fsm_engine.definition.public_holidays import HolidaysUnavailable, region_of
from fsm_engine.definition.signatures import InvalidArguments, StepFunction
from fsm_engine.errors import FsmError, Problem
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.steps.attempts import Effect
from fsm_engine.machine.table import Table
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import instance_pages
from fsm_engine.support.text import listing
from fsm_engine.values import Value

Code = Mapping[str, Mapping[str, StepFunction]]
"""By process, and then by name."""


class _Cause(NamedTuple):
    process: str
    revision: int
    why: str


@dataclass(frozen=True)
class _Use:
    """A step that may be called, and the state whose `args` it gets."""

    table: Table
    state: str
    step: str
    takes_all: bool


def stranded(catalog: Catalog, code: Code, only: Container[str] | None = None) -> list[Problem]:
    """One for each cause, with its instances. `only` names the processes whose steps `code` speaks for."""
    found = defaultdict[_Cause, dict[str, None]](dict)
    for cause, id in instance_pages.gather(catalog.database, {"finished": False}, _Survey(catalog, code).look):
        if only is None or cause.process in only:
            found[cause][id] = None
    return [Problem(message=_message(cause, list(ids))) for cause, ids in sorted(found.items())]


def _message(cause: _Cause, ids: list[str]) -> str:
    who = "1 live instance" if len(ids) == 1 else f"{len(ids):,} live instances"
    where = f"revision {cause.revision} of {cause.process!r}"
    return f"{where}: {cause.why}; this would strand {who}: {listing(map(repr, ids))}"


class _Survey:
    def __init__(self, catalog: Catalog, code: Code) -> None:
        self._catalog = catalog
        self._code = code
        self._ahead: dict[tuple[Table, str], list[_Use]] = {}
        self._from_input = cache(_arguments_from_input)

    def look(self, transaction: Transaction, page: list[Snapshot]) -> Iterator[tuple[_Cause, str]]:
        for snapshot in page:
            # A damaged instance is for `verify` to report.
            with suppress(FsmError):
                yield from ((cause, snapshot.id) for cause in self._causes(transaction, snapshot))

    def _causes(self, transaction: Transaction, snapshot: Snapshot) -> Iterator[_Cause]:
        unit, progress = UnitOfWork(self._catalog, transaction), snapshot.progress
        table, work = self._catalog.table_of(transaction, snapshot), progress.work
        for code in codes_in(table.definition.calendar.holidays):
            try:
                region_of(code)
            except HolidaysUnavailable as error:
                yield _Cause(table.process, table.revision, str(error))
        if work:
            owner = unit.relative(work.origin.uid)[1] if work.origin else table
            uses = _uses(owner, work.state) if work.kind != "undo" else []
            if work.kind == "undo" and not owner.policy(work).is_external:
                uses = [_Use(owner, work.state, owner.policy(work).step, False)]
            for use in uses:
                yield from self._misfits(use, unit.arguments(snapshot.uid, work.visit))
        for debt in unit.debts([snapshot.uid]) if progress.undos_owed else ():
            owner = unit.relative(debt.origin)[1]
            node = owner.nodes.get(debt.state)
            for policy in (node.undo, node.lookup if debt.effect is Effect.IN_DOUBT else None) if node else ():
                if policy and not policy.is_external:
                    args = unit.arguments(debt.origin, debt.visit)
                    yield from self._misfits(_Use(owner, debt.state, policy.step, False), args)
        if not progress.is_cancelling:
            for use in self._uses_ahead(unit, table, snapshot.state, is_begun=bool(work or progress.is_done)):
                has_its_input = use.table.process == table.process and snapshot.path is None
                known = self._foreseen(use, snapshot.input if has_its_input else {})
                yield from self._misfits(use, known, is_foreseen=True)

    def _uses_ahead(self, unit: UnitOfWork, table: Table, state: str, *, is_begun: bool) -> Iterator[_Use]:
        starts = [exit.row.to for exit in table.exits[state] if exit.row.to] if is_begun else [state]
        for start in dict.fromkeys(starts):
            if (table, start) not in self._ahead:
                self._ahead[table, start] = list(self._walk(unit, table, start, set()))
            yield from self._ahead[table, start]

    def _walk(self, unit: UnitOfWork, table: Table, start: str, called: set[str]) -> Iterator[_Use]:
        for state in sorted(reachable(table.exits, [start])):
            yield from _uses(table, state)
            if fan_out := table.nodes[state].fan_out:
                inner = [table.branch(state, name) for name in fan_out.guards]
                # A process that the new code defines is called at its new revision, which has been checked.
                if fan_out.process and fan_out.process not in (*self._code, *called):
                    called.add(fan_out.process)
                    inner += [each for each in [unit.callee(fan_out.process)] if isinstance(each, Table)]
                for each in inner:
                    yield from self._walk(unit, each, each.definition.initial, called)

    def _foreseen(self, use: _Use, input: dict[str, Value]) -> dict[str, Value]:
        """The arguments that can be known already."""
        args = {}
        for name, template in self._from_input(use.table, use.state).items():
            with suppress(ExpressionError, HolidaysUnavailable):
                args[name] = template({"input": input, **use.table.calendar})
        return args

    def _misfits(self, use: _Use, known: Mapping[str, Value], *, is_foreseen: bool = False) -> Iterator[_Cause]:
        table, function = use.table, self._code.get(use.table.process, {}).get(use.step)
        if function is None:
            whys = [f"the step {use.step!r} is gone"]
        else:
            names = table.definition.states[use.state].args.keys() if is_foreseen else known.keys()
            whys = function.misfits(sorted(names), takes_all=use.takes_all)
            for name in known:
                try:
                    function.convert(name, known[name])
                except InvalidArguments:
                    whys.append(f"the argument {name!r} no longer fits the type that the step {use.step!r} takes")
        return (_Cause(table.process, table.revision, why) for why in whys)


def _arguments_from_input(table: Table, state: str) -> dict[str, Template]:
    """Those that read nothing else."""
    return {
        name: templates.compile_template(each)
        for name, each in table.definition.states[state].args.items()
        if all(
            path[0] == "input"
            for _, text in templates.expressions_in(each)
            for path in templates.parse(text).references()
        )
    }


def _uses(table: Table, state: str) -> list[_Use]:
    steps = table.definition.states[state].steps(external=False)
    return [_Use(table, state, step, key == "run") for key, step in steps.items()]
