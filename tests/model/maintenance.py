"""Encrypting, changing the key and copying to the other database. None may change what anybody reads."""

import json
from contextlib import closing, suppress

import pytest

from fsm_engine import InvalidTransition, StorageError
from fsm_engine.runtime.maintenance import copying, rekeying
from fsm_engine.store.db.connect import connect
from fsm_engine.store.encryption.cipher import read_keys
from fsm_engine.store.tables import DATA
from tests.model.definitions import OTHER_PROCESS, secret_of
from tests.model.deployment import HOSTS
from tests.model.onlooker import KEYS, key_of
from tests.model.view import STORY

_SEALED = [(column.table.name, column.name) for column, kept in DATA.items() if kept == "sealed"]


class _Interrupted(Exception):
    pass


def _connect(deployment):
    return closing(connect(deployment.onlooker.url, deployment.clock, may_create=False, may_upgrade=False))


def _restart(deployment):
    for host in HOSTS:
        deployment.restart(host, steps_had_acted=False)


def _is_quiet(deployment):
    """Whether no lease can be live. If one may be, the answer is the engine's to give."""
    return not any(row["lease_token"] for row in deployment.now.tables["fsm_instances"]) and not any(
        row["running_until"] for row in deployment.now.tables["fsm_given_up"]
    )


def _runs_a_step(deployment):
    now = deployment.clock.now()
    return any(now < each.safe_until and not each.timed_out_at for each in deployment.ledger.known_to_run(now))


def rekey(deployment, is_interrupted):
    """A plain database gets its first key, and its hosts are restarted. After that they work on throughout."""

    def interrupt(count):
        if count:
            raise _Interrupted

    was_plain = not deployment.keys
    keys = read_keys(KEYS[:1] if was_plain else deployment.keys[1::-1])
    with _connect(deployment) as database:
        try:
            with suppress(_Interrupted):
                rekeying.rekey(database, keys, interrupt if is_interrupted else lambda _: None)
        except InvalidTransition:
            assert was_plain and not _is_quiet(deployment), "the change of key was refused"
            return "refused"
        if was_plain and is_interrupted:
            assert rekeying.rekey(database, keys).damaged == 0
    if was_plain:
        assert not _runs_a_step(deployment), "it was encrypted while a step ran"
        deployment.keys = KEYS
        _restart(deployment)
    elif not is_interrupted:
        # A host that is restarted from now on no longer has the old one.
        deployment.keys = deployment.keys[1:]
    deployment.is_between_keys = is_interrupted and not was_plain
    _nothing_has_changed(deployment)
    return "done"


def copy(deployment, onlooker):
    """Its hosts go on with the copy, which `onlooker` looks at."""
    with _connect(deployment) as source:
        try:
            copying.copy(source, onlooker.url)
        except InvalidTransition:
            assert not _is_quiet(deployment), "the copy was refused"
            return "refused"
    assert not _runs_a_step(deployment), "it was copied while a step ran"
    with pytest.raises(StorageError):
        deployment.engines[0].start(OTHER_PROCESS["name"])
    deployment.onlooker = onlooker
    _restart(deployment)
    _nothing_has_changed(deployment)
    return "done"


def _nothing_has_changed(deployment):
    earlier, later = deployment.now, deployment.view_anew()
    for part in STORY:
        assert getattr(later, part) == getattr(earlier, part), f"the {part} have changed"


def values_are_sealed_under_the_newest_key(deployment):
    if not deployment.keys:
        return
    allowed = [key.id for key in read_keys(deployment.keys[: 1 + deployment.is_between_keys])]
    for table, column in _SEALED:
        for cell in (row[column] for row in deployment.stored[table] if row[column] is not None):
            assert key_of(cell) and key_of(cell).id in allowed, f"{table}.{column} has {cell:.30}"
    # In case a column holds values and is not declared to.
    everything = json.dumps(deployment.stored)
    assert secret_of("") not in everything and "command " not in everything, "a value is stored as plain text"


CHECKS = [values_are_sealed_under_the_newest_key]
