"""The table under examination, shared by all the checks: a process's own, or that of one of its branches."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from fsm_engine.definition.branches import as_definition, declared, written_at
from fsm_engine.definition.exits import Exit, exits_by_state
from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.loading.damage import Damage
from fsm_engine.definition.loading.source import Source
from fsm_engine.definition.schema import Branch, Definition, Work
from fsm_engine.support.text import closest


class Origin(NamedTuple):
    """Where a branch is declared."""

    parent: "Subject"
    state: str
    name: str
    branch: Branch
    path: Path
    """As the parent sees it."""


class Subject:
    """Paths are those of `definition`, as if it stood alone. They are turned into the file's when reported."""

    def __init__(
        self, definition: Definition, source: Source, damage: Damage, origin: Origin | None = None
    ) -> None:
        self.definition = definition
        self.source = source
        self.origin = origin
        self.lineage: list[Subject] = [self, *(origin.parent.lineage if origin else ())]
        """Itself, and then its ancestors."""
        self.root = self.lineage[-1]
        self.is_shorthand = origin is not None and origin.branch.states is None
        self.states = (
            {definition.initial: definition.states[definition.initial]} if self.is_shorthand else definition.states
        )
        """Without the end that a shorthand is given."""
        self.named_states = {} if self.is_shorthand else definition.states
        """Those whose names the author wrote."""
        self.exits = exits_by_state(definition)
        self.damage, self.branches = self._divide(damage)
        sources = {name for rows in definition.on.values() for row in rows for name in row.from_ or ()}
        self.has_stray_rows = not sources <= definition.states.keys()
        """Whether a shared row is `from` a state that does not exist."""

    def _divide(self, damage: Damage) -> tuple[Damage, list["Subject"]]:
        """Each branch takes its own damage, so that a mistake in one table hides nothing in another."""
        origins = [
            Origin(self, name, label, branch, ("states", name, *written_at(state, label)))
            for name, state in self.states.items()
            for label, branch in declared(state).items()
        ]
        tables = {each.path: as_definition(self.definition, each.state, each.name) for each in origins}
        own, inside = damage.split(
            {e.path: ("states", tables[e.path].initial) if e.branch.states is None else () for e in origins}
        )
        return own, [Subject(tables[each.path], self.source, inside[each.path], each) for each in origins]

    def tree(self) -> Iterator["Subject"]:
        """Itself, and its branches at any depth."""
        yield self
        for branch in self.branches:
            yield from branch.tree()

    @property
    def label(self) -> str:
        """Such as `review/legal`. Empty for the process itself."""
        if self.origin is None:
            return ""
        parent, state, name, *_ = self.origin
        return "/".join(filter(None, (parent.label, "" if parent.is_shorthand else state, name)))

    @cached_property
    def is_in_for_each(self) -> bool:
        return any(each.origin and each.origin.path[2] == "do" for each in self.lineage)

    @cached_property
    def own_variables(self) -> set[str]:
        shared_rows = [row for rows in self.definition.on.values() for row in rows]
        rows = [*shared_rows, *(exit.row for exit in self.written_rows())]
        return {*self.definition.vars, *(name for row in rows for name in (*row.set, *row.append))}

    @cached_property
    def visible_variables(self) -> set[str]:
        return {name for each in self.lineage for name in each.own_variables}

    @cached_property
    def visible_states(self) -> set[str]:
        return {name for each in self.lineage for name in each.named_states}

    @cached_property
    def missed_targets(self) -> set[str]:
        """The names that rows lead to, in any table of the process, and that their own tables lack."""
        if self.origin:
            return self.root.missed_targets
        return {name for each in self.tree() for name in each._targets() - each.definition.states.keys()}

    @cached_property
    def has_every_route(self) -> bool:
        """False if another mistake may hide a way from one state to the next."""
        states = self.definition.states.keys()
        is_hidden = self.has_stray_rows or not states.isdisjoint(self.damage.words | self.missed_targets)
        return self.is_shorthand or (self._targets() <= states and not is_hidden)

    def _targets(self) -> set[str]:
        return {exit.row.to for exit in self.all_exits() if exit.row.to}

    def all_exits(self) -> Iterator[Exit]:
        for exits in self.exits.values():
            yield from exits

    def written_rows(self) -> Iterable[Exit]:
        """As `all_exits`, with a shared row only once, and without the row that a shorthand is given."""
        return () if self.is_shorthand else {exit.path: exit for exit in self.all_exits()}.values()

    def other_table(self, has_it: Callable[["Subject"], bool]) -> "Subject | None":
        """Where a name that this table lacks does exist: best among its own branches."""
        if not self.gives_hints():
            return None
        return next((each for each in (*self.tree(), *self.lineage, *self.root.tree()) if has_it(each)), None)

    def was_left_out(self, name: str) -> bool:
        return any(name in each.damage.words for each in self.lineage)

    def error(self, path: Path, message: str) -> None:
        self.source.report(self._in_source(path), message)

    def warn(self, path: Path, message: str, run: Sequence[str] = ()) -> None:
        self.source.report(self._in_source(path), message, "warning", run)

    def _in_source(self, path: Path) -> Path:
        if self.origin is None:
            return path
        return self.origin.parent._in_source((*self.origin.path, *(path[2:] if self.is_shorthand else path)))

    def unknown(self, path: Path, message: str, name: str, known: Iterable[str]) -> str | None:
        """Report a name that does not exist, unless it was in a part left out. Returns the likely one."""
        if self.was_left_out(name):
            return None
        match = closest(name, known) if self.gives_hints() else None
        self.error(path, message + (f"; did you mean {match!r}?" if match else ""))
        return match

    def gives_hints(self) -> bool:
        # Searching is slow, and past a screenful of mistakes nobody reads the hints.
        return len(self.source.problems) < 100


def means_to_work(work: Work) -> bool:
    """Also true of a `for_each` that lacks its `do`, which is reported once, as that."""
    return work.has_work or work.for_each is not None
