"""Telling a misspelt filter from one that matches nothing."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from fsm_engine.errors import NotFound
from fsm_engine.support.text import did_you_mean

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def refuse_unknown(
    engine: Engine, process: str | None, *states: str | None, **others: Iterable[str | None]
) -> None:
    """For when nothing matched. Raises NotFound."""
    from fsm_engine import admin

    admin.processes.refuse_misspelt(engine, process, *states, **others)


def refuse_misspelt_error(engine: Engine, error: str) -> None:
    """Any name may be an error's, and one that is cured matches nothing, so only a near miss is refused."""
    present = {group.error for group in engine.instances(status="error", branches=True).groups() if group.error}
    if error not in present and (hint := did_you_mean(error, present)):
        raise NotFound(f"no instance has the error {error!r}{hint}")
