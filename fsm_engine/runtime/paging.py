"""What the lazy queries share: paging, cursors and limits."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, TypeVar

from fsm_engine.clock import Micros
from fsm_engine.errors import InvalidInput
from fsm_engine.models import Page
from fsm_engine.runtime import arguments
from fsm_engine.store.database import Database, Transaction

Item = TypeVar("Item")
Place = tuple[int, int]

PAGE_SIZE = 100
_LARGEST_PAGE = 10_000


class Query(ABC, Generic[Item]):
    """Oldest first. Nothing is read until it is used."""

    def __init__(self, database: Database, limit: object) -> None:
        self._database = database
        self._limit = None if limit is None else arguments.whole_number(limit, "limit")

    @abstractmethod
    def _after(
        self, transaction: Transaction, now: Micros, place: Place | None, size: int, newest_first: bool
    ) -> list[tuple[Place, Item]]:
        """`now` is what relative times count back from."""

    @abstractmethod
    def _count(self, transaction: Transaction) -> int: ...

    def __iter__(self) -> Iterator[Item]:
        page = self.page()
        yield from page.items
        while page.next_cursor:
            page = self.page(cursor=page.next_cursor)
            yield from page.items

    def __bool__(self) -> bool:
        return bool(self.page(1).items)

    def count(self) -> int:
        with self._database.read() as transaction:
            return self._count(transaction)

    def page(self, size: int = PAGE_SIZE, cursor: str | None = None, *, newest_first: bool = False) -> Page[Item]:
        """Up to `size` items, after those of the page that gave `cursor`."""
        if arguments.whole_number(size, "size") > _LARGEST_PAGE:
            raise InvalidInput(f"size must be at most {_LARGEST_PAGE:,}; iterate to get more")
        with self._database.read() as transaction:
            # The cursor carries the first page's time, so that "the last hour" does not slide meanwhile.
            place, seen, now = (None, 0, transaction.now) if cursor is None else _read_cursor(cursor)
            if self._limit:
                size = min(size, max(self._limit - seen, 0))
            # One more than is asked for shows whether another page follows.
            found = self._after(transaction, now, place, size + 1, bool(newest_first))
        has_more = len(found) > size > 0 and seen + size != self._limit
        return Page(
            items=[item for _, item in found[:size]],
            next_cursor=".".join(f"{part:x}" for part in (*found[size - 1][0], seen + size, now))
            if has_more
            else None,
        )


def _read_cursor(cursor: object) -> tuple[Place, int, Micros]:
    if not isinstance(cursor, str) or not re.fullmatch(r"-?[0-9a-f]{1,15}(\.-?[0-9a-f]{1,15}){3}", cursor):
        raise InvalidInput(f"cursor must be the `next_cursor` of an earlier page, not {cursor!r:.60}")
    first, second, seen, now = (int(part, 16) for part in cursor.split("."))
    return (first, second), seen, now
