"""Commands on instances. They need no definitions folder and no step code."""

from typing import Annotated

import typer
from rich.text import Text

from fsm_engine.cli import deciding
from fsm_engine.cli.bulk import BulkOptions, command_many, command_one_or_many, refuse_with_an_id, say_outcome
from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.options import AsJson, Id, Roles, VersionedSignature
from fsm_engine.cli.output import safe, say, say_aside, say_json
from fsm_engine.cli.reading import json_object_option, json_option
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import stays
from fsm_engine.cli.views.instance import say_in_brief
from fsm_engine.errors import InvalidTransition
from fsm_engine.narration import approvals, outcomes

OptionalId = Annotated[str | None, typer.Argument(metavar="[ID]", help="One instance. Or give filters, or --all.")]
Event = Annotated[str, typer.Argument(metavar="EVENT", help="The name of the event.")]
Data = Annotated[str | None, typer.Option("--data", metavar="JSON", help="The event's data, or @FILE to read it.")]
Key = Annotated[str | None, typer.Option("--key", metavar="KEY", help="A repeat with this key changes nothing.")]

OUTCOMES = {
    "applied": "applied",
    "kept": "kept until a row takes it",
    "duplicate": "a duplicate of an earlier one, so nothing changed",
}


def fire(
    target: Target,
    signature: VersionedSignature,
    id: Id,
    event: Event,
    data: Data = None,
    key: Key = None,
    wait: Annotated[
        str, typer.Option(metavar="DURATION", help="How long to wait for a step that is in the way.")
    ] = "0s",
    roles: Roles = None,
    as_json: AsJson = False,
) -> None:
    """Apply an event now, or be refused.

    To decide a task, give --role for each role that the actor has. Your word is taken for it.
    """
    from fsm_engine import admin

    value, roles = json_option(data, "--data"), roles or []
    with target.open() as engine:
        try:
            instance, fate, given, needed = admin.commands.fire(
                engine, id, event, value, key=key, wait=wait, roles=roles, **signature.keywords()
            )
        except InvalidTransition as refusal:
            raise deciding.explained(refusal, engine, target, id, event, roles) from None
        if given < needed:
            (say_aside if as_json else say)(Text(safe(approvals.still_needed(event, given, needed)), "yellow"))
        if fate == "duplicate":
            say_aside(f"{safe(event)}: {OUTCOMES[fate]}")
        say_in_brief(engine, target, instance, as_json=as_json)
    if fate == "lost":
        say_aside(Text(safe(outcomes.event_lost(event)), "red"))
        raise typer.Exit(1)


def send(
    target: Target,
    signature: VersionedSignature,
    id: Id,
    event: Event,
    data: Data = None,
    key: Key = None,
    ttl: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Drop the event if it is still kept after this long.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Apply an event now, or keep it until a row takes it."""
    value = json_option(data, "--data")
    with target.open() as engine:
        try:
            result = engine.send(id, event, value, key=key, ttl=ttl, **signature.keywords())
        except InvalidTransition as refusal:
            raise deciding.explained(refusal, engine, target, id, event, None) from None
        if as_json:
            say_json(result)
        else:
            say(f"{safe(event)}: {OUTCOMES[result.outcome]}")
            say_in_brief(engine, target, result.instance, as_json=False)


def pause(
    target: Target,
    bulk: BulkOptions,
    filters: InstanceFilters,
    signature: VersionedSignature,
    id: OptionalId = None,
    as_json: AsJson = False,
) -> None:
    """Hold an instance, or many, until resumed."""
    command_one_or_many("pause", id, target, filters, bulk, signature, as_json=as_json)


def resume(
    target: Target,
    bulk: BulkOptions,
    filters: InstanceFilters,
    signature: VersionedSignature,
    id: OptionalId = None,
    result: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="The failed step did happen, with this result (or @FILE)."),
    ] = None,
    force: Annotated[
        bool,
        typer.Option(
            "--force", help="Run the step again although it may have happened, or replace a cancelled branch."
        ),
    ] = False,
    rate: Annotated[
        str | None, typer.Option("--rate", metavar="RATE", help="Stagger their steps, such as 40/s or 100/min.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Continue held instances, or run their failed steps or branches again."""
    if id is None:
        if result is not None or force:
            raise typer.BadParameter("--result and --force go with an id: each outcome must be looked into")
        command_many("resume", target, filters, bulk, signature, as_json=as_json, rate=rate)
        return
    refuse_with_an_id(filters, bulk, rate=rate)
    if result is not None and force:
        raise typer.BadParameter("give --result if the step happened, or --force to run it again, not both")
    # `--result null` is a result too.
    stand_in = {} if result is None else {"result": json_option(result, "--result")}
    with target.open() as engine:
        instance = engine.resume(id, force=force, **stand_in, **signature.keywords())
        say_in_brief(engine, target, instance, as_json=as_json)


def retry_now(
    target: Target,
    bulk: BulkOptions,
    filters: InstanceFilters,
    signature: VersionedSignature,
    id: OptionalId = None,
    as_json: AsJson = False,
) -> None:
    """End the backoff of an instance, or many. The attempt still waits for its pool."""
    command_one_or_many("retry", id, target, filters, bulk, signature, as_json=as_json)


def cancel(
    target: Target,
    bulk: BulkOptions,
    filters: InstanceFilters,
    signature: VersionedSignature,
    id: OptionalId = None,
    no_undo: Annotated[bool, typer.Option("--no-undo", help="Leave the finished steps as they are.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Even in a state that is not cancellable.")] = False,
    as_json: AsJson = False,
) -> None:
    """Cancel an instance, or many, for good. A worker undoes the steps, newest first.

    The finished steps that nothing will undo are listed.
    """
    from fsm_engine import admin

    if id is None:
        command_many("cancel", target, filters, bulk, signature, as_json=as_json, undo=not no_undo, force=force)
        return
    refuse_with_an_id(filters, BulkOptions(everything=bulk.everything))
    with target.open() as engine:
        if bulk.dry_run:
            trial = admin.commands.try_cancel(engine, id, undo=not no_undo, force=force, **signature.keywords())
            say_outcome("cancel", trial, dry_run=True, as_json=as_json)
            return
        instance, is_in_doubt = admin.commands.cancel(
            engine, id, undo=not no_undo, force=force, **signature.keywords()
        )
        staying = stays.of_last_cancel(engine, id)
        doubt = [Text(outcomes.doubt(None), "yellow")] if is_in_doubt else []
        if as_json:
            say_json({**dict(instance), "stays": staying})
        else:
            say_in_brief(engine, target, instance, as_json=False, news=stays.lines(staying) + doubt)


def repair(
    target: Target,
    signature: VersionedSignature,
    id: Id,
    vars: Annotated[
        str | None, typer.Option("--vars", metavar="JSON", help="The variables to set (or @FILE).")
    ] = None,
    input: Annotated[
        str | None, typer.Option("--input", metavar="JSON", help="The input fields to replace (or @FILE).")
    ] = None,
    item: Annotated[
        str | None, typer.Option("--item", metavar="JSON", help="The new item of a for_each branch (or @FILE).")
    ] = None,
    results: Annotated[
        str | None,
        typer.Option(
            "--results", metavar="JSON", help="By state, new values for results given by hand (or @FILE)."
        ),
    ] = None,
    goto: Annotated[str | None, typer.Option(metavar="STATE", help="The state to move it to.")] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Although its step may have happened, or an invariant could break.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Patch the data of a held or failed instance, or move it. Resume it afterwards."""
    if all(part is None for part in (vars, input, item, results, goto)):
        raise typer.BadParameter("give --vars, --input, --item, --results or --goto")
    variables, fields = json_object_option(vars, "--vars"), json_object_option(input, "--input")
    corrections = json_object_option(results, "--results")
    new_item = ... if item is None else json_option(item, "--item")
    with target.open() as engine:
        instance = engine.repair(
            id,
            vars=variables,
            input=fields,
            item=new_item,
            results=corrections,
            goto=goto,
            force=force,
            **signature.keywords(),
        )
        say_aside("repaired; it stays as it is below until it is resumed")
        say_in_brief(engine, target, instance, as_json=as_json)
