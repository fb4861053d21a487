"""Starting instances and running their steps."""

import logging
import sys
import time
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fsm_engine.cli import reading
from fsm_engine.cli.lookup import named_process
from fsm_engine.cli.monitoring import DEFAULT_PORT, LOOPBACK, Port, listening, serving_metrics
from fsm_engine.cli.options import AsJson, Signature
from fsm_engine.cli.output import logging_to_stderr, safe, say, say_aside, say_json_array
from fsm_engine.cli.step_code import refuse_without_steps
from fsm_engine.cli.target import Target
from fsm_engine.cli.tree import unfinished_under
from fsm_engine.cli.views import suggestions, takers
from fsm_engine.cli.views.instance import say_in_brief, say_in_full
from fsm_engine.cli.views.leftovers import leftovers
from fsm_engine.models import Instance, Reason, Status
from fsm_engine.narration.phrases import counted

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

# Covers the default retries, which back off for about 1, 2, 4 and 8 seconds.
_LONGEST_BACKOFF_SECONDS = 10
_NAP_SECONDS = 0.1
_AT_WORK = (Status.STARTED, Status.RUNNING)
_TAKEN_OVER = "an attempt in flight is taken over by another worker once its lease lapses"

Process = Annotated[str, typer.Argument(metavar="PROCESS", help="The name of a process, or the path of its file.")]
Input = Annotated[str | None, typer.Option("--input", metavar="JSON", help="The input, or @FILE to read it.")]
NewId = Annotated[
    str | None,
    typer.Option("--id", metavar="ID", help="Your own id. The same id and input again start nothing new."),
]


def demo(
    folder: Annotated[Path, typer.Option("--dir", metavar="PATH", help="Where to put its files.")] = Path(
        "fsm-demo"
    ),
    serve: Annotated[bool, typer.Option("--serve", help="Then open the Monitor on its data.")] = False,
    port: Port = DEFAULT_PORT,
) -> None:
    """Watch a checkout survive a failing service and a killed worker."""
    from fsm_engine.cli.demo import run_demo

    # First, so that a missing extra or a busy port is not found out after the show.
    with listening(LOOPBACK, port) if serve else nullcontext() as listener:
        run_demo(folder)
        if listener:
            from fsm_engine.cli.demo.showcase import serve_demo

            serve_demo(folder, listener)


def run(
    target: Target,
    signature: Signature,
    process: Process,
    input: Input = None,
    id: NewId = None,
    as_json: AsJson = False,
) -> None:
    """Start an instance, work until it ends or waits, and show it.

    It works on that instance and its branches alone.
    """
    value = reading.json_option(input, "--input")
    target, process = named_process(target, process)
    with logging_to_stderr(), target.open_for(process) as engine:
        refuse_without_steps(engine, target, process)
        id = engine.start(process, value, id=id, **signature.keywords()).id
        try:
            # What a step prints must not end up in the JSON.
            with redirect_stdout(sys.stderr if as_json else sys.stdout):
                _work_until_at_rest(engine, id)
        except KeyboardInterrupt:
            say_aside(safe(f"interrupted; nothing is lost: {target.command_line('show', id)}"))
            if engine.get(id).reason is Reason.EXECUTING:
                say_aside(_TAKEN_OVER)
            raise
        instance = engine.get(id)
        say_in_full(engine, target, instance, as_json=as_json)
    if instance.status is Status.ERROR:
        raise typer.Exit(1)


def _work_until_at_rest(engine: "Engine", id: str) -> None:
    """Also returns if all that is left of its tree backs off for long, or needs a step that is not here."""
    from fsm_engine import admin

    versions, moved_at = dict[str, int](), 0.0
    while True:
        admin.running.tree_until_idle(engine, id)
        instance = engine.get(id)
        if not (instance.status in _AT_WORK or instance.reason is Reason.CHILDREN):
            return
        tree = [instance, *unfinished_under(engine, instance)]
        if versions != (latest := {each.id: each.version for each in tree}):
            versions, moved_at = latest, time.monotonic()
            continue
        if not any(_moves_soon(each, time.monotonic() - moved_at) for each in tree):
            return
        time.sleep(_NAP_SECONDS)


def _moves_soon(instance: Instance, seconds_waited: float) -> bool:
    if instance.status not in _AT_WORK:
        return False
    backoff = (instance.wake_at - instance.updated_at).total_seconds() if instance.wake_at else None
    is_due_soon = backoff is not None and seconds_waited - 1 < backoff <= _LONGEST_BACKOFF_SECONDS
    is_with_another_worker = instance.reason is Reason.EXECUTING
    return is_due_soon or is_with_another_worker


def start(
    target: Target,
    signature: Signature,
    process: Process,
    input: Input = None,
    id: NewId = None,
    label: Annotated[
        list[str] | None,
        typer.Option("--label", metavar="NAME=VALUE", help="A label, with --each for all. May be repeated."),
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="NAME", help="Adopt a record that is already under way, in this state.")
    ] = None,
    vars: Annotated[
        str | None, typer.Option("--vars", metavar="JSON", help="The variables to start with (or @FILE).")
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Adopt it although that could break an invariant.")
    ] = False,
    each: Annotated[
        Path | None,
        typer.Option(
            "--each", metavar="FILE", help="Start one for each row of CSV or object of JSON: all, or none."
        ),
    ] = None,
    id_column: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The column or key of --each that holds the ids. Default: id."),
    ] = None,
    decimal_mark: Annotated[
        str | None,
        typer.Option(metavar="MARK", help="The decimal mark in the CSV of --each: a point or a comma."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start an instance, or many, and leave the steps to a worker."""
    if each and any(option is not None for option in (input, id, state, vars)):
        raise typer.BadParameter("it cannot be used with --input, --id, --state or --vars", param_hint="--each")
    if force and state is None and vars is None:
        raise typer.BadParameter("it needs --state or --vars", param_hint="--force")
    if id_column is not None and not each:
        raise typer.BadParameter("it needs --each", param_hint="--id-column")
    if decimal_mark is not None and not (each and decimal_mark in (".", ",")):
        raise typer.BadParameter("it is '.' or ',', and it needs --each", param_hint="--decimal-mark")
    target, process = named_process(target, process)
    labels = reading.labels(label or [])
    if each:
        _start_many(target, signature, process, each, id_column, decimal_mark, labels, as_json)
        return
    value = reading.json_option(input, "--input")
    variables = reading.json_object_option(vars, "--vars")
    with logging_to_stderr(logging.WARNING), target.open_for(process) as engine:
        instance = engine.start(
            process, value, id=id, labels=labels, state=state, vars=variables, force=force, **signature.keywords()
        )
        say_in_brief(engine, target, instance, as_json=as_json)


def _start_many(
    target: Target,
    signature: Signature,
    process: str,
    file: Path,
    id_column: str | None,
    decimal_mark: str | None,
    labels: dict[str, str],
    as_json: bool,
) -> None:
    from fsm_engine.cli.batch import start_each

    text = reading.file_text(file)
    with logging_to_stderr(logging.WARNING), target.open_for(process) as engine:
        started, new, old = start_each(engine, process, file, text, id_column, decimal_mark, labels, signature)
        commands = {} if as_json else _to_go_on(engine, target, started)
    summary = safe(f"started {counted(new, 'instance')} of {process}")
    if old:
        summary += f"; {old:,} {'was' if old == 1 else 'were'} there already"
    if as_json:
        say_aside(summary)
        say_json_array(started)
        return
    say(summary, *suggestions.section(commands))


def _to_go_on(engine: "Engine", target: Target, started: Sequence[Instance]) -> dict[str, str]:
    if not any(instance.status in _AT_WORK or instance.branches for instance in started):
        return {}
    below = next((unfinished_under(engine, each) for each in started if each.branches), [])
    worker = {target.command_line("worker", options="--until-idle"): "run their steps"}
    return takers.commands(engine, target, [*started, *below], worker)


def worker(
    target: Target,
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Stop once nothing is due or in flight.")
    ] = False,
    concurrency: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The most attempts in flight. Default: 50.")
    ] = None,
    lease: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Silent this long, it loses its work to another. Default: 30s."),
    ] = None,
    poll: Annotated[
        str | None, typer.Option(metavar="DURATION", help="The longest between looks for work. Default: 1s.")
    ] = None,
    metrics_port: Annotated[
        int | None, typer.Option(metavar="PORT", min=0, max=65535, help="Serve /metrics for Prometheus here.")
    ] = None,
    metrics_host: Annotated[
        str, typer.Option(metavar="HOST", help="The address for that. It asks for no token.")
    ] = LOOPBACK,
) -> None:
    """Run steps and timers until stopped.

    After SIGTERM or Ctrl-C it lets the attempts in flight end and checkpoints them.
    """
    given: dict[str, Any] = {"concurrency": concurrency, "lease": lease, "poll": poll}
    settings = {name: value for name, value in given.items() if value is not None}
    with (
        logging_to_stderr(),
        target.open_for_a_worker() as engine,
        nullcontext() if metrics_port is None else serving_metrics(engine, metrics_host, metrics_port),
    ):
        try:
            engine.worker(**settings).run(until_idle=until_idle)
        except KeyboardInterrupt:
            say_aside(f"stopped at once; {_TAKEN_OVER}")
            raise
        for line in leftovers(engine) if until_idle else ():
            say_aside(line)
