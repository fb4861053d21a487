"""Starting an instance for each entry of a file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from fsm_engine import admin
from fsm_engine.cli.each import read_entries
from fsm_engine.cli.each.entries import Expected
from fsm_engine.cli.options import Signature
from fsm_engine.cli.output import console, safe, say_aside
from fsm_engine.engine import Engine
from fsm_engine.errors import AlreadyExists, InvalidInput
from fsm_engine.runtime import arguments
from fsm_engine.runtime.starts import Request, Started

_WITHOUT_IDS = 'these have no "id", so the same command would start them all again; see --id-column'


def start_each(
    engine: Engine,
    process: str,
    file: Path,
    text: str,
    id_column: str | None,
    decimal_mark: str | None,
    labels: dict[str, str],
    signature: Signature,
) -> Started:
    expected = Expected(engine.definition(process).input, id_column, decimal_mark)
    labels = arguments.labels(labels)
    with _all_or_none() as progress:
        task = progress.add_task("reading", total=None)
        entries, skipped = read_entries(file, text, expected)
        requests = [
            Request(
                input,
                id,
                what=f"{file}, line {line}: input",
                labels=labels,
                place=f"{file}, line {line}: ",
                is_met_by_used_id=True,
            )
            for line, id, input in entries
        ]
        total = len(requests)
        progress.reset(task, total=total, description=f"starting {total:,}")
        started = admin.commands.start_all(
            engine, process, requests, lambda done: progress.update(task, completed=done), **signature.keywords()
        )
        progress.update(task, description=f"{total:,}/{total:,}")
    for line, content in skipped.items():
        say_aside(safe(f"{file}, line {line}: skipped, since it is above the header: {content:.200}"))
    if entries and entries[0].id is None:
        say_aside(_WITHOUT_IDS)
    return started


@contextmanager
def _all_or_none() -> Iterator[Progress]:
    """A progress bar that a failure takes away, since none of what it counted is kept."""
    columns = TextColumn("{task.description}"), BarColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), redirect_stdout=False) as progress:
        try:
            yield progress
        except BaseException as error:
            for task in progress.task_ids:
                progress.remove_task(task)
            if isinstance(error, InvalidInput | AlreadyExists):
                raise type(error)(f"nothing was started\n{error}") from None
            raise
