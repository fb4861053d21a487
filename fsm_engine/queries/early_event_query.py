"""A lazy query of the events that `send_to` has kept."""

from typing import ClassVar

from fsm_engine.models import EarlyEvent
from fsm_engine.queries.paging import Query
from fsm_engine.runtime import arguments
from fsm_engine.store.reads import early_event_pages


class EarlyEventQuery(Query[EarlyEvent]):
    """Those that wait for an instance or have lapsed, oldest first."""

    _READERS: ClassVar = {
        "process": arguments.name,
        "processes": lambda names, _: sorted(names),
        "lapsed": lambda value, _: bool(value),
    }
    _TIMES = ()
    _page_after, _count = staticmethod(early_event_pages.page_after), staticmethod(early_event_pages.count)
