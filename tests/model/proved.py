"""Histories in which nothing is forced, of definitions that carry all the random invariants that are proved."""

import random

from hypothesis import strategies as st

from fsm_engine import Limits
from fsm_engine.definition.schema import Definition
from fsm_engine.runtime.proving import verdicts_on
from tests.model.definitions import PROCESS
from tests.model.lockstep import Lockstep
from tests.proof import random_tables
from tests.proof.oracle import Oracle


@st.composite
def with_invariants(draw, definitions):
    """Without `ends_within`, as this model lets time pass while steps run. `tests/proof` tries that one."""
    data = draw(definitions)
    candidates = random_tables.invariants(random.Random(draw(st.integers(0, 99))), data, 36)
    verdicts = verdicts_on(Definition.model_validate(data | {"invariants": candidates}), lambda _: None, Limits())
    held = [each.claim for each in verdicts if each.outcome == "holds" and each.claim.rule != "ends_within"]
    return data | {"invariants": {each.invariant: candidates[each.invariant] for each in held}}


def what_is_proved_holds(deployment):
    if deployment.now is deployment.before:
        return
    definition = Definition.model_validate(deployment.definition)
    for instance in deployment.now.instances.values():
        if instance.process == PROCESS and instance.parent_id is None:
            oracle = Oracle(deployment.engines[0], instance.id)
            assert [
                name for name, each in definition.invariants.items() if oracle.is_broken(definition, each)
            ] == []


class Proved(Lockstep):
    checks = (what_is_proved_holds,)

    def give(self, *arguments, force=False, undo=True, **options):
        super().give(*arguments, **options)

    def wind_up(self):
        self.finish_the_calls()
