"""A progress bar on stderr."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from fsm_engine.cli.output import console

if TYPE_CHECKING:
    from rich.progress import Progress, TaskID


def _bars() -> "Progress":
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    return Progress(*columns, console=console(stderr=True), redirect_stdout=False)


@contextmanager
def progress_bar(description: str, total: int, *, is_shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Yields a function that takes how many are done."""
    if not is_shown:
        # In rich 13, a disabled bar still prints an empty line.
        yield lambda done: None
        return
    with _bars() as progress:
        task = progress.add_task(description, total=total)
        yield lambda done: progress.update(task, completed=done, total=max(done, total))


@contextmanager
def progress_in_stages() -> Iterator[Callable[[str, int, int | None], None]]:
    """Yields a function that takes a stage, how many are done, and of how many if that is known.

    Nothing is shown before its first call, so a refusal stands alone.
    """
    progress, tasks = _bars(), dict[str, "TaskID"]()
    with ExitStack() as shown:

        def tell(stage: str, done: int, total: int | None) -> None:
            if not tasks:
                shown.enter_context(progress)
            if stage not in tasks:
                tasks[stage] = progress.add_task(stage, total=total)
            progress.update(tasks[stage], completed=done, total=total)

        yield tell
        for task in progress.tasks:
            progress.update(task.id, total=task.total or task.completed)
