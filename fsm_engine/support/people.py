"""Those who decide tasks, and telling whether two actors are one person."""

import unicodedata
from collections.abc import Collection
from typing import NamedTuple

from fsm_engine.support.text import tidied


class Person(NamedTuple):
    """As far as they have said, or are known to be."""

    actor: str | None = None
    roles: Collection[str] = ()


def key_of(actor: str) -> str:
    """The same in any letter case or width, and with any spaces at its ends."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", tidied(actor)).casefold())
