"""Commands that only read."""

from typing import Annotated

import typer

from fsm_engine.cli.options import AsJson, Id
from fsm_engine.cli.output import say_aside, say_json_array
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import listings
from fsm_engine.cli.views.instance import say_in_full
from fsm_engine.models import Status


def list_(
    target: Target,
    process: Annotated[str | None, typer.Option(metavar="NAME", help="Only this process.")] = None,
    status: Annotated[
        str | None, typer.Option("--status", metavar="STATUS", help=f"One of {', '.join(Status)}.")
    ] = None,
    state: Annotated[str | None, typer.Option(metavar="NAME", help="Only those in this state.")] = None,
    limit: Annotated[int | None, typer.Option(metavar="N", min=1, help="At most this many.")] = None,
    as_json: AsJson = False,
) -> None:
    """List instances, oldest first."""
    with target.open() as engine:
        instances = engine.instances(process=process, status=status, state=state, limit=limit)
        if as_json:
            say_json_array(instances)
        elif not listings.say_instances(instances):
            say_aside("no instance matches" if process or status or state else "there are no instances")


def show(target: Target, id: Id, as_json: AsJson = False) -> None:
    """Show an instance's data, its timeline, and what can be done next."""
    with target.open() as engine:
        say_in_full(engine, target, engine.get(id), as_json=as_json)


def audit(
    target: Target,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: every instance, in turn.")] = None,
    as_json: AsJson = False,
) -> None:
    """Print the audit log, one record for each version."""
    with target.open() as engine:
        ids = (instance.id for instance in engine.instances()) if id is None else [id]
        records = (record for each in ids for record in engine.history(each))
        if as_json:
            say_json_array(records)
        elif not listings.say_records(records, with_ids=id is None):
            say_aside("there are no instances")
