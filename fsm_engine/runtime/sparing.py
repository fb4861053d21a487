"""Deciding on instances without holding the data of all their kept events, which the rules seldom read."""

from collections.abc import Callable
from functools import partial

from fsm_engine.machine.instance import Event
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.values import Value


class _LargeEvent(Event):
    """Its data is read each time that it is asked for."""

    _read: Callable[[], dict[str, Value]]

    def __init__(self, event: Event, read: Callable[[], dict[str, Value]]) -> None:
        vars(self).update(vars(event), _read=read)

    @property
    def data(self) -> dict[str, Value]:
        return self._read()


class SparingUnit(UnitOfWork):
    """The snapshots of its decisions must not be decided on after its transaction has ended."""

    def kept(self, uid: int) -> list[Event]:
        return [
            event if is_whole else _LargeEvent(event, partial(self.event_data, uid, event.version))
            for event, is_whole in self.kept_if_small(uid)
        ]
