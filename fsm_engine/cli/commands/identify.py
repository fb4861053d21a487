"""Reaching an instance by a value that it holds, and the events that have found no holder."""

import shlex
from keyword import iskeyword
from typing import Annotated

import typer

from fsm_engine.cli import deciding, names, reading
from fsm_engine.cli.commands.control import OUTCOMES, Data, Event
from fsm_engine.cli.filters import InstanceFilters, Limit, Process
from fsm_engine.cli.options import AsJson, Signature
from fsm_engine.cli.output import peeked, safe, say, say_aside, say_json, say_json_array
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import listings, suggestions
from fsm_engine.cli.views.instance import say_in_brief, say_in_full
from fsm_engine.errors import InvalidTransition, NotFound

ProcessName = Annotated[str, typer.Argument(metavar="PROCESS", help="The name of a process.")]
Identifier = Annotated[
    str, typer.Argument(metavar="NAME=VALUE", help="One of its identifiers and a value, such as customer=7.")
]


def find(target: Target, process: ProcessName, identifier: Identifier, as_json: AsJson = False) -> None:
    """Show the unfinished instance that holds a value."""
    name, value = reading.identifier(identifier)
    with target.open() as engine:
        if (holder := engine.find(process, {name: value})) is None:
            raise NotFound(
                f"no unfinished instance of {process!r} holds {name} {value!r}; "
                f"to look among those that have ended: {_to_search(target, process, name, value)}"
            )
        say_in_full(engine, target, holder, as_json=as_json)


def _to_search(target: Target, process: str, name: str, value: str) -> str:
    field = f".{name}" if name.isidentifier() and not iskeyword(name) else f'["{name}"]'
    text = f'"{value}"' if value.isprintable() and not {*value} & {*'"\\'} else repr(value)
    filters = InstanceFilters(process=process, where=f"identifiers{field} == {text}")
    return target.command_line("list", options=filters.as_options())


def send_to(
    target: Target,
    signature: Signature,
    process: ProcessName,
    identifier: Identifier,
    event: Event,
    key: Annotated[str, typer.Option("--key", metavar="KEY", help="A repeat with this key changes nothing.")],
    data: Data = None,
    ttl: Annotated[str, typer.Option(metavar="DURATION", help="How long the event may be kept.")] = "7d",
    or_start: Annotated[
        str | None,
        typer.Option(metavar="JSON", help="If nothing holds the value, start one with this input (or @FILE)."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Send an event to the instance that holds a value, or keep it until one does."""
    name, value = reading.identifier(identifier)
    content, input = reading.json_option(data, "--data"), reading.json_object_option(or_start, "--or-start")
    # What may start an instance registers its definition, as `start` does.
    with target.open() if input is None else target.open_for(process) as engine:
        try:
            result = engine.send_to(
                process, {name: value}, event, content, key=key, ttl=ttl, or_start=input, **signature.keywords()
            )
        except InvalidTransition as refusal:
            if holder := engine.find(process, {name: value}):
                raise deciding.explained(refusal, engine, target, holder.id, event, None) from None
            raise
        if as_json:
            say_json(result)
        elif result.instance:
            kept = f"kept by {result.instance.id} until a row takes it"
            say(safe(f"{event}: {kept if result.outcome == 'kept' else OUTCOMES[result.outcome]}"))
            say_in_brief(engine, target, result.instance, as_json=False)
        elif result.outcome == "duplicate":
            say(safe(f"{event}: {OUTCOMES['duplicate']}"))
        else:
            waiting = target.command_line("early-events", options=f"--process {shlex.quote(process)} --waiting")
            say(
                safe(f"{event}: kept for up to {ttl}, since no instance of {process} holds {name} {value!r} yet"),
                *suggestions.section({waiting: "see what waits for an instance"}),
            )


def early_events(
    target: Target,
    process: Process = None,
    lapsed: Annotated[
        bool | None,
        typer.Option("--lapsed/--waiting", help="Only those whose time has run out, or only the others."),
    ] = None,
    limit: Limit = None,
    as_json: AsJson = False,
) -> None:
    """List the events that `send-to` has kept and no instance has been given, oldest first."""
    with target.open() as engine:
        first, events = peeked(engine.early_events(process=process, lapsed=lapsed, limit=limit))
        if first is None:
            names.refuse_unknown(engine, process)
        if as_json:
            say_json_array(events)
        elif first:
            listings.say_early_events(events)
        else:
            which = {None: "", True: "lapsed ", False: "waiting "}[lapsed]
            say_aside(safe(f"there are no {which}early events{f' for {process}' if process else ''}"))
