"""All that a process's page shows, as of one moment."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from fsm_engine.clock import Micros, to_datetime
from fsm_engine.definition.diagram import table_sections
from fsm_engine.errors import NotFound
from fsm_engine.machine.branches.tree import full_name
from fsm_engine.models import Status
from fsm_engine.narration.proofs import ASSUMPTIONS, proof_of
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import visits
from fsm_engine.store.writes import revisions
from fsm_engine.support.links import TOP

_SAMPLE = 500
OF_OTHERS = "/"
"""No section's name ends so."""


@dataclass
class Place:
    """A state, or a branch that is just work."""

    filters: dict[str, str]
    """With the process's, they select its instances."""
    live: int = 0
    failed: int = 0
    since: datetime | None = None
    """When the oldest of the visits under way began."""
    lengths: list[Micros] = field(default_factory=list)

    def percentile(self, share: int) -> timedelta:
        """The least time within which that share of its sampled visits lie."""
        return timedelta(microseconds=sorted(self.lengths)[math.ceil(len(self.lengths) * share / 100) - 1])


class ProcessDetail:
    """Unless a revision is asked for, it has the current table, with the instances of every revision on it."""

    assumptions = ASSUMPTIONS

    def __init__(self, catalog: Catalog, transaction: Transaction, process: str, only: int | None) -> None:
        self.now = to_datetime(transaction.now)
        self.revisions = {number: to_datetime(at) for number, at in revisions.times(transaction, process).items()}
        self.current = catalog.current(transaction, process).revision
        self.revision = self.current if only is None else only
        if self.revision not in self.revisions:
            raise NotFound(f"{process!r} has no revision {self.revision}")
        table = catalog.table(transaction, process, self.revision)
        self.definition = table.definition
        self.proofs = [proof_of(each) for each in catalog.verdicts(transaction, table)]
        self.sections = {section.state: section for section in table_sections(self.definition)}
        self._names = {(each.table_path, each.own_state): name for name, each in self.sections.items()}
        self.places: dict[str, Place] = {}
        """By the name of its section. One that only other revisions have ends in OF_OTHERS."""
        self.by_revision = Counter[int]()
        for each in visits.under_way(transaction, {"process": process}):
            self.by_revision[each.revision] += 0 if each.path else each.instances
            if only in (None, each.revision):
                place, since = self._place(each.path, each.state), to_datetime(each.since)
                place.live += each.instances
                place.failed += each.instances if each.status == Status.ERROR else 0
                place.since = min(place.since or since, since)
        sample, lengths = visits.sample(transaction, {"process": process}, _SAMPLE), defaultdict(list)
        for path, state, length in visits.lengths(transaction, sample, only):
            lengths[path, state].append(length)
        for (path, state), found in lengths.items():
            self._place(path, state).lengths += found
        self.sample = len(sample)

    def _place(self, path: str | None, state: str) -> Place:
        if whole_branch := self._names.get((path, None)):
            return self.places.setdefault(whole_branch, Place({"path": path or TOP}))
        name = self._names.get((path, state)) or f"{full_name(path, state)}{OF_OTHERS}"
        return self.places.setdefault(name, Place({"path": path or TOP, "state": state}))
