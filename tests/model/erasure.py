"""Erasing: what is refused, that no value is left in any table, and that the trail stays."""

import json

from fsm_engine import InvalidTransition, StorageError
from tests.model.definitions import KEPT, PROCESS, secret_of
from tests.model.onlooker import opened

_TRAIL = ("version", "at", "trigger", "from_state", "to_state", "from_status", "to_status", "actor")


def erase(deployment, host, id, fault):
    now, ledger = deployment.now, deployment.ledger
    tree = {each.id for each in now.tree_of(id)}
    is_finished_top = not now.instances[id].parent_id and not tree & set(now.unfinished())
    alerts = [row for row in now.tables["fsm_alerts"] if now.ids.get(row["instance_uid"]) in tree]
    has_open_alert = any(row["opened_at"] and not row["resolved_at"] for row in alerts)
    may_run = any(each.id in tree and not each.is_heard for each in ledger.attempts)
    with deployment.commits.suffering(fault):
        try:
            erased = deployment.engines[host].erase(id, actor="caller")
        except InvalidTransition as error:
            assert not is_finished_top or alerts or may_run, f"{id} could not be erased: {error}"
            return "refused"
        except StorageError as error:
            deployment.failure(error)
            # On SQLite a second commit follows, which notes that the file has been rewritten.
            return "not erased" if deployment.commits.landed == 0 else "erased"
    assert is_finished_top and not has_open_alert and erased.erased_at, f"{id} should not have been erased"
    return "erased"


def nothing_is_left_but_the_trail(deployment):
    """It is checked after every later change too, since a late outcome or a repeated command may bring values."""
    now = deployment.now
    if not now.erased or now is deployment.before:
        return
    everything = json.dumps([opened(row) for rows in deployment.stored.values() for row in rows])
    for id, instance in now.erased.items():
        was, history, log = now.instances[id], now.histories[id], now.log[id]
        assert {each.id for each in now.tree_of(id)} <= now.erased.keys(), f"only a part of {id}'s tree is erased"
        kept = KEPT if instance.process == PROCESS else ()
        assert instance.input == {name: value for name, value in was.input.items() if name in kept}
        assert instance.labels == {name: text for name, text in was.labels.items() if name in kept}
        assert not (instance.vars or instance.steps or instance.identifiers or instance.output or instance.tenant)
        assert secret_of(id) not in everything, f"the input of {id} is still stored"
        # One note can be in several trees, if its event was for a value that changed hands.
        elsewhere = {each.note for other, others in now.log.items() for each in others if other != id}
        for note in {record.note for record in history} - elsewhere - {None}:
            assert f'{note}"' not in everything and f'{note}\\"' not in everything, f"{note} is still stored"
        assert [_trail(each) for each in log[: len(history)]] == [_trail(each) for each in history]
        assert log[len(history)].trigger == "erase"
        assert not any("result" in record.detail for record in log), f"the log of {id} has a result"
        for checkpoint in deployment.engines[0].checkpoints(id):
            assert checkpoint.result is None, f"{id} still has the result of {checkpoint.state}"


def _trail(record):
    return [getattr(record, name) for name in _TRAIL]


CHECKS = [nothing_is_left_but_the_trail]
