"""Finding definitions on disk, with the step modules beside them."""

import hashlib
import importlib
import importlib.machinery
import importlib.util
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import ModuleType

from fsm_engine.definition.branches import around_external_steps, callees, steps_of
from fsm_engine.definition.checks import Draft
from fsm_engine.definition.checks.processes import Processes, StoredProcesses
from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.loading.source import Source, read_source
from fsm_engine.definition.schema import Definition, Pool
from fsm_engine.definition.signatures import StepFunction, Steps, step_functions
from fsm_engine.errors import DefinitionError, Problem
from fsm_engine.limits import DEFAULT_LIMITS, Limits
from fsm_engine.support.masking import masked
from fsm_engine.support.text import composed

_SUFFIXES = (".yaml", ".yml", ".json")

Callees = Callable[[str], Definition | None]

warnings_met = ContextVar[list[Problem] | None]("warnings_met", default=None)
"""Where `fsm check` gathers the warnings of all that an application loads, however it has set up its logging."""


@dataclass(frozen=True)
class Process:
    """A sound definition and the functions that it runs."""

    definition: Definition
    functions: Mapping[str, StepFunction]
    subject: Subject
    """Knows the lines of its file."""
    callee: Callees


@dataclass(frozen=True)
class Findings:
    processes: list[Process]
    problems: list[Problem]

    def raise_errors(self) -> None:
        if (met := warnings_met.get()) is not None:
            met += [problem for problem in self.problems if problem.severity == "warning"]
        if errors := [problem for problem in self.problems if problem.severity == "error"]:
            raise DefinitionError(errors)

    def narrowed_to(self, process: str) -> "Findings":
        """That process, if it is here, and those that it calls, directly or not."""
        known, wanted, unseen = {each.definition.name: each for each in self.processes}, {}, [composed(process)]
        while unseen:
            if (name := unseen.pop()) in known and name not in wanted:
                wanted[name] = known[name]
                unseen += sorted(callees(known[name].definition))
        return Findings(list(wanted.values()), self.problems)

    def for_external_workers(self) -> "Findings":
        """The processes that need no step function, if they have external steps or work with one that has."""
        around = around_external_steps([each.definition for each in self.processes])
        named = [each for each in self.processes if each.definition.name in around]
        return Findings([each for each in named if not steps_of(each.definition, external=False)], [])

    def with_both_kinds_of_step(self) -> dict[str, set[str]]:
        """By process that has external steps, the steps that need a function."""
        found = [each.definition for each in self.processes if steps_of(each.definition, external=True)]
        return {each.name: steps for each in found if (steps := steps_of(each, external=False))}


def examine(
    data: object, functions: Mapping[str, StepFunction], limits: Limits, *, stored: StoredProcesses | None = None
) -> Findings:
    """Check a Definition or a mapping that was built in Python. It may call the `stored` processes."""
    draft = Draft(Source(data), limits)
    processes = Processes({draft.root.definition.name: draft.root} if draft.root else {}, stored)
    if (definition := draft.check(functions, processes)) and draft.root:
        return Findings([Process(definition, functions, draft.root, processes.stored)], draft.source.problems)
    return Findings([], draft.source.problems)


def examine_path(
    path: Path,
    steps: Steps | None = None,
    limits: Limits = DEFAULT_LIMITS,
    *,
    with_steps: bool = True,
    stored: StoredProcesses | None = None,
) -> Findings:
    """Check a file, or every definition in a folder. Without steps, no Python is imported."""
    findings = Findings([], [])
    given = step_functions(steps)
    drafts = {file: _draft(file, limits) for file in _definition_files(path, findings.problems)}
    roots = [draft.root for draft in drafts.values() if isinstance(draft, Draft) and draft.root]
    processes = Processes(
        {root.definition.name: root for root in reversed(roots) if not root.damage.near("name")},
        stored,
        lambda: dict(_processes_in(path.parent if path.is_file() else path, limits)),
    )

    def callee(name: str) -> Definition | None:
        folders = (findings if name in processes.loaded else neighbours()).processes
        return next(
            (each.definition for each in folders if each.definition.name == name), None
        ) or processes.stored(name)

    neighbours = cache(
        lambda: (
            examine_path(path.parent, None, limits, with_steps=False, stored=stored)
            if path.is_file()
            else findings
        )
    )
    defined_in: dict[str, Path] = {}
    pools: dict[str, tuple[Path, Pool]] = {}
    for file, draft in drafts.items():
        if isinstance(draft, DefinitionError):
            findings.problems.extend(draft.problems)
            continue
        functions = _functions_beside(file, given, findings.problems) if with_steps else None
        definition = draft.check(functions, processes)
        if definition and defined_in.setdefault(definition.name, file) != file:
            draft.source.report(("name",), f"{defined_in[definition.name]} also defines {definition.name!r}")
        elif definition and draft.root:
            problems_so_far = len(draft.source.problems)
            for name, pool in definition.pools.items():
                other_file, other = pools.setdefault(name, (file, pool))
                if _settings(other) != _settings(pool):
                    advice = "processes share a pool of one name, so give the same, or rename one"
                    draft.source.report(("pools", name), f"{other_file} gives this pool other limits; {advice}")
            if len(draft.source.problems) == problems_so_far:
                findings.processes.append(Process(definition, functions or {}, draft.root, callee))
        findings.problems.extend(draft.source.problems)
    return findings


def _settings(pool: Pool) -> list[object]:
    """Whether each was written or is a default."""
    return [pool.concurrency, pool.rate, dict(pool.per_tenant or {}), dict(pool.breaker or {})]


def _draft(file: Path, limits: Limits) -> Draft | DefinitionError:
    try:
        return Draft(read_source(file, limits), limits)
    except DefinitionError as error:
        return error


def _processes_in(folder: Path, limits: Limits) -> Iterator[tuple[str, Subject | None]]:
    """A file too faulty to tell goes by its own name, so that its callers are not blamed for it."""
    for file in _definition_files(folder, []):
        draft = _draft(file, limits)
        if isinstance(draft, DefinitionError):
            yield composed(file.stem), None
        elif isinstance(data := draft.source.data, dict) and data.keys() & {"initial", "states"}:
            yield composed(str(data.get("name") or file.stem)), draft.root


def _definition_files(path: Path, problems: list[Problem]) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        problems.append(Problem(message="no such file or folder; `fsm init` creates one", file=str(path)))
        return []
    files = sorted(
        file
        for file in path.glob("*")
        if file.suffix.lower() in _SUFFIXES
        and not file.is_dir()
        and not file.name.startswith((".", "_"))
        and not file.name.endswith("schema.json")
    )
    if not files:
        problems.append(Problem(message="the folder has no .yaml, .yml or .json definition", file=str(path)))
    return files


def _functions_beside(
    file: Path, given: Mapping[str, StepFunction], problems: list[Problem]
) -> dict[str, StepFunction] | None:
    """None if the module cannot be imported, which is then the one problem worth reporting."""
    code = file.with_suffix(".py")
    if not code.is_file():
        return dict(given)
    try:
        return {**step_functions(_import_privately(code.resolve())), **given}
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(code.resolve())]
        line = lines[-1] if lines else getattr(error, "lineno", None)
        message = f"cannot import the steps: {type(error).__name__}: {masked(str(error))}"
        if isinstance(error, ModuleNotFoundError) and (code.parent / f"{error.name}.py").exists():
            message += f"; import a neighbour as `from . import {error.name}`"
        problems.append(Problem(message=message, file=str(code), line=line))
        return None


def _import_privately(code: Path) -> ModuleType:
    """Import as part of a package of its own, so that `email.py` shadows nothing and sys.path is untouched."""
    # The name follows the folder's code: loading it twice shares modules, and edited code is read anew.
    fingerprint = hashlib.sha256(bytes(code.parent))
    for neighbour in sorted(code.parent.glob("[!.]*.py")):
        fingerprint.update(neighbour.read_bytes())
    package = f"_fsm_definitions_{fingerprint.hexdigest()[:12]}"
    if package not in sys.modules:
        spec = importlib.machinery.ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [str(code.parent)]
        sys.modules[package] = importlib.util.module_from_spec(spec)
        importlib.invalidate_caches()
    if "." in code.stem:
        raise ImportError(f"a module's name cannot have a dot: rename {code.name} and its definition")
    return importlib.import_module(f"{package}.{code.stem}")
