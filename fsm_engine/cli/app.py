"""The list of commands, and how a refusal reaches the user."""

import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from rich.text import Text
from typer.core import TyperCommand

from fsm_engine.cli.commands import (
    audit,
    control,
    define,
    erase,
    feeds,
    identify,
    inbox,
    inspect,
    maintain,
    move,
    pools,
    rekey,
    revise,
    serve,
    watch,
    work,
)
from fsm_engine.cli.options import as_command
from fsm_engine.cli.output import safe, say, say_aside, with_options
from fsm_engine.errors import FsmError

_GROUPS: dict[str, list[Any]] = {
    "Define": [define.init, define.check, define.table, define.diagram, define.schema],
    "Run": [work.demo, work.run, work.start, work.worker, serve.serve],
    "Command": [
        control.fire,
        control.send,
        identify.send_to,
        control.pause,
        control.resume,
        control.retry_now,
        control.cancel,
        control.repair,
        revise.change_revision,
        pools.pause_pool,
        pools.resume_pool,
    ],
    "Inspect": [
        inspect.list_,
        inspect.show,
        identify.find,
        inbox.tasks,
        identify.early_events,
        audit.audit,
        feeds.feeds,
        inspect.stats,
        inspect.workers,
        watch.alerts,
        watch.ack,
    ],
    "Maintain": [
        watch.watchdog,
        maintain.verify,
        maintain.prune,
        erase.erase,
        maintain.upgrade,
        rekey.rekey,
        move.copy,
    ],
}


class _Command(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        """Typer would name a hidden argument in the usage line."""
        shown = [each for each in self.get_params(ctx) if not getattr(each, "hidden", False)]
        return ["[OPTIONS]", *(piece for each in shown for piece in each.get_usage_pieces(ctx))]


def run_app(arguments: Sequence[str] | None) -> None:
    try:
        typer.main.get_command(_app()).main(arguments, prog_name="fsm")
    except (FsmError, OSError) as error:
        for line in with_options(str(error)).split("\n"):
            say_aside(Text.assemble(("error: ", "bold red"), safe(line)))
        sys.exit(1)


def _say_version(is_wanted: bool) -> None:
    if is_wanted:
        from importlib.metadata import version

        say(f"fsm-engine {version('fsm-engine')}")
        raise typer.Exit


def _before_the_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_say_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass


def _app() -> typer.Typer:
    app = typer.Typer(
        help="Durable processes from a declared state table. New here? Try `fsm demo` or `fsm init`.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(as_command(_before_the_command))
    for group, commands in _GROUPS.items():
        for command in commands:
            name = command.__name__.rstrip("_").replace("_", "-")
            app.command(name, cls=_Command, rich_help_panel=group)(as_command(command))
    return app
