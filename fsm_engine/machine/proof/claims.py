"""An invariant's rules, each as something to watch for and as a sentence."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from fsm_engine.clock import span
from fsm_engine.definition.places import Place, Placed, named, places, steps_within
from fsm_engine.definition.schema import After, Definition, Invariant
from fsm_engine.durations import show_duration
from fsm_engine.machine.proof.watchers import AtMost, NeverWith, OnlyAfter, Undone, Watcher


class Claim(NamedTuple):
    invariant: str
    rule: str
    statement: str
    breach: str
    """What is wrong at the end of a run that breaks it."""
    watcher: Watcher = Watcher()
    longest_wait: float | None = None

    @property
    def meaning(self) -> object:
        """The same under whatever name."""
        return self.watcher, self.longest_wait


def claims(definition: Definition) -> list[Claim]:
    return claims_among(list(places(definition)), definition.invariants) if definition.invariants else []


def claims_among(known: list[Placed], invariants: Mapping[str, Invariant]) -> list[Claim]:
    return [claim for name, each in invariants.items() for claim in _of(name, each, known)]


def _of(name: str, invariant: Invariant, known: list[Placed]) -> Iterator[Claim]:
    def find(states: str, among: Callable[[list[Placed], str], list[Placed]] = named) -> frozenset[Place]:
        return frozenset(each.place for each in among(known, states))

    state = invariant.state or ""
    if after := invariant.only_after:
        statement, breach = _only_after(state, after, named(known, after.state))
        yield Claim(name, "only_after", statement, breach, OnlyAfter(find(state), find(after.state), after.event))
    if (most := invariant.at_most) is not None:
        statement = f"`{state}` is entered at most {_times(most)}" if most else f"`{state}` is never entered"
        yield Claim(
            name,
            "at_most",
            statement,
            f"`{state}` is entered" + f" {_times(most + 1)}" * (most > 0),
            AtMost(find(state), most),
        )
    if other := invariant.never_with:
        both, watcher = f"enters both `{state}` and `{other}`", NeverWith(find(state), find(other))
        yield Claim(name, "never_with", f"no run {both}", f"it {both}", watcher)
    if invariant.undone_if_cancelled:
        statement = f"if it ends cancelled, what `{state}` did is undone"
        lacks_undo = not all(each.state.undo for each in steps_within(known, state))
        why = "a step there has no `undo`" if lacks_undo else "a `settle` has dropped its undo"
        breach = f"it ends cancelled and `{state}` is not undone, since {why}"
        yield Claim(name, "undone_if_cancelled", statement, breach, Undone(find(state, steps_within)))
    if invariant.ends_within is not None:
        limit = show_duration(invariant.ends_within)
        statement, breach = (
            f"the waits of a run add up to at most {limit}",
            f"its waits add up to more than {limit}",
        )
        yield Claim(name, "ends_within", statement, breach, longest_wait=span(invariant.ends_within))


def _only_after(state: str, after: After, earlier: list[Placed]) -> tuple[str, str]:
    if after.event:
        met, unmet = f"took `{after.event}`", f"has not taken `{after.event}`"
    elif any(each.state.has_work for each in earlier):
        met, unmet = "succeeded", "has not succeeded"
    else:
        met, unmet = "was entered", "has not been entered"
    latest = "" if met == "was entered" else " in its latest visit"
    return (
        f"`{state}` is entered only after `{after.state}` {met}{latest}",
        f"`{state}` is entered although `{after.state}` {unmet}{latest}",
    )


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")
