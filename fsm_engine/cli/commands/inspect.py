"""Commands that only read."""

from typing import Annotated

import typer

from fsm_engine.cli import names
from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.options import AsJson, Id
from fsm_engine.cli.output import peeked, say, say_aside, say_json, say_json_array
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import capacity, groups, listings, suggestions
from fsm_engine.cli.views.instance import say_in_full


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
        first, instances = peeked(
            () if group else selection if as_json else admin.selections.in_outline(selection)
        )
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
        found = admin.figures.capacity(engine)
    if as_json:
        say_json({name: getattr(found, name) for name in ("workers", "lacking", "pools", "schedules")})
    else:
        capacity.say_workers(found.workers, found.lacking)
        capacity.say_pools_and_schedules(found.pools, found.schedules)
