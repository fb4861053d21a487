"""Commands that only read."""

from collections.abc import Iterable
from contextlib import suppress
from enum import StrEnum
from typing import Annotated

import typer

from fsm_engine.cli import export, names
from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.options import AsJson, Id
from fsm_engine.cli.output import peeked, say, say_aside, say_json, say_json_array
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import capacity, groups, listings, suggestions
from fsm_engine.cli.views.instance import say_in_full
from fsm_engine.models import AuditRecord
from fsm_engine.queries.filters import AuditFilters


class Format(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    CSV = "csv"


def list_(
    target: Target,
    filters: InstanceFilters,
    group: Annotated[
        bool, typer.Option("--group", help="Count them by process, state, status and error type.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List instances, oldest first."""
    from fsm_engine import admin

    with target.open() as engine:
        selection = filters.select(engine)
        found = selection.groups() if group else []
        first, instances = peeked(() if group else selection if as_json else admin.in_outline(selection))
        if not (found or first):
            filters.refuse_unknown_names(engine)
        if as_json:
            say_json_array(found or instances)
        elif not (found or first):
            say_aside(filters.why_none(engine))
        elif group:
            groups.say_groups(found)
            if remedies := groups.remedies(engine, target, filters, found):
                say(*suggestions.section(remedies))
        else:
            listings.say_instances(instances)


def show(
    target: Target,
    id: Id,
    everything: Annotated[bool, typer.Option("--all", help="The whole timeline, and not only its end.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show an instance's data, its timeline, its branches, what it waits for, and what can be done next."""
    with target.open() as engine:
        say_in_full(engine, target, engine.get(id), as_json=as_json, whole_timeline=everything)


def audit(
    target: Target,
    filters: AuditFilters,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: every instance.")] = None,
    follow: Annotated[bool, typer.Option("--follow", help="Go on printing new records until Ctrl-C.")] = False,
    format: Annotated[Format | None, typer.Option("--format", help="Default: table.")] = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON array; with --follow, JSON Lines.")
    ] = False,
) -> None:
    """Print the audit log, oldest first, one line for each record."""
    if as_json and format:
        raise typer.BadParameter("give --json or --format, not both")
    with target.open() as engine:
        query = engine.audit(instance=id, **filters.model_dump(exclude={"instance"}))
        if not (has_any := bool(query)):
            names.refuse_unknown(engine, filters.process, filters.from_state, filters.to_state)
            if id is not None:
                engine.get(id)
        records: Iterable[AuditRecord] = query if has_any else ()
        if follow:
            with suppress(KeyboardInterrupt):
                _say_records(query.follow(), Format.JSONL if as_json else format, with_ids=id is None, live=True)
        elif as_json:
            say_json_array(records)
        else:
            _say_records(records, format, with_ids=id is None, live=False)
            if not has_any:
                say_aside("no record matches")


def _say_records(records: Iterable[AuditRecord], format: Format | None, *, with_ids: bool, live: bool) -> None:
    if format is Format.JSONL:
        export.write_json_lines(records, flush=live)
    elif format is Format.CSV:
        export.write_csv(records, flush=live)
    else:
        listings.say_records(records, with_ids=with_ids, live=live)


def stats(
    target: Target,
    process: Annotated[str | None, typer.Argument(metavar="[PROCESS]", help="Default: every process.")] = None,
    whole_history: Annotated[
        bool, typer.Option("--whole-history", help="Cover all finished instances, not only the latest 10,000.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Count instances by status and reason, and show the time spent in each state."""
    with target.open() as engine:
        figures = engine.stats(process, whole_history=whole_history)
        if not figures.groups:
            names.refuse_unknown(engine, process)
    if as_json:
        say_json(figures)
    else:
        groups.say_stats(figures)


def workers(target: Target, as_json: AsJson = False) -> None:
    """List the live workers with their revisions and steps, the pools and the schedules."""
    from fsm_engine import admin

    with target.open() as engine:
        found = admin.capacity(engine)
    if as_json:
        say_json({name: getattr(found, name) for name in ("workers", "lacking", "pools", "schedules")})
    else:
        capacity.say_workers(found.workers, found.lacking)
        capacity.say_pools_and_schedules(found.pools, found.schedules)
