"""The `transitions` library, set up as a shared judge of moves."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from transitions import EventData, Machine, State

Move = TypeVar("Move")


class _QuietState(State):
    """Has no callbacks, and so no need for the library's two INFO lines on every move."""

    def enter(self, event_data: EventData) -> None:
        pass

    def exit(self, event_data: EventData) -> None:
        pass


class _Machine(Machine):
    state_cls = _QuietState
    # A state may be called "*" or "=", but no name has a slash.
    wildcard_all = "/*"
    wildcard_same = "/="


@dataclass(slots=True)
class _Probe:
    """A throwaway model. Adding real models to the machine is slow and not thread-safe."""

    state: str
    scope: Any
    move: Any = None
    has_met_a_guard: bool = False


class Automaton(Generic[Move]):
    """Built once, after which any thread may use it."""

    def __init__(self, states: Iterable[str]) -> None:
        self._machine = _Machine(
            model=None, states=[*states], initial=None, auto_transitions=False, send_event=True
        )
        self._unguarded: dict[tuple[str, str], tuple[str, Move]] = {}
        """A move with no guard always comes out the same, so the machine is asked only once."""

    def add(
        self, source: str, trigger: str, target: str | None, move: Move, guard: Callable[[Any], Any] | None = None
    ) -> None:
        def holds(event: Any) -> bool:
            probe = event.model
            probe.move = move
            probe.has_met_a_guard |= guard is not None
            return guard is None or bool(guard(probe.scope))

        if target is not None:
            # The library would accept a target that is not a state.
            self._machine.get_state(target)
        self._machine.add_transition(trigger, source, target, conditions=[holds])

    def take(self, source: str, trigger: str, scope: Any = None) -> tuple[str, Move] | None:
        """The state reached and the move taken, or None if the machine has no such move or no guard holds."""
        if taken := self._unguarded.get((source, trigger)):
            return taken
        probe, event = _Probe(source, scope), self._machine.events.get(trigger)
        if not (event and source in event.transitions and event.trigger(probe)):
            return None
        if not probe.has_met_a_guard:
            self._unguarded[source, trigger] = probe.state, probe.move
        return probe.state, probe.move
