"""Lists of instances, and the previews of commands on them."""

from collections.abc import Mapping
from typing import Any, Literal, TypeVar

from fsm_engine.engine import Engine
from fsm_engine.narrowed import opened
from fsm_engine.queries import narrowing
from fsm_engine.queries.paging import Query, Sheet
from fsm_engine.queries.scanning import FOR_A_REQUEST
from fsm_engine.queries.scanning import Stopped as Stopped
from fsm_engine.queries.selection import Selection, Shown
from fsm_engine.runtime import arguments
from fsm_engine.runtime.bulk import Previewed
from fsm_engine.runtime.sighting import Sighting
from fsm_engine.store import erasure
from fsm_engine.store.reads.narrowing import uids_of

Item = TypeVar("Item")


def select(engine: Engine, **filters: Any) -> Selection:
    """It takes more filters than `Engine.instances`."""
    engine, within = opened(engine)
    selection = Selection(engine._catalog, filters)
    return selection if within is None else selection._narrowed(processes=within)


def sheet(
    query: Query[Item], size: int, cursor: str | None, *, newest_first: bool, turns_back: bool
) -> Sheet[Item]:
    return query._sheet(size, cursor, newest_first=newest_first, turns_back=turns_back)


def in_outline(selection: Selection, *values: Literal["input", "labels", "item"]) -> Selection:
    """For a list that shows no context. Its instances come with these values alone, and the others are empty."""
    return selection._in_outline(values)


def for_a_request(selection: Selection) -> Selection:
    """Its `where` reads only so much. Then a sheet has `stopped_after`, and any other read raises Stopped."""
    return selection._bounded_by(FOR_A_REQUEST)


def preview(selection: Selection, most: int | None = None) -> list[Shown]:
    """The oldest first. Show these, and then give the command `as_previewed`."""
    return selection._preview(most)


def as_previewed(
    selection: Selection, seen: Mapping[int, Sighting], revisions: Mapping[str, int], receipt: str | None = None
) -> Selection:
    if (within := selection._within) is not None:
        # Both come from a form. One that was skipped for not matching would be named in the outcome.
        with selection._database.read() as transaction:
            seen = {uid: seen[uid] for uid in uids_of(transaction, seen, within)}
            for process in revisions:
                narrowing.require_process(transaction, process, within)
    return selection._as_previewed(Previewed(seen, revisions, receipt))


def target_revisions(selection: Selection, to: int | None, states: Mapping[str, str]) -> dict[str, int]:
    """By process, the revision that `change_revision` would move them to."""
    targets = selection._targets(to, states)
    return {process: table.revision for process, table in targets.items()}


def erasures_due(engine: Engine, process: str | None) -> int:
    with engine._database.read() as transaction:
        return len(erasure.due(transaction, arguments.optional_name(process, "process")))
