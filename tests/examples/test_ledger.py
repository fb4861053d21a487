"""The other tests here are only as good as the ledger's books."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from definitions._ledger import Fault, Ledger, Refused, Unavailable


@pytest.mark.parametrize(("honour_key", "effects"), [(True, 1), (False, 8)])
def test_racing_calls_with_one_key_have_one_effect_only_if_it_is_honoured(ledger, honour_key, effects):
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: Ledger().serve("charge", "A1", "key", honour_key=honour_key), range(8)))

    assert (len(ids), len(ledger.effects()), len(ledger.calls())) == (effects, effects, 8)


@pytest.mark.parametrize(
    ("fault", "error", "effects"),
    [(Fault.UNAVAILABLE, Unavailable, 0), (Fault.REFUSED, Refused, 0), (Fault.REPLY_LOST, TimeoutError, 1)],
)
def test_a_fault_strikes_its_subject_as_often_as_it_was_told_to(ledger, fault, error, effects):
    ledger.fail("charge", "A1", fault)
    ledger.serve("charge", "B2", None, honour_key=False)
    with pytest.raises(error):
        ledger.serve("charge", "A1", None, honour_key=False)
    assert len(ledger.effects("charge", "A1")) == effects

    ledger.serve("charge", "A1", None, honour_key=False)
    assert [call.outcome for call in ledger.calls("charge", "A1")] == [fault, "done"]
