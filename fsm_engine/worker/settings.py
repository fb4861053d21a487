"""What a worker's loop is given."""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

from fsm_engine.clock import Micros
from fsm_engine.machine.instance import Snapshot
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.queues.claims import Abilities
from fsm_engine.worker.attempts.stragglers import Stragglers
from fsm_engine.worker.feeds.subscriptions import Subscriptions
from fsm_engine.worker.hooks import Hooks
from fsm_engine.worker.meter import Meter
from fsm_engine.worker.presence import Presence


@dataclass(frozen=True)
class Settings:
    concurrency: int
    lease: Micros
    poll: Micros
    resources: Any
    meter: Meter
    stragglers: Stragglers
    presence: Presence
    subscriptions: Subscriptions
    event_loop: asyncio.AbstractEventLoop | None = None
    """Where async steps run. By default, on a loop of the worker's own."""
    root: Snapshot | None = None
    """With one, it works on that tree alone, and does not count as a live worker."""
    minds: Callable[[], Collection[str]] | None = None
    """With it, the worker sees only to the timers and messages of these processes."""
    hooks: Hooks = field(default_factory=Hooks)

    def abilities(self, catalog: Catalog) -> Abilities:
        own = catalog.abilities()
        if self.minds:
            return own._replace(minds_all=False, minds=self.minds())
        if self.root:
            # Nothing of its tree was queued before that, so a backlog of others is never read.
            return own._replace(tree=self.root.uid, scheduled=(), ready_from=self.root.created_at)
        return own
