"""A list that grows by `append` is stored in pieces, so that an append writes only its end.

The end of each list is stored with the other variables. Once it is long enough it is sealed: it becomes a piece,
which is written once, and is not measured again. Only a `set` of that variable removes its pieces. Rules and steps
always see the whole list.
"""

from collections.abc import Mapping
from typing import NamedTuple

from fsm_engine.values import Value, size_of

_PIECE_BYTES = 8_192


class Sealed(NamedTuple):
    """The start of a list."""

    pieces: int = 0
    elements: int = 0
    size: int = 0
    """Of the pieces, each as a list of its own."""


Writes = Mapping[tuple[str, int], list[Value] | None]
"""The pieces by variable and number. None removes one."""


class Layout(NamedTuple):
    sealed: Mapping[str, Sealed]
    writes: Writes
    size: int
    """Of all the variables, as if they were stored whole."""


def after(sealed: Mapping[str, Sealed], variables: dict[str, Value], changes: dict[str, Value]) -> Layout:
    """`variables` are as the `changes` have left them."""
    replaced = changes.get("set", {})
    writes: dict[tuple[str, int], list[Value] | None] = {
        (name, number): None for name in sealed if name in replaced for number in range(sealed[name].pieces)
    }
    kept = {name: each for name, each in sealed.items() if name not in replaced}
    for name in changes.get("append", ()):
        start = kept.get(name, Sealed())
        end = variables[name][start.elements :]
        if (size := size_of(end)) >= _PIECE_BYTES:
            writes[name, start.pieces] = end
            kept[name] = Sealed(start.pieces + 1, len(variables[name]), start.size + size)
    return Layout(kept, writes, size_of(unsealed(variables, kept)) + sealed_size(variables, kept))


def unsealed(variables: dict[str, Value], sealed: Mapping[str, Sealed]) -> dict[str, Value]:
    return variables | {name: variables[name][each.elements :] for name, each in sealed.items()}


def sealed_size(variables: dict[str, Value], sealed: Mapping[str, Sealed]) -> int:
    # Each piece trades two brackets for the comma that follows it, but none follows the last element of a list.
    return sum(each.size - each.pieces - (len(variables[name]) == each.elements) for name, each in sealed.items())
