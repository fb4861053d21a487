"""What a command sets off that needs no step: long runs of moves, new branches and messages.

The caller does it, a commit at a time, so that a process of events alone needs no worker. Nothing depends
on that: whatever a caller leaves undone is due for any worker.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import islice, takewhile

from fsm_engine.definition.public_holidays import HolidaysUnavailable
from fsm_engine.errors import StorageError
from fsm_engine.limits import BATCH_BYTES
from fsm_engine.machine.decision import Decision
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.triggers import Wake
from fsm_engine.runtime.apply import apply, flattened
from fsm_engine.runtime.catalog import Catalog
from fsm_engine.runtime.unit_of_work import UnitOfWork
from fsm_engine.store.db.database import Transaction
from fsm_engine.store.writes import contexts, instances

_DECISIONS_PER_COMMAND = 2_000
_DECISIONS_PER_COMMIT = 500


def carry_on(catalog: Catalog, decisions: Sequence[Decision], actor: str) -> dict[int, Snapshot]:
    """Returns those of the decisions' own instances that have moved on since, as they are now."""
    woken = wake(catalog, _stirred(decisions), actor, _DECISIONS_PER_COMMAND * len(decisions))
    if not (moved := [each.after.uid for each in decisions if each.after.uid in woken]):
        return {}
    with catalog.database.read() as transaction:
        return {snapshot.uid: snapshot for snapshot in instances.by_uids(transaction, moved)}


def wake(catalog: Catalog, uids: Iterable[int], actor: str, most: int) -> set[int]:
    """Decide on these and on all that they stir in turn, up to about `most` times. Returns which it decided on."""
    queue, woken = dict.fromkeys(uids), set[int]()
    while queue and most > 0:
        batch = list(islice(queue, _DECISIONS_PER_COMMIT))
        done, decisions = catalog.database.retry_until_done(partial(_wake_some, catalog, batch, actor))
        for uid in done:
            del queue[uid]
        queue |= dict.fromkeys(_stirred(decisions))
        woken.update(done)
        most -= len(flattened(decisions))
    return woken


def _wake_some(
    catalog: Catalog, uids: list[int], actor: str, transaction: Transaction
) -> tuple[set[int], list[Decision]]:
    unit, locked = UnitOfWork(catalog, transaction), instances.lock_bare(transaction, uids)
    contexts.fill_first(transaction, [each for each in locked if not instances.can_spare_values(each)])
    snapshots = list(takewhile(lambda each: not each.is_bare or instances.can_spare_values(each), locked))
    unit.expect(snapshots, have_messages=True)
    done, decisions, size, held = set(uids) - {each.uid for each in locked}, [], 0, 0
    for snapshot in snapshots:
        if size >= _DECISIONS_PER_COMMIT or held >= BATCH_BYTES:
            break
        done.add(snapshot.uid)
        try:
            decisions.append(unit.decide(snapshot, Wake(actor=actor)))
        except (StorageError, HolidaysUnavailable):
            # It is damaged, or needs other code. The command stands, and a worker will see to this one.
            continue
        size += 1 + len(decisions[-1].others)
        # A decision may have asked for the values that were spared.
        held += sum(decisions[-1].after.sizes.values())
    apply(transaction, decisions)
    return done, decisions


def _stirred(decisions: Sequence[Decision]) -> Iterator[int]:
    for decision in flattened(decisions):
        yield from (recipient for recipient, _ in decision.messages)
        if decision.after.progress.is_due_again:
            yield decision.after.uid
