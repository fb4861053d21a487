"""Reading one instance, and the figures of `stats`."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from operator import attrgetter

from fsm_engine.clock import Micros, to_datetime, to_optional_datetime
from fsm_engine.errors import NotFound, StorageError
from fsm_engine.machine.branches.tree import UNFINISHED, full_name
from fsm_engine.machine.commands.change_revision import renamed_results
from fsm_engine.machine.events import ticks
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import SHOWN_AS
from fsm_engine.machine.shown import shown
from fsm_engine.machine.visits import with_changes
from fsm_engine.models import FINISHED, Instance, NextTick, Reason, StateWait, Stats, Status
from fsm_engine.queries import narrowing
from fsm_engine.runtime import arguments
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.commands import no_such_instance
from fsm_engine.store.branches import branches
from fsm_engine.store.db.database import Database, Transaction
from fsm_engine.store.queues import schedules
from fsm_engine.store.reads import figures, instance_search, visits
from fsm_engine.store.reads.search import Filter, Within
from fsm_engine.store.writes import audit, checkpoints, instances
from fsm_engine.support.polling import polls
from fsm_engine.values import Value

_FINISHED_IN_STATS = 10_000
_AT_REST = (*FINISHED, Status.ERROR)


def allowed_events(catalog: Catalog, transaction: Transaction, snapshot: Snapshot) -> list[str]:
    """Its own, and then those of its branches."""
    tree = (each for each in listeners(transaction, snapshot, lambda _: True) if not each.progress.is_cancelling)
    nodes = (catalog.table_of(transaction, each).nodes[each.state] for each in tree)
    return list(dict.fromkeys(event for node in nodes for event in node.events))


def listeners(
    transaction: Transaction, top: Snapshot, is_reached: Callable[[Snapshot], bool]
) -> Iterator[Snapshot]:
    """The instance, and the branches at any depth that it would pass an event to."""
    if not is_reached(top):
        return
    yield top
    join, after = top.progress.join, -1
    while join and (page := branches.branch_rows(transaction, top.uid, join.visit, UNFINISHED, after, 500)):
        for branch in sorted(
            instances.bare_by_uids(transaction, [row.uid for row in page]), key=attrgetter("uid")
        ):
            # While a join is closing, only the branches whose cancel is pending take events.
            if branch.progress.cancel or not join.is_closing:
                yield from listeners(transaction, branch, is_reached)
        after = page[-1].position


def find(transaction: Transaction, id: str) -> Snapshot:
    found = instances.by_ids(transaction, [arguments.instance_id(id)])
    if not found:
        raise no_such_instance(id)
    return found[0]


def context_at(transaction: Transaction, id: str, version: int) -> dict[str, dict[str, Value]]:
    snapshot = find(transaction, id)
    if arguments.whole_number(version, "version") > snapshot.version:
        raise NotFound(f"{snapshot.id!r} has no version {version}: it is at {snapshot.version}")
    if snapshot.progress.erased_at is not None:
        return {"input": snapshot.input, "vars": {}, "steps": {}}
    input, variables = snapshot.original_input, dict[str, Value]()
    steps, since = dict[str, tuple[int, Value]](), 1

    def with_results_up_to(last: int) -> dict[str, tuple[int, Value]]:
        found = checkpoints.results_between(transaction, snapshot.uid, since, last)
        # A late success may come after a later visit's.
        return steps | {state: each for state, each in found.items() if each[0] > steps.get(state, (0,))[0]}

    for record in audit.between(transaction, snapshot.uid, 1, version):
        input, variables = input | record.detail.get("input", {}), with_changes(variables, record.detail)
        if names := record.detail.get("renamed"):
            steps, since = renamed_results(with_results_up_to(record.version - 1), names), record.version
    as_given: dict[int, Value] = {}
    for record in audit.between(transaction, snapshot.uid, version + 1, snapshot.version, trigger="repair"):
        for each in record.detail.get("results", {}).values():
            as_given.setdefault(each["visit"], each["old"])
    results = {
        state: as_given.get(visit, result) for state, (visit, result) in with_results_up_to(version).items()
    }
    return {"input": input, "vars": variables, "steps": results}


def stats(
    catalog: Catalog, transaction: Transaction, process: str | None, *, whole_history: bool, within: Within = None
) -> Stats:
    whose: dict[str, object] = {"process": process, "processes": within}
    oldest = None if whole_history else figures.oldest_of_the_latest(transaction, whose, _FINISHED_IN_STATS)
    first_uid, since = oldest or (None, None)
    roots = whose | {"only_roots": True}
    parts: list[Filter] = [roots | {"finished": False}, roots | {"finished": True, "first_uid": first_uid}]
    groups = instance_search.groups_of(transaction, parts)
    return Stats(
        by_status={status: sum(each.count for each in groups if each.status is status) for status in Status},
        by_reason={reason: sum(each.count for each in groups if each.reason is reason) for reason in Reason},
        groups=groups,
        states=visits.time_in_states(transaction, whose, first_uid),
        waits=_waits(transaction, whose),
        schedules=list(next_ticks(catalog, transaction, process, within)),
        pools=narrowing.pool_uses(catalog, transaction, within),
        since=to_optional_datetime(since),
    )


def _waits(transaction: Transaction, whose: Filter) -> list[StateWait]:
    places = defaultdict[tuple[str, str], list[visits.Occupancy]](list)
    for each in visits.under_way(transaction, whose):
        places[each.process, full_name(each.path, each.state)].append(each)
    return [
        StateWait(
            process=process,
            state=state,
            count=sum(each.instances for each in there),
            since=to_datetime(min(each.since for each in there)),
        )
        for (process, state), there in sorted(places.items())
    ]


def next_ticks(
    catalog: Catalog, transaction: Transaction, process: str | None, within: Within
) -> Iterator[NextTick]:
    for each in schedules.of(transaction, process):
        if not narrowing.covers(within, each.process):
            continue
        # A revision that this code cannot read must not hide the other figures.
        with suppress(StorageError):
            schedule = ticks.by_key(catalog.table(transaction, each.process, each.revision).definition)[each.key]
            if each.next_at is not None:
                at = to_datetime(each.next_at)
                yield NextTick(process=each.process, cron=schedule.cron, timezone=schedule.timezone, at=at)


def at_rest(database: Database, id: str) -> Instance | str:
    """The instance, or else the status that it still has."""
    with database.read() as transaction:
        found = instances.bare_by_id(transaction, id)
        status = SHOWN_AS[found.phase][0] if found else None
        return shown(find(transaction, id)) if status is None or status in _AT_REST else status


def wait_until_at_rest(database: Database, id: str, timeout: Micros | None) -> Instance:
    for _ in polls(timeout):
        if isinstance(found := at_rest(database, id), Instance):
            return found
    raise TimeoutError(f"{id!r} is still {found}")
