"""Looking after the database."""

import re
from typing import TYPE_CHECKING, Annotated

import typer

from fsm_engine.cli import names
from fsm_engine.cli.asking import DryRun, Yes, confirm, safe_to_repeat
from fsm_engine.cli.filters import Process
from fsm_engine.cli.options import AsJson
from fsm_engine.cli.output import logging_to_stderr, safe, say, say_aside, say_json, say_json_array
from fsm_engine.cli.target import Target, telling_of_new_databases
from fsm_engine.durations import parse_duration, show_duration
from fsm_engine.errors import InvalidInput
from fsm_engine.models import FINISHED
from fsm_engine.narration.phrases import counted

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

_UNITS = {"d": "day", "h": "hour", "m": "minute", "s": "second", "ms": "millisecond"}


def verify(target: Target, as_json: AsJson = False) -> None:
    """Check that instances, logs, checkpoints and definitions agree."""
    with target.open() as engine:
        findings = engine.verify()
    if as_json:
        say_json_array(findings)
    else:
        say(*map(safe, findings or ["the database is sound"]))
    if findings:
        raise typer.Exit(1)


def prune(
    target: Target,
    older_than: Annotated[
        str | None,
        typer.Option(metavar="DURATION", help="Finished at least this long ago. Default: each one's `keep_for`."),
    ] = None,
    process: Process = None,
    dry_run: DryRun = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Delete finished instances, with their audit records and checkpoints.

    One that is unfinished or has an open alert is kept, and for up to seven days one that a feed has yet to read.

    Without --older-than, it also erases the instances that are past their `erase.after`.
    """
    from fsm_engine import admin

    which = "past `keep_for`" if older_than is None else f"that finished at least {_in_words(older_than)} ago"
    with target.open() as engine:
        finished = 0 if older_than is None else _finished(engine, older_than, process)
        matched, deleted = engine.prune(older_than, process=process, dry_run=True), 0
        if not matched:
            names.refuse_unknown(engine, process)
        if due := admin.selections.erasures_due(engine, process) if older_than is None else 0:
            verb = "would erase" if dry_run else "erasing"
            say_aside(
                f"{verb} the values of {counted(due, 'instance')} past `erase.after`, unless an alert is open"
            )
        # With nothing to do, a SQLite file may still hold erased bytes.
        if not dry_run and (matched or older_than is None):
            if matched and not yes:
                confirm(f"Delete {counted(matched, 'instance')} {which}, history included, for good?")
            with safe_to_repeat(), logging_to_stderr():
                deleted = engine.prune(older_than, process=process)
        if finished > matched:
            why = (
                "an alert is open, its end is still to be announced, or a feed has yet to read it, "
                "which is waited for up to seven days"
            )
            say_aside(
                f"kept {counted(finished - matched, 'finished instance')}: {why}; see `fsm alerts` and `fsm feeds`"
            )
    if as_json:
        say_json({"matched": matched, "deleted": deleted})
    else:
        did, count = ("would delete", matched) if dry_run else ("deleted", deleted)
        say(safe(f"{did} {counted(count, 'instance')} {which}"))


def _finished(engine: "Engine", older_than: str, process: str | None) -> int:
    ended = (engine.instances(process=process, status=each, older_than=older_than) for each in FINISHED)
    return sum(group.count for selection in ended for group in selection.groups())


def _in_words(duration: str) -> str:
    """Spelled out, since someone who meant 90 days or 6 months is about to delete far more."""
    try:
        length = parse_duration(duration)
    except ValueError as error:
        raise InvalidInput(f"--older-than: {error}") from None
    if length and not any(map(str.isalpha, duration)):
        raise InvalidInput(f"--older-than needs a unit, such as {duration.strip()}d")
    parts = re.findall(r"([\d.]+)([a-z]+)", show_duration(length))
    return " ".join(f"{amount} {_UNITS[unit]}{'' if amount == '1' else 's'}" for amount, unit in parts)


def upgrade(
    target: Target,
    force: Annotated[
        bool,
        typer.Option("--force", help="Although an older worker is running steps. Those are left in doubt."),
    ] = False,
) -> None:
    """Create the database's tables, or bring them up to date."""
    from fsm_engine.store.db.connect import connect

    if force:
        target.refuse_app("--force")
        with telling_of_new_databases():
            connect(target.db, None, may_create=True, may_upgrade=True, force=True).close()
    with target.open(may_upgrade=True):
        say("the schema is up to date")
