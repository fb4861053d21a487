"""An audit record in words, for pages that show its account beside its actor."""

from datetime import datetime

from fsm_engine.models import AuditRecord
from fsm_engine.narration import story


def happenings(record: AuditRecord, began_at: datetime | None = None) -> list[story.Line]:
    detail = {key: value for key, value in record.detail.items() if key != "account"}
    return list(story.happenings(record.model_copy(update={"detail": detail}), began_at))
