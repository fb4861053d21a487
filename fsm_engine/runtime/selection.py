"""A lazy query for instances."""

import re
from collections.abc import Iterator

from fsm_engine.errors import InvalidInput
from fsm_engine.models import Instance, Page, Status
from fsm_engine.runtime import arguments
from fsm_engine.runtime.views import shown
from fsm_engine.store import instances
from fsm_engine.store.database import Database
from fsm_engine.text import did_you_mean, listing

_PAGE_SIZE = 100


class Selection:
    """The instances that match, oldest first. Nothing is read until it is used."""

    def __init__(self, database: Database, filter: instances.Filter, limit: int | None) -> None:
        self._database = database
        self._filter = filter
        self._limit = limit

    def __iter__(self) -> Iterator[Instance]:
        page = self.page()
        yield from page.items
        while page.next_cursor:
            page = self.page(cursor=page.next_cursor)
            yield from page.items

    def count(self) -> int:
        with self._database.read() as transaction:
            total = instances.count(transaction, self._filter)
        return min(total, self._limit or total)

    def page(self, size: int = _PAGE_SIZE, cursor: str | None = None) -> Page[Instance]:
        """Up to `size` instances, after those of the page that gave `cursor`."""
        size = arguments.whole_number(size, "size")
        last_uid, seen = _read_cursor(cursor)
        if self._limit:
            size = min(size, max(self._limit - seen, 0))
        with self._database.read() as transaction:
            # One more than is asked for shows whether another page follows.
            found = instances.page_after(transaction, self._filter, last_uid, min(size, 2**31 - 2) + 1)
        has_more = len(found) > size > 0 and seen + size != self._limit
        return Page[Instance](
            items=[shown(snapshot) for snapshot in found[:size]],
            next_cursor=f"{found[size - 1].uid:x}.{seen + size:x}" if has_more else None,
        )


def _read_cursor(cursor: object) -> tuple[int, int]:
    if cursor is None:
        return 0, 0
    parts = re.fullmatch(r"([0-9a-f]{1,15})\.([0-9a-f]{1,15})", cursor) if isinstance(cursor, str) else None
    if parts is None:
        raise InvalidInput(f"cursor must be the `next_cursor` of an earlier page, not {cursor!r:.60}")
    return int(parts[1], 16), int(parts[2], 16)


def select(database: Database, process: object, status: object, state: object, limit: object) -> Selection:
    filter = instances.Filter(
        process=None if process is None else arguments.name(process, "process"),
        status=None if status is None else _status(str(status)),
        state=None if state is None else arguments.name(state, "state"),
    )
    return Selection(database, filter, None if limit is None else arguments.whole_number(limit, "limit"))


def _status(text: str) -> Status:
    try:
        return Status(text.strip().lower())
    except ValueError:
        known = [status.value for status in Status]
        raise InvalidInput(
            f"unknown status {text!r:.60}; the statuses are: {listing(known)}{did_you_mean(text, known)}"
        ) from None
