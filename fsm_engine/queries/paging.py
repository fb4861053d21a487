"""What the lazy queries share: paging, cursors and limits."""

import re
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Generic, TypeVar

from fsm_engine.clock import Micros
from fsm_engine.errors import InvalidInput
from fsm_engine.models import Page
from fsm_engine.runtime import arguments
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.support.text import brief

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
            place, seen, now = (None, 0, transaction.now) if cursor is None else self._read_cursor(cursor)
            if self._limit:
                size = min(size, max(self._limit - seen, 0))
            # One more than is asked for shows whether another page follows.
            found = self._after(transaction, now, place, size + 1, bool(newest_first))
        has_more = len(found) > size > 0 and seen + size != self._limit
        return Page(
            items=[item for _, item in found[:size]],
            next_cursor=self._cursor(*found[size - 1][0], seen + size, now) if has_more else None,
        )

    def _cursor(self, *parts: int) -> str:
        """It ends in a checksum. One that is cut short, or of another kind of list, would quietly skip items."""
        text = ".".join(f"{part:x}" for part in parts)
        return f"{text}.{zlib.crc32(f'{type(self).__name__} {text}'.encode()):x}"

    def _read_cursor(self, cursor: object) -> tuple[Place, int, Micros]:
        if isinstance(cursor, str) and re.fullmatch(r"(-?[0-9a-f]{1,15}\.){4}[0-9a-f]{1,8}", cursor):
            first, second, seen, now, _ = (int(part, 16) for part in cursor.split("."))
            if cursor == self._cursor(first, second, seen, now):
                return (first, second), seen, now
        raise InvalidInput(
            f"cursor must be the `next_cursor` of an earlier page of this list, not {brief(cursor)}"
        )
