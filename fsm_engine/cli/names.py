"""Telling a misspelt filter from one that matches nothing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fsm_engine.errors import NotFound
from fsm_engine.support.text import did_you_mean

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def refuse_unknown(engine: Engine, process: str | None, *states: str | None) -> None:
    """For when nothing matched. Raises NotFound if no stored process has one of the names."""
    from fsm_engine import admin

    for why in admin.processes.unknown_names(
        engine, process, **{str(at): each for at, each in enumerate(states)}
    ).values():
        raise NotFound(why)


def refuse_near_misses(engine: Engine, process: str | None, **given: Iterable[str | None]) -> None:
    """Likewise, for the names of each `event`, `step` and `label`."""
    from fsm_engine import admin

    names = {kind: [name for name in each if name] for kind, each in given.items()}
    if why := admin.processes.near_miss(engine, process, **names):
        raise NotFound(why)


def refuse_misspelt_error(engine: Engine, error: str) -> None:
    """Any name may be an error's, and one that is cured matches nothing, so only a near miss is refused."""
    present = {group.error for group in engine.instances(status="error", branches=True).groups() if group.error}
    if error not in present and (hint := did_you_mean(error, present)):
        raise NotFound(f"no instance has the error {error!r}{hint}")
