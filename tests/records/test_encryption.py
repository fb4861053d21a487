import logging
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
import sqlalchemy as sa

from fsm_engine import Engine, InvalidInput, InvalidTransition, StorageError
from fsm_engine.runtime.maintenance.rekeying import rekey
from fsm_engine.store.db.connect import connect
from fsm_engine.store.db.postgres import spare_numbers
from fsm_engine.store.encryption import sweep
from fsm_engine.store.encryption.cipher import read_keys
from fsm_engine.store.tables import DATA
from tests.compatibility.keep_format import FORMATS, as_shown
from tests.compatibility.test_stored_formats import finish_the_sample, restore
from tests.records import markers
from tests.support.keys import NEW, OLD, THIRD
from tests.support.processes import PATIENCE, Script, register
from tests.support.sql import execute

WORK = {"act": {"run": "act", "next": "wait"}, "wait": {"on": {"go": "done"}}}
FOUND_BY = {"tenant": "=input.shop", "identifiers": {"customer": "=input.email"}}
INPUT = {"email": "ann@example.com", "shop": "north/2"}


class Interrupted(Exception):
    pass


@pytest.fixture
def keyed(make_engine):
    def keyed(*keys):
        register(engine := make_engine(keys=list(keys)), WORK, {"act": Script("done")}, **FOUND_BY)
        return engine

    return keyed


@pytest.fixture
def run_rekey(url, clock):
    def run_rekey(*keys, stop_after=None):
        def progress(count):
            if stop_after is not None and count >= stop_after:
                raise Interrupted

        with closing(connect(url, clock, may_create=False, may_upgrade=False)) as database:
            return rekey(database, read_keys(list(keys)), progress)

    return run_rekey


def start(engine, id, **options):
    return engine.start("p", INPUT | {"email": f"{id}@example.com"}, id=id, labels={"plan": "gold"}, **options)


def is_found(engine, id):
    searches = {"labels": {"plan": "gold"}}, {"tenant": "north/2"}, {"where": "input.shop == 'north/2'"}
    return (
        all(id in [each.id for each in engine.instances(**search)] for search in searches)
        and id in [each.instance_id for each in engine.audit(labels={"plan": "gold"})]
        and engine.find("p", {"customer": f"{id}@example.com"}).tenant == "north/2"
    )


def test_keys_come_from_the_environment_and_the_view_shows_null(make_engine, keyed, monkeypatch):
    start(engine := keyed(OLD), "a", note="secret")
    engine.run_until_idle()
    engine.fire("a", "go", {"secret": 1}, actor="ann")
    rows = execute(engine, "SELECT actor, event, step, note, detail FROM fsm_audit_log ORDER BY version")
    assert {row[3:] for row in rows} == {(None, None)}
    assert (rows[-1][:2], rows[-2].step) == (("ann", "go"), "act")
    monkeypatch.setenv("FSM_ENCRYPTION_KEYS", f" {NEW},\n{OLD} ")
    assert make_engine().history("a")[0].note == "secret"


def test_an_engine_that_lacks_a_key_refuses_to_open(make_engine, keyed):
    start(keyed(OLD), "a")
    for keys, why in ([], "has no key"), ([NEW], "a key that this engine lacks"):
        with pytest.raises(StorageError, match=why):
            make_engine(keys=keys)


def test_an_engine_with_keys_refuses_a_database_of_plain_text(keyed):
    start(keyed(), "a")
    with pytest.raises(StorageError, match="run `fsm rekey`"):
        keyed(OLD)


@pytest.mark.parametrize("keys", [["short"], [OLD[:-4]], [OLD, "not base64!"], [b"\xff" * 32], [7], 7, {OLD}])
def test_a_bad_key_is_named_by_its_place_and_never_shown(tmp_path, keys):
    with pytest.raises(InvalidInput, match=r"^keys") as refusal:
        Engine(f"sqlite:///{tmp_path}/fsm.db", keys=keys)
    assert OLD[:8] not in str(refusal.value)
    assert (refusal.value.__context__, list(tmp_path.iterdir())) == (None, [])


def test_keys_need_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cryptography.exceptions", None)
    with pytest.raises(StorageError, match="`encryption` extra"):
        Engine("sqlite://", keys=[OLD])


@pytest.mark.parametrize("had", [[], [OLD]])
def test_an_open_engine_that_lacks_a_key_writes_nothing_and_damages_nothing(keyed, run_rekey, caplog, had):
    caplog.set_level(logging.DEBUG)
    stale = keyed(*had)
    start(stale, "a")
    run_rekey(NEW, *had)
    start(current := keyed(NEW), "b")
    before = as_shown(current)

    def joined():
        with stale._database.engine.connect().execution_options(isolation_level="SERIALIZABLE") as connection:
            start(stale, "d", connection=connection)

    calls = (
        lambda: start(stale, "c"),
        lambda: stale.pause("a"),
        lambda: stale.get("b"),
        stale.run_until_idle,
        joined,
    )
    for call in calls:
        with pytest.raises(StorageError, match=r"has no key|a key that this engine lacks"):
            call()
    assert (as_shown(current), current.verify()) == (before, [])
    current.run_until_idle()
    assert {each.state for each in current.instances()} == {"wait"}
    assert not any(key in caplog.text for key in (OLD, NEW))


def test_a_new_key_shuts_others_out_with_its_first_write_and_not_before(keyed):
    old, ready = keyed(OLD), keyed(OLD, NEW)
    start(old, "a")
    new = keyed(NEW, OLD)
    assert is_found(new, "a")
    start(old, "b")
    start(new, "c")
    with pytest.raises(StorageError, match="lacks"):
        start(old, "d")
    start(ready, "e")
    assert all(is_found(engine, id) for engine in (ready, new) for id in "abce")


def test_a_rotation_goes_on_beside_work_and_changes_no_digest(make_engine, keyed, run_rekey, monkeypatch):
    monkeypatch.setattr(sweep, "_BATCH", 7)
    lagging, stopping, ids = keyed(OLD, NEW), threading.Event(), [f"old{number}" for number in range(20)]
    for id in ids:
        start(lagging, id)
    digests = execute(lagging, "SELECT * FROM fsm_labels ORDER BY instance_uid")

    def keep_starting():
        while not stopping.is_set():
            ids.append(start(lagging, f"new{len(ids)}").id)

    with lagging.worker(poll=0.05), ThreadPoolExecutor(1) as pool:
        starting = pool.submit(keep_starting)
        with pytest.raises(Interrupted):
            run_rekey(NEW, OLD, stop_after=30)
        with pytest.raises(StorageError, match="lacks"):
            make_engine(keys=[NEW])
        assert run_rekey(NEW, OLD).changed > 30
        stopping.set()
        starting.result(PATIENCE)
    # A host with the old list cannot bring the old key back.
    start(keyed(OLD, NEW), "last")

    alone = keyed(NEW)
    alone.run_until_idle()
    assert ([each.state for each in alone.instances()], alone.verify()) == (["wait"] * (len(ids) + 1), [])
    assert execute(alone, "SELECT * FROM fsm_labels ORDER BY instance_uid")[:20] == digests
    assert is_found(alone, "old0")
    assert run_rekey(NEW).changed == 0
    assert run_rekey(OLD, NEW).changed > 0
    assert is_found(keyed(OLD), "old0")


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_rotation_waits_for_a_write_under_the_old_key_that_has_not_committed(keyed, run_rekey, url):
    engine = keyed(OLD, NEW)
    host = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with ThreadPoolExecutor(1) as pool:
        with host.begin() as connection:
            start(engine, "slow", connection=connection)
            rotating = pool.submit(run_rekey, NEW, OLD)
            waiting = sa.text("SELECT 1 FROM pg_locks WHERE NOT granted AND relation = 'fsm_keyring'::regclass")
            markers.wait_until(lambda: connection.scalar(waiting))
        rotating.result(PATIENCE)
    assert is_found(keyed(NEW), "slow")


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_a_callers_transaction_that_sees_the_past_cannot_write_under_a_retired_key(keyed, run_rekey, url):
    start(engine := keyed(OLD), "a")
    host = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)
    with host.connect().execution_options(isolation_level="REPEATABLE READ") as connection:
        connection.exec_driver_sql("SELECT 1")
        run_rekey(NEW, OLD)
        with pytest.raises(sa.exc.OperationalError, match="serialize"):
            start(engine, "b", connection=connection)


def test_rekey_needs_every_key_in_use_and_no_live_worker(keyed, run_rekey):
    start(engine := keyed(), "a")
    with pytest.raises(InvalidInput, match="no key"):
        run_rekey()
    with engine.worker():
        next(engine.audit(to_state="wait").follow())
        with pytest.raises(InvalidTransition, match="workers are live"):
            run_rekey(OLD)
    run_rekey(OLD)
    with pytest.raises(StorageError, match="lacks"):
        run_rekey(NEW, THIRD)
    assert is_found(keyed(OLD), "a")


def test_the_stored_sample_is_encrypted_through_interruptions_and_finishes(
    url, make_engine, clock, run_rekey, monkeypatch
):
    monkeypatch.setattr(sweep, "_BATCH", 10)
    then = restore(url, FORMATS / "0002")
    clock.advance("1m")
    for stop_after in 1, 150, 100:
        with pytest.raises(Interrupted):
            run_rekey(OLD, stop_after=stop_after)
        for keys in [], [OLD]:
            with pytest.raises(StorageError, match="partly encrypted"):
                make_engine(keys=keys)
    with pytest.raises(InvalidInput, match="put its key first"):
        run_rekey(NEW, OLD)
    assert run_rekey(OLD)[1::2] == (True, 0)
    finish_the_sample(make_engine(keys=[OLD]), then)


def test_a_value_opens_only_for_its_own_instance_and_unchanged(keyed, run_rekey):
    engine = keyed(OLD)
    for id in "abc":
        start(engine, id)
    of = "name = 'input' AND instance_uid = (SELECT uid FROM fsm_instances WHERE id = '{}')".format
    execute(
        engine, f"UPDATE fsm_values SET value = (SELECT value FROM fsm_values WHERE {of('a')}) WHERE {of('b')}"
    )
    execute(engine, f"UPDATE fsm_values SET value = '{{}}' WHERE {of('c')}")
    assert engine.verify() == [f"{id}: its stored input cannot be read" for id in "bc"]
    assert run_rekey(NEW, OLD).damaged == 2
    assert is_found(keyed(NEW), "a")


FIRST_WRITES = {
    "start with no id": lambda engine: engine.start("bare"),
    "start_many": lambda engine: engine.start_many("p", [INPUT | {"email": "many@example.com"}]),
    "pause": lambda engine: engine.pause("a"),
    "register": lambda engine: register(engine, {"wait": {"on": {"go": "done"}}}),
    "run_until_idle": lambda engine: engine.run_until_idle(),
    "run_watchdog": lambda engine: engine.run_watchdog(),
    "prune": lambda engine: engine.prune("0s"),
}


@pytest.mark.parametrize("change", ["a rotation", "a new key"])
def test_no_write_fails_because_the_keyring_has_changed(keyed, run_rekey, change):
    engines = {name: keyed(OLD, NEW) for name in FIRST_WRITES}
    for engine in engines.values():
        register(engine, {"wait": {"on": {"go": "done"}}}, name="bare")
        engine.cancel(engine.start("bare").id)
    start(engine, "a")
    run_rekey(NEW, OLD) if change == "a rotation" else start(keyed(NEW, OLD), "b")
    for name, write in FIRST_WRITES.items():
        write(engines[name])
    assert (keyed(NEW) if change == "a rotation" else engine).verify() == []


def test_a_rotation_that_others_have_overtaken_drops_no_key_that_is_needed(keyed, run_rekey, url, clock):
    start(keyed(OLD), "a")
    batches = iter(range(sum(kept == "sealed" for kept in DATA.values()) - 1, -1, -1))

    def overtake_after_the_last_batch(_):
        if next(batches) == 0:
            run_rekey(OLD, NEW)
            with pytest.raises(Interrupted):
                run_rekey(NEW, OLD, stop_after=0)

    database = connect(url, clock, may_create=False, may_upgrade=False)
    with closing(database), pytest.raises(StorageError, match="another key has come"):
        rekey(database, read_keys([NEW, OLD]), overtake_after_the_last_batch)
    run_rekey(NEW, OLD)
    assert keyed(NEW).verify() == []


def test_an_open_engine_with_no_key_does_not_answer_that_nothing_is_found(keyed, run_rekey):
    start(stale := keyed(), "a")
    run_rekey(NEW)
    for search in stale.instances(labels={"plan": "gold"}), stale.audit(labels={"plan": "gold"}):
        with pytest.raises(StorageError, match="has no key"):
            search.count()


@pytest.mark.parametrize("url", ["postgres"], indirect=True)
def test_uids_that_are_drawn_ahead_keep_instances_in_the_order_of_their_starts(make_engine, monkeypatch):
    for limit in "_GOOD_FOR_SECONDS", "_BUSY_SECONDS":
        monkeypatch.setattr(spare_numbers, limit, math.inf)
    monkeypatch.setattr(spare_numbers, "_PAUSE_SECONDS", 0)
    engines = {name: make_engine(keys=[OLD]) for name in "ab"}
    for engine in engines.values():
        register(engine, {"wait": {"on": {"go": "done"}}})
    started = [engines[name].start("p", {"by": name}).id for name in "aaa"]
    assert execute(
        engine, "SELECT max(uid), pg_sequence_last_value('fsm_instances_uid_seq') FROM fsm_instances"
    ) == [(3, 32)]
    started += [engines[name].start("p", {"by": name}).id for name in "baabbaba"]
    started += [*(each.id for each in engine.start_many("p", [{}, {}])), engine.start("p").id]
    assert ([each.id for each in engine.instances()], engine.verify()) == (started, [])


def test_no_two_values_have_the_same_nonce():
    [key] = read_keys([OLD])
    sealed = [seal("same", 1) for seal in (key.sealer(), key.sealer(), key.seal) for _ in range(300)]
    assert (len(set(sealed)), {key.open(each, 1) for each in sealed}) == (900, {"same"})
