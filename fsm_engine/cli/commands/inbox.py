"""The tasks that wait for one person."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from fsm_engine.cli import names
from fsm_engine.cli.filters import Limit, Process
from fsm_engine.cli.options import AsJson, Roles
from fsm_engine.cli.output import peeked, safe, say, say_aside, say_json_array
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import suggestions
from fsm_engine.cli.views.offers import Offers
from fsm_engine.cli.views.tasks import say_tasks
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.models import OpenTask
from fsm_engine.support.people import Person

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_WITHOUT_A_ROLE = "without a role; give --role for each role that you have"


def tasks(
    target: Target,
    actor: Annotated[
        str | None, typer.Option(metavar="NAME", help="Whose tasks. Default: $FSM_ACTOR, else user@host.")
    ] = None,
    roles: Roles = None,
    process: Process = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List the tasks that a person may decide now, soonest due first."""
    from fsm_engine import admin

    with target.open() as engine:
        first, found = peeked(engine.tasks(actor=actor, roles=roles, process=process, limit=limit))
        if first is None:
            names.refuse_unknown(engine, process)
        if as_json:
            say_json_array(found)
        elif first:
            say_tasks(found, admin.context.now(engine))
            say(*suggestions.section(_to_decide(engine, target, first, Person(actor, roles or ()))))
        else:
            nothing = f"no task{f' of {process}' if process else ''} waits for {admin.context.actor(actor)}"
            why = f"with the role {' or '.join(roles)}" if roles else _WITHOUT_A_ROLE
            say_aside(safe(f"{nothing} {why}"))


def _to_decide(engine: "Engine", target: Target, task: OpenTask, person: Person) -> dict[str, str]:
    commands = {target.command_line("show", task.instance_id): "read the first one's data"}
    with suppress(NotFound, StorageError):
        commands |= Offers(engine, target, task.instance_id, person).decisions()
    return commands
