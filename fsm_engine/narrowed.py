"""An engine to which only some processes exist. The Monitor gives one to each caller whose rights name processes.

It has no database and no catalog of its own. So a call of `Engine` or of `admin` that has not been taught to
narrow, here or through `opened`, raises `Forbidden`. The worst that forgetting one can do is refuse.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fsm_engine.engine import Engine
from fsm_engine.errors import AlreadyExists, FsmError, InvalidInput, NotFound
from fsm_engine.models import Feed, Health, NextActions, Stats
from fsm_engine.queries import narrowing, views
from fsm_engine.queries.alert_query import AlertQuery
from fsm_engine.queries.next_actions import next_actions
from fsm_engine.runtime import arguments, starts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.feeds import backlog, feeds
from fsm_engine.store.feeds.feeds import StoredFeed
from fsm_engine.store.reads.search import Within
from fsm_engine.store.writes import used_ids
from fsm_engine.support.text import did_you_mean

_ALERTS_AT_ONCE = 1_000


class Forbidden(FsmError):
    """Not public: only the Monitor narrows an engine."""


def _on_an_instance(name: str) -> Callable[..., Any]:
    def call(self: "NarrowedEngine", id: str, *rest: Any, **options: Any) -> Any:
        return getattr(with_instance(self, id), name)(id, *rest, **options)

    return call


def _on_a_process(name: str) -> Callable[..., Any]:
    def call(self: "NarrowedEngine", process: str, *rest: Any, **options: Any) -> Any:
        return getattr(with_process(self, process), name)(process, *rest, **options)

    return call


def _on_an_alert(name: str) -> Callable[..., Any]:
    def call(self: "NarrowedEngine", alert_id: int, **options: Any) -> Any:
        return getattr(with_alerts(self, [alert_id]), name)(alert_id, **options)

    return call


def _on_a_feed(name: str) -> Callable[..., Any]:
    def call(self: "NarrowedEngine", feed: str, **options: Any) -> Any:
        whole = with_feed(self, feed)
        with hiding_other_feeds(self, feed):
            return getattr(whole, name)(feed, **options)

    return call


def _a_query(name: str) -> Callable[..., Any]:
    def call(self: "NarrowedEngine", **filters: Any) -> Any:
        return getattr(self.whole, name)(**filters)._narrowed(processes=self.within)

    return call


class NarrowedEngine(Engine):
    def __init__(self, whole: Engine, within: frozenset[str]) -> None:
        self.whole, self.within = whole, within

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any:
            if name in vars(vars(self).get("whole", self)):
                raise Forbidden("this reaches every process, so it is not for a caller who is narrowed to some")
            raise AttributeError(name)

    get = _on_an_instance("get")
    context_at = _on_an_instance("context_at")
    refusals = _on_an_instance("refusals")
    send = _on_an_instance("send")
    repair = _on_an_instance("repair")
    erase = _on_an_instance("erase")
    resume = _on_an_instance("resume")
    # The other commands on one instance go through these two.
    _fire = _on_an_instance("_fire")
    _decide = _on_an_instance("_decide")
    find = _on_a_process("find")
    send_to = _on_a_process("send_to")
    acknowledge = _on_an_alert("acknowledge")
    unacknowledge = _on_an_alert("unacknowledge")
    skip_record = _on_a_feed("skip_record")
    drop_feed = _on_a_feed("drop_feed")
    instances = _a_query("instances")
    audit = _a_query("audit")
    tasks = _a_query("tasks")
    early_events = _a_query("early_events")

    def processes(self) -> list[str]:
        return [name for name in self.whole.processes() if name in self.within]

    def _start(self, process: str, input: Any, id: str | None, *rest: Any, **options: Any) -> starts.Started:
        try:
            return with_process(self, process)._start(process, input, id, *rest, **options)
        except AlreadyExists:
            if id is not None and self._is_foreign(arguments.instance_id(id)):
                # All processes share their ids, so that much cannot be hidden.
                raise AlreadyExists(f"the id {id!r} is taken") from None
            raise

    def _is_foreign(self, id: str) -> bool:
        with self.whole._database.read() as transaction:
            existing, used = used_ids.look_up(transaction, [id])
        owners = [each.process for each in existing] or [each.process for each in used.values()]
        return not self.within.issuperset(owners)

    def next_actions(self, id: str) -> NextActions:
        whole = with_instance(self, id)
        with whole._database.read() as transaction:
            return next_actions(whole._catalog, transaction, views.find(transaction, id), self.within)

    def stats(self, process: str | None = None, *, whole_history: bool = False) -> Stats:
        process, catalog = arguments.optional_name(process, "process"), self.whole._catalog
        with catalog.database.read() as transaction:
            return views.stats(catalog, transaction, process, whole_history=whole_history, within=self.within)

    def feeds(self) -> list[Feed]:
        with self.whole._database.read() as transaction:
            return [backlog.shown(transaction, each) for each in _feeds_within(transaction, self.within)]

    def health(self) -> Health:
        """Messages go to the sinks of the whole engine, so they are not counted."""
        health, count = self.whole.health(), alerts(self, open=True, acknowledged=False).count()
        own = {"ok": not (count or health.is_stale), "unacknowledged": count, "undelivered": 0}
        return health.model_copy(update=own)


def opened(engine: Engine) -> tuple[Engine, Within]:
    """The whole engine, for a call that then keeps to these processes by itself."""
    return (engine.whole, engine.within) if isinstance(engine, NarrowedEngine) else (engine, None)


def with_process(engine: Engine, process: str) -> Engine:
    """The whole engine, for a call that is about this process alone. So it is with the next three."""
    whole, within = opened(engine)
    if within is not None:
        with whole._database.read() as transaction:
            narrowing.require_process(transaction, process, within)
    return whole


def with_instance(engine: Engine, id: str) -> Engine:
    whole, within = opened(engine)
    if within is not None:
        with whole._database.read() as transaction:
            narrowing.require_instance(transaction, id, within)
    return whole


def with_alerts(engine: Engine, ids: Sequence[int]) -> Engine:
    whole, within = opened(engine)
    for first in range(0, 0 if within is None else len(ids), _ALERTS_AT_ONCE):
        some = [arguments.whole_number(id, "alert_id") for id in ids[first : first + _ALERTS_AT_ONCE]]
        for id in sorted({*some} - {*alerts(engine)._narrowed(ids=some).ids()}):
            raise NotFound(f"there is no alert {id}")
    return whole


def with_feed(engine: Engine, name: str) -> Engine:
    whole, within = opened(engine)
    if within is not None:
        with whole._database.read() as transaction:
            known = [each.name for each in _feeds_within(transaction, within)]
        if (name := arguments.feed_name(name)) not in known:
            raise NotFound(f"there is no feed {name!r}{did_you_mean(name, known)}")
    return whole


def _feeds_within(transaction: Transaction, within: frozenset[str]) -> list[StoredFeed]:
    """Those that read no other process."""

    def is_within(filter: dict[str, Any]) -> bool:
        reads = [filter["process"]] if "process" in filter else filter.get("processes")
        return reads is not None and within.issuperset(reads)

    return [each for each in feeds.stored(transaction) if is_within(each.filter)]


@contextmanager
def hiding_other_feeds(engine: Engine, name: str) -> Iterator[None]:
    """The engine's own refusals suggest any feed's name, and say which filters a feed has."""
    whole, within = opened(engine)
    try:
        yield
    except NotFound:
        with_feed(engine, name)
        raise
    except InvalidInput:
        if within is not None:
            with whole._database.read() as transaction:
                found = feeds.find(transaction, name := arguments.feed_name(name))
                if found and found not in _feeds_within(transaction, within):
                    # All processes share these names, so that much cannot be hidden.
                    raise AlreadyExists(f"the name {name!r} is taken") from None
        raise


def alerts(engine: Engine, **filters: Any) -> AlertQuery:
    whole, within = opened(engine)
    return AlertQuery(whole._database, filters)._narrowed(processes=within)
