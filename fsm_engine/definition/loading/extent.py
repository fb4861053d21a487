"""The limits on states and on nesting, applied before anything walks a definition recursively."""

from collections.abc import Iterator, Mapping
from typing import Any

from fsm_engine.definition.expressions.templates import Path
from fsm_engine.definition.loading.source import Source
from fsm_engine.definition.schema import Part
from fsm_engine.limits import Limits
from fsm_engine.support.text import brief


def is_within_limits(source: Source, limits: Limits) -> bool:
    """Reports the first limit that is passed. The data may be mappings or models, of any shape."""
    deepest = min(limits.depth, limits.value_depth)
    count = 0
    # One iterator for each level, since data built in Python may hold itself, or one part a billion times.
    levels: list[Iterator[tuple[Path, Any]]] = [iter([((), source.data)])]
    while levels:
        if (found := next(levels[-1], None)) is None:
            levels.pop()
            continue
        path, table = found
        if len(levels) - 1 > deepest:
            source.report(path, f"branches are nested deeper than the limit of {deepest} levels")
            return False
        count += len(_keys(_keys(table).get("states"))) or 1
        if count > limits.states:
            counted = f"counting those in branches, at least {count:,}" if path else f"{count:,}"
            source.report(("states",), f"{counted} states are more than the limit of {limits.states:,}")
            return False
        levels.append(_branches(path, _keys(table)))
    return True


def _branches(path: Path, table: Mapping[Any, Any]) -> Iterator[tuple[Path, Any]]:
    works = {(*path, "states", _shown(name)): _keys(state) for name, state in _keys(table.get("states")).items()}
    for place, work in {**works, path: table}.items():
        for name, branch in _keys(work.get("parallel")).items():
            yield (*place, "parallel", _shown(name)), branch
        if work.get("do") is not None:
            yield (*place, "do"), work["do"]


def _shown(name: object) -> str:
    return name if isinstance(name, str) else brief(name)


def _keys(data: object) -> Mapping[Any, Any]:
    return vars(data) if isinstance(data, Part) else data if isinstance(data, Mapping) else {}
