"""One database at one moment, in terms that do not depend on which database it is."""

from collections import defaultdict

from fsm_engine.store.tables import BELONGING_TO_INSTANCES
from fsm_engine.values import decode
from tests.model.onlooker import opened

# A refusal is stored although its command fails. Labels have no order of their own.
_TABLES = {table.name for table in BELONGING_TO_INSTANCES} - {"fsm_refusals", "fsm_labels"} | {
    *("fsm_instances", "fsm_early_events", "fsm_identifiers")
}
STORY = ("records", "log", "instances", "erased", "checkpoints", "mailbox", "actions", "early")
"""The parts of a view that are the same on any database."""


def of_instances(tables):
    """Those that hold a part of an instance, or what waits for one."""
    return {name: rows for name, rows in tables.items() if name in _TABLES}


class View:
    """An instance that has been erased is shown as it last was, so the ledger's story of it can still be checked.

    What is really left of it is in `erased`, and its records are in `log`.
    """

    def __init__(self, engine, tables, earlier=None):
        self.tables = tables
        self.problems = engine.verify()
        stored = {each.id: each for each in engine.instances(branches=True)}
        self.erased = {id: each for id, each in stored.items() if each.erased_at}
        self.instances = stored | {id: earlier.instances[id] for id in self.erased}
        self.log = _by_instance(engine.audit())
        self.histories = defaultdict(list, self.log | {id: earlier.histories[id] for id in self.erased})
        self.records = [record for id in sorted(self.histories) for record in self.histories[id]]
        self.ids = {row["uid"]: row["id"] for row in tables["fsm_instances"]}
        self.checkpoints = {
            (self.ids[row["instance_uid"]], row["visit"], row["kind"]): row
            | {"instance_uid": None, "result": decode(row["result"])}
            for row in map(opened, tables["fsm_checkpoints"])
            if self.ids[row["instance_uid"]] not in self.erased
        }
        if self.erased:
            self.checkpoints |= {at: row for at, row in earlier.checkpoints.items() if at[0] in self.erased}
        self.mailbox = {
            (self.ids[row["instance_uid"]], row["version"]): row["name"] for row in tables["fsm_mailbox"]
        }
        self.early_events = {each.note: each for each in tables["fsm_early_events"] and engine.early_events()}
        self.early = [(each.note, each.value, each.lapses_at) for each in self.early_events.values()]
        self.results = [(row["idempotency_key"], row["result"]) for row in self.checkpoints.values()]
        self.notes = {record.note for record in self.records}
        self.actions = {
            id: earlier.actions[id] if self._is_as_before(id, earlier) else engine.next_actions(id).actions
            for id in self.unfinished()
        }

    def _is_as_before(self, id, earlier):
        return earlier and all(each == earlier.instances.get(each.id) for each in self.tree_of(id))

    def records_since(self, earlier):
        """Each with those before it in its instance's log."""
        for id, history in self.histories.items():
            for position in range(len(earlier.histories.get(id, ())), len(history)):
                yield history[position], history[:position]

    def unfinished(self):
        return sorted(id for id, each in self.instances.items() if each.status not in ("completed", "cancelled"))

    def root_of(self, id):
        parent = self.instances[id].parent_id
        return self.root_of(parent) if parent else id

    def tree_of(self, id):
        return [each for each in self.instances.values() if self.root_of(each.id) == self.root_of(id)]


def _by_instance(records):
    logs = {}
    for record in sorted(records, key=lambda record: record.version):
        logs.setdefault(record.instance_id, []).append(record)
    return logs
