"""The list of commands, and how a refusal reaches the user."""

import re
import sys
from collections.abc import Sequence
from typing import Any

import typer
from rich.text import Text

from fsm_engine.cli.commands import control, define, inspect, maintain, work
from fsm_engine.cli.options import as_command, remember_target
from fsm_engine.cli.output import safe, say_aside
from fsm_engine.errors import FsmError

_GROUPS: dict[str, list[Any]] = {
    "Define": [define.init, define.check, define.table, define.diagram, define.schema],
    "Run": [work.demo, work.run, work.start, work.worker],
    "Command": [control.fire, control.send, control.pause, control.resume, control.cancel],
    "Inspect": [inspect.list_, inspect.show, inspect.audit],
    "Maintain": [maintain.verify, maintain.upgrade],
}
# The engine's messages name its parameters, which are options here.
_PARAMETER = re.compile(r"`(result|force|wait)`")


def run_app(arguments: Sequence[str] | None) -> None:
    try:
        typer.main.get_command(_app()).main(arguments, prog_name="fsm")
    except (FsmError, OSError) as error:
        for line in _PARAMETER.sub(r"--\1", str(error)).split("\n"):
            say_aside(Text.assemble(("error: ", "bold red"), safe(line)))
        sys.exit(1)


def _app() -> typer.Typer:
    app = typer.Typer(
        help="Durable processes from a declared state table. New here? Try `fsm demo` or `fsm init`.",
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode="markdown",
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(remember_target)
    for group, commands in _GROUPS.items():
        for command in commands:
            app.command(command.__name__.rstrip("_"), rich_help_panel=group)(as_command(command))
    return app
