"""Erasing the values of finished instances."""

from typing import TYPE_CHECKING, Annotated

import typer

from fsm_engine.cli import keeping
from fsm_engine.cli.asking import confirm
from fsm_engine.cli.bulk import BulkOptions, command_many, refuse_with_an_id, say_result
from fsm_engine.cli.commands.control import OptionalId
from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.options import AsJson, VersionedSignature
from fsm_engine.cli.output import say, say_aside, say_json
from fsm_engine.cli.target import Target
from fsm_engine.cli.views.instance import say_in_brief
from fsm_engine.errors import InvalidTransition

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def erase(
    target: Target,
    bulk: BulkOptions,
    filters: InstanceFilters,
    signature: VersionedSignature,
    id: OptionalId = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(
            "--keep",
            metavar="NAME",
            help="An input field or label that stays. May be repeated. Default: the definition's `erase.keep`.",
        ),
    ] = None,
    keep_nothing: Annotated[
        bool, typer.Option("--keep-nothing", help="Also erase what the definition's `erase.keep` names.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Remove every value from a finished instance and its branches, or from many, for good.

    Who did what and when stays, and so does the --note of this command.
    """
    if keep and keep_nothing:
        raise typer.BadParameter("give --keep or --keep-nothing, not both")
    keep = [] if keep_nothing else keep or None
    if id is None:
        command_many("erase", target, filters, bulk, signature, as_json=as_json, keep=keep)
        return
    refuse_with_an_id(filters, BulkOptions(everything=bulk.everything))
    with target.open() as engine:
        if bulk.dry_run:
            _rehearse(engine, id, keep, signature, as_json=as_json)
            return
        _check_and_ask(engine, id, keep, signature, yes=bulk.yes)
        erased = engine.erase(id, keep=keep, **signature.keywords())
        say_in_brief(engine, target, erased, as_json=as_json)
        if not as_json:
            say(*keeping.lines({"": keeping.names_of(erased)}, is_preview=False))


def _rehearse(
    engine: "Engine", id: str, keep: list[str] | None, signature: VersionedSignature, *, as_json: bool
) -> None:
    from fsm_engine import admin

    trial = admin.commands.try_erase(engine, id, keep=keep, **signature.keywords())
    kept = keeping.planned_for(engine, engine.get(id), keep) if trial.changed else {}
    if as_json:
        say_json(trial)
    else:
        say_result("erase", trial, dry_run=True, more=keeping.lines(kept, is_preview=True))


def _check_and_ask(
    engine: "Engine", id: str, keep: list[str] | None, signature: VersionedSignature, *, yes: bool
) -> None:
    """What would be refused is refused before the question."""
    from fsm_engine import admin

    instance = engine.get(id)
    for why in admin.commands.try_erase(engine, id, keep=keep, **signature.keywords()).skipped.values():
        if instance.erased_at is None or why.startswith("cannot erase"):
            raise InvalidTransition(why)
        # Erasing again finishes what an interruption may have left in a SQLite file.
        say_aside(why)
        return
    if not yes:
        for line in keeping.lines(keeping.planned_for(engine, instance, keep), is_preview=True):
            say_aside(line)
        confirm(f"Erase the values of {instance.id!r} and of any branches, for good?")
