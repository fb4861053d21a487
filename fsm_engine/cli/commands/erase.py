"""Erasing the values of finished instances."""

from typing import Annotated

import typer

from fsm_engine.cli.asking import confirm
from fsm_engine.cli.bulk import BulkOptions, command_many, refuse_with_an_id, say_outcome
from fsm_engine.cli.commands.control import OptionalId
from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.options import AsJson, VersionedSignature
from fsm_engine.cli.output import safe, say, say_aside
from fsm_engine.cli.target import Target
from fsm_engine.cli.views.instance import say_in_brief
from fsm_engine.narration import outcomes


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
    from fsm_engine import admin
    from fsm_engine.machine.commands.erase import refusal

    if keep and keep_nothing:
        raise typer.BadParameter("give --keep or --keep-nothing, not both")
    keep = [] if keep_nothing else keep or None
    if id is None:
        command_many("erase", target, filters, bulk, signature, as_json=as_json, keep=keep)
        return
    refuse_with_an_id(filters, BulkOptions(everything=bulk.everything))
    with target.open() as engine:
        trial = admin.commands.try_erase(engine, id, keep=keep, **signature.keywords())
        if bulk.dry_run:
            say_outcome("erase", trial, dry_run=True, as_json=as_json)
            return
        # What would be refused is refused before the question.
        why = next(iter(trial.skipped.values()), None)
        if why and engine.get(id).erased_at is None:
            raise refusal(id, why)
        if trial.changed and not bulk.yes:
            say_aside(safe(outcomes.kept(trial, is_preview=True)))
            confirm(f"Erase the values of {id!r} and of any branches, for good?")
        # Erasing again finishes what an interruption may have left in a SQLite file.
        erased = engine.erase(id, keep=keep, **signature.keywords())
        say_in_brief(engine, target, erased, as_json=as_json)
    if why:
        say_aside(safe(why))
    elif not as_json:
        say(safe(outcomes.kept(trial, is_preview=False)))
