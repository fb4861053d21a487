"""The definition under examination, shared by all the checks."""

from collections.abc import Iterable, Iterator

from fsm_engine.definition.exits import Exit, exits_by_state
from fsm_engine.definition.expressions import Path
from fsm_engine.definition.parsing import Damage
from fsm_engine.definition.schema import Definition
from fsm_engine.definition.source import Source
from fsm_engine.text import closest


class Subject:
    def __init__(self, definition: Definition, source: Source, damage: Damage) -> None:
        self.definition = definition
        self.source = source
        self.damage = damage
        self.exits = exits_by_state(definition)
        states = definition.states.keys()
        targets = {exit.row.to for exit in self.all_exits() if exit.row.to}
        sources = {name for rows in definition.on.values() for row in rows for name in row.from_ or ()}
        self.has_stray_rows = not sources <= states
        """Whether a shared row is `from` a state that does not exist."""
        self.has_every_route = targets <= states and not self.has_stray_rows and damage.words.isdisjoint(states)
        """False if another mistake may hide a way from one state to the next."""

    def all_exits(self) -> Iterator[Exit]:
        for exits in self.exits.values():
            yield from exits

    def written_rows(self) -> Iterable[Exit]:
        """As `all_exits`, with a shared row only once."""
        return {exit.path: exit for exit in self.all_exits()}.values()

    def error(self, path: Path, message: str) -> None:
        self.source.report(path, message)

    def warn(self, path: Path, message: str) -> None:
        self.source.report(path, message, "warning")

    def unknown(self, path: Path, message: str, name: str, known: Iterable[str]) -> str | None:
        """Report a name that does not exist, unless it was in a part left out. Returns the likely one."""
        if name in self.damage.words:
            return None
        # Searching is slow, and past a screenful of mistakes nobody reads the hints.
        match = closest(name, known) if len(self.source.problems) < 100 else None
        self.error(path, message + (f"; did you mean {match!r}?" if match else ""))
        return match
