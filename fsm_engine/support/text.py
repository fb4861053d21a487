"""Names and other short text: what is accepted, and how messages speak of it."""

import difflib
import reprlib
import unicodedata
from bisect import bisect
from collections.abc import Collection, Iterable

_LONGEST_NAME = 100
_MOST_LISTED = 20
_LONGEST_QUOTED = 60
_MOST_CHARACTERS_COMPARED, _NEIGHBOURS = 1_000, 3
# Spaces of every script, and the joiners that Persian, Indic scripts and emoji are written with.
_JOINERS = "\u200c\u200d"
_UNSEEN = _JOINERS + "".join(char for char in map(chr, range(0x3001)) if char.isspace())


def is_printable(text: str) -> bool:
    return text.isprintable() or all(
        char.isprintable() or char in _JOINERS or unicodedata.category(char) == "Zs" for char in text
    )


def composed(text: str) -> str:
    """An accent typed as one character or as two gives the same name."""
    return unicodedata.normalize("NFC", text)


def tidied(text: str) -> str:
    """Without what cannot be seen: spaces and joiners at its ends, and the way that its accents were typed."""
    return composed(text).strip(_UNSEEN) or text


def spellings(text: str) -> list[str]:
    """It, and what looks the same, for a search of text that was stored as it was given."""
    return list(dict.fromkeys([text, tidied(text), unicodedata.normalize("NFD", tidied(text))]))


def valid_name(name: str) -> str:
    """The name of a process, state, event or step. Raises ValueError."""
    name = composed(name)
    if not name.strip() or len(name) > _LONGEST_NAME or "/" in name or not is_printable(name):
        raise ValueError(f"{name!r:.120} is not a name: use 1 to {_LONGEST_NAME} printable characters, no '/'")
    return name


def storable(text: str, longest: int) -> str:
    """Text that must be stored whatever it holds, such as an exception's message."""
    if len(text) > longest:
        text = f"{text[: longest // 2]} [...] {text[-longest // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def brief(value: object) -> str:
    """The start of its `repr`, for a value that nothing has checked: it may be too large or too deep to print."""
    try:
        if isinstance(value, str):
            value = value[:_LONGEST_QUOTED]
        return (reprlib.repr(value) if isinstance(value, list | tuple | dict) else repr(value))[:_LONGEST_QUOTED]
    except (ValueError, RecursionError):
        return f"a huge {type(value).__name__}"


def closest(name: str, known: Iterable[str]) -> str | None:
    folded = {candidate.casefold(): candidate for candidate in known}
    name = name[: 2 * _LONGEST_NAME].casefold()
    matches = difflib.get_close_matches(name, _worth_comparing(name, folded), n=1)
    return folded[matches[0]] if matches else None


def _worth_comparing(name: str, known: Collection[str]) -> Collection[str]:
    """Comparing is slow. Among many names, a slip leaves the start or the end of the one that was meant."""
    if sum(map(len, known)) <= _MOST_CHARACTERS_COMPARED:
        return known
    near = set[str]()
    for direction in 1, -1:
        ordered = sorted([each[::direction] for each in known])
        place = bisect(ordered, name[::direction])
        near.update(each[::direction] for each in ordered[max(place - _NEIGHBOURS, 0) : place + _NEIGHBOURS])
    return near


def misspelt(word: str, known: Iterable[str]) -> str | None:
    """Stricter than `closest`, for the format's own short words: `join` is no slip for `on`."""
    word, known = word[:_LONGEST_NAME].casefold(), list(known)
    shuffled = [candidate for candidate in known if sorted(candidate) == sorted(word)]
    return next(iter(shuffled or difflib.get_close_matches(word, known, n=1, cutoff=0.7)), None)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A suffix for a message, empty when nothing is close."""
    match = closest(name, known)
    return f"; did you mean {match!r}?" if match else ""


def listing(names: Iterable[str]) -> str:
    names = list(names)
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return (", ".join(names[:_MOST_LISTED]) or "none") + more
