"""The options that commands share, each declared once."""

import inspect
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from fsm_engine.cli.target import Target

_WHERE = "Database and definitions"
_AUDIT = "Audit and locking"
# A command that needs one of these filters sets it itself.
_NOT_OPTIONS = ("finished", "instance")
_METAVARS = {
    **dict.fromkeys(("process", "state", "actor", "event", "step", "from_state", "to_state"), "NAME"),
    **dict.fromkeys(("since", "until"), "WHEN"),
    **dict.fromkeys(("revision", "limit"), "N"),
    "alert": "KIND",
    "branches": "",
    "error": "TYPE",
    "label": "NAME=VALUE",
    "older_than": "DURATION",
    "parent": "ID",
    "to_status": "STATUS",
    "where": "EXPRESSION",
}

Id = Annotated[str, typer.Argument(metavar="ID", help="The instance.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]
Roles = Annotated[
    list[str] | None, typer.Option("--role", metavar="ROLE", help="A role that the actor has. May be repeated.")
]


def option(name: str, metavar: str, panel: str, help: str, **settings: Any) -> Any:
    return typer.Option(name, metavar=metavar, rich_help_panel=panel, help=help, **settings)


@dataclass(frozen=True)
class Signature:
    """Its fields are keyword arguments of the engine's commands."""

    actor: Annotated[
        str | None, option("--actor", "NAME", _AUDIT, "Who is acting. Default: $FSM_ACTOR, else user@host.")
    ] = None
    note: Annotated[str | None, option("--note", "TEXT", _AUDIT, "Why, for the audit log.")] = None

    def keywords(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class VersionedSignature(Signature):
    expected_version: Annotated[
        int | None, option("--expected-version", "N", _AUDIT, "Refuse unless the instance is at this version.")
    ] = None


def remember_target(
    context: typer.Context,
    db: Annotated[
        str | None, option("--db", "URL", _WHERE, "Default: $FSM_DATABASE_URL, else sqlite:///fsm.db.")
    ] = None,
    definitions: Annotated[
        Path | None,
        option("--definitions", "PATH", _WHERE, "Default: $FSM_DEFINITIONS, else ./definitions."),
    ] = None,
    app: Annotated[
        str | None, option("--app", "MODULE:NAME", _WHERE, "Your own Engine, in place of those two.")
    ] = None,
) -> Target:
    """Called for the options before the command's name, and then for those after it, which win."""
    if db == "":
        # Most likely an unset shell variable, and the default would be the wrong database.
        raise typer.BadParameter("it is empty", param_hint="--db")
    before: Target = context.obj or Target()
    target = context.obj = Target(db or before.db, definitions or before.definitions, app or before.app)
    if target.app and (target.db or target.definitions):
        raise typer.BadParameter("its Engine takes the place of --db and --definitions", param_hint="--app")
    return target


def _is_filters(annotation: Any) -> bool:
    return inspect.isclass(annotation) and issubclass(annotation, BaseModel)


def _is_group(annotation: Any) -> bool:
    return is_dataclass(annotation) or _is_filters(annotation)


def _members(group: Any) -> dict[str, inspect.Parameter]:
    if not _is_filters(group):
        return dict(inspect.signature(group).parameters)
    return {name: _filter(name, field) for name, field in group.model_fields.items() if name not in _NOT_OPTIONS}


def _filter(name: str, field: FieldInfo) -> inspect.Parameter:
    flag, metavar = f"--{name.replace('_', '-')}", _METAVARS.get(name, name.upper())
    bounds = {"min": 1} if field.annotation == int | None else {}
    annotation: Any = Annotated[
        field.annotation, option(flag, metavar, "Filters", field.description or "", **bounds)
    ]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _noting_the_account(groups: Iterable[object]) -> AbstractContextManager[None]:
    for signature in (each for each in groups if isinstance(each, Signature)):
        from fsm_engine.runtime.accounts import acting_as

        return acting_as(signature.actor)
    return nullcontext()


def as_command(function: Callable[..., None]) -> Callable[..., None]:
    """Spell out each parameter that is a group of options, so that typer sees them one by one.

    Every command takes the options of a Target, whether or not it has a use for one.
    """
    declared = inspect.signature(function).parameters
    groups: dict[str, Any] = {
        name: parameter.annotation for name, parameter in declared.items() if _is_group(parameter.annotation)
    }
    groups["target"] = remember_target
    members = {name: _members(build) for name, build in groups.items()}

    def command(**given: Any) -> None:
        built = {name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in members.items()}
        with _noting_the_account(built.values()):
            function(**given, **{name: group for name, group in built.items() if name in declared})

    parameters = [parameter for name, parameter in declared.items() if name not in groups]
    parameters += [parameter for group in members.values() for parameter in group.values()]
    signature = inspect.Signature([each.replace(kind=each.KEYWORD_ONLY) for each in parameters])
    command.__dict__["__signature__"] = signature
    command.__annotations__ = {each.name: each.annotation for each in parameters}
    command.__doc__ = function.__doc__
    return command
