"""Moving a whole database into another."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer
from rich.text import Text

from fsm_engine.cli.asking import Yes, confirm
from fsm_engine.cli.interrupts import sigterm_as_ctrl_c
from fsm_engine.cli.output import safe, say, say_aside
from fsm_engine.cli.progress import progress_in_stages
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import suggestions
from fsm_engine.errors import InvalidTransition
from fsm_engine.narration.phrases import counted

if TYPE_CHECKING:
    from fsm_engine.store.db.backend import Backend


def copy(
    target: Target,
    to: Annotated[
        str | None, typer.Option("--to", metavar="URL", help="The database to fill. It must be empty.")
    ] = None,
    unlock: Annotated[
        bool, typer.Option("--unlock", help="Give up a copy, and let its source be written to again.")
    ] = False,
    yes: Yes = False,
    # Left to typer, a stray word would be echoed in the error, and it may be a URL with a password.
    stray: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
) -> None:
    """Move the whole database into an empty one, such as from SQLite to PostgreSQL.

    Stop the workers first. The source is left read-only, so that no step runs in both.

    It needs no encryption keys. If it is interrupted, it is safe to repeat.
    """
    if stray:
        raise typer.BadParameter(
            "it takes no arguments; give the source with --db, and the new database with --to"
        )
    if unlock == (to is not None):
        raise typer.BadParameter("give either --to URL or --unlock")
    if to is not None and not to.strip():
        # Most likely an unset shell variable, and the default would be the wrong database.
        raise typer.BadParameter("it is empty", param_hint="--to")
    with target.open_without_keys() as source:
        if to is None:
            _unlock(source, yes=yes)
        else:
            _copy(target, source, to)


def _copy(target: Target, source: "Backend", to: str) -> None:
    from fsm_engine.runtime.maintenance import copying

    try:
        with sigterm_as_ctrl_c(), progress_in_stages() as progress:
            rows = copying.copy(source, to, progress)
    except KeyboardInterrupt:
        if copying.mark_of(source):
            say_aside("interrupted; the source is still locked, so run the same command again to finish")
        else:
            say_aside("interrupted; the source can be written to as before, and it is safe to repeat the command")
        raise
    move = copying.mark_of(source)
    say(
        safe(f"copied and compared {counted(rows, 'row')}{f' into {move.peer}' if move else ''}"),
        safe(f"{source.place} is now read-only; point every host at the new URL"),
        "delete the old database once you no longer need it, since no erasure reaches it",
        "only the engine's tables were copied, and none of your application's own",
        *suggestions.section({replace(target, db=to).command_line("verify"): "check the new database"}),
    )


def _unlock(source: "Backend", *, yes: bool) -> None:
    from fsm_engine.runtime.maintenance import copying

    if (move := copying.mark_of(source)) is None:
        say(safe(f"{source.place} is not locked, so nothing changed"))
        return
    if move.stage == "filling":
        raise InvalidTransition(
            f"{source.place} is the target of an unfinished copy from {move.peer}, and only a source can be "
            "unlocked. Run the copy again, or use a new database"
        )
    if move.stage == "moved":
        warning = (
            f"warning: {source.place} has been copied to {move.peer}. If both are used, steps run twice, once in "
            "each. Go on only if that copy is not in use and never will be. Nothing is copied back."
        )
        say_aside(Text(safe(warning), "bold red"))
    else:
        say_aside(safe(f"a copy to {move.peer} has not finished; if it is still running, this makes it fail"))
    if not yes:
        confirm(f"Give up that copy, and unlock {source.place}?")
    copying.unlock(source, move)
    say(safe(f"{source.place} can be written to again"))
