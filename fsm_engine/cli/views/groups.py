"""Instances counted by what they have in common."""

from collections.abc import Sequence
from dataclasses import replace

from rich.text import Text

from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.output import safe, say, say_columns
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import words
from fsm_engine.cli.views.layout import heading
from fsm_engine.cli.views.remedies import NEEDS_A_REPAIR, NEEDS_CONFIRMATION
from fsm_engine.machine.failures import BRANCH_CANCELLED
from fsm_engine.models import Group, Reason, Stats, Status
from fsm_engine.narration import phrases

_REASONS = {
    Status.RUNNING: (Reason.READY, Reason.EXECUTING, Reason.RETRYING, Reason.UNDOING),
    Status.PAUSED: (Reason.WAITING, Reason.CHILDREN, Reason.OPERATOR),
}


def say_groups(groups: Sequence[Group]) -> None:
    say_columns(("COUNT", "PROCESS", "STATUS", "STATE", "SINCE (UTC)"), map(_row, groups))


def _row(group: Group) -> list[Text | str]:
    status = words.status_because(group.status, group.error or group.reason)
    return [f"{group.count:,}", safe(group.process), status, safe(group.state), phrases.moment(group.since)]


def remedies(target: Target, filters: InstanceFilters, groups: Sequence[Group]) -> dict[str, str]:
    """A command for each group in error. It keeps the user's filters, so it takes no more than was counted."""
    commands = {}
    for group in groups:
        if group.status is not Status.ERROR:
            continue
        limit = filters.limit and group.count
        these = replace(
            filters, process=group.process, state=group.state, status="error", error=group.error, limit=limit
        )
        verb, purpose = "resume", f"resume {group.count:,}, once the cause is gone"
        if group.error in NEEDS_CONFIRMATION:
            verb, purpose = "list", "resume each of these by its id, with --result or --force"
        elif group.error == BRANCH_CANCELLED:
            verb, purpose = "list", "resume each of these by its id, with --force or --result, or cancel it"
        elif group.error in NEEDS_A_REPAIR:
            purpose = f"resume {group.count:,}, once each is repaired"
        commands[target.command_line(verb, options=these.as_options())] = purpose
    return commands


def say_stats(stats: Stats) -> None:
    counts: list[list[Text | str]] = []
    for status, count in stats.by_status.items():
        counts.append([Text(status, words.COLOURS[status]), f"{count:,}"])
        counts += [[f"  {reason}", f"{stats.by_reason[reason]:,}"] for reason in _REASONS.get(status, ())]
    say_columns(("STATUS", "COUNT"), counts)
    if unfinished := [each for each in stats.groups if each.status not in (Status.COMPLETED, Status.CANCELLED)]:
        say(*heading("Unfinished"))
        say_groups(unfinished)
    if stats.states:
        say(*heading("Time in each state, over the visits that have ended"))
        rows = (
            [
                safe(each.process),
                safe(each.state),
                f"{each.visits:,}",
                *map(phrases.length, (each.mean, each.longest)),
            ]
            for each in stats.states
        )
        say_columns(("PROCESS", "STATE", "VISITS", "MEAN", "LONGEST"), rows)
    if stats.schedules:
        say(*heading("Schedules"))
        rows = (
            [safe(each.process), safe(each.cron), safe(each.timezone), phrases.moment(each.at)]
            for each in stats.schedules
        )
        say_columns(("PROCESS", "CRON", "TIME ZONE", "NEXT TICK (UTC)"), rows)
    if stats.pools:
        say(*heading("Pools"))
        rows = (
            [
                safe(each.name),
                *(str(cell) for cell in (each.concurrency or "", each.rate or "", each.in_flight, each.waiting)),
            ]
            for each in stats.pools
        )
        say_columns(("POOL", "CONCURRENCY", "RATE", "IN FLIGHT", "WAITING"), rows)
