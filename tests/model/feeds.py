"""Readers of one feed, who may die before they acknowledge. What they handle is each record once, in order."""

from collections import Counter

from fsm_engine import FsmError, StorageError
from fsm_engine.clock import span
from fsm_engine.runtime.feeds import polling, registry
from tests.model.ledger import LEASE

_TERMS = registry.Terms.of("model", {}, "never")


def poll(deployment, host, most, fault):
    """Records of different instances come in each database's own order, so it returns nothing to compare."""
    feed, database, now = deployment.ledger.feed, deployment.engines[host]._database, deployment.clock.now()
    registry.ensure(database, _TERMS, None)
    with deployment.commits.suffering(fault):
        try:
            delivery = polling.poll(database, _TERMS, most, span(LEASE), f"reader {host}")
        except StorageError as error:
            deployment.failure(error)
            feed.is_latest_in_doubt, feed.may_be_held_until = True, now + LEASE
            return
    if delivery is None:
        assert _unhandled(deployment) == 0 or (feed.may_be_held_until or now) > now, "the feed gives nothing"
        return
    assert not feed.held_until or feed.held_until <= now, "the feed has two readers"
    place = Counter(feed.handled)
    for record in delivery.records:
        id = record.instance_id
        place[id] += 1
        assert record.version == place[id], f"the feed gave version {record.version} of {id}, not {place[id]}"
        assert record == deployment.now.log[id][record.version - 1]
    feed.deliveries.append((delivery.token, place))
    feed.is_latest_in_doubt, feed.held_until, feed.may_be_held_until = False, now + LEASE, now + LEASE


def acknowledge(deployment, host, age, fault):
    """The latest delivery, or that many before it, which must be refused."""
    feed = deployment.ledger.feed
    if len(feed.deliveries) <= age:
        return
    token, place = feed.deliveries[-1 - age]
    with deployment.commits.suffering(fault):
        try:
            polling.acknowledge(deployment.engines[host]._database, _TERMS.name, token)
        except StorageError as error:
            deployment.failure(error)
        except FsmError:
            assert age or feed.is_latest_in_doubt, "the latest delivery could not be acknowledged"
    if deployment.commits.landed:
        assert not age, "a reader that had been replaced moved the feed"
        feed.handled, feed.held_until, feed.may_be_held_until = place, None, None


def lag_is_what_is_unhandled(deployment):
    assert [each.lag for each in deployment.engines[0].feeds()] == [_unhandled(deployment)]


def drain(deployment):
    """Once no reader's lease is left."""
    for _ in range(3):
        poll(deployment, 0, 10_000, None)
        acknowledge(deployment, 1, 0, None)
    assert _unhandled(deployment) == 0, "the feed has missed records"


def _unhandled(deployment):
    return sum(len(log) - deployment.ledger.feed.handled[id] for id, log in deployment.now.log.items())
