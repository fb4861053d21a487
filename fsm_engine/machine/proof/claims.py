"""An invariant's rules, each as something to watch for and as a sentence."""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from fsm_engine.clock import span
from fsm_engine.definition.places import Place, Placed, named, places, steps_within
from fsm_engine.definition.schema import After, Definition, Invariant
from fsm_engine.durations import show_duration
from fsm_engine.machine.proof.watchers import AtMost, NeverWith, OnlyAfter, Undone, Watcher

Selector = Callable[[list[Placed], str], list[Placed]]
Finder = Callable[[str, Selector], list[Placed]]
"""The states that an invariant means by a name."""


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
    return claims_with(finder(list(places(definition))), definition.invariants) if definition.invariants else []


def finder(known: list[Placed]) -> Finder:
    return lambda name, select: select(known, name)


def claims_with(find: Finder, invariants: Mapping[str, Invariant]) -> list[Claim]:
    return [claim for name, each in invariants.items() for claim in _of(name, each, find)]


def _places(found: list[Placed]) -> frozenset[Place]:
    return frozenset(each.place for each in found)


def _of(name: str, invariant: Invariant, find: Finder) -> Iterator[Claim]:
    state = invariant.state or ""
    subjects = _places(find(state, named))
    if after := invariant.only_after:
        found = find(after.state, named)
        earlier = [each for each in found if not each.is_merged]
        watcher: Watcher = OnlyAfter(subjects, _places(earlier), after.event, _places(found) - _places(earlier))
        yield Claim(name, "only_after", *_only_after(state, after, earlier), watcher)
    if (most := invariant.at_most) is not None:
        statement = f"`{state}` is entered at most {_times(most)}" if most else f"`{state}` is never entered"
        yield Claim(
            name,
            "at_most",
            statement,
            f"`{state}` is entered" + f" {_times(most + 1)}" * (most > 0),
            AtMost(subjects, most),
        )
    if other := invariant.never_with:
        both, watcher = f"enters both `{state}` and `{other}`", NeverWith(subjects, _places(find(other, named)))
        yield Claim(name, "never_with", f"no run {both}", f"it {both}", watcher)
    if invariant.undone_if_cancelled:
        statement = f"if it ends cancelled, what `{state}` did is undone"
        steps = find(state, steps_within)
        lacks_undo = not all(each.state.undo for each in steps)
        why = "a step there has no `undo`" if lacks_undo else "a `settle` has dropped its undo"
        breach = f"it ends cancelled and `{state}` is not undone, since {why}"
        yield Claim(name, "undone_if_cancelled", statement, breach, Undone(_places(steps)))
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
