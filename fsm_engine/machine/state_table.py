"""A small state machine, written as a literal table over a tagged union.

Each column is a case of the union, and each row is a move. A cell holds the case that the move leads to, or
`____` if the move cannot happen there. So a move that the table refuses is a bug in the engine.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar, get_args

from msgspec import Struct

AnyCase = TypeVar("AnyCase")

____ = None


class Case(Struct, frozen=True, tag=True, tag_field="is", omit_defaults=True, forbid_unknown_fields=True):
    """The names of a case and of its fields are stored."""


class Stored(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """Stored state that is no case of a union. The names of its fields are stored."""


class StateTable(Generic[AnyCase]):
    def __init__(self, union: Any, moves: Mapping[str, Sequence[type[Case] | None]]) -> None:
        self._cells: dict[tuple[type, str], tuple[Any, list[tuple[str, bool]]]] = {
            (column, move): (cell, [(name, hasattr(column, name)) for name in cell.__struct_fields__])
            for move, cells in moves.items()
            for column, cell in zip(get_args(union), cells, strict=True)
            if cell is not None
        }

    def after(self, case: AnyCase, move: str, **given: Any) -> AnyCase:
        """The next case. It takes each of its fields from `given`, or else from the case before."""
        cell = self._cells.get((type(case), move))
        if cell is None:
            raise AssertionError(f"there is no move {move!r} from {type(case).__name__}")
        kind, fields = cell[0], {}
        for name, is_shared in cell[1]:
            if name in given:
                fields[name] = given[name]
            elif is_shared:
                fields[name] = getattr(case, name)
        following: AnyCase = kind(**fields)
        return following
