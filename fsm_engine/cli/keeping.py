"""The input fields and labels that an erasure keeps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from fsm_engine.cli.output import safe
from fsm_engine.errors import StorageError
from fsm_engine.models import Instance, Status

if TYPE_CHECKING:
    from fsm_engine.engine import Engine

Kept = dict[str, list[str]]
"""The names, by the instances that they are for. That is "" where it is all of them."""


def planned(engine: Engine, instances: Iterable[Instance], keep: Sequence[str] | None) -> Kept:
    """Ask before the erasure, after which the instances may match their filters no more."""
    from fsm_engine import admin

    if keep is not None:
        return {"": sorted(set(keep))}
    finished = (each for each in instances if each.status in (Status.COMPLETED, Status.CANCELLED))
    revisions = {(each.process, each.revision) for each in finished}
    by_names = defaultdict(list)
    for process, revision in sorted(revisions):
        # The erasure itself tells of a definition that cannot be read.
        with suppress(StorageError):
            definition = admin.processes.stored_definition(engine, process, revision)
            names = definition.erase.keep if definition.erase else ()
            by_names[tuple(sorted(names))].append(f"revision {revision} of {process}")
    return {", ".join(which) if len(by_names) > 1 else "": list(names) for names, which in by_names.items()}


def planned_for(engine: Engine, instance: Instance, keep: Sequence[str] | None) -> Kept:
    """Only those that it has."""
    wanted = planned(engine, [instance], keep).get("", [])
    return {"": [name for name in names_of(instance) if name in wanted]}


def names_of(instance: Instance) -> list[str]:
    return sorted({*instance.input, *instance.labels})


def lines(kept: Kept, *, is_preview: bool) -> list[str]:
    verb = "would keep" if is_preview else "kept"
    return [
        safe(f"{verb} {', '.join(names) or 'no input field or label'}{f' for {which}' if which else ''}")
        for which, names in kept.items()
    ]
