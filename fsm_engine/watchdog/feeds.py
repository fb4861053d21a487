"""Making the stored alerts match the feeds: one for each that is behind, and one for each gap."""

from typing import NamedTuple

from fsm_engine.clock import Micros
from fsm_engine.machine.concerns import thresholds
from fsm_engine.models import Alert, AlertKind
from fsm_engine.store.alerts import alerts
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.feeds import backlog, feeds
from fsm_engine.store.tables.alerts import StoredAlert
from fsm_engine.watchdog import wording
from fsm_engine.watchdog.stored_alerts import about_no_instance, open_alert, resolve_alert


class Lag(NamedTuple):
    since: Micros
    why: str


def find_behind(transaction: Transaction) -> dict[str, Lag] | None:
    """By name. None if there is nothing to review. It needs a reader's one view of the log."""
    stored, found = feeds.stored(transaction), {}
    for feed in stored:
        if feed.alert_after is not None and (head := backlog.head(transaction, feed)):
            since = feed.behind_since(head.at)
            if since + feed.alert_after <= transaction.now:
                found[feed.name] = Lag(since, wording.why_behind(feed, head, transaction.now))
    has_gap = any(feed.missed for feed in stored)
    return found if found or has_gap or alerts.of_no_instance(transaction, AlertKind.FEED_BEHIND) else None


def review_feeds(transaction: Transaction, behind: dict[str, Lag]) -> list[Alert]:
    """Returns the alerts that it opened. The caller has the watchdog's turn."""
    now, known = transaction.now, alerts.of_no_instance(transaction, AlertKind.FEED_BEHIND)
    for alert in known:
        if lag := behind.get(alert.feed or ""):
            alert.message = lag.why
        else:
            resolve_alert(alert, now, is_followed=False)
    alerted = {alert.feed for alert in known}
    opened = [_new(AlertKind.FEED_BEHIND, name, *lag, now) for name, lag in behind.items() if name not in alerted]

    gaps = {alert.feed: alert for alert in alerts.of_no_instance(transaction, AlertKind.FEED_GAP)}
    for feed in filter(lambda each: each.missed, feeds.stored(transaction)):
        feeds.add_missed(transaction, feed.name, -feed.missed)
        if feed.name not in gaps:
            opened.append(_new(AlertKind.FEED_GAP, feed.name, now, "", now))
        # Its episode counts the records, since a gap grows for as long as its feed stands still.
        gap = gaps.get(feed.name) or opened[-1]
        gap.episode += feed.missed
        gap.message = wording.why_gap(feed.name, gap.episode)
    alerts.save(transaction, [*known, *gaps.values()])
    alerts.insert(transaction, opened)
    return [
        each for new in opened for each in alerts.matching(transaction, open=True, kind=new.kind, feed=new.feed)
    ]


def _new(kind: AlertKind, feed: str, since: Micros, message: str, now: Micros) -> StoredAlert:
    alert = about_no_instance(kind, 0, since, message, feed=feed)
    open_alert(alert, thresholds(None), now)
    return alert
