"""Moving live instances to another revision of their definition."""

from typing import Annotated

import typer

from fsm_engine.cli import reading
from fsm_engine.cli.bulk import BulkOptions, command_many, refuse_with_an_id, say_outcome
from fsm_engine.cli.commands.control import OptionalId
from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.options import AsJson, VersionedSignature
from fsm_engine.cli.target import Target


def change_revision(
    target: Target,
    bulk: BulkOptions,
    filters: InstanceFilters,
    signature: VersionedSignature,
    id: OptionalId = None,
    to: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: the one that workers last ran.")
    ] = None,
    pairs: Annotated[
        list[str] | None, typer.Option("--map", metavar="OLD=NEW", help="A state's new name. May be repeated.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Even those that could break an invariant.")] = False,
    as_json: AsJson = False,
) -> None:
    """Move unfinished instances to another revision. One that would lose anything stays, and is named."""
    from fsm_engine import admin

    states = reading.named(pairs or [], "--map", "OLD=NEW")
    if any("," in now and "=" in now for now in states.values()):
        raise typer.BadParameter("give --map again for each state", param_hint="--map")
    if id is None:
        command_many("move", target, filters, bulk, signature, as_json=as_json, to=to, states=states, force=force)
        return
    refuse_with_an_id(filters, BulkOptions(everything=bulk.everything))
    with target.open() as engine:
        result = admin.commands.change_revision(
            engine, id, to=to, states=states, force=force, dry_run=bulk.dry_run, **signature.keywords()
        )
    say_outcome("move", result, dry_run=bulk.dry_run, as_json=as_json)
    if result.skipped:
        raise typer.Exit(1)
