"""Writing and reading definitions."""

import json
import logging
import sys
from collections.abc import Container
from contextlib import redirect_stdout
from contextvars import copy_context
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fsm_engine.cli.lookup import find_process
from fsm_engine.cli.options import AsJson
from fsm_engine.cli.output import logging_to_stderr, safe, say, say_aside, say_json, say_json_array
from fsm_engine.cli.step_code import stranded_by_app, stranded_by_files
from fsm_engine.cli.target import Target
from fsm_engine.cli.user_app import import_engine
from fsm_engine.cli.views import definitions, suggestions
from fsm_engine.errors import AlreadyExists, DefinitionError, InvalidInput, NotFound, Problem
from fsm_engine.limits import DEFAULT_LIMITS
from fsm_engine.support.text import composed, did_you_mean, listing

if TYPE_CHECKING:
    from fsm_engine.definition.loading.loader import Callees
    from fsm_engine.definition.schema import Definition
    from fsm_engine.machine.proof.prover import Verdict
    from fsm_engine.narration.proofs import Proof

_STARTER = "greeting"

ProcessOrFile = Annotated[
    str, typer.Argument(metavar="PROCESS", help="The name of a process, or the path of its file.")
]


def init(target: Target) -> None:
    """Write a small working process to start from."""
    from fsm_engine.definition.schema import json_schema

    starter = files("fsm_engine.cli") / "starter"
    names = f"{_STARTER}.yaml", f"{_STARTER}.py"
    contents = {target.folder / name: (starter / name).read_text(encoding="utf-8") for name in names}
    for file in contents:
        if file.exists():
            raise AlreadyExists(f"{file} already exists, so nothing was written")
    if not (schema_file := target.folder / "_schema.json").exists():
        contents[schema_file] = json.dumps(json_schema(), indent=2) + "\n"
    try:
        target.folder.mkdir(parents=True, exist_ok=True)
        for file, text in contents.items():
            with file.open("x", encoding="utf-8") as new:
                new.write(text)
    except OSError as error:
        raise InvalidInput(f"cannot write {error.filename or target.folder}: {error.strerror}") from None
    say(*(f"wrote {safe(file)}" for file in contents))
    line = target.command_line
    next_steps = {
        line("check"): "find mistakes after an edit",
        line("table", _STARTER): "read it as a state table",
        line("run", _STARTER, options="""--input '{"name": "world"}'"""): "run it until it waits",
    }
    say(*suggestions.section(next_steps))


def check(
    target: Target,
    path: Annotated[
        Path | None, typer.Argument(metavar="[PATH]", help="A file or folder. Default: the definitions folder.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Report every error and warning in the definitions, and prove their invariants.

    Given a database, also report the live instances that this code would strand. Nothing is written to it.
    """
    from fsm_engine.definition.loading.loader import examine_path
    from fsm_engine.narration.proofs import proof_of
    from fsm_engine.runtime.proving import proved

    proofs: dict[str, list[Proof]] = {}
    if target.app and not path:
        sound, (problems, proofs) = [target.app], _findings_of_app(target.app)
        if not _has_errors(problems):
            problems += stranded_by_app(target.app)
    elif not (path or target.has_definitions) and _is_among_definitions():
        message = f"no such folder; to check the definitions in this one: {target.command_line('check', '.')}"
        sound, problems = [], [Problem(message=message, file=str(target.folder))]
    else:
        # Importing the steps may print.
        with redirect_stdout(sys.stderr):
            examined = examine_path(path or target.folder, stored=target.stored_processes)
        findings, verdicts = proved(examined, DEFAULT_LIMITS)
        proofs = {process: [*map(proof_of, each)] for process, each in verdicts.items()}
        sound, problems = [process.definition.name for process in findings.processes], findings.problems
        if _has_errors(examined.problems):
            problems += _broken_whatever_the_steps(target, path or target.folder, verdicts.keys())
        if target.names_a_database and not _has_errors(problems):
            problems += stranded_by_files(target, findings, is_whole=(path or target.folder).is_dir())
    if as_json:
        say_json_array(problems)
    else:
        lines = *definitions.proof_lines(proofs), *map(definitions.problem_line, problems)
        say(*lines, definitions.verdict(sound, problems, strict=strict))
    if _has_errors(problems) or (strict and problems):
        raise typer.Exit(1)


def _has_errors(problems: list[Problem]) -> bool:
    return any(problem.severity == "error" for problem in problems)


def _broken_whatever_the_steps(target: Target, path: Path, already_proved: Container[str]) -> list[Problem]:
    """A proof needs only the table, so steps that are yet to be written hide no broken invariant."""
    from fsm_engine.definition.loading.loader import Findings, examine_path
    from fsm_engine.runtime.proving import proved

    tables = examine_path(path, with_steps=False, stored=target.stored_processes).processes
    left = [each for each in tables if each.definition.name not in already_proved]
    return [each for each in proved(Findings(left, []), DEFAULT_LIMITS)[0].problems if each.severity == "error"]


def _is_among_definitions() -> bool:
    from fsm_engine.definition.loading.loader import examine_path

    # By its name too, since every definition in it may be faulty.
    return Path.cwd().name == "definitions" or bool(examine_path(Path(), with_steps=False).processes)


def _findings_of_app(app: str) -> "tuple[list[Problem], dict[str, list[Proof]]]":
    """An Engine checks what it registers."""
    from fsm_engine import admin
    from fsm_engine.definition.loading.loader import warnings_met
    from fsm_engine.runtime.catalog import is_rehearsal

    problems, proofs = list[Problem](), {}
    rehearsal, log = copy_context(), logging.getLogger("fsm_engine")
    rehearsal.run(warnings_met.set, problems)
    rehearsal.run(is_rehearsal.set, True)
    log.addFilter(_is_not_a_problem)
    try:
        with logging_to_stderr(logging.WARNING):
            engine = rehearsal.run(import_engine, app)
        proofs = {name: admin.processes.proofs(engine, name) for name in admin.processes.registered(engine)}
    except DefinitionError as error:
        problems += error.problems
    finally:
        log.removeFilter(_is_not_a_problem)
    return list(dict.fromkeys(problems)), proofs


def _is_not_a_problem(record: logging.LogRecord) -> bool:
    """The Engine logs each warning, and the report is about to list it."""
    return not any(isinstance(each, Problem) for each in record.args or ())


def table(target: Target, process: ProcessOrFile, as_json: AsJson = False) -> None:
    """Print a process as a state table."""
    from fsm_engine.definition.diagram import table_lines, table_sections

    definition, _ = find_process(target, process)
    if as_json:
        say_json_array(line._asdict() for line in table_lines(definition))
    else:
        definitions.say_table(definition, table_sections(definition))


def diagram(
    target: Target,
    process: ProcessOrFile,
    invariant: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="Mark the run that breaks it. Default: the first that is broken."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print a process as a Mermaid state diagram, with the run that breaks an invariant marked."""
    from fsm_engine.definition.diagram import mermaid
    from fsm_engine.narration import proofs, settings

    definition, callee = find_process(target, process)
    broken = _broken(definition, callee, invariant)
    drawn = mermaid(definition, proofs.marks_of(broken) if broken else None)
    facts = settings.declared(definition) | {
        "identifiers": " and ".join(definition.identifiers),
        "labels": " and ".join(definition.labels),
        "the marked run breaks": broken.claim.invariant if broken else "",
    }
    if title := ", ".join(f"{name}: {written}" for name, written in facts.items() if written):
        # Mermaid reads this as YAML, in which a JSON string is only text.
        drawn = f"---\ntitle: {json.dumps(title)}\n---\n{drawn}"
    if as_json:
        say_json({"process": definition.name, "mermaid": drawn})
    else:
        say(drawn.rstrip())


def _broken(definition: "Definition", callee: "Callees", invariant: str | None) -> "Verdict | None":
    from fsm_engine.runtime.proving import verdicts_on

    name, known = invariant and composed(invariant), definition.invariants
    if name is not None and name not in known:
        hint = did_you_mean(name, known) or (f"; it has: {listing(known)}" if known else "")
        raise NotFound(f"{definition.name!r} has no invariant {name!r}{hint}")
    verdicts = [
        each for each in verdicts_on(definition, callee, DEFAULT_LIMITS) if name in (None, each.claim.invariant)
    ]
    broken = next((each for each in verdicts if each.run), None)
    if name and not broken:
        say_aside(safe(f"no run was found that breaks {name!r}, so none is marked"))
    return broken


def schema(as_json: Annotated[bool, typer.Option("--json", help="The output is JSON either way.")] = True) -> None:
    """Print the JSON Schema of a definition, for editors."""
    from fsm_engine.definition.schema import json_schema

    say_json(json_schema())
