"""The `transitions` library, set up as a shared judge of moves."""

from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from transitions import EventData, Machine, State, Transition

Move = TypeVar("Move")


class _QuietState(State):
    """Has no callbacks, and so no need for the library's two INFO lines on every move."""

    def enter(self, event_data: EventData) -> None:
        pass

    def exit(self, event_data: EventData) -> None:
        pass


class _TellingTransition(Transition):
    """Tells the model which transition was taken. It has guards but no callbacks, so it does not walk those."""

    def __init__(self, *parts: Any, move: Any) -> None:
        super().__init__(*parts)
        self.move = move

    def execute(self, event_data: Any) -> bool:
        if not self._eval_conditions(event_data):
            return False
        event_data.model.move = self.move
        if self.dest:
            self._change_state(event_data)
        return True


class _Machine(Machine):
    state_cls = _QuietState
    transition_cls = _TellingTransition
    # A state may be called "*" or "=", but no name has a slash.
    wildcard_all = "/*"
    wildcard_same = "/="


class _Probe:
    """A throwaway model. Adding real models to the machine is slow and not thread-safe."""

    __slots__ = ("move", "scope", "state")
    move: Any

    def __init__(self, state: str, scope: Any) -> None:
        self.state = state
        self.scope = scope


class Automaton(Generic[Move]):
    """Built once and then only read, so any thread may use it."""

    def __init__(self, states: Iterable[str]) -> None:
        self._machine = _Machine(
            model=None, states=[*states], initial=None, auto_transitions=False, send_event=True
        )

    def add(
        self, source: str, trigger: str, target: str | None, move: Move, guard: Callable[[Any], Any] | None = None
    ) -> None:
        if target is not None:
            # The library would accept a target that is not a state.
            self._machine.get_state(target)
        # It compares a guard's answer with `== True`.
        conditions: list[Any] = [lambda event: bool(guard(event.model.scope))] if guard else []
        self._machine.add_transition(trigger, source, target, conditions=conditions, move=move)

    def has(self, source: str, trigger: str) -> bool:
        event = self._machine.events.get(trigger)
        return event is not None and source in event.transitions

    def take(self, source: str, trigger: str, scope: Any = None) -> tuple[str, Move] | None:
        """The state reached and the move taken, or None if the machine has no such move or no guard holds."""
        probe = _Probe(source, scope)
        if self.has(source, trigger) and self._machine.events[trigger].trigger(probe):
            return probe.state, probe.move
        return None
