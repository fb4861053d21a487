import pytest

from fsm_engine import InvalidInput
from fsm_engine.testing import run_for


@pytest.fixture
def trial(engine):
    return engine.start("trial", {"account": "account-1"}).id


def tiers(ledger):
    return [effect.details["tier"] for effect in ledger.effects("tier", "account-1")]


def test_premium_ends_after_exactly_thirty_days(engine, ledger, trial):
    run_for(engine, "29d23h59m59s")
    assert (engine.get(trial).state, tiers(ledger)) == ("premium", ["premium"])

    run_for(engine, "1s")
    assert (engine.get(trial).state, tiers(ledger)) == ("expired", ["premium", "free"])


def test_a_subscriber_stays_premium(engine, ledger, trial):
    run_for(engine, "29d")
    with pytest.raises(InvalidInput, match="plan"):
        engine.send(trial, "subscribed", {"plan": "weekly"})
    assert engine.send(trial, "subscribed", {"plan": "yearly"}).outcome == "applied"
    run_for(engine, "60d")

    assert (engine.get(trial).output, tiers(ledger)) == ({"plan": "yearly"}, ["premium"])


def test_a_subscription_that_comes_early_is_kept(engine, ledger, trial):
    assert engine.send(trial, "subscribed", {"plan": "monthly"}).outcome == "kept"
    engine.run_until_idle()

    assert (engine.get(trial).state, tiers(ledger)) == ("customer", ["premium"])


def test_a_cancelled_trial_loses_premium(engine, ledger, trial):
    run_for(engine, "1d")
    engine.cancel(trial)
    engine.run_until_idle()

    assert (engine.get(trial).status, tiers(ledger)) == ("cancelled", ["premium", "free"])
