"""A step's options with the defaults filled in, and the arithmetic of retrying."""

import math
import random
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import timedelta

from fsm_engine.clock import SECOND, Micros, span
from fsm_engine.definition.schema import Defaults, Retry, State, Undo
from fsm_engine.machine.failures import Failure

MOST_LOSSES = 10
_LOSS_JITTER = 0.5
LONGEST_FIRST_LOSS_DELAY = timedelta(seconds=1 + _LOSS_JITTER)
DEFAULT_TIMEOUT = timedelta(minutes=10)


@dataclass(frozen=True)
class Policy:
    step: str
    retry: Retry
    timeout: timedelta
    lookup: str | None = None
    at_most_once: bool = False
    caught: Collection[str] = ()
    pool: str | None = None
    no_effect_on: Collection[str] = ()
    is_external: bool = False
    is_split: bool = False
    """The step or its lookup is external, so one worker cannot call the two in a row."""

    @classmethod
    def of(cls, step: str, own: State | Undo, defaults: Defaults, is_external: bool) -> "Policy":
        retry = {
            key: value for each in (defaults.retry, own.retry) if each for key, value in each.model_dump().items()
        }
        timeout = own.timeout or defaults.timeout or DEFAULT_TIMEOUT
        return cls(step, Retry(**retry), timeout, pool=own.pool, is_external=is_external)

    @classmethod
    def of_step(cls, step: str, state: State, defaults: Defaults) -> "Policy":
        """With the options that an undo and a lookup do not have."""
        lookup = state.lookup_in_full
        return replace(
            cls.of(step, state, defaults, state.external),
            lookup=lookup.run if lookup else None,
            at_most_once=state.delivery == "at_most_once",
            caught=state.catch.keys() - {"any"},
            no_effect_on=state.no_effect_on,
            is_split=lookup is not None and (state.external or state.is_external(lookup)),
        )

    def stops_retries(self, failure: Failure) -> bool:
        for name in failure.lineage:
            if name in self.retry.also_on:
                return False
            if name in self.retry.never_on or name in self.caught:
                return True
        return False

    def has_attempts_after(self, failures: int) -> bool:
        return bool(self.retry.attempts == "unlimited" or failures < self.retry.attempts)

    def backoff(self, failures: int, seed: str) -> Micros:
        retry = self.retry
        # The default cap must not shorten a longer first delay that was asked for by name.
        cap = retry.max_delay if "max_delay" in retry.model_fields_set else max(retry.max_delay, retry.delay)
        growth = math.exp(min((failures - 1) * math.log(retry.factor), 60))
        return _jittered(min(span(retry.delay) * growth, span(cap)), retry.jitter, seed)


def delay_after_loss(losses: int, seed: str) -> Micros:
    """The wide jitter parts a step that kills its worker from those that died beside it."""
    return _jittered(SECOND * 1.5 ** (losses - 1), _LOSS_JITTER, seed)


def delay_after_giving_back(waited: Micros) -> Micros:
    """It grows, in case no worker ever comes that can make the attempt."""
    return min(max(waited // 4, SECOND), 600 * SECOND)


def _jittered(delay: float, jitter: float, seed: str) -> Micros:
    # Seeded, so that deciding again gives the same answer.
    return round(delay * (1 + random.Random(seed).uniform(-jitter, jitter)))
