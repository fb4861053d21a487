"""Prometheus metrics. The gauges are read from the database at each scrape, and the rest from this process."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate

from prometheus_client import CollectorRegistry, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.errors import StorageError
from fsm_engine.models import ABOUT_FEEDS, AlertKind
from fsm_engine.worker.meter import BOUNDS

# Each is reported even when it is zero, so that a rule on it never lacks data.
_UNFINISHED = [
    ("started", ""),
    *(("running", reason) for reason in ("ready", "executing", "retrying", "undoing")),
    *(("paused", reason) for reason in ("waiting", "children", "operator")),
    ("error", ""),
]


def registry_of(engine: Engine) -> CollectorRegistry:
    registry = CollectorRegistry()
    registry.register(_EngineCollector(engine))
    return registry


class _EngineCollector(Collector):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def collect(self) -> Iterator[Metric]:
        try:
            stored = list(self._from_the_database())
        except StorageError:
            stored = []
        yield GaugeMetricFamily("fsm_database_up", "Whether the database answered.", bool(stored))
        yield from stored
        yield from self._from_this_process()

    def _from_the_database(self) -> Iterator[Metric]:
        overview = admin.figures.overview(self._engine)
        counts = Counter({(process, *each): 0 for process in overview.processes for each in _UNFINISHED})
        for group in overview.live:
            counts[group.process, group.status, group.reason or ""] += group.count
        instances = GaugeMetricFamily(
            "fsm_instances", "Unfinished instances.", labels=["process", "status", "reason"]
        )
        for labels, count in counts.items():
            instances.add_metric(list(map(str, labels)), count)
        yield instances

        kinds = [kind for kind in AlertKind if kind not in ABOUT_FEEDS]
        open_alerts = Counter({(process, kind): 0 for process in overview.processes for kind in kinds})
        if admin.context.scope(self._engine) is None:
            open_alerts.update({("", kind): 0 for kind in ABOUT_FEEDS})
        for cause in admin.figures.alert_causes(self._engine):
            open_alerts[cause.process, cause.kind] += cause.count
        alerts = GaugeMetricFamily("fsm_open_alerts", "Alerts that are open.", labels=["process", "kind"])
        for (process, kind), count in open_alerts.items():
            alerts.add_metric([process, kind.value], count)
        yield alerts

        held = GaugeMetricFamily(
            "fsm_pool_held", "Whether a pool keeps its steps waiting.", labels=["pool", "reason"]
        )
        for pool in overview.pools:
            held.add_metric([pool.name, "down"], pool.down_since is not None)
            held.add_metric([pool.name, "paused"], pool.paused)
        yield held
        yield from self._of_feeds(overview.now)

        waited = (overview.now - (overview.due_since or overview.now)).total_seconds()
        yield GaugeMetricFamily(
            "fsm_oldest_due_seconds", "How long the oldest due step or timer has waited.", waited
        )
        seen = GaugeMetricFamily("fsm_last_seen_timestamp_seconds", "The last sign of life.", labels=["role"])
        for role, at in ("worker", overview.worker_seen_at), ("watchdog", overview.watchdog_seen_at):
            seen.add_metric([role], at.timestamp() if at else 0)
        yield seen

    def _of_feeds(self, now: datetime) -> Iterator[Metric]:
        records = GaugeMetricFamily(
            "fsm_feed_lag_records", "Records that a feed has yet to handle.", labels=["feed"]
        )
        seconds = GaugeMetricFamily(
            "fsm_feed_lag_seconds", "How long its next record has waited.", labels=["feed"]
        )
        for feed in self._engine.feeds():
            records.add_metric([feed.name], feed.lag)
            seconds.add_metric([feed.name], max((now - (feed.behind_since or now)).total_seconds(), 0))
        yield from (records, seconds)

    def _from_this_process(self) -> Iterator[Metric]:
        steps = HistogramMetricFamily(
            "fsm_step_duration_seconds", "Attempts made in this process.", labels=["process", "step", "outcome"]
        )
        for labels, durations in admin.figures.step_durations(self._engine).items():
            buckets = list(zip(map(floatToGoString, BOUNDS), accumulate(durations.counts), strict=True))
            steps.add_metric(labels, buckets, durations.seconds)
        yield steps
        retries = CounterMetricFamily("fsm_retries", "Retries set by this process.", labels=["process", "step"])
        for names, count in admin.figures.step_retries(self._engine).items():
            retries.add_metric(names, count)
        yield retries
