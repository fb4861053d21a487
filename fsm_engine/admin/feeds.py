"""Feeds for readers in other programs, who poll and acknowledge."""

from typing import Any

from fsm_engine import narrowed
from fsm_engine.admin.processes import refuse_misspelt
from fsm_engine.clock import Micros
from fsm_engine.durations import Duration
from fsm_engine.engine import Engine
from fsm_engine.models import Feed
from fsm_engine.narrowed import Forbidden, opened
from fsm_engine.queries.audit_query import AuditQuery
from fsm_engine.runtime import arguments
from fsm_engine.runtime.feeds import polling, registry
from fsm_engine.runtime.feeds.registry import Terms as Terms
from fsm_engine.store.feeds import backlog, feeds
from fsm_engine.support.text import listing

ALERT_AFTER, LONGEST_LAG = registry.ALERT_AFTER, backlog.MOST_COUNTED


def get(engine: Engine, name: str) -> Feed:
    with narrowed.hiding_other_feeds(engine, name), narrowed.with_feed(engine, name)._database.read() as reading:
        return backlog.shown(reading, registry.find(reading, arguments.feed_name(name)))


def ensure(query: AuditQuery, name: str, alert_after: Duration) -> Terms:
    """It is created if it is new."""
    return query._feed(query._terms(name, alert_after))


def ensure_own(engine: Engine, name: str, alert_after: Duration, **filters: Any) -> Terms:
    """For a caller who may be narrowed. Unless it names a process, the caller's are one of its filters."""
    (whole, within), process = opened(engine), arguments.optional_name(filters.get("process"), "process")
    if within is not None and not (process in within if process else within):
        raise Forbidden(f"this feed would read none of your processes, which are: {listing(sorted(within))}")
    query = (whole if process else engine).audit(**filters)
    with whole._database.read() as transaction:
        is_new = feeds.find(transaction, arguments.feed_name(name)) is None
    if is_new and not query:
        # It would stay empty for ever, and look healthy.
        states = filters.get("from_state"), filters.get("to_state")
        event, step, labels = filters.get("event"), filters.get("step"), filters.get("labels") or ()
        refuse_misspelt(engine, process, *states, event=[event], step=[step], label=labels)
    with narrowed.hiding_other_feeds(engine, name):
        return ensure(query, name, alert_after)


def poll(engine: Engine, feed: Terms, most: int, lease: Micros, reader: str) -> polling.Delivery | None:
    with narrowed.hiding_other_feeds(engine, feed.name):
        return polling.poll(opened(engine)[0]._database, feed, most, lease, reader)


def acknowledge(engine: Engine, name: str, token: str) -> None:
    """Only whoever polled has the token, so this need not narrow."""
    polling.acknowledge(opened(engine)[0]._database, arguments.feed_name(name), token)
