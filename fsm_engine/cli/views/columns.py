"""Column widths that keep names whole. Left to itself, rich narrows all columns alike."""

import re
from collections.abc import Sequence

from rich.cells import cell_len


def widths(columns: Sequence[Sequence[str]], room: int) -> list[int] | None:
    """None if even their longest words do not fit. The first column has the first claim on what is spare."""
    wanted = [max(cell_len(line) for cell in column for line in cell.split("\n")) for column in columns]
    given = [max(cell_len(word) for cell in column for word in re.split(r"\s|(?<=/)", cell)) for column in columns]
    if sum(given) > room:
        return None
    given[0] = min(wanted[0], given[0] + room - sum(given))
    while sum(given) < room and (short := [at for at, width in enumerate(given) if width < wanted[at]]):
        given[min(short, key=given.__getitem__)] += 1
    return given


def broken_at_slashes(text: str, width: int) -> str:
    """Only a word that is too long is broken."""

    def broken(word: re.Match[str]) -> str:
        lines = [""]
        for part in re.split("(?<=/)", word[0]):
            if lines[-1] and cell_len(lines[-1] + part) > width:
                lines.append("")
            lines[-1] += part
        return "\n".join(lines)

    return re.sub(r"\S+", broken, text)
