"""The figures of the front page, of the workers' page and of the metrics. Each answer is of one moment."""

from collections import Counter
from collections.abc import Mapping
from typing import TypeVar

from fsm_engine.clock import SECOND, to_datetime, to_optional_datetime
from fsm_engine.models import LiveWorker
from fsm_engine.queries import narrowing, views
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.alerts import stamps
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import workers
from fsm_engine.store.reads import figures, instance_search, queues
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import revisions

Value = TypeVar("Value")

_WINDOW, _MOST_ENDINGS, _SLICES = 24 * 3600 * SECOND, 5_000, 24


class Overview:
    def __init__(self, catalog: Catalog, transaction: Transaction, within: Within) -> None:
        self.now = to_datetime(transaction.now)
        self.processes = narrowing.processes(transaction, within)
        self.live = instance_search.groups(
            transaction, {"finished": False, "only_roots": True, "processes": within}
        )
        self.worker_seen_at = to_optional_datetime(workers.last_seen(transaction))
        self.watchdog_seen_at = to_optional_datetime(stamps.last(transaction, "watchdog"))
        self.due_since = to_optional_datetime(figures.earliest_due(transaction, within))
        self.pools = narrowing.pool_uses(catalog, transaction, within)


class Recent:
    """How roots ended in the last day, or in a shorter time if that had too many endings to read."""

    def __init__(self, transaction: Transaction, within: Within) -> None:
        now = transaction.now
        endings = figures.latest_endings(transaction, now - _WINDOW, _MOST_ENDINGS, within)
        # Some that ended at the same time as the last may not have been read.
        since = endings[-1].at + 1 if len(endings) == _MOST_ENDINGS else now - _WINDOW
        self.since, self.until = to_datetime(since), to_datetime(max(now, since))
        self.slices = [Counter[str]() for _ in range(_SLICES)]
        self.by_process = Counter[tuple[str, str]]()
        for at, status, process in endings:
            if process is not None and at >= since:
                self.slices[min((at - since) * _SLICES // max(now - since, 1), _SLICES - 1)][status] += 1
                self.by_process[process, status] += 1


class Capacity:
    """Who does the work, and what limits it."""

    def __init__(self, catalog: Catalog, transaction: Transaction, within: Within) -> None:
        self.now = to_datetime(transaction.now)
        live = workers.at_work(transaction)
        shown = (_shown(each, within) for each in live)
        self.workers = [each for each in shown if within is None or each.steps]
        self.in_force = _only(revisions.in_force(transaction), within)
        self.pools = narrowing.pool_uses(catalog, transaction, within)
        self.schedules = list(views.next_ticks(catalog, transaction, None, within))
        had = {step for each in live for step in each.declares.steps}
        self.lacking = {
            step: count for step, count in queues.by_step(transaction, within).items() if step not in had
        }
        """By step that no live worker has, how many instances wait for it."""


def _shown(worker: workers.Seen, within: Within) -> LiveWorker:
    steps: dict[str, list[str]] = {process: [] for process in worker.declares.revisions}
    for process, _, step in (each.partition("/") for each in worker.declares.steps):
        steps.setdefault(process, []).append(step)
    return LiveWorker(
        name=worker.name,
        seen_at=to_datetime(worker.at),
        revisions=_only(worker.declares.revisions, within),
        steps=_only(steps, within),
    )


def _only(by_process: Mapping[str, Value], within: Within) -> dict[str, Value]:
    return {process: value for process, value in by_process.items() if narrowing.covers(within, process)}
