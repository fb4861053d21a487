"""How far a command in bulk has come, and how its instances stand now."""

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.errors import NotFound
from fsm_engine.narration import outcomes
from fsm_engine.web import receipts
from fsm_engine.web.given import TheEngine
from fsm_engine.web.rendering import page
from fsm_engine.web.rights import needs

router = APIRouter()

_MOST_NAMED = 10


@router.get("/outcomes/{key}")
@needs("read")
def outcome(request: Request, engine: TheEngine, key: str) -> Response:
    receipt = receipts.find(engine, key)
    if receipt is None or not receipt.total:
        raise NotFound("there is no such outcome: each is kept for a week, and the audit log has the rest")
    statuses = list(outcomes.by_status(admin.selections.select(engine, changed_by=key).groups()))
    changed = sum(count for _, count in statuses)
    # An erasure takes the result off a receipt.
    headline = outcomes.of_bulk(
        receipt.command, receipt.result.changed if receipt.result else changed, dict(statuses)
    )
    return page(
        request,
        "outcome.html",
        receipt=receipt,
        statuses=statuses,
        headline=headline,
        standing=outcomes.standing,
        changed=changed,
        skipped=admin.selections.select(engine, skipped_by=key).count(),
        skips=admin.receipts.refusals(engine, key, _MOST_NAMED),
    )
