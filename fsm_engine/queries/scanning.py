"""Going through the instances that a filter selects, a batch at a time, for those that `where` holds for."""

import math
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import NamedTuple

from fsm_engine.clock import Micros
from fsm_engine.errors import InvalidInput
from fsm_engine.limits import BATCH_BYTES, MIB
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.models import Group, model_of
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.runtime.where import Where
from fsm_engine.store.reads import instance_pages
from fsm_engine.store.reads.instance_search import largest_first
from fsm_engine.store.reads.search import Filter, Place
from fsm_engine.values import size_of

_BATCH = 200


class Effort(NamedTuple):
    """How much one search may read."""

    instances: float = math.inf
    bytes: float = math.inf
    seconds: float = math.inf


FOR_A_REQUEST = Effort(20_000, 64 * MIB, 10)


class Stopped(InvalidInput):
    """The search has used up its effort, at `place`."""

    def __init__(self, read: int, place: Place) -> None:
        super().__init__(
            f"the search stopped after reading {read:,} instances; narrow it with other filters, such as "
            "`process`, `status` or `since`, or use the command line, which has no such limit"
        )
        self.read, self.place = read, place


class Scan:
    def __init__(self, reader: StoreReader, filter: Filter, where: Where, effort: Effort) -> None:
        self._reader, self._filter, self._where, self._effort = reader, filter, where, effort
        self._is_at_last_batch = False

    def matches(self, after: Place | None = None, newest_first: bool = False) -> Iterator[Snapshot]:
        """Raises Stopped."""
        effort, read, size, began_at = self._effort, 0, 0, monotonic()
        while not self._is_at_last_batch:
            page, has_more = instance_pages.page_after(
                self._reader.transaction, self._filter, after, _BATCH, newest_first
            )
            self._is_at_last_batch = not has_more
            for instance in page:
                if after and (
                    read >= effort.instances or size >= effort.bytes or monotonic() - began_at > effort.seconds
                ):
                    raise Stopped(read, after)
                read, size, after = read + 1, size + _size(instance), (instance.uid, 0)
                if self._where.holds_for(self._reader, instance):
                    yield instance

    def fill(self, found: list[Snapshot], size: int, after: Place | None, newest_first: bool) -> bool:
        """Add a page to `found`, which keeps what there is if this raises. Returns whether more may follow."""
        room = BATCH_BYTES
        for instance in self.matches(after, newest_first):
            if len(found) == size or room <= 0:
                return True
            found.append(instance)
            room -= _size(instance)
            # Looking for one more could take as long as all the search so far.
            if (len(found) == size or room <= 0) and not self._is_at_last_batch:
                return True
        return False


def grouped(instances: Iterable[Snapshot]) -> list[Group]:
    """As the store groups those that need no scan."""
    figures: dict[tuple[object, ...], tuple[int, Micros]] = {}
    for each in instances:
        alike = each.process, each.state, *SHOWN_AS[each.phase], each.progress.error and each.progress.error.type
        count, since = figures.get(alike, (0, each.status_since))
        figures[alike] = count + 1, min(since, each.status_since)
    return largest_first(
        model_of(Group, dict(zip(Group.model_fields, (*alike, *figure), strict=True)))
        for alike, figure in figures.items()
    )


def _size(instance: Snapshot) -> int:
    return sum(instance.sizes.values()) + (0 if instance.output is None else size_of(instance.output))
