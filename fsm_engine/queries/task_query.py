"""A lazy query of the inbox, and all that one task's page shows."""

from typing import ClassVar, NamedTuple

from fsm_engine.definition.schema import FieldSpec
from fsm_engine.errors import NotFound
from fsm_engine.models import OpenTask
from fsm_engine.queries.paging import Query
from fsm_engine.runtime import arguments
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.runtime.sighting import Sighting
from fsm_engine.store.reads import inbox
from fsm_engine.store.writes import instances
from fsm_engine.values import Value


class TaskDetail(NamedTuple):
    task: OpenTask
    description: str | None
    """Of its state."""
    data: dict[str, Value]
    """Its `input`, `vars` and `item`, where it has them. Not the steps' results, which nobody chose to show."""
    fields: dict[str, dict[str, FieldSpec]]
    """By event."""
    sighting: Sighting


class TaskQuery(Query[OpenTask]):
    """The tasks that one person may decide now, soonest due first. Those with no due time come last."""

    _READERS: ClassVar = {
        "actor": arguments.short_text,
        "roles": lambda given, what: sorted(arguments.roles(given, what)),
        "process": arguments.name,
        "processes": lambda names, _: sorted(names),
    }
    _TIMES = ()
    _page_after, _count = staticmethod(inbox.page_after), staticmethod(inbox.count)

    def _detail(self, catalog: Catalog, id: str) -> TaskDetail:
        """One that this person may not decide is not found."""
        with self._database.read() as transaction:
            found = instances.by_ids(transaction, [arguments.instance_id(id)])
            mine = (
                found
                and inbox.page_after(
                    transaction, self._fixed | {"instance_uid": found[0].uid}, None, 1, False
                ).items
            )
            if not mine:
                raise NotFound(f"{id!r} has no task that {self._fixed['actor']!r} may decide now")
            [instance], [(_, task)] = found, mine
            StoreReader(catalog, transaction).inherit(instance)
            definition, context = catalog.table_of(transaction, instance).definition, instance.context()
            data = {"item": instance.item, "input": context.input, "vars": context.vars}
            return TaskDetail(
                task,
                definition.states[instance.state].description,
                {name: value for name, value in data.items() if value not in (None, {})},
                {event: definition.events.get(event, {}) for event in task.events},
                Sighting.of(transaction, instance),
            )
