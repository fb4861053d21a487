"""Asking before a change to many instances."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Annotated

import typer

from fsm_engine.cli.output import safe, say_aside
from fsm_engine.errors import InvalidInput

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]


def confirm(question: str) -> None:
    """Returns only if the answer is yes. It asks on stderr, which leaves stdout to --json."""
    print(f"{safe(question)} [y/N] ", end="", file=sys.stderr, flush=True)
    answer = ""
    with suppress(OSError, ValueError):
        answer = sys.stdin.readline() if sys.stdin else ""
    if not (answer and sys.stdin.isatty()):
        # No terminal echoed the end of the line.
        print(file=sys.stderr)
    if not answer:
        raise InvalidInput("there was no answer, so nothing changed; pass --yes to act without being asked")
    if answer.strip().lower() not in ("y", "yes"):
        say_aside("nothing changed")
        raise typer.Exit(1)


@contextmanager
def safe_to_repeat() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        say_aside("interrupted; what was done stays done, and it is safe to repeat the command")
        raise
