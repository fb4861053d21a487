"""The one codec for the engine's own stored state: progress, parent links, branch rows and messages.

Each is JSON with the fields that differ from their defaults. Users' values have their own, in `values/`.
"""

import re
from typing import TypeVar

import msgspec

from fsm_engine.errors import StorageError
from fsm_engine.machine.state_table import Stored
from fsm_engine.values import Undecodable

Kind = TypeVar("Kind", bound=Stored)

FORMAT = 2
"""Each instance says which format it is in. A release leaves alone those in a later format than its own."""

UNREADABLE = (Undecodable, msgspec.DecodeError)
"""What reading damaged text raises."""


class WrittenByNewer(StorageError):
    """During a deploy, newer code may store what this code does not know. It is not damage."""


def dump(state: Stored) -> str:
    return msgspec.json.encode(state).decode()


def load(kind: type[Kind], text: str) -> Kind:
    try:
        return msgspec.json.decode(text, type=kind)
    except msgspec.ValidationError as error:
        if re.match("Object contains unknown field|Invalid (enum )?value", str(error)):
            raise WrittenByNewer(f"what is stored needs a newer fsm-engine: {error}") from None
        raise
