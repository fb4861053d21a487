"""Carrying out each form once, however often it is sent.

A form has a random key. The first request that brings it stores a receipt, gives the command, and writes the
outcome on the receipt. Every request is then sent on to a page that shows the receipt.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from fastapi import Request
from pydantic import BaseModel

from fsm_engine import admin
from fsm_engine.clock import SECOND
from fsm_engine.engine import Engine
from fsm_engine.errors import FsmError, InvalidInput, StorageError
from fsm_engine.models import BulkResult
from fsm_engine.narration.story import Line
from fsm_engine.support.polling import polls

_KEY = re.compile("[0-9a-f]{32}")
_REPEAT_WAITS = 2 * SECOND
_SILENT_AFTER = 30 * SECOND

ERASED = Line("What came of that is no longer kept, since the instance has been erased.", "warning")


class Receipt(BaseModel):
    key: str
    command: str
    within: frozenset[str] | None = None
    """The processes that its sender was narrowed to. It may tell of any of them."""
    is_done: bool = False
    refusal: str | None = None
    """Why nothing was done."""
    failure: str | None = None
    """Why it stopped, perhaps part of the way."""
    is_erased: bool = False
    """It was about an instance that has since been erased, and has lost all that could quote its values."""
    is_silent: bool = False
    """Nothing has been heard of it for so long that its server has probably stopped."""

    # Of a command on one instance.
    instance_id: str | None = None
    event: str | None = None
    state: str = ""
    fate: str | None = None
    """What came of it, where the command does not say."""
    # Of a command in bulk. The instances that it reached are stored apart.
    filters: dict[str, Any] = {}
    total: int = 0
    result: BulkResult | None = None
    # Of a command on alerts, on a pool or on a feed, and of a decision in the inbox.
    line: Line | None = None
    alert_ids: list[int] = []
    actor: str | None = None

    @property
    def trouble(self) -> Line | None:
        """Unless it has been carried out."""
        unknown = "Look at the audit log to see what was done."
        if self.is_erased and (self.refusal or self.failure):
            return Line(
                f"It {'was refused' if self.refusal else 'stopped'}, and the reason has been erased.", "bad"
            )
        if self.refusal:
            return Line(f"Refused: {self.refusal}", "bad")
        if self.failure:
            return Line(f"It stopped: {self.failure}. {unknown}", "bad")
        if self.is_silent:
            return Line(
                f"Nothing has been heard of it for a while, so its server may have stopped. {unknown}", "bad"
            )
        return None if self.is_done else Line("It is being carried out.", "warning")


def new_key() -> str:
    return secrets.token_hex(16)


def key_in(form: Mapping[str, str]) -> str:
    if not _KEY.fullmatch(key := form.get("key", "")):
        raise InvalidInput("the form has no valid key; load its page again")
    return key


def repeat_of(
    request: Request, engine: Engine, form: Mapping[str, str], receipt: Receipt
) -> dict[str, Any] | None:
    """None if the form is new, and the caller's to carry out. Else the query that shows its first outcome."""
    sent = json.dumps([request.url.path, request.url.query, sorted(form.items())])
    digest = hashlib.sha256(sent.encode()).hexdigest()
    receipt.within = admin.context.scope(engine)
    if admin.receipts.add(engine, receipt.key, digest, receipt.model_dump_json(), receipt.instance_id):
        return None
    for _ in polls(_REPEAT_WAITS):
        if (first := find(engine, receipt.key)) is None or first.is_done or first.total:
            break
    return {"done": receipt.key, "unsent": None if admin.receipts.is_for(engine, receipt.key, digest) else "true"}


@contextmanager
def writing(engine: Engine, receipt: Receipt) -> Iterator[None]:
    """Whatever happens inside is on the receipt afterwards."""
    try:
        yield
    except FsmError as error:
        receipt.failure, receipt.refusal = (
            (str(error), None) if isinstance(error, StorageError) else (None, str(error))
        )
        raise
    except Exception as error:
        receipt.failure = f"the server met a {type(error).__name__}"
        raise
    finally:
        receipt.is_done = True
        # It then falls silent, which says as much.
        with suppress(StorageError):
            admin.receipts.update(engine, receipt.key, receipt.model_dump_json())


def find(engine: Engine, key: str | None) -> Receipt | None:
    if not (key and _KEY.fullmatch(key) and (stored := admin.receipts.find(engine, key))):
        return None
    receipt = Receipt.model_validate_json(stored.body)
    within = admin.context.scope(engine)
    if within is not None and (receipt.within is None or not receipt.within <= within):
        return None
    receipt.is_silent = not receipt.is_done and stored.age > _SILENT_AFTER
    return receipt
