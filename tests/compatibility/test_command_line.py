"""Commands and options are a promise. Adding one means adding its line to command_line.txt; no line may go."""

from pathlib import Path

import typer

from fsm_engine.cli import app


def command_line():
    root = typer.main.get_command(app._app())
    for name, command in {"": root, **root.commands}.items():
        yield f"fsm {name}".strip()
        for parameter in command.params:
            is_argument = parameter.param_type_name == "argument"
            words = [parameter.name.upper()] if is_argument else [*parameter.opts, *parameter.secondary_opts]
            words += [] if is_argument or parameter.is_flag else ["VALUE..." if parameter.multiple else "VALUE"]
            words += (
                ["required"] if parameter.required else [f"= {parameter.default}"] if parameter.default else []
            )
            yield " ".join(filter(None, ["fsm", name, *words]))


def test_the_commands_and_options_are_those_promised():
    assert list(command_line()) == Path(__file__).with_name("command_line.txt").read_text().splitlines()
