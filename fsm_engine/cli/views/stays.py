"""The finished steps that a cancel undoes, and those that it leaves as they are."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rich.text import Text

from fsm_engine.cli.output import safe
from fsm_engine.models import BulkResult, FinishedStep, Trigger
from fsm_engine.narration import outcomes, phrases

if TYPE_CHECKING:
    from fsm_engine.engine import Engine


def of_last_cancel(engine: Engine, id: str) -> list[FinishedStep]:
    records = engine.audit(instance=id, trigger=Trigger.CANCEL).page(1, newest_first=True).items
    return [FinishedStep(**each) for record in records for each in record.detail.get("stays", ())]


def lines(stays: Sequence[FinishedStep], *, is_preview: bool = False) -> list[Text]:
    return _listed(
        Text(f"nothing {'would' if is_preview else 'will'} undo these finished steps:", "yellow"), stays
    )


def of_bulk(result: BulkResult, *, is_preview: bool) -> list[Text]:
    return [
        *_listed(Text("these would be undone:" if is_preview else "these are to be undone:"), result.undoes),
        *lines(result.stays, is_preview=is_preview),
        *([Text(outcomes.doubt(result.in_doubt, is_preview=is_preview), "yellow")] if result.in_doubt else []),
    ]


def _listed(title: Text, steps: Sequence[FinishedStep]) -> list[Text]:
    each = [Text(safe(f"  {step.process}: {phrases.counted_step(step)}")) for step in steps]
    return [title, *each] if steps else []
