"""Looking after the feeds."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated

import typer

from fsm_engine.cli.asking import Yes, confirm
from fsm_engine.cli.options import AsJson
from fsm_engine.cli.output import logging_to_stderr, safe, say, say_aside, say_json
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import feeds as view
from fsm_engine.errors import InvalidTransition, StorageError
from fsm_engine.models import AuditRecord, Feed

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def feeds(
    target: Target,
    skip: Annotated[
        str | None, typer.Option(metavar="NAME", help="Move this feed past its next record, unhandled.")
    ] = None,
    drop: Annotated[str | None, typer.Option(metavar="NAME", help="Forget this feed and its place.")] = None,
    actor: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who skips or drops. Default: $FSM_ACTOR, else user@host.")
    ] = None,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """List the feeds of the audit log and how far behind each is. Or skip a record, or drop a feed."""
    from fsm_engine import admin

    if skip is not None and drop is not None:
        raise typer.BadParameter("give --skip or --drop, not both")
    actor = admin.context.actor(actor)
    with target.open() as engine:
        if skip is not None:
            _skip(engine, admin.feeds.get(engine, skip), actor, yes=yes, as_json=as_json)
        elif drop is not None:
            _drop(engine, admin.feeds.get(engine, drop), actor, yes=yes, as_json=as_json)
        elif as_json:
            say_json(engine.feeds())
        elif found := engine.feeds():
            view.say_feeds(target, found)
        else:
            command = target.command_line("audit", options="--follow --name NAME")
            say_aside(safe(f"there are no feeds; `engine.subscribe` begins one, and so does: {command}"))


def _skip(engine: "Engine", feed: Feed, actor: str, *, yes: bool, as_json: bool) -> None:
    if feed.next_instance_id is None or feed.next_version is None:
        raise InvalidTransition(f"the feed {feed.name!r} has no record to skip: it has handled them all")
    if yes and feed.reader and not feed.failures:
        # Its next record is whichever it happens to have reached.
        raise InvalidTransition(
            f"the feed {feed.name!r} has a reader and is not failing; leave out --yes to see the record first"
        )
    id, version = feed.next_instance_id, feed.next_version
    for line in view.next_record(feed, _record(engine, id, version)):
        say_aside(line)
    if not yes:
        confirm(f"Skip it, so that the feed {feed.name!r} never handles it?")
    with logging_to_stderr():
        engine.skip_record(feed.name, expected=(id, version), actor=actor)
    if as_json:
        say_json({"feed": feed.name, "instance_id": id, "version": version})
    else:
        say(safe(f"{feed.name}: skipped version {version} of {id}"))


def _record(engine: "Engine", id: str, version: int) -> AuditRecord | None:
    """None if it cannot be read, which may be the very reason for skipping it."""
    with suppress(StorageError, ValueError):
        return next((each for each in engine.audit(instance=id, limit=version) if each.version == version), None)
    return None


def _drop(engine: "Engine", feed: Feed, actor: str, *, yes: bool, as_json: bool) -> None:
    if not yes:
        unread = f", with {view.lag(feed)} of its records unhandled" if feed.lag else ""
        stops = f"{feed.reader} stops reading it, and a" if feed.reader else "A"
        confirm(f"Drop the feed {feed.name!r}{unread}? {stops} new reader with its name begins anew.")
    with logging_to_stderr():
        engine.drop_feed(feed.name, actor=actor)
    if as_json:
        say_json(feed)
    else:
        say(safe(f"{feed.name}: dropped"))
