"""The stored processes that external workers take part in."""

from contextlib import suppress

from fsm_engine.definition.branches import around_external_steps
from fsm_engine.errors import StorageError
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import revisions


class ExternalProcesses:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._revisions_seen = 0
        self.names: frozenset[str] = frozenset()
        """Those with an external step in any revision, and those that they call or are called by."""

    def refresh(self, transaction: Transaction) -> bool:
        """Whether any revision has been stored since the last time."""
        if (count := revisions.count(transaction)) == self._revisions_seen:
            return False
        definitions, found = [], revisions.that_may_have(transaction, "external")
        for process, revision in found and [*found, *revisions.that_may_have(transaction, "call")]:
            # One that this code cannot read is for a newer release.
            with suppress(StorageError):
                definitions.append(self._catalog.table(transaction, process, revision).definition)
        self.names, self._revisions_seen = frozenset(around_external_steps(definitions)), count
        return True
