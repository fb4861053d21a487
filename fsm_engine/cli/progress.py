"""A progress bar on stderr."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fsm_engine.cli.output import console


@contextmanager
def progress_bar(description: str, total: int, *, is_shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how many are done."""
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    with Progress(*columns, console=console(stderr=True), redirect_stdout=False, disable=not is_shown) as progress:
        task = progress.add_task(description, total=total)
        yield lambda done: progress.update(task, completed=done, total=max(done, total))
