"""`Progress` as stored: a JSON object of the fields that differ from their defaults."""

from dataclasses import MISSING, fields
from typing import Any

from fsm_engine.machine.branches.tree import Join
from fsm_engine.machine.failures import Failure
from fsm_engine.machine.instance import Borrowed, Progress, Work
from fsm_engine.store.writes.shapes import UNREADABLE, plain, restored
from fsm_engine.values import decode, encode


def _defaults(kind: Any) -> dict[str, Any]:
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(kind)
    }


_PROGRESS_DEFAULTS = _defaults(Progress)
_WORK_DEFAULTS = _defaults(Work)


def write_progress(progress: Progress) -> str:
    stored = {name: value for name, value in vars(progress).items() if value != _PROGRESS_DEFAULTS[name]}
    if progress.error:
        stored["error"] = vars(progress.error)
    if work := progress.work:
        stored["work"] = {name: value for name, value in vars(work).items() if value != _WORK_DEFAULTS[name]}
        if work.failure:
            stored["work"]["failure"] = vars(work.failure)
        if work.borrowed:
            stored["work"]["borrowed"] = vars(work.borrowed)
    if progress.fan:
        stored["fan"] = plain(progress.fan)
    return encode(stored)


def read_progress(text: str) -> Progress:
    try:
        stored = decode(text)
        progress = Progress(**stored)
        if "error" in stored:
            progress.error = Failure(**stored["error"])
        if "work" in stored:
            progress.work = Work(**stored["work"])
            if "failure" in stored["work"]:
                progress.work.failure = Failure(**stored["work"]["failure"])
            if "borrowed" in stored["work"]:
                progress.work.borrowed = Borrowed(**stored["work"]["borrowed"])
        if "fan" in stored:
            progress.fan = restored(Join, stored["fan"])
    except UNREADABLE:
        return Progress(unreadable=text)
    return progress
