"""What an external worker says of a call: that it goes on, or how it has ended. No message quotes a token."""

from fsm_engine.clock import Micros
from fsm_engine.errors import InvalidInput, NotFound
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.triggers import Ended, Ending, Outcome, Wake
from fsm_engine.runtime.apply import flattened
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.commands import command
from fsm_engine.runtime.heartbeats import Standing, beat
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.queues import claims, tokens
from fsm_engine.store.queues.tokens import Token
from fsm_engine.support.text import storable
from fsm_engine.values import admit
from fsm_engine.worker.external.claims import digest_of
from fsm_engine.worker.report import report

_LONGEST_TYPE = 200


def heartbeat(catalog: Catalog, token: str, progress: object) -> bool:
    """Returns whether the call is cancelled. With None, the progress stays as it was."""
    saved = None if progress is None else (admit(progress, "progress", catalog.limits),)

    def renew(transaction: Transaction) -> tuple[Token, str, Standing, bool]:
        given, id = find(transaction, token)
        standing = beat(transaction, given.instance_uid, given.digest, given.lease, saved)
        tokens.hear(transaction, given.digest, transaction.now + given.lease)
        statuses = claims.lock_statuses(transaction, [given.instance_uid] if standing == "over" else [])
        return given, id, standing, any(each.lease == given.digest for each in statuses.values())

    given, id, standing, has_unseen_timeout = catalog.database.retry_until_done(renew)
    if has_unseen_timeout:
        # Or the failure that the worker reports as it stops would take the place of StepTimeout.
        report(flattened([command(catalog, id, Wake(actor=given.actor))]))
    return standing != "wanted"


def complete(catalog: Catalog, token: str, result: object) -> None:
    """A result that cannot be stored is refused, since its worker is still there to send another."""
    given, id = _look_up(catalog, token)
    outcome = Outcome(
        Ending.RETURNED, admit(result, "result", catalog.limits), found_by_lookup=bool(given.is_lookup)
    )
    _end(catalog, given, id, Outcome(Ending.NOT_FOUND) if given.is_lookup and result is None else outcome)


def fail(
    catalog: Catalog, token: str, type: str, message: str, permanent: bool, retry_after: Micros | None
) -> None:
    """`permanent` and `retry_after` mean what PermanentError and RetryAfter do."""
    given, id = _look_up(catalog, token)
    if permanent and retry_after is not None:
        raise InvalidInput("give `permanent` if it must not be tried again, or `retry_after` if it must, not both")
    ending, bases = Ending.RAISED, list[str]()
    if permanent:
        ending, bases = Ending.REFUSED, ["PermanentError"]
    elif retry_after is not None:
        ending, bases = Ending.ASKED_TO_RETRY, ["RetryAfter"]
    failure = Failure.named(storable(type, _LONGEST_TYPE), message)
    failure.lineage = list(dict.fromkeys([failure.type, *bases, "Exception"]))
    outcome = Outcome(ending, failure=failure, retry_after=retry_after or 0, has_reached_out=not given.is_lookup)
    _end(catalog, given, id, outcome)


def _end(catalog: Catalog, given: Token, id: str, outcome: Outcome) -> None:
    report(flattened([command(catalog, id, Ended(given.digest, outcome, actor=given.actor))]))


def _look_up(catalog: Catalog, token: str) -> tuple[Token, str]:
    with catalog.database.read() as transaction:
        return find(transaction, token)


def find(transaction: Transaction, token: str) -> tuple[Token, str]:
    if (found := tokens.find(transaction, digest_of(token))) is None:
        raise no_such_token()
    return found


def no_such_token() -> NotFound:
    return NotFound("token: no claim has given it out, or its instance has since been deleted")
