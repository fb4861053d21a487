"""Feeds: how far behind each is, and what holds it up."""

import shlex
from collections.abc import Iterator, Sequence

from rich.text import Text

from fsm_engine.cli.output import safe, safe_lines, say, say_columns
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import suggestions
from fsm_engine.cli.views.timeline import happenings
from fsm_engine.models import AuditRecord, Feed
from fsm_engine.narration import phrases


def say_feeds(target: Target, feeds: Sequence[Feed]) -> None:
    say_columns(("NAME", "FILTERS", "LAG", "BEHIND SINCE (UTC)", "READER"), map(_row, feeds))
    commands = {}
    for feed in feeds:
        if feed.error:
            stuck = Text(safe(f"{feed.name} is stuck on {_next(feed)}"), "bold")
            say("", stuck, *_failure(feed))
            commands[_command(target, "skip", feed)] = "if its handler will never take that record"
        if feed.error or (feed.lag and not feed.reader):
            commands[_command(target, "drop", feed)] = "if nothing is to read it again"
    if commands:
        say(*suggestions.section(commands))


def _row(feed: Feed) -> list[Text | str]:
    reader = Text("none", "yellow" if feed.lag else "dim")
    return [
        safe(feed.name),
        safe(" ".join(_filters(feed))) or Text("none", "dim"),
        lag(feed),
        phrases.moment(feed.behind_since) if feed.behind_since else "",
        safe(feed.reader) if feed.reader else Text("failing", "red") if feed.error else reader,
    ]


def _filters(feed: Feed) -> Iterator[str]:
    for name, value in feed.filters.items():
        if name == "labels":
            yield from (f"labels.{label}={text}" for label, text in value.items())
        else:
            yield f"{name}={','.join(value) if isinstance(value, list) else value}"


def lag(feed: Feed) -> str:
    from fsm_engine.store.feeds.backlog import MOST_COUNTED

    return f"{feed.lag:,}{'+' * (feed.lag >= MOST_COUNTED)}"


def _next(feed: Feed) -> str:
    return f"version {feed.next_version} of {feed.next_instance_id}"


def _failure(feed: Feed) -> Iterator[Text]:
    if error := feed.error:
        again = f", and is tried again from {phrases.moment(feed.retry_at)} UTC" if feed.retry_at else ""
        yield Text(f"  its handler has failed {phrases.counted(feed.failures, 'time')}{again}")
        summary = f"{error.type}: {error.message}" if error.message else error.type
        yield from (Text(f"  {line}", "red") for line in safe_lines(summary))


def _command(target: Target, verb: str, feed: Feed) -> str:
    return target.command_line("feeds", options=f"--{verb} {shlex.quote(feed.name)}")


def next_record(feed: Feed, record: AuditRecord | None) -> Iterator[Text]:
    yield Text(safe(f"the next record of {feed.name} is {_next(feed)}"), "bold")
    if record:
        yield Text(safe(f"  {phrases.moment(record.at)} UTC, {record.trigger} by {record.actor}"), "dim")
        yield from (Text.assemble("  ", line) for line in happenings(record))
    else:
        yield Text("  it cannot be read; `fsm verify` says why", "red")
    yield from _failure(feed)
