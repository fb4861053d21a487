"""Who is calling, and what they may do."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from fsm_engine.errors import InvalidInput
from fsm_engine.support.text import composed, is_printable, valid_name

RIGHTS = ("read", "start", "signal", "follow", "work", "operate")
_WITH_OPERATE = frozenset({"read", "start", "signal", "follow"})

Names = str | Iterable[str]


@dataclass(frozen=True, init=False)
class Caller:
    """What `authenticate` may return. With only a name, it has every right and no role.

    The rights are read, start, signal, follow, work and operate, which includes the first four.
    `processes` narrows all rights and roles, and `steps` narrows work. A string is one item.
    """

    name: str
    rights: frozenset[str]
    roles: frozenset[str]
    processes: frozenset[str] | None
    """None is all of them, and an empty set is none. So it is with `steps`."""
    steps: frozenset[str] | None
    """Each is a name, or "process/step"."""

    def __init__(
        self,
        name: str,
        *,
        rights: Names | None = None,
        roles: Names | None = None,
        processes: Names | None = None,
        steps: Names | None = None,
    ) -> None:
        if not (isinstance(name, str) and name):
            raise InvalidInput("a caller needs a name; return None for someone who has not signed in")
        # Not by emptiness: someone who is in no group must not get every right for it.
        if rights is None and roles is None:
            if processes is not None or steps is not None:
                raise InvalidInput("a process or a step only narrows, so give a right or a role too")
            rights = RIGHTS
        held = _read(rights, "rights", _right) or frozenset()
        if steps is not None and "work" not in held:
            raise InvalidInput("a step narrows only the right `work`, so give that too")
        vars(self).update(
            name=name,
            rights=held | _WITH_OPERATE if "operate" in held else held,
            roles=_read(roles, "roles", _role) or frozenset(),
            processes=_read(processes, "processes", valid_name),
            steps=_read(steps, "steps", valid_step),
        )

    def may(self, right: str) -> bool:
        return _right(right) in self.rights


def nameless() -> Caller:
    """Where nobody has to say who they are."""
    caller = Caller("nobody")
    vars(caller)["name"] = ""
    return caller


def valid_step(text: str) -> str:
    """A step, or "process/step". Raises ValueError."""
    return "/".join(map(valid_name, text.split("/", 1)))


def _read(given: Names | None, what: str, check: Callable[[str], str]) -> frozenset[str] | None:
    if given is None:
        return None
    # A mapping would give all its keys, those that it sets to False too.
    is_one = isinstance(given, str | Mapping) or not isinstance(given, Iterable)
    items: list[object] = [given] if is_one else [*given]
    if not all(isinstance(each, str) for each in items):
        raise InvalidInput(f"{what} must be a string or a list of strings")
    try:
        return frozenset(check(str(each)) for each in items)
    except ValueError as error:
        raise InvalidInput(f"{what}: {error}") from None


def _right(word: str) -> str:
    if word not in RIGHTS:
        raise ValueError(f"there is no right {word!r:.60}; the rights are: {', '.join(RIGHTS)}")
    return word


def _role(name: str) -> str:
    if not (name.strip() and is_printable(name)):
        raise ValueError(f"{name!r:.60} is not a name: use printable characters")
    return composed(name)
