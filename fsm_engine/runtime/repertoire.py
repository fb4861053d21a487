"""The step functions that an engine has, and which calls they fit."""

import logging
from collections.abc import Collection, Mapping

from fsm_engine.definition.signatures import StepFunction
from fsm_engine.machine.steps.needs import Need

log = logging.getLogger("fsm_engine.worker")


class Repertoire:
    """Replaced when functions are added, and never changed, so a worker may read it without a lock."""

    def __init__(self, functions: Mapping[str, StepFunction], stand_ins: Collection[str] = ()) -> None:
        self.functions = functions
        """By qualified name."""
        self.stand_ins = frozenset(stand_ins)
        """Those that a test has put in the place of external workers. No other function runs an external step."""
        self.processes = frozenset(name.partition("/")[0] for name in functions)
        self.transactional = frozenset(name for name, each in functions.items() if each.is_transactional)
        self.misfits: frozenset[str] = frozenset()
        """The signatures of the calls that it has the functions for, but has found not to fit them."""
        self._answers: dict[Need, bool] = {}

    def with_more(self, functions: Mapping[str, StepFunction], stand_ins: Collection[str] = ()) -> "Repertoire":
        merged = {**self.functions, **functions}
        kept = [name for name in self.stand_ins if merged[name] is self.functions[name]]
        return Repertoire(merged, {*kept, *stand_ins})

    def meets(self, need: Need) -> bool:
        if need not in self._answers:
            self._answers[need] = self._meets(need)
        return self._answers[need]

    def _meets(self, need: Need) -> bool:
        if need.step not in self.functions or (need.lookup and need.lookup not in self.functions):
            return False
        if need.is_external:
            return need.step in self.stand_ins
        causes = self.functions[need.step].misfits(need.arguments, takes_all=need.takes_all)
        causes += self.functions[need.lookup].missing(need.arguments) if need.lookup else []
        if causes:
            log.warning("%r is left to workers with other code: %s", need.step, "; ".join(causes))
            self.misfits |= {need.signature}
        return not causes
