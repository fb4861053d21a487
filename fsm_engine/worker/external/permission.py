"""Which step a token was given out for, so that a worker reports only on what it could have claimed."""

from collections.abc import Callable

from fsm_engine.machine.instance import Snapshot
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues.tokens import Token
from fsm_engine.store.writes import given_up, instances
from fsm_engine.worker.external import reports

Permits = Callable[[str, str | None], bool]
"""Given a process and a step. With None for the step, any of that process will do."""


def require(catalog: Catalog, token: str, actor: str, permits: Permits) -> None:
    """Any other token is answered as one that was never given out."""
    with catalog.database.read() as transaction:
        given, _ = reports.find(transaction, token)
        [instance] = instances.bare_by_uids(transaction, [given.instance_uid])
        if instance.lease == given.digest:
            is_permitted = permits(*_in_flight(catalog, transaction, instance, given))
        else:
            # Nothing says any more whose undo a parent was running for its child, but the claim was checked.
            step = _given_up(catalog, transaction, instance, given)
            is_permitted = given.actor == actor or permits(instance.process, step)
    if not is_permitted:
        raise reports.no_such_token()


def _in_flight(catalog: Catalog, transaction: Transaction, instance: Snapshot, given: Token) -> tuple[str, str]:
    work = instance.progress.undo or instance.progress.step
    assert work is not None
    [owner] = instances.bare_by_uids(transaction, [work.origin.uid]) if work.origin else [instance]
    policy = catalog.table_of(transaction, owner).policy(work)
    return owner.process, policy.lookup if given.is_lookup and policy.lookup else policy.step


def _given_up(catalog: Catalog, transaction: Transaction, instance: Snapshot, given: Token) -> str | None:
    """None once its outcome has been heard, after which a report changes nothing."""
    for attempt in given_up.of_instance(transaction, instance.uid):
        if attempt.token == given.digest:
            node = catalog.table_of(transaction, instance).nodes.get(attempt.state)
            is_asking = given.is_lookup and attempt.kind == "run"
            return node.lookup.step if is_asking and node and node.lookup else attempt.step
    return None
