"""The processes that a `call` may name."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple, Protocol

from fsm_engine.definition.checks.subject import Subject
from fsm_engine.definition.schema import Definition, Erase, Fields
from fsm_engine.errors import NotFound, StorageError


class StoredProcesses(Protocol):
    """As an Engine has them."""

    def processes(self) -> Iterable[str]: ...

    def definition(self, process: str) -> Definition: ...


class Callee(NamedTuple):
    name: str
    input: Fields | None
    """None if it takes any, or if its fields cannot be read."""
    is_stored: bool = False
    erase: Erase | None = None


class Processes:
    """Other files and the database are slow to read, so they are read only for a name that the load lacks."""

    def __init__(
        self,
        loaded: Mapping[str, Subject],
        stored: StoredProcesses | None,
        read_neighbours: Callable[[], Mapping[str, Subject | None]] = dict,
    ) -> None:
        self.loaded = loaded
        self._stored = stored
        self._read_neighbours = read_neighbours

    @cached_property
    def _neighbours(self) -> Mapping[str, Subject | None]:
        return self._read_neighbours()

    @cached_property
    def names(self) -> list[str]:
        return sorted({*self.loaded, *self._neighbours, *(self._stored.processes() if self._stored else ())})

    def find(self, name: str) -> Callee | None:
        if name in self.loaded or name in self._neighbours:
            root = self.loaded.get(name) or self._neighbours[name]
            input = root.definition.input if root and not root.damage.near("input") else None
            return Callee(name, input, erase=root.definition.erase if root else None)
        if self._stored is None or name not in self.names:
            return None
        stored = self.stored(name)
        return Callee(name, stored.input, True, stored.erase) if stored else Callee(name, None)

    def stored(self, name: str) -> Definition | None:
        # Newer code may have stored it.
        with suppress(StorageError, NotFound):
            return self._stored.definition(name) if self._stored else None
        return None
