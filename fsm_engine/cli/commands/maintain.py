"""Looking after the database."""

from typing import Annotated

import typer

from fsm_engine.cli import names
from fsm_engine.cli.asking import DryRun, Yes, confirm, safe_to_repeat
from fsm_engine.cli.filters import Process
from fsm_engine.cli.options import AsJson
from fsm_engine.cli.output import safe, say, say_json, say_json_array
from fsm_engine.cli.target import Target
from fsm_engine.cli.views.words import counted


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

    One that is unfinished or has an open alert is kept.
    """
    which = "past `keep_for`" if older_than is None else f"that finished at least {older_than} ago"
    with target.open() as engine:
        matched, deleted = engine.prune(older_than, process=process, dry_run=True), 0
        if not matched:
            names.refuse_unknown(engine, process)
        elif not dry_run:
            if not yes:
                confirm(f"Delete {counted(matched, 'instance')} {which}, history included, for good?")
            with safe_to_repeat():
                deleted = engine.prune(older_than, process=process)
    if as_json:
        say_json({"matched": matched, "deleted": deleted})
    else:
        did, count = ("would delete", matched) if dry_run else ("deleted", deleted)
        say(safe(f"{did} {counted(count, 'instance')} {which}"))


def upgrade(target: Target) -> None:
    """Create the database's tables, or bring them up to date."""
    with target.open(may_upgrade=True):
        say("the schema is up to date")
