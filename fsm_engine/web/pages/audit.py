"""Querying and exporting the audit log."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from fsm_engine.errors import InvalidInput
from fsm_engine.models import AuditRecord
from fsm_engine.narration import export, story
from fsm_engine.web.filters import AuditFilters
from fsm_engine.web.given import TheEngine
from fsm_engine.web.problems import problem_of
from fsm_engine.web.rendering import page

router = APIRouter()

_PAGE_SIZE, _EXPORTED_AT_ONCE = 50, 200
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


class View(AuditFilters):
    cursor: str | None = None


@router.get("/audit")
def audit(request: Request, engine: TheEngine, view: Annotated[View, Query()]) -> Response:
    filters, status, found = view.keywords(of=AuditFilters), 200, dict[str, Any]()
    try:
        found["found"] = engine.audit(**filters).page(_PAGE_SIZE, view.cursor, newest_first=True)
    except InvalidInput as error:
        status, found["problem"] = 422, problem_of(error)
    return page(
        request,
        "audit.html",
        status,
        given=filters,
        processes=engine.processes(),
        story=story,
        cursor=view.cursor,
        **found,
    )


@router.get("/audit.{format}")
def download(
    engine: TheEngine, format: Literal["csv", "jsonl"], filters: Annotated[AuditFilters, Query()]
) -> Response:
    query = engine.audit(**filters.keywords())
    # Read now, while a refusal can still be told.
    first = query.page(_EXPORTED_AT_ONCE)

    def batches() -> Iterator[list[AuditRecord]]:
        yield (batch := first).items
        while batch.next_cursor:
            yield (batch := query.page(_EXPORTED_AT_ONCE, batch.next_cursor)).items

    if format == "csv":
        chunks: Iterable[str] = chain(
            [_csv([export.HEADINGS])], (_csv(map(export.cells, each)) for each in batches())
        )
    else:
        chunks = ("".join(export.json_line(record) + "\n" for record in each) for each in batches())
    headers = {"Content-Disposition": f'attachment; filename="audit.{format}"'}
    return StreamingResponse(chunks, headers=headers, media_type=_MEDIA_TYPES[format])


def _csv(rows: Iterable[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
