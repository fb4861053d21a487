"""Random definitions under random commands, failures and restarts, on both databases at once.

FSM_TEST_EXAMPLES searches for longer and FSM_TEST_SEED elsewhere. FSM_TEST_SHRINKS=1 makes a failure small.
"""

import logging
import math
import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from fsm_engine.store.queues import claims
from fsm_engine.worker.rounds import decider
from tests.model import definitions
from tests.model.onlooker import Onlooker
from tests.support import postgres

pytest.register_assert_rewrite(
    *(f"tests.model.{name}" for name in ("deployment", "effects", "guarantees", "lockstep"))
)

from tests.model.lockstep import Lockstep  # noqa: E402

EXAMPLES = int(os.environ.get("FSM_TEST_EXAMPLES", 8))
SHRINKS = bool(os.environ.get("FSM_TEST_SHRINKS"))


@pytest.fixture
def onlookers(tmp_path, migrated_sqlite, postgres_server, migrated_postgres):
    (file := tmp_path / "fsm.db").write_bytes(migrated_sqlite.read_bytes())
    with (
        postgres.empty_database(postgres_server, migrated_postgres) as url,
        closing(Onlooker(f"sqlite:///{file}")) as on_sqlite,
        closing(Onlooker(url)) as on_postgres,
    ):
        yield on_sqlite, on_postgres


@pytest.fixture
def nothing_left_to_chance(monkeypatch):
    """A round's length depends on the real time, and each database has its own order for what is due together."""

    def in_order(claim, key):
        return lambda *arguments: sorted(claim(*arguments), key=key)

    monkeypatch.setattr(decider, "_DECIDING_SECONDS", math.inf)
    monkeypatch.setattr(claims, "claim_due", in_order(claims.claim_due, lambda each: (each.due_at, each.uid)))
    monkeypatch.setattr(claims, "claim_recipients", in_order(claims.claim_recipients, lambda each: each.uid))


@pytest.fixture
def no_bug_is_logged(caplog):
    """A worker logs a bug of the engine's, and goes on."""

    class Raising(logging.Handler):
        def emit(self, record):
            if record.exc_info:
                raise AssertionError(record.getMessage()) from record.exc_info[1]

    caplog.set_level(logging.ERROR, "fsm_engine")
    logging.getLogger("fsm_engine").addHandler(handler := Raising())
    yield
    logging.getLogger("fsm_engine").removeHandler(handler)


@pytest.mark.timeout(0 if SHRINKS else 240 + 5 * EXAMPLES)
@pytest.mark.parametrize("tables", [definitions.tables(), definitions.payments()], ids=["anything", "payments"])
def test_the_guarantees_hold_and_both_databases_agree(tables, onlookers, nothing_left_to_chance, no_bug_is_logged):
    @seed(int(os.environ.get("FSM_TEST_SEED", 0)))
    def machine():
        return Lockstep(onlookers, tables)

    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=EXAMPLES,
            stateful_step_count=30,
            phases=[Phase.generate, Phase.shrink] if SHRINKS else [Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
