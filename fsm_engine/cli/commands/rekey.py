"""Encrypting a database, and changing its key."""

from typing import Annotated

import typer

from fsm_engine.cli.asking import safe_to_repeat
from fsm_engine.cli.interrupts import sigterm_as_ctrl_c
from fsm_engine.cli.output import safe, say
from fsm_engine.cli.progress import progress_in_stages
from fsm_engine.cli.target import Target
from fsm_engine.errors import StorageError
from fsm_engine.narration.phrases import counted


def rekey(
    target: Target,
    # Left to typer, a stray word would be echoed in the error, and it may be a key.
    stray: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
) -> None:
    """Encrypt the database's values under the first key of $FSM_ENCRYPTION_KEYS.

    To change the key, give every host both, the old one first. Then run this with the new one first.
    Workers may go on.

    To encrypt a database for the first time, stop all that writes to it.

    If it is interrupted, it is safe to repeat.
    """
    from fsm_engine.runtime.maintenance import rekeying
    from fsm_engine.store.encryption.cipher import read_keys

    if stray:
        raise typer.BadParameter("it takes no arguments; the keys come from FSM_ENCRYPTION_KEYS")
    with target.open_without_keys() as database:
        keys = read_keys(None)
        with safe_to_repeat(), sigterm_as_ctrl_c(), progress_in_stages() as progress:
            done = rekeying.rekey(database, keys, lambda count: progress("values encrypted", count, None))
    say(f"encrypted {counted(done.changed, 'value')}; the key with the id {done.key_id} is the only one in use")
    if done.was_plain:
        say("every host now needs that key in FSM_ENCRYPTION_KEYS; earlier backups are still plain text")
    elif len(keys) > 1 and not done.damaged:
        say("the old keys can now be removed from the hosts; keep a copy, since earlier backups need them")
    if done.damaged:
        verify = safe(target.command_line("verify"))
        raise StorageError(f"no key opens {counted(done.damaged, 'damaged value')}, left unchanged; see: {verify}")
