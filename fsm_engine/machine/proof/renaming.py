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
        self._former_names = defaultdict[str, set[str]](set)
        for place in self._former:
            self._former_names[self._mapped(place)[1]].add(place[1])
        self._labels = defaultdict[str, list[str]](list)
        for each in self.places:
            self._labels[_known_as(each.name, each.place)].append(each.label)
        self._with_work = {each.place for each in self.places if each.state.has_work}
        self._names_with_work = {state for _, state in self._with_work}

    def moved(self, place: Place) -> Place:
        path, state = mapped = self._mapped(place)
        return (path, f"{place} merged into {state}") if self._is_merged(place, mapped) else mapped

    def _is_merged(self, place: Place, mapped: Place) -> bool:
        """Another state ends up in its place, or with its name in any table, and it is not the one that stays."""
        is_former, names = place in self._former, self._former_names[mapped[1]]
        shares_a_place = self._sources[mapped] > is_former and not (is_former and mapped == place)
        shares_a_name = bool(names - {place[1]}) and not (place[1] in names and mapped[1] == place[1])
        return shares_a_place or shares_a_name

    def has_work_at(self, place: Place) -> bool:
        """Afterwards. A state that is no longer there may have moved to wherever its name is."""
        return place in self._with_work if place in self._present else place[1] in self._names_with_work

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
            yield placed._replace(place=place, is_merged=placed.is_merged or self._is_taken(placed.place))
        yield Placed(place, "/".join(parts), name, placed.state, placed.is_merged or place != mapped)
        if mapped not in self._present:
            # It may have moved to wherever its name is now.
            labels = self._labels[_known_as(name, mapped)]
            yield from (Placed(place, label, name, placed.state, True) for label in labels)

    def _is_taken(self, place: Place) -> bool:
        """Its old name or its old place is another state's now."""
        return bool(self._former_names[place[1]] - {place[1]}) or self._sources[place] > 0

    def _mapped(self, place: Place) -> Place:
        """A table that still has the old name, and not the new one, is not the one that the mapping is about."""
        path, state = place
        if path:
            *above, owner, branch = path.split("/")
            path = "/".join(filter(None, (*self._mapped(("/".join(above) or None, owner)), branch)))
        now = self._names.get(state, state)
        return path, state if (path, state) in self._present and (path, now) not in self._present else now


def _known_as(name: str | None, place: Place) -> str:
    """A `do` that is just work has no name, so it goes by that of its `for_each`, as in `pay_all/do`."""
    path, owner = place
    return name or owner + "/do" * (path or "").split("/")[::2].count(owner)


def changes_in(log: Log) -> list[Change]:
    """Of the top of a tree."""
    return [
        Change(record, log[at - 1][1], table)
        for at, (record, table) in enumerate(log)
        if record.trigger is Trigger.REVISE
    ]
