"""Commands on pools. They need no definitions folder and no step code."""

from typing import Annotated

import typer
from rich.text import Text

from fsm_engine.cli.options import AsJson, Signature
from fsm_engine.cli.output import safe, say, say_aside, say_json
from fsm_engine.cli.target import Target
from fsm_engine.cli.views import capacity, suggestions
from fsm_engine.models import PoolUse
from fsm_engine.narration import pools
from fsm_engine.narration.story import Line

Name = Annotated[str, typer.Argument(metavar="NAME", help="The pool.")]


def pause_pool(target: Target, signature: Signature, name: Name, as_json: AsJson = False) -> None:
    """Begin no attempt in a pool until it is resumed. Its steps wait, and use up no attempts."""
    from fsm_engine import admin

    with target.open() as engine:
        has_changed, pool = admin.pools.pause(engine, name, **signature.keywords())
    _tell(target, pools.of_pause(has_changed, pool), pool, as_json)


def resume_pool(target: Target, signature: Signature, name: Name, as_json: AsJson = False) -> None:
    """End a pool's pause, or have its open breaker probe at once.

    If an `at_most_once` probe has ended in doubt, this lets another be sent.
    """
    from fsm_engine import admin

    with target.open() as engine:
        has_changed, pool = admin.pools.resume(engine, name, **signature.keywords())
    _tell(target, pools.of_resume(has_changed, pool), pool, as_json)


def _tell(target: Target, outcome: Line, use: PoolUse, as_json: bool) -> None:
    line = Text(safe(outcome.text), "yellow" if outcome.tone == "warning" else "")
    if as_json:
        say_aside(line)
        say_json(use)
        return
    say(line)
    if use.paused:
        say(*suggestions.section(capacity.to_resume(target, use)))
