"""Finding one definition to read, with no step code imported."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from fsm_engine.cli.output import safe, say_aside
from fsm_engine.cli.target import Target
from fsm_engine.errors import DefinitionError, InvalidInput, NotFound, StorageError
from fsm_engine.support.text import composed, did_you_mean, listing

if TYPE_CHECKING:
    from fsm_engine.definition.loading.loader import Callees, Process
    from fsm_engine.definition.schema import Definition


def find_process(target: Target, process: str) -> tuple[Definition, Callees]:
    """In the file that `process` names, else in the definitions folder, else in the database. With its callees."""
    from fsm_engine.definition.checks.processes import Processes
    from fsm_engine.definition.loading.loader import Findings, examine_path

    if _is_path(process):
        found = _in_file(target, Path(process))
        return found.definition, found.callee
    findings = Findings([], [])
    if target.has_definitions:
        findings = examine_path(target.folder, with_steps=False, stored=target.stored_processes)
    known = {each.definition.name: each for each in findings.processes}
    if composed(process) in known:
        return known[composed(process)].definition, known[composed(process)].callee
    errors = [problem for problem in findings.problems if problem.severity == "error"]
    if own_errors := [problem for problem in errors if Path(problem.file or "").stem == process]:
        # The stored revision would hide that the file is broken.
        raise DefinitionError(own_errors)
    try:
        return _stored(target, process), Processes({}, target.stored_processes).stored
    except (NotFound, StorageError) as error:
        is_database_at_fault = isinstance(error, StorageError) and target.names_a_database
        if is_database_at_fault or (isinstance(error, NotFound) and not target.has_definitions):
            raise
    findings.raise_errors()
    hint = did_you_mean(process, known) or f"; the processes are: {listing(known)}"
    raise NotFound(f"there is no process {process!r} in {target.folder} or in the database{hint}")


def named_process(target: Target, process: str) -> tuple[Target, str]:
    """If `process` is the path of a definition, that file stands in for the definitions folder."""
    if not _is_path(process):
        return target, process
    name = _in_file(target, Path(process)).definition.name
    if target.app:
        raise InvalidInput(f"with --app, give the name of the process, {name!r}, and not its file")
    return replace(target, definitions=Path(process)), name


def _is_path(process: str) -> bool:
    return "/" in process or process.lower().endswith((".yaml", ".yml", ".json"))


def _in_file(target: Target, file: Path) -> Process:
    from fsm_engine.definition.loading.loader import examine_path

    if not file.is_file():
        raise NotFound(f"there is no file {file}")
    findings = examine_path(file, with_steps=False, stored=target.stored_processes)
    findings.raise_errors()
    return findings.processes[0]


def _stored(target: Target, process: str) -> Definition:
    with target.open() as engine:
        definition = engine.definition(process)
    if not target.app:
        say_aside(safe(f"{process} is not in {target.folder}, so this is its stored revision"))
    return definition
