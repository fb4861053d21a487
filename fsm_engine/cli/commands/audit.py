"""Printing the audit log, and following it."""

from collections.abc import Iterable
from contextlib import closing, suppress
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from fsm_engine.cli import export
from fsm_engine.cli.filters import AuditFilters
from fsm_engine.cli.interrupts import sigterm_as_ctrl_c
from fsm_engine.cli.output import safe, say_aside, say_json_array
from fsm_engine.cli.pipes import each_once_read
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import listings
from fsm_engine.models import AuditRecord
from fsm_engine.narration import phrases

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def audit(
    target: Target,
    filters: AuditFilters,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: every instance.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing new records until Ctrl-C.")] = False,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="Follow as this feed, which goes on where it last stopped."),
    ] = None,
    alert_after: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Alert when the feed is this far behind, or `never`. Default: 15m."),
    ] = None,
    format: Annotated[Format | None, typer.Option("--format", help="Default: table.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON array; with --follow, JSON Lines.")
    ] = False,
) -> None:
    """Print the audit log, oldest first, one line for each record."""
    if as_json and format:
        raise typer.BadParameter("give --json or --format, not both")
    if name is not None and not follow:
        raise typer.BadParameter("it goes with --follow", param_hint="--name")
    if alert_after is not None and name is None:
        raise typer.BadParameter("it goes with --follow and --name", param_hint="--alert-after")
    with target.open() as engine:
        query = filters.query(engine, id)
        if not (has_any := bool(query)):
            filters.refuse_unknown_names(engine)
            if id is not None:
                engine.get(id)
        records: Iterable[AuditRecord] = query if has_any else ()
        if follow:
            followed = query.follow(name) if alert_after is None else query.follow(name, alert_after=alert_after)
            # Closing it releases the feed, which must happen while the database is open.
            with suppress(KeyboardInterrupt), sigterm_as_ctrl_c(), closing(followed):
                if name is not None:
                    _tell_of_wait(engine, name)
                records = followed if name is None else each_once_read(followed)
                _say_records(records, Format.JSONL if as_json else format, with_ids=id is None, live=True)
        elif as_json:
            say_json_array(records)
        else:
            _say_records(records, format, with_ids=id is None, live=False)
            if not has_any:
                say_aside("no record matches")


def _tell_of_wait(engine: "Engine", name: str) -> None:
    from fsm_engine import admin

    feed = admin.feeds.get(engine, name)
    if feed.reader:
        say_aside(safe(f"waiting, since {feed.reader} has the feed {feed.name!r}; this takes over when it ends"))
    elif feed.retry_at and feed.retry_at > admin.context.now(engine):
        until = phrases.moment(feed.retry_at)
        say_aside(safe(f"waiting until {until} UTC, since a handler of the feed {feed.name!r} has failed"))


def _say_records(records: Iterable[AuditRecord], format: Format | None, *, with_ids: bool, live: bool) -> None:
    """If `live`, each is written before the next is asked for, which is when a feed counts it as handled."""
    if format is Format.JSONL:
        export.write_json_lines(records, flush=live)
    elif format is Format.CSV:
        export.write_csv(records, flush=live)
    else:
        listings.say_records(records, with_ids=with_ids, live=live)
