"""Telling whether two actors are one person."""

import unicodedata

from fsm_engine.support.text import tidied


def key_of(actor: str) -> str:
    """The same in any letter case or width, and with any spaces at its ends."""
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", tidied(actor)).casefold())
