"""Which fields of a form a refusal is about, so that each can be marked in place."""

import re
from collections.abc import Mapping

from fsm_engine.errors import InvalidInput


class Faults(InvalidInput):
    def __init__(self, by_field: Mapping[str, str]) -> None:
        super().__init__("\n".join(by_field.values()))
        self.by_field = dict(by_field)


def by_field(refusal: Exception, places: Mapping[str, str]) -> dict[str, str]:
    """Each line of the engine's messages begins with its place. `places` maps those to the fields."""
    if isinstance(refusal, Faults):
        return refusal.by_field
    found: dict[str, str] = {}
    for line in str(refusal).splitlines() if isinstance(refusal, InvalidInput) else ():
        named = (place for place in places if re.match(rf"(unknown |the )?{re.escape(place)}[ :.\[,]", line))
        if place := max(named, key=len, default=None):
            found[places[place]] = f"{found.get(places[place], '')}\n{line}".strip()
    return found
