"""What branches inherit. A part of the parent's context is stored once, as a frame, for all that read it."""

import hashlib
from collections.abc import Callable, Iterable

from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Context
from fsm_engine.values import Value, encode

Reference = tuple[int, str, str]


def freeze(decision: Decision, value: Value) -> str:
    text = encode(value)
    digest = hashlib.sha256(text.encode()).hexdigest()[:32]
    decision.frames[digest] = text, value
    return digest


def inherited(references: Iterable[Reference], read: Callable[[int, str], Value]) -> Context:
    parts: dict[str, dict[str, Value]] = {part: {} for part in Context._fields}
    for uid, part, digest in references:
        parts[part] = parts[part] | read(uid, digest) if parts[part] else read(uid, digest)
    return Context(**parts)
