"""Keeping a worker to the processes and the steps that its rights name."""

from collections.abc import Iterable
from functools import partial

from fastapi import HTTPException

from fsm_engine import admin
from fsm_engine.engine import Engine
from fsm_engine.web.callers import Caller
from fsm_engine.web.rights import in_words


def to_claim(caller: Caller, asked: Iterable[str]) -> frozenset[str]:
    """A step that it could never get is refused, or its worker would wait in vain."""
    steps = set[str]()
    for step in sorted(asked):
        if not (own := _own_part(caller, step)):
            raise HTTPException(403, f"{caller.name!r} has {in_words(caller)}, so it may not claim {step!r}")
        steps.update(own)
    return frozenset(steps)


def require_for_report(engine: Engine, caller: Caller, token: str) -> None:
    if caller.processes is not None or caller.steps is not None:
        admin.work.require_own(engine, token, admin.context.actor(caller.name), partial(_permits, caller))


def _own_part(caller: Caller, asked: str) -> list[str]:
    """A bare name means that step in every process."""
    process, _, step = asked.rpartition("/")
    if not process and caller.processes is None and (caller.steps is None or step in caller.steps):
        return [step]
    named = {each.partition("/")[0] for each in caller.steps or () if "/" in each}
    processes = {process} if process else {*(caller.processes or ()), *named}
    return [f"{each}/{step}" for each in processes if _permits(caller, each, step)]


def _permits(caller: Caller, process: str, step: str | None) -> bool:
    if caller.processes is not None and process not in caller.processes:
        return False
    own = (each.rpartition("/") for each in caller.steps or ())
    return caller.steps is None or any(of in ("", process) and step in (None, name) for of, _, name in own)
