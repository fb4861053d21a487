"""Instances counted by what they have in common."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from rich.text import Text

from fsm_engine.cli.filters import InstanceFilters
from fsm_engine.cli.output import safe, say, say_columns
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import words
from fsm_engine.cli.views.capacity import say_pools_and_schedules
from fsm_engine.cli.views.layout import heading
from fsm_engine.cli.views.offers import Offers
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.machine.indexing import IDENTIFIER_TAKEN
from fsm_engine.models import FINISHED, Group, Reason, Stats, Status, WaitCause
from fsm_engine.narration import phrases
from fsm_engine.narration.outlook import BAD_DATA

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_REASONS = {
    Status.RUNNING: (Reason.READY, Reason.EXECUTING, Reason.RETRYING, Reason.UNDOING),
    Status.PAUSED: (Reason.WAITING, Reason.CHILDREN, Reason.OPERATOR),
}


def say_groups(groups: Sequence[Group]) -> None:
    say_columns(("COUNT", "PROCESS", "STATUS", "STATE", "SINCE (UTC)"), map(_row, groups))


def _row(group: Group) -> list[Text | str]:
    status = words.status_because(group.status, group.error or group.reason)
    return [f"{group.count:,}", safe(group.process), status, safe(group.state), phrases.moment(group.since)]


def remedies(
    engine: "Engine", target: Target, filters: InstanceFilters, groups: Sequence[Group]
) -> dict[str, str]:
    """A command for each group in error. It keeps the user's filters, so it takes no more than was counted."""
    commands = {}
    for group in groups:
        if group.status is not Status.ERROR:
            continue
        limit = filters.limit and group.count
        these = filters.but(
            process=group.process, state=group.state, status="error", error=group.error, limit=limit
        )
        verb, purpose = "resume", f"resume {group.count:,}, once the cause is gone"
        # The oldest speaks for the group. A resume in bulk skips, and names, any that would refuse it.
        oldest = _oldest(engine, target, these)
        if oldest and oldest.cause is WaitCause.CANCELLED_BRANCHES:
            verb, purpose = "list", "resume each of these by its id, with --force or --result, or cancel it"
        elif oldest and oldest.needs_confirmation:
            verb, purpose = "list", "resume each of these by its id, with --result or --force"
        elif group.error in BAD_DATA:
            purpose = f"resume {group.count:,}, once each is repaired"
        elif group.error == IDENTIFIER_TAKEN:
            purpose = f"resume {group.count:,}, once the holders of their values have ended"
        commands[target.command_line(verb, options=these.as_options())] = purpose
    return commands


def _oldest(engine: "Engine", target: Target, filters: InstanceFilters) -> Offers | None:
    """None if the group has emptied meanwhile, or its definition cannot be read."""
    with suppress(NotFound, StorageError):
        for instance in filters.select(engine).page(1).items:
            return Offers(engine, target, instance.id)
    return None


def say_stats(stats: Stats) -> None:
    counts: list[list[Text | str]] = []
    for status, count in stats.by_status.items():
        counts.append([Text(status, words.COLOURS[status]), f"{count:,}"])
        counts += [[f"  {reason}", f"{stats.by_reason[reason]:,}"] for reason in _REASONS.get(status, ())]
    say_columns(("STATUS", "COUNT"), counts)
    if stats.since:
        since = phrases.moment(stats.since)
        say(f"Finished instances that started before {since} UTC are left out; see --whole-history.")
    if unfinished := [each for each in stats.groups if each.status not in FINISHED]:
        say(*heading("Unfinished"))
        say_groups(unfinished)
    if stats.states or stats.waits:
        say(*heading("Time in each state"))
        say_columns(("PROCESS", "STATE", "NOW", "OLDEST SINCE (UTC)", "ENDED", "MEAN", "LONGEST"), _times(stats))
    say_pools_and_schedules(stats.pools, stats.schedules)


def _times(stats: Stats) -> Iterator[list[str]]:
    now = {(each.process, each.state): [f"{each.count:,}", phrases.moment(each.since)] for each in stats.waits}
    ended = {
        (each.process, each.state): [f"{each.visits:,}", *map(phrases.length, (each.mean, each.longest))]
        for each in stats.states
    }
    for place in sorted(now.keys() | ended.keys()):
        yield [*map(safe, place), *now.get(place, ["0", ""]), *ended.get(place, ["0", "", ""])]
