"""Definitions, the names in them, and their step code."""

from collections.abc import Collection, Container, Iterable

from fsm_engine.definition.loading.loader import Findings
from fsm_engine.definition.schema import Definition
from fsm_engine.engine import Engine
from fsm_engine.errors import NotFound, Problem
from fsm_engine.narration.proofs import Proof, proof_of
from fsm_engine.narrowed import opened, with_process
from fsm_engine.queries import deploy_check, names
from fsm_engine.queries.process_detail import ProcessDetail
from fsm_engine.runtime import arguments


def register(engine: Engine, findings: Findings) -> None:
    engine._catalog.register(findings)


def current_revision(engine: Engine, process: str) -> tuple[int, Definition]:
    """The one that `start` would use. The definition is shared, so do not change it."""
    engine = with_process(engine, process)
    with engine._database.read() as transaction:
        table = engine._catalog.current(transaction, arguments.name(process, "process"))
    return table.revision, table.definition


def proofs(engine: Engine, process: str) -> list[Proof]:
    """Of the revision that `start` would use."""
    engine = with_process(engine, process)
    with engine._database.read() as transaction:
        table = engine._catalog.current(transaction, arguments.name(process, "process"))
        return [proof_of(each) for each in engine._catalog.verdicts(transaction, table)]


def registered(engine: Engine) -> list[str]:
    return list(engine._catalog.registered)


def detail(engine: Engine, process: str, revision: int | None) -> ProcessDetail:
    engine = with_process(engine, process)
    with engine._database.read() as transaction:
        return ProcessDetail(engine._catalog, transaction, arguments.name(process, "process"), revision)


def states_to_map(engine: Engine, process: str, to: int) -> names.Renaming:
    engine = with_process(engine, process)
    with engine._database.read() as transaction:
        return names.renaming(engine._catalog, transaction, process, to)


def unknown_names(engine: Engine, process: str | None, **states: str | None) -> dict[str, str]:
    engine, within = opened(engine)
    with engine._database.read() as transaction:
        return names.unknown(engine._catalog, transaction, within, process, **states)


def refuse_misspelt(
    engine: Engine, process: str | None, *states: str | None, **others: Iterable[str | None]
) -> None:
    """For filters that match nothing. `others` has the names of each `event`, `step` and `label`."""
    for why in unknown_names(engine, process, **{str(at): each for at, each in enumerate(states)}).values():
        raise NotFound(why)
    (engine, within), given = opened(engine), {kind: [*filter(None, each)] for kind, each in others.items()}
    with engine._database.read() as transaction:
        if hint := names.near_miss(engine._catalog, transaction, within, process, given):
            raise NotFound(hint)


def steps_with_code(engine: Engine, process: str) -> Collection[str]:
    return engine._catalog.functions_of(process).keys()


def stranded_by(engine: Engine, code: deploy_check.Code, only: Container[str] | None = None) -> list[Problem]:
    """The live instances that workers with just `code` could not finish. `only` names the processes it covers."""
    return deploy_check.stranded(engine._catalog, code, only)


def stranded_by_own_code(engine: Engine) -> list[Problem]:
    catalog = engine._catalog
    return stranded_by(engine, {process: catalog.functions_of(process) for process in catalog.registered})
