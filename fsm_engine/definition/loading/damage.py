"""What was left out of a faulty definition, so that the rest of it could be checked."""

from collections.abc import Iterator, Mapping
from typing import Any

from fsm_engine.definition.expressions.templates import Path


class Damage:
    """The checks say nothing that would follow only from a part that was left out."""

    def __init__(self) -> None:
        self._left_out: list[tuple[Path, Any]] = []
        self._words_under: dict[Path, set[str]] = {}

    def add(self, place: Path, left_out: Any) -> None:
        self._left_out.append((place, left_out))
        around = [place[:length] for length in range(len(place) + 1)]
        # One row is written with no list around it, yet its model is at position 0.
        around += [(*place[:length], 0) for length, key in enumerate(place) if isinstance(key, str)]
        words = set(_words([place[-1], left_out]))
        for path in around:
            self._words_under.setdefault(path, set()).update(words)

    def near(self, *path: str | int) -> set[str]:
        """The keys and words left out at or under `path`. Empty if that part is whole."""
        return self._words_under.get(path, set())

    @property
    def words(self) -> set[str]:
        return self.near()

    def split(self, parts: Mapping[Path, Path]) -> tuple["Damage", dict[Path, "Damage"]]:
        """What lies in none of the parts, and what lies inside each, moved under the path that it maps to."""
        rest, inside = Damage(), {part: Damage() for part in parts}
        for place, left_out in self._left_out:
            part = next((place[:length] for length in range(len(place)) if place[:length] in parts), None)
            if part is None:
                rest.add(place, left_out)
            else:
                inside[part].add((*parts[part], *place[len(part) :]), left_out)
        return rest, inside


def _words(data: Any) -> Iterator[str]:
    if isinstance(data, dict):
        data = [*data, *data.values()]
    if isinstance(data, list):
        for item in data:
            yield from _words(item)
    else:
        yield str(data).lower() if isinstance(data, bool) else str(data)
        if isinstance(data, str) and ":" in data:
            # With no space after its colons, a mapping is read as text.
            yield from data.replace(":", " ").split()
