"""Alerts, grouped by cause so that thousands stay readable, and the verdict on health."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.cli.target import Target
from fsm_engine.cli.views.capacity import to_resume
from fsm_engine.models import ABOUT_THE_PAST, Alert, AlertKind, Health, PoolUse
from fsm_engine.narration import effects, phrases
from fsm_engine.support.text import listing

_SHOWN_OF_A_CAUSE = 5


def by_cause(target: Target, alerts: Sequence[Alert], pools: Mapping[str, PoolUse]) -> list[Text]:
    """The largest group first."""
    causes = defaultdict(list)
    for alert in alerts:
        causes[alert.kind, alert.process, alert.state, alert.error, alert.feed].append(alert)
    groups = sorted(causes.values(), key=len, reverse=True)
    return [line for group in groups for line in (Text(), *_cause(target, group, pools))][1:]


def _cause(target: Target, alerts: Sequence[Alert], pools: Mapping[str, PoolUse]) -> Iterator[Text]:
    first, rest = alerts[0], alerts[_SHOWN_OF_A_CAUSE:]
    pending = [alert for alert in alerts if not (alert.acknowledged_at or alert.resolved_at)]
    error = f" ({first.error})" if first.error else ""
    unacknowledged = "" if first.resolved_at else f", {len(pending):,} unacknowledged"
    since = phrases.moment(min(alert.since for alert in alerts))
    # An early event has reached no instance, and so no state.
    place = "" if all(map(_is_of_early_event, alerts)) else f" in {first.state}"
    subject = f"the feed {first.feed}" if first.feed else f"{first.process}{place}"
    yield Text.assemble(
        (safe(f"{first.kind}{error}: {subject}"), "bold red" if pending else "bold"),
        f", {phrases.counted(len(alerts), 'alert')}{unacknowledged}, since {since} UTC",
    )
    for alert in alerts[:_SHOWN_OF_A_CAUSE]:
        instance = f"{alert.instance_id}: " if alert.instance_id else ""
        yield Text(safe(f"  alert {alert.id}  {instance}{described(alert)}"))
    if rest:
        yield Text(f"  and {len(rest):,} more: {listing(_ranges([alert.id for alert in rest]))}", "dim")
    # Whoever has acknowledged an outage still needs the way out of it.
    named = {alert.pool for alert in alerts[:_SHOWN_OF_A_CAUSE] if not alert.resolved_at}
    for use in (use for name, use in pools.items() if name in named):
        for command, purpose in to_resume(target, use).items():
            yield Text.assemble((safe(f"  {command}"), "cyan"), (f"  # {purpose}", "dim"))
    if first.kind is AlertKind.FEED_BEHIND and not first.resolved_at:
        purpose = "  # see its lag, skip a record or drop it"
        yield Text.assemble((safe(f"  {target.command_line('feeds')}"), "cyan"), (purpose, "dim"))
    if pending:
        yield from (Text(f"  {line}") for line in advice(first))
        if first.instance_id and first.kind not in ABOUT_THE_PAST:
            yield Text.assemble(
                (safe(f"  {target.command_line('show', first.instance_id)}"), "cyan"), ("  # what to do", "dim")
            )
        if first.kind is AlertKind.UNMATCHED_EVENT:
            for command in dict.fromkeys(_to_read_event(target, each) for each in pending[:_SHOWN_OF_A_CAUSE]):
                yield Text.assemble((safe(f"  {command}"), "cyan"), ("  # read what was sent", "dim"))
        yield Text(safe(f"  {_ack_command(target, pending)}"), "cyan")


def _is_of_early_event(alert: Alert) -> bool:
    return alert.kind is AlertKind.UNMATCHED_EVENT and alert.instance_id is None


def _to_read_event(target: Target, alert: Alert) -> str:
    if alert.instance_id:
        return target.command_line("show", alert.instance_id)
    return target.command_line("early-events", options=f"--process {shlex.quote(alert.process)} --lapsed")


def described(alert: Alert) -> str:
    note = f": {alert.note}" if alert.note else ""
    acknowledged = f" (acknowledged by {alert.acknowledged_by}{note})" if alert.acknowledged_by else ""
    resolved = f" (resolved {phrases.moment(alert.resolved_at)} UTC)" if alert.resolved_at else ""
    return f"{alert.message}{acknowledged}{resolved}"


def advice(alert: Alert) -> list[str]:
    return [effects.ADVICE[alert.kind]] if alert.kind in effects.ADVICE else []


def _ranges(ids: Sequence[int]) -> Iterator[str]:
    for _, pairs in groupby(enumerate(ids), lambda pair: pair[1] - pair[0]):
        run = [id for _, id in pairs]
        yield f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0])


def _ack_command(target: Target, alerts: Sequence[Alert]) -> str:
    if len(alerts) <= _SHOWN_OF_A_CAUSE:
        return target.command_line("ack", *(str(alert.id) for alert in alerts))
    first = alerts[0]
    error = ["--error", first.error or ""] if first.kind in (AlertKind.ERROR, AlertKind.RETRYING) else []
    options = shlex.join(["--process", first.process, "--state", first.state, "--kind", first.kind, *error])
    return target.command_line("ack", options=options)


def verdict(target: Target, health: Health) -> Iterator[Text]:
    if health.unacknowledged:
        count = phrases.counted(health.unacknowledged, "unacknowledged alert")
        yield Text(safe(f"{count} open; see: {target.command_line('alerts')}"), "red")
    yield from warnings(target, health)
    if health.ok and health.last_pass_at:
        last_pass = phrases.moment(health.last_pass_at)
        yield Text(f"ok: no unacknowledged alert, and the watchdog last ran at {last_pass} UTC", "green")


def warnings(target: Target, health: Health) -> Iterator[Text]:
    """Why nobody may be hearing of alerts."""
    if health.undelivered:
        count = phrases.counted(health.undelivered, "message")
        yield Text(f"{count} could not be delivered; the watchdog's log names the sink", "red")
    if health.is_stale:
        yield _staleness(target, health)


def _staleness(target: Target, health: Health) -> Text:
    fact = "the watchdog has never run"
    if health.last_pass_at:
        fact = f"the watchdog's last pass is stale, from {phrases.moment(health.last_pass_at)} UTC"
    return Text(safe(f"{fact}; start a worker, or: {target.command_line('watchdog')}"), "red")
