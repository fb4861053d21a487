"""Looking after the database."""

import typer

from fsm_engine.cli.options import AsJson
from fsm_engine.cli.output import safe, say, say_json_array
from fsm_engine.cli.target import Target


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


def upgrade(target: Target) -> None:
    """Create the database's tables, or bring them up to date."""
    with target.open(may_upgrade=True):
        say("the schema is up to date")
