"""Reading the past of a tree of instances, for a proof that starts from where a command leaves it."""

from itertools import groupby

from fsm_engine.definition.expressions.templates import Scope
from fsm_engine.machine.decision import Decision, Record
from fsm_engine.machine.instance import Snapshot
from fsm_engine.machine.lifecycle import FINAL
from fsm_engine.machine.proof.lives import DETAILS_READ, Life
from fsm_engine.machine.table import Table
from fsm_engine.models import Trigger
from fsm_engine.runtime.reader import StoreReader
from fsm_engine.store.writes import audit, contexts, instances


def read_lives(reader: StoreReader, top: Snapshot, decision: Decision, *, counts_waits: bool) -> dict[int, Life]:
    """By uid, `top` and all under it. A called child's past is read only if its waits count."""
    transaction, decided = reader.transaction, {each.after.uid: each for each in decision.with_others()}
    lives, level = dict[int, Life](), instances.bare_by_uids(transaction, [top.uid])
    if not level:
        # It is being adopted.
        return {top.uid: _life(reader, top, [], {}, decision)}
    while level:
        wanted = [each for each in level if each.path or counts_waits or each.uid == top.uid]
        logs = _logs(reader, [each.uid for each in wanted])
        unfinished = contexts.filled_in_turn(transaction, [each for each in wanted if each.phase not in FINAL])
        scopes = {each.uid: guarded_values(reader, each) for each in unfinished}
        for each in level:
            uid = each.uid
            lives[uid] = _life(reader, each, logs.get(uid, []), scopes.get(uid, {}), decided.get(uid))
            if each.parent_uid and uid != top.uid:
                lives[each.parent_uid].children.append(lives[uid])
        parents = [each.uid for each in wanted if any(table.has_branches for _, table in lives[each.uid].log)]
        level = instances.children(transaction, parents) if parents else []
    return lives


def _life(
    reader: StoreReader, instance: Snapshot, log: list[Record], scope: Scope, decision: Decision | None
) -> Life:
    # It may have moved on between the two reads.
    log = [each for each in log if each.version <= (decision.before if decision else instance).version]
    if decision:
        instance = decision.after
        scope = {part: {**scope.get(part, {}), **getattr(instance, part)} for part in ("input", "vars")}
    with_tables = _with_tables(reader, instance, [*log, *(decision.records if decision else ())])
    table = table_of(reader, instance)
    return Life(
        instance,
        table,
        with_tables,
        len(log),
        reader.transaction.now,
        scope,
        _branch_names(reader, instance, table, decision),
    )


def _branch_names(reader: StoreReader, instance: Snapshot, table: Table, decision: Decision | None) -> list[str]:
    join = instance.progress.join
    if (
        join is None
        or (join.started == join.size and not join.retry)
        or not table.definition.states[join.state].parallel
    ):
        return []
    just_frozen = decision.frames.get(join.items) if decision else None
    return list(just_frozen[1] if just_frozen else reader.frame(instance.uid, join.items))


def _logs(reader: StoreReader, uids: list[int]) -> dict[int, list[Record]]:
    rows = audit.rows_of(reader.transaction, uids) if uids else ()
    by_instance = groupby(rows, key=lambda row: row.instance_uid)
    return {uid: [audit.outline(reader.transaction, row, DETAILS_READ) for row in its] for uid, its in by_instance}


def _with_tables(reader: StoreReader, instance: Snapshot, log: list[Record]) -> list[tuple[Record, Table]]:
    revision, path, found = instance.revision, instance.path, []
    for record in reversed(log):
        table = reader.catalog.table(reader.transaction, instance.process, revision)
        found.append((record, table.at(path) if path else table))
        if record.trigger is Trigger.REVISE:
            revision, path = record.detail["from_revision"], record.detail.get("from_path", path)
    return found[::-1]


def table_of(reader: StoreReader, instance: Snapshot) -> Table:
    return reader.catalog.table_of(reader.transaction, instance)


def guarded_values(reader: StoreReader, instance: Snapshot) -> Scope:
    context = reader.inherit(instance).context()
    return {"input": context.input, "vars": context.vars}
