"""On the command line anyone can give any `--actor`, so the log also names the account that ran the command."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from fsm_engine.machine.decision import Decision
from fsm_engine.runtime import arguments
from fsm_engine.support.people import key_of


class Acting(NamedTuple):
    actor: str
    account: str


acting = ContextVar[Acting | None]("acting", default=None)


@contextmanager
def acting_as(actor: str | None) -> Iterator[None]:
    """With None, it is $FSM_ACTOR that may differ from the account."""
    who = Acting(arguments.signature(actor, None)["actor"], arguments.user_at_host())
    before = acting.set(who if key_of(who.actor) != key_of(who.account) else None)
    try:
        yield
    finally:
        acting.reset(before)


def note_account(decisions: Sequence[Decision], who: Acting) -> None:
    for decision in decisions:
        for record in decision.records:
            if record.actor == who.actor:
                # In front, since a record's last key may be looked for there.
                record.detail = {"account": who.account, **record.detail}


def with_account(note: str | None) -> str | None:
    """For a command that writes no audit record of its own."""
    who = acting.get()
    return note if who is None else f"{note or ''} (run by the account {who.account})".lstrip()
