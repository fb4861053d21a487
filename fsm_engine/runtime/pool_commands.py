"""Pausing and resuming a pool. Each waits for its lock, so no attempt begins after a pause has returned."""

import logging
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from fsm_engine.errors import NotFound
from fsm_engine.machine.steps.breaker import STAGES, Closed
from fsm_engine.models import PoolUse
from fsm_engine.runtime import arguments
from fsm_engine.runtime.accounts import with_account
from fsm_engine.runtime.arguments import Signature
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.queues import pools
from fsm_engine.support.text import did_you_mean, listing

log = logging.getLogger("fsm_engine")

_Command = Callable[[Transaction, pools.Stored], bool]
"""It returns whether it has changed anything."""
Check = Callable[[PoolUse], None]
"""It is given the pool as it stands under the lock, and raises to refuse the command."""


class Outcome(NamedTuple):
    has_changed: bool
    pool: PoolUse


def pause(database: Database, name: str, signature: Signature) -> Outcome:
    return _give(database, name, signature, "paused", _pause)


def resume(database: Database, name: str, signature: Signature, check: Check | None = None) -> Outcome:
    return _give(database, name, signature, "resumed", partial(_resume, check))


def _pause(transaction: Transaction, pool: pools.Stored) -> bool:
    was_paused, pool.state.is_paused = pool.state.is_paused, True
    return not was_paused


def _resume(check: Check | None, transaction: Transaction, pool: pools.Stored) -> bool:
    """The service may still be down, so an open breaker only probes at once. With nothing to send, it closes."""
    state = pool.state
    if not (state.is_paused or state.is_down):
        return False
    if check:
        check(pools.shown(pool, 0))
    if state.is_down:
        has_probe = pools.one_waiting(transaction, state.name) is not None
        state.stage = STAGES.after(state.stage, "resume", probe_at=state.now) if has_probe else Closed()
    state.is_paused, state.reopened_at = False, state.now
    return True


def _give(database: Database, name: str, signature: Signature, done: str, command: _Command) -> Outcome:
    outcome = database.retry_until_done(partial(_carry_out, arguments.name(name, "pool"), signature, command))
    if outcome.has_changed:
        log.info("%s has %s the pool %r", signature["actor"], done, outcome.pool.name)
    return outcome


def _carry_out(name: str, signature: Signature, command: _Command, transaction: Transaction) -> Outcome:
    pool, now = pools.read(transaction, [name], "wait").get(name), transaction.now
    if pool is None:
        known = pools.names(transaction)
        hint = did_you_mean(name, known) or f"; the pools are: {listing(known)}"
        raise NotFound(f"there is no pool {name!r}{hint}")
    if has_changed := command(transaction, pool):
        pools.save(transaction, pool)
        change = pools.Change(
            now if pool.state.is_paused else None, signature["actor"], now, with_account(signature["note"])
        )
        pools.note_change(transaction, name, change)
        transaction.announce()
    return Outcome(has_changed, pools.uses(transaction, name)[0])
