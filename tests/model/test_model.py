"""Random definitions under random commands, failures and restarts, on both databases at once.

FSM_TEST_EXAMPLES searches for longer and FSM_TEST_SEED elsewhere. FSM_TEST_SHRINKS=1 makes a failure small.
"""

import itertools
import logging
import math
import os
import secrets
import shutil
from contextlib import closing, nullcontext
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis.stateful import run_state_machine_as_test

from fsm_engine.store.encryption import keyring
from fsm_engine.store.queues import claims
from tests.model import definitions
from tests.model.onlooker import Databases

_ASSERTING = "deployment effects erasure feeds guarantees identifiers lockstep maintenance outside sharing tasks"
_ASSERTING += " proved"
pytest.register_assert_rewrite(*(f"tests.model.{name}" for name in _ASSERTING.split()))

from tests.model.features import Business, Sharing  # noqa: E402
from tests.model.lockstep import Lockstep  # noqa: E402
from tests.model.proved import Proved, with_invariants  # noqa: E402

EXAMPLES = int(os.environ.get("FSM_TEST_EXAMPLES", 6))
SHRINKS = bool(os.environ.get("FSM_TEST_SHRINKS"))
# The state machine, its definitions, and how many histories it gets. One with more features takes longer.
MODELS = {
    "anything": (Lockstep, definitions.definitions(definitions.tables()), EXAMPLES),
    "payments": (Lockstep, definitions.definitions(definitions.payments()), EXAMPLES),
    "business": (Business, definitions.businesses(), math.ceil(EXAMPLES / 3)),
    "sharing": (Sharing, definitions.shared(), math.ceil(EXAMPLES / 3)),
    "proofs": (Proved, with_invariants(definitions.definitions(definitions.tables())), math.ceil(EXAMPLES / 3)),
}


@pytest.fixture
def databases(tmp_path, migrated_sqlite, postgres_databases, migrated_postgres):
    numbers = itertools.count()

    def make(is_sqlite):
        if not is_sqlite:
            return postgres_databases.new(migrated_postgres)
        return nullcontext(f"sqlite:///{shutil.copyfile(migrated_sqlite, tmp_path / f'{next(numbers)}.db')}")

    with closing(Databases(make)) as databases:
        yield databases


@pytest.fixture
def nothing_left_to_chance(monkeypatch):
    """Each database has its own order for what is due together."""

    def in_order(claim, key):
        return lambda *arguments: sorted(claim(*arguments), key=key)

    # Tenants take turns in the order of their digests, so both databases need the same permanent key.
    monkeypatch.setattr(
        keyring, "secrets", SimpleNamespace(token_hex=lambda size: "ab" * size, randbits=secrets.randbits)
    )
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
@pytest.mark.parametrize("model", MODELS)
def test_the_guarantees_hold_and_both_databases_agree(model, databases, nothing_left_to_chance, no_bug_is_logged):
    kind, drawn, examples = MODELS[model]

    @seed(int(os.environ.get("FSM_TEST_SEED", 0)))
    def machine():
        return kind(databases, drawn)

    run_state_machine_as_test(
        machine,
        settings=settings(
            max_examples=examples,
            stateful_step_count=30 if kind is Lockstep else min(30, EXAMPLES),
            phases=[Phase.generate, Phase.shrink] if SHRINKS else [Phase.generate],
            report_multiple_bugs=False,
            suppress_health_check=list(HealthCheck),
        ),
    )
