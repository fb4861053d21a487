"""The list of instances."""

from contextlib import suppress
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import InvalidInput, NotFound, StorageError
from fsm_engine.models import FINISHED, Instance, Status
from fsm_engine.queries.paging import Sheet
from fsm_engine.queries.selection import Selection
from fsm_engine.support.text import tidied
from fsm_engine.web.filters import MonitorQuery
from fsm_engine.web.given import TheEngine
from fsm_engine.web.pages.searching import Paged, search
from fsm_engine.web.rendering import page
from fsm_engine.web.rights import needs

router = APIRouter()

_MOST_COUNTED = 5_000
_LIVE = {*Status} - {*FINISHED}
_ARE_FEW = {"reason", "error", "alert", "stuck", "step", "pool", "changed_by", "skipped_by"}


class Search(MonitorQuery, Paged):
    q: str | None = None
    """An id, or a label or an identifier as name=value."""


@router.get("/instances")
@needs("read")
def instances(request: Request, engine: TheEngine) -> Response:
    status, values = search(request, engine, Search, partial(_find, engine))
    shown = values["found"].items if "found" in values else ()
    erasable = any(each.status not in _LIVE and not (each.erased_at or each.parent_id) for each in shown)
    return page(request, "instances.html", status, with_label=with_label, shows_erasable=erasable, **values)


def with_label(labels: list[str], name: str, value: str) -> list[str]:
    """An instance has one value for each name, so a second would match nothing."""
    return [*(each for each in labels if tidied(each.partition("=")[0]) != tidied(name)), f"{name}={value}"]


def _find(engine: Engine, search: Search) -> dict[str, Any]:
    if search.q:
        named = _with_id(engine, search.q)
        if named or "=" not in search.q:
            return _by_id(named)
        name, _, value = search.q.partition("=")
        name, value = name.strip(), value.strip()
        holders = _holders(engine, search.process, name, value)
        if holders and not engine.instances(labels={name: value}):
            return _by_id(holders)
        search = search.model_copy(update={"label": with_label(search.label, name, value)})
    filters = search.keywords(of=MonitorQuery)

    def matching(**changes: Any) -> Selection:
        return admin.selections.for_a_request(admin.selections.select(engine, **search.for_the_engine(**changes)))

    found = search.sheet(admin.selections.in_outline(matching(), "labels"), newest_first=not search.limit)
    if search.where:
        return {"found": found, "filters": filters, **_of_a_scan(found)}
    is_live = search.finished is False or search.status in _LIVE or filters.keys() & _ARE_FEW
    most = search.limit or (None if is_live else _MOST_COUNTED + 1)
    count = matching(limit=most).count()
    is_capped = count == most and not search.limit
    return {
        "found": found,
        "count": count - is_capped,
        "is_capped": is_capped,
        "is_by_id": False,
        "has_unfinished": not search.finished and bool(matching(finished=False)),
        "only_branches_match": not count and bool(matching(branches=True)),
        "filters": filters,
    }


def _of_a_scan(found: Sheet[Instance]) -> dict[str, Any]:
    """All from the one page, since each further question would read the instances again."""
    is_all_here = not (found.skipped or found.next_cursor)
    return {
        "count": found.skipped + len(found.items),
        "is_capped": bool(found.next_cursor),
        "is_by_id": False,
        "has_unfinished": not is_all_here or any(each.status in _LIVE for each in found.items),
        "only_branches_match": False,
    }


def _by_id(found: list[Instance]) -> dict[str, Any]:
    return {"found": Sheet(found, 0, None, None), "count": len(found), "is_by_id": True, "filters": {}}


def _holders(engine: Engine, process: str | None, name: str, value: str) -> list[Instance]:
    found = []
    for each in [process] if process else engine.processes():
        # Most have no such identifier, and one with a damaged definition must not stop a search by label.
        with suppress(InvalidInput, NotFound, StorageError):
            found.append(engine.find(each, {name: value}))
    return [holder for holder in found if holder]


def _with_id(engine: Engine, id: str) -> list[Instance]:
    with suppress(NotFound, InvalidInput):
        return [engine.get(id)]
    return []
