"""What a change of revision makes of the states that an instance has visited."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from fsm_engine.definition.places import Place, Placed, places
from fsm_engine.machine.decision import Record
from fsm_engine.machine.table import Table
from fsm_engine.models import Trigger

Log = Sequence[tuple[Record, Table]]
"""Each record with the table that it left the instance on."""


class Change:
    """A mapping may rename a state, or merge it into another. Visits to a merged one keep a place of their own."""

    def __init__(self, record: Record, old: Table, new: Table) -> None:
        self.at, self.from_revision = record.at, old.revision
        self.places = list(places(new.definition))
        self._names: dict[str, str] = record.detail.get("mapped") or record.detail.get("renamed") or {}
        self._present = {each.place for each in self.places}
        self._former = {each.place for each in places(old.definition)}
        self._sources = Counter(map(self._mapped, self._former))
        self._labels = defaultdict[str | None, list[str]](list)
        for each in self.places:
            self._labels[each.name].append(each.label)

    def moved(self, place: Place) -> Place:
        path, state = mapped = self._mapped(place)
        is_merged = mapped != place and self._sources[mapped] > (place in self._former)
        return (path, f"{place} merged into {state}") if is_merged else mapped

    def heirs(self, placed: Placed) -> Iterator[Placed]:
        """It under each name that it has afterwards."""
        place, mapped = self.moved(placed.place), self._mapped(placed.place)
        name = placed.name
        if name:
            # One that was merged before goes by a name that is not that of its place.
            name = self._mapped((placed.place[0], name))[1]
        # A branch that is just work has no last part in its label.
        parts = [*(mapped[0].split("/") if mapped[0] else ()), name or mapped[1]][: placed.label.count("/") + 1]
        if place != mapped:
            yield placed._replace(place=place)
        yield Placed(place, "/".join(parts), name, placed.state, placed.is_merged or place != mapped)
        if name and mapped not in self._present:
            # It may have moved to wherever its name is now.
            yield from (Placed(place, label, name, placed.state, True) for label in self._labels[name])

    def _mapped(self, place: Place) -> Place:
        """A table that still has the old name, and not the new one, is not the one that the mapping is about."""
        path, state = place
        if path:
            *above, owner, branch = path.split("/")
            path = "/".join(filter(None, (*self._mapped(("/".join(above) or None, owner)), branch)))
        now = self._names.get(state, state)
        return path, state if (path, state) in self._present and (path, now) not in self._present else now


def changes_in(log: Log) -> list[Change]:
    """Of the top of a tree."""
    return [
        Change(record, log[at - 1][1], table)
        for at, (record, table) in enumerate(log)
        if record.trigger is Trigger.REVISE
    ]
