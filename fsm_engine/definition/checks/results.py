"""Checks of `steps.<state>`: the state has a result, it is in view, and it can exist by then."""

from fsm_engine.definition.checks.paths import Move, spread
from fsm_engine.definition.checks.sites import Site
from fsm_engine.definition.checks.subject import Subject, means_to_work
from fsm_engine.definition.exits import Kind
from fsm_engine.definition.expressions.templates import Path


class Results:
    """Which states' results may exist, and which may be missing, at each place, as bit sets."""

    def __init__(self, subject: Subject, parent: "Results | None") -> None:
        self.subject = subject
        # One bit for each name in the whole process, since a branch's result replaces an ancestor's of that name.
        self.bits: dict[str, int] = parent.bits if parent else {}
        for name in subject.named_states:
            self.bits.setdefault(name, 1 << len(self.bits))
        start = parent.entering.get(subject.origin.state) if parent and subject.origin else (0, ~0)
        self.entering: dict[str, tuple[int, int]] = {}
        self.in_row: dict[Path, tuple[int, int]] = {}
        """By the place where a row is written, so a shared row is judged over all the states that have it."""
        if start and subject.has_every_route:
            self._follow_rows(*start)

    def _follow_rows(self, had: int, lacked: int) -> None:
        subject, initial = self.subject, self.subject.definition.initial
        effects = {
            name: {kind: self._effect(name, kind) for kind in {exit.kind for exit in exits}}
            for name, exits in subject.exits.items()
        }
        gaining, losing = dict[str, list[Move]](), dict[str, list[Move]]()
        for name, exits in subject.exits.items():
            ways = {(exit.row.to, exit.kind): None for exit in exits if exit.row.to}
            gaining[name] = [Move(to, gains=effects[name][kind][0]) for to, kind in ways]
            losing[name] = [Move(to, loses=effects[name][kind][1]) for to, kind in ways]
        present, missing = spread({initial: had}, gaining), spread({initial: lacked}, losing)
        self.entering = {name: (present[name], missing[name]) for name in present}
        for name in self.entering:
            after = {
                kind: (present[name] | gains, missing[name] & ~loses)
                for kind, (gains, loses) in effects[name].items()
            }
            for exit in subject.exits[name]:
                (may_have, may_lack), (has, lacks) = self.in_row.get(exit.path, (0, 0)), after[exit.kind]
                self.in_row[exit.path] = may_have | has, may_lack | lacks

    def _effect(self, name: str, kind: Kind) -> tuple[int, int]:
        """A row gains the state's result if the work may be done, and loses the doubt if it must be."""
        state = self.subject.definition.states[name]
        own = self.bits.get(name, 0) if kind != "catch" and means_to_work(state) else 0
        is_race = kind == "deadline" or (state.next is not None and kind != "next")
        return own, 0 if is_race else own

    def check(self, site: Site, name: str, keys: Path, *, may_wait: bool) -> None:
        """One that `may_wait` is evaluated once the result is there."""
        subject = self.subject
        owners = [table for table in subject.lineage if name in table.named_states]
        if not owners:
            self._report_unknown(site, name)
        elif any(table.damage.near("states", name) and not table.states[name].has_work for table in owners):
            return
        elif not any(means_to_work(table.states[name]) for table in owners):
            subject.error(site.path, f"steps.{name}: the state {name!r} runs no step, so it has no result")
        else:
            if not may_wait:
                self._check_order(site, name)
            if len(owners) == 1 and keys:
                self._check_branch_name(site, owners[0], name, keys[0])

    def _report_unknown(self, site: Site, name: str) -> None:
        subject = self.subject
        if owner := subject.other_table(lambda table: name in table.named_states):
            subject.error(site.path, f"steps.{name}: the state {name!r} {out_of_view(subject, owner)}")
        elif owner := subject.other_table(lambda table: bool(table.origin and table.origin.name == name)):
            subject.error(site.path, f"steps.{name}: {owner.label!r} is a branch, not a state; {_advice(owner)}")
        else:
            subject.unknown(site.path, f"steps.{name}: unknown state {name!r}", name, subject.visible_states)

    def _check_order(self, site: Site, name: str) -> None:
        if site.state is None:
            may_have, may_lack = 0, ~0
        elif known := self.in_row.get(site.exit.path) if site.exit else self.entering.get(site.state):
            may_have, may_lack = known
        else:
            return
        if not may_have & self.bits[name]:
            self.subject.error(site.path, f"steps.{name}: the state {name!r} cannot come before this")
        elif may_lack & self.bits[name]:
            self.subject.warn(
                site.path, f"steps.{name}: some path skips {name!r}; get(steps, {name!r}, null) is the safe form"
            )

    def _check_branch_name(self, site: Site, owner: Subject, name: str, key: str | int) -> None:
        branches = owner.states[name].parallel
        if branches and key not in branches:
            self.subject.unknown(site.path, f"steps.{name} has no branch {key!r}", str(key), branches)


def out_of_view(reader: Subject, owner: Subject) -> str:
    """The rest of a sentence about a state or variable of a branch that is none of the reader's ancestors."""
    if reader in owner.lineage:
        return f"belongs to the branch {owner.label!r}; pass the value out in the branch's `output`"
    return f"belongs to the branch {owner.label!r}, and branches cannot read each other"


def _advice(branch: Subject) -> str:
    assert branch.origin
    return f"its output is part of steps.{branch.origin.state}, once that state's branches have joined"
