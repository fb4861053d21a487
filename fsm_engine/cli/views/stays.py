"""The finished steps that a cancel leaves as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.models import FinishedStep, Trigger
from fsm_engine.narration import phrases

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def of_last_cancel(engine: Engine, id: str) -> list[FinishedStep]:
    records = engine.audit(instance=id, trigger=Trigger.CANCEL).page(1, newest_first=True).items
    return [FinishedStep(**each) for record in records for each in record.detail.get("stays", ())]


def lines(stays: Sequence[FinishedStep], *, is_preview: bool = False) -> list[Text]:
    if not stays:
        return []
    return [
        Text(f"nothing {'would' if is_preview else 'will'} undo these finished steps:", "yellow"),
        *(Text(safe(f"  {each.process}: {phrases.counted_step(each)}")) for each in stays),
    ]
