"""Querying and exporting the audit log."""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse

from fsm_engine import admin
from fsm_engine.models import AuditRecord
from fsm_engine.narration import export
from fsm_engine.web.filters import AuditFilters
from fsm_engine.web.given import TheEngine
from fsm_engine.web.pages.searching import Paged, search
from fsm_engine.web.rendering import page
from fsm_engine.web.rights import needs

router = APIRouter()

_EXPORTED_AT_ONCE = 200
# Without it, Excel reads the file in the machine's own code page.
_BYTE_ORDER_MARK = "\ufeff"
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/jsonl"}


class View(AuditFilters, Paged): ...


@router.get("/audit")
@needs("read")
def audit(request: Request, engine: TheEngine) -> Response:
    def find(view: View) -> dict[str, Any]:
        # A limit keeps the oldest, here as in the export.
        found = view.sheet(engine.audit(**view.for_the_engine()), newest_first=not view.limit)
        erased = admin.instances.erased_among(engine, (each.instance_id for each in found.items))
        return {"found": found, "erased": erased, "filters": view.keywords(of=AuditFilters)}

    status, values = search(request, engine, View, find)
    return page(request, "audit.html", status, **values)


@router.get("/audit.{format}")
@needs("read")
def download(
    engine: TheEngine, format: Literal["csv", "jsonl"], filters: Annotated[AuditFilters, Query()]
) -> Response:
    query = engine.audit(**filters.for_the_engine())
    # Read now, while a refusal can still be told.
    first = query.page(_EXPORTED_AT_ONCE)

    def batches() -> Iterator[list[AuditRecord]]:
        yield (batch := first).items
        while batch.next_cursor:
            yield (batch := query.page(_EXPORTED_AT_ONCE, batch.next_cursor)).items

    if format == "csv":
        chunks: Iterable[str] = chain(
            [_BYTE_ORDER_MARK + _csv([export.HEADINGS])], (_csv(map(export.cells, each)) for each in batches())
        )
    else:
        chunks = ("".join(export.json_line(record) + "\n" for record in each) for each in batches())
    headers = {"Content-Disposition": f'attachment; filename="audit.{format}"'}
    return StreamingResponse(chunks, headers=headers, media_type=_MEDIA_TYPES[format])


def _csv(rows: Iterable[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue()
