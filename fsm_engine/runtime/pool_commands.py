"""Pausing and resuming a pool. Each waits for its lock, so no attempt begins after a pause has returned."""

import logging
from collections.abc import Callable
from functools import partial

from fsm_engine.errors import NotFound
from fsm_engine.machine.steps.breaker import STAGES, Closed
from fsm_engine.models import PoolUse
from fsm_engine.runtime.arguments import Signature
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.writes import pools
from fsm_engine.support.text import did_you_mean, listing

log = logging.getLogger("fsm_engine")

_Command = Callable[[Transaction, pools.Stored], bool]
"""It returns whether it has changed anything."""


def pause(database: Database, name: str, signature: Signature) -> PoolUse:
    return _give(database, name, signature, "paused", _pause)


def resume(database: Database, name: str, signature: Signature) -> PoolUse:
    return _give(database, name, signature, "resumed", _resume)


def _pause(transaction: Transaction, pool: pools.Stored) -> bool:
    was_paused, pool.state.is_paused = pool.state.is_paused, True
    return not was_paused


def _resume(transaction: Transaction, pool: pools.Stored) -> bool:
    """The service may still be down, so an open breaker only probes at once. With nothing to send, it closes."""
    state = pool.state
    if not (state.is_paused or state.is_down):
        return False
    if state.is_down:
        has_probe = pools.one_waiting(transaction, state.name) is not None
        state.stage = STAGES.after(state.stage, "resume", probe_at=state.now) if has_probe else Closed()
    state.is_paused, state.reopened_at = False, state.now
    return True


def _give(database: Database, name: str, signature: Signature, done: str, command: _Command) -> PoolUse:
    has_changed, use = database.retry_until_done(partial(_carry_out, name, signature, command))
    if has_changed:
        log.info("%s has %s the pool %r", signature["actor"], done, name)
    return use


def _carry_out(
    name: str, signature: Signature, command: _Command, transaction: Transaction
) -> tuple[bool, PoolUse]:
    pool, now = pools.read(transaction, [name], "wait").get(name), transaction.now
    if pool is None:
        known = pools.names(transaction)
        hint = did_you_mean(name, known) or f"; the pools are: {listing(known)}"
        raise NotFound(f"there is no pool {name!r}{hint}")
    if has_changed := command(transaction, pool):
        pools.save(transaction, pool)
        change = pools.Change(now if pool.state.is_paused else None, signature["actor"], now, signature["note"])
        pools.note_change(transaction, name, change)
        transaction.announce()
    return has_changed, pools.uses(transaction, name)[0]
