"""The figures of the front page, of a process's page and of the metrics. Each answer is of one moment."""

from collections import Counter

from fsm_engine.clock import SECOND, to_datetime, to_optional_datetime
from fsm_engine.errors import NotFound
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import stamps
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.reads import audit_queries, figures, instance_search
from fsm_engine.store.writes import revisions, workers

_WINDOW, _MOST_ENDINGS, _SLICES = 24 * 3600 * SECOND, 5_000, 24
_SAMPLE = 500


class Overview:
    def __init__(self, transaction: Transaction) -> None:
        self.now = to_datetime(transaction.now)
        self.processes = revisions.processes(transaction)
        self.live = instance_search.groups(transaction, {"finished": False, "only_roots": True})
        self.failed_branches = instance_search.groups(
            transaction, {"status": "error", "root_status_is_not": "error"}
        )
        self.causes = figures.causes(transaction)
        self.worker_seen_at = to_optional_datetime(workers.last_seen(transaction))
        self.watchdog_seen_at = to_optional_datetime(stamps.last(transaction, "watchdog"))
        self.due_since = to_optional_datetime(figures.earliest_due(transaction))


class Recent:
    """How roots ended in the last day, or in a shorter time if that had too many endings to read."""

    def __init__(self, transaction: Transaction) -> None:
        now = transaction.now
        endings = figures.latest_endings(transaction, now - _WINDOW, _MOST_ENDINGS)
        since = min(endings[-1].at, now - 1) if len(endings) == _MOST_ENDINGS else now - _WINDOW
        self.since, self.until = to_datetime(since), to_datetime(now)
        self.slices = [Counter[str]() for _ in range(_SLICES)]
        self.by_process = Counter[tuple[str, str]]()
        for at, status, process in endings:
            if process is not None:
                self.slices[min((at - since) * _SLICES // (now - since), _SLICES - 1)][status] += 1
                self.by_process[process, status] += 1


class ProcessFacts:
    def __init__(self, catalog: Catalog, transaction: Transaction, process: str, revision: int | None) -> None:
        self.revisions = {number: to_datetime(at) for number, at in revisions.times(transaction, process).items()}
        if revision is None or not self.revisions:
            revision = catalog.current(transaction, process).revision
        if revision not in self.revisions:
            raise NotFound(f"{process!r} has no revision {revision}")
        sample = figures.sample(transaction, process, _SAMPLE)
        self.revision, self.definition = revision, catalog.table(transaction, process, revision).definition
        self.occupancy = figures.occupancy(transaction, process)
        self.times, self.sample = audit_queries.time_in_states_of(transaction, sample), len(sample)
