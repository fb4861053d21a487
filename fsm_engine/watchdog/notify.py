"""Turning alerts into few messages, and getting each to every sink at least once."""

import logging
import secrets
import threading
from collections import defaultdict

from fsm_engine.clock import SECOND, Micros
from fsm_engine.errors import StorageError
from fsm_engine.models import AlertKind, Notification
from fsm_engine.store.alerts import outbox
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.support.forks import ForkAware
from fsm_engine.support.polling import pauses
from fsm_engine.watchdog import wording
from fsm_engine.watchdog.services import Undelivered
from fsm_engine.watchdog.sinks import Sink

log = logging.getLogger("fsm_engine.watchdog")

_MINUTE = 60 * SECOND
# Instances of one outage cross their threshold one after another, and must not make a message each pass.
_QUIET = 10 * _MINUTE
_NEW_SINK_LOOKS_BACK = 60 * _MINUTE
_KEPT_FOR = 7 * 24 * 60 * _MINUTE
_LEASE = 2 * _MINUTE
_MOST_IDS = 100
_FAILURES_IN_ORDER = 3


def compose(transaction: Transaction, public_url: str) -> None:
    """The caller has the watchdog's turn."""
    outbox.forget_before(transaction, transaction.now - _KEPT_FOR)
    for topic in outbox.due_topics(transaction):
        if _must_wait(transaction, topic) or not (facts := outbox.facts(transaction, topic, _MOST_IDS)):
            continue
        text = wording.notification_text(topic, facts, public_url)
        _post(transaction, topic, text, facts.stuck, facts.ids, facts.still_open)
    # Or an incident that a paging service has opened would stay open.
    for topic in outbox.ended_unannounced(transaction):
        _post(transaction, topic, wording.closing_text(topic), count=0, ids=[], still_open=0)


def _post(
    transaction: Transaction, topic: outbox.Topic, text: str, count: int, ids: list[str], still_open: int
) -> None:
    notification = Notification(
        key=secrets.token_hex(12),
        kind=AlertKind(topic.kind),
        process=topic.process,
        state=topic.state,
        error=topic.error_type or None,
        count=count,
        instance_ids=ids,
        resolved=topic.is_recovery,
        still_open=still_open,
        text=text,
    )
    outbox.post(transaction, topic, notification)


def _must_wait(transaction: Transaction, topic: outbox.Topic) -> bool:
    """A reminder that is due goes out at once, and so does the word that a cause is over."""
    told_at = outbox.last_told(transaction, topic)
    if told_at is None or transaction.now >= told_at + _QUIET:
        return False
    if topic.is_recovery:
        return outbox.count_open(transaction, topic) > 0
    return not outbox.is_reminder_due(transaction, topic)


class Deliverer(ForkAware):
    """Delivers to one sink, on its own thread and outside any transaction, so a slow sink holds up nothing."""

    def __init__(self, database: Database, sink: Sink) -> None:
        self._database = database
        self._sink = sink
        self.after_fork_in_child()
        self.sent = self.unsent = 0
        """The messages of its last round."""
        super().__init__()

    def after_fork_in_child(self) -> None:
        self._lease = secrets.token_hex(6)
        self._is_out = threading.Lock()

    def enrol(self, transaction: Transaction) -> None:
        outbox.enrol(transaction, self._sink.key, transaction.now - _NEW_SINK_LOOKS_BACK)

    def set_out(self, *, waits_its_turn: bool) -> None:
        """If the last round of deliveries is still under way, either wait for it or leave it at that."""
        if self._take_turn(None if waits_its_turn else 0):
            try:
                threading.Thread(target=self._run, name="fsm-notify", daemon=True).start()
            except RuntimeError:
                self._is_out.release()
                raise

    def await_return(self, timeout: Micros | None) -> None:
        if self._take_turn(timeout):
            self._is_out.release()

    def _take_turn(self, timeout: Micros | None) -> bool:
        # In short waits, since on Windows Ctrl-C does not end one.
        return any(self._is_out.acquire(timeout=pause) for pause, _ in pauses(timeout))

    def _run(self) -> None:
        try:
            self._deliver_pending()
        except StorageError as error:
            log.warning("notifications to %s must wait for the database: %s", self._sink.name, error)
        finally:
            self._is_out.release()

    def _deliver_pending(self) -> None:
        key, self.sent, self.unsent = self._sink.key, 0, 0
        with self._database.write() as transaction:
            if not outbox.hold(transaction, key, self._lease, transaction.now + _LEASE):
                return
            pending = outbox.pending(transaction, key)
        self.unsent = len(pending)
        # A message that fails holds back only the later ones on its own cause, and only at first.
        failed = defaultdict[str, list[outbox.Pending]](list)
        for message in pending:
            earlier = failed[message.cause]
            if earlier and earlier[-1].failures < _FAILURES_IN_ORDER:
                continue
            is_delivered = self._send(message.notification)
            with self._database.write() as transaction:
                is_still_ours = outbox.hold(transaction, key, self._lease, transaction.now + _LEASE)
                if is_delivered:
                    self._note_delivered(transaction, message, earlier)
                elif is_still_ours:
                    outbox.note_failure(transaction, key, message)
                    earlier.append(message)
            if not is_still_ours:
                return
        with self._database.write() as transaction:
            outbox.hold(transaction, key, self._lease, until=0)

    def _note_delivered(
        self, transaction: Transaction, message: outbox.Pending, failed: list[outbox.Pending]
    ) -> None:
        """If it tells how its cause stands, the ones that it has overtaken could now only mislead."""
        done = [message.id]
        if not (message.notification.resolved and message.notification.still_open):
            for each in failed:
                title = _title(each.notification)
                log.error("%s took a later message, so one that it refuses is dropped. %s", self._sink.name, title)
                done.append(each.id)
            failed.clear()
        outbox.note_done(transaction, self._sink.key, done)
        self.sent, self.unsent = self.sent + 1, self.unsent - len(done)

    def _send(self, notification: Notification) -> bool:
        try:
            self._sink.send(wording.without_credentials(notification))
        except BaseException as error:
            # Not a foreign exception's text, which may well hold the URL.
            cause = error if isinstance(error, Undelivered) else f"it raised {type(error).__name__}"
            title = _title(notification)
            log.error("%s failed, and will be tried again at the next pass: %s. %s", self._sink.name, cause, title)
            return False
        return True


def _title(notification: Notification) -> str:
    return notification.text.partition("\n")[0]
