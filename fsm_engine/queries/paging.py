"""What the lazy queries share: paging, cursors and limits."""

import math
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar, cast

from fsm_engine.clock import Micros
from fsm_engine.errors import InvalidInput
from fsm_engine.models import Page
from fsm_engine.runtime import arguments
from fsm_engine.store.budget import Slice
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.reads.search import Filter, Place, Within
from fsm_engine.support.text import brief

Item = TypeVar("Item")

PAGE_SIZE = 100
_LARGEST_PAGE = 10_000


@dataclass(frozen=True)
class Sheet(Generic[Item]):
    """A page for a person, who may also turn back, and wants to know how far along it is."""

    items: list[Item]
    skipped: int
    previous_cursor: str | None
    next_cursor: str | None
    stopped_after: int | None = None
    """How many a search had read when it stopped short of a full page. `next_cursor` goes on from there."""


class CutShort(Exception, Generic[Item]):
    """A search has stopped at `place`, with what it had found by then."""

    def __init__(self, found: list[tuple[Place, Item]], place: Place, read: int) -> None:
        self.found, self.place, self.read = found, place, read


class Query(Generic[Item]):
    """Oldest first. Nothing is read until it is used."""

    _READERS: ClassVar[Mapping[str, Callable[[Any, str], object]]]
    """For each filter, what checks its value."""
    _TIMES: ClassVar[tuple[str, ...]] = ("since", "until")
    _page_after: Callable[[Transaction, Filter, Place | None, int, bool], Slice[tuple[Place, Item]]]
    _count: Callable[[Transaction, Filter, int | None], int]

    def __init__(self, database: Database, given: Mapping[str, object]) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        if unknown := given.keys() - self._READERS.keys() - {"self", "limit", *self._TIMES}:
            raise TypeError(f"there is no filter {min(unknown)!r}")
        self._database = database
        self._limit = arguments.whole_number(given["limit"], "limit") if "limit" in given else None
        self._fixed = {name: read(given[name], name) for name, read in self._READERS.items() if name in given}
        self._period = {what: given[what] for what in self._TIMES if what in given}
        for what, moment in self._period.items():
            arguments.moment(moment, what)

    def _filter(self, transaction: Transaction, now: Micros) -> dict[str, Any]:
        """`now` is what relative times count back from."""
        period = {what: arguments.moment(moment, what, now) for what, moment in self._period.items()}
        if period.get("since", -math.inf) > period.get("until", math.inf):
            raise InvalidInput("since is later than until, so nothing can match")
        return self._fixed | period

    def _narrowed(self, **filter: object) -> Self:
        narrower = copy(self)
        narrower._fixed = self._fixed | filter
        return narrower

    @property
    def _within(self) -> Within:
        return cast(Within, self._fixed.get("processes"))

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
            return self._count(transaction, self._filter(transaction, transaction.now), self._limit)

    def page(self, size: int = PAGE_SIZE, cursor: str | None = None, *, newest_first: bool = False) -> Page[Item]:
        """Up to `size` items, after those of the page that gave `cursor`. Large items make a page shorter."""
        if arguments.whole_number(size, "size") > _LARGEST_PAGE:
            raise InvalidInput(f"size must be at most {_LARGEST_PAGE:,}; iterate to get more")
        sheet = self._sheet(size, cursor, newest_first=bool(newest_first))
        return Page(items=sheet.items, next_cursor=sheet.next_cursor)

    def _sheet(
        self, size: int, cursor: str | None, *, newest_first: bool, turns_back: bool = False
    ) -> Sheet[Item]:
        """To turn back, give it a `previous_cursor`."""
        with self._database.read() as transaction:
            # The cursor carries the first page's time, so that "the last hour" does not slide meanwhile.
            place, seen, now = (None, 0, transaction.now) if cursor is None else self._read_cursor(cursor)
            filter, found = self._filter(transaction, now), list[tuple[Place, Item]]()
            stop, has_more = None, False
            if turns_back and seen > size:
                with suppress(CutShort):
                    found, has_earlier = self._page_after(transaction, filter, place, size, not newest_first)
                    found, seen, has_more = found[::-1] if has_earlier else [], seen - len(found), True
            if not found:
                place, seen = (None, 0) if turns_back else (place, seen)
                size = min(size, max(self._limit - seen, 0)) if self._limit else size
                try:
                    found, has_more = self._page_after(transaction, filter, place, size, newest_first)
                except CutShort as cut:
                    found, stop = cut.found, cut
        end, first = seen + len(found), found[0][0] if found else place
        last = stop.place if stop else found[-1][0] if found and has_more else None
        return Sheet(
            [item for _, item in found],
            seen,
            self._cursor(*first, seen, now) if first and seen else None,
            self._cursor(*last, end, now) if last and end != self._limit else None,
            stop.read if stop else None,
        )

    def _cursor(self, *parts: int) -> str:
        """It ends in a checksum. One that is cut short, or of another kind of list, would quietly skip items."""
        text = ".".join(f"{part:x}" for part in parts)
        return f"{text}.{zlib.crc32(f'{type(self).__name__} {text}'.encode()):x}"

    def _read_cursor(self, cursor: object) -> tuple[Place, int, Micros]:
        if isinstance(cursor, str) and re.fullmatch(r"(-?[0-9a-f]{1,15}\.){4}[0-9a-f]{1,8}", cursor):
            *place, seen, now, _ = (int(part, 16) for part in cursor.split("."))
            if cursor == self._cursor(*place, seen, now):
                return tuple(place), seen, now
        raise InvalidInput(
            f"cursor must be the `next_cursor` of an earlier page of this list, not {brief(cursor)}"
        )
