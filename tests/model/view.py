"""One database at one moment, in terms that do not depend on which database it is."""

from collections import defaultdict

from fsm_engine.values import decode


class View:
    def __init__(self, engine, tables):
        self.tables = tables
        self.problems = engine.verify()
        self.instances = {each.id: each for each in engine.instances(branches=True)}
        self.histories = defaultdict(list)
        self.records = sorted(engine.audit(), key=lambda record: (record.instance_id, record.version))
        for record in self.records:
            self.histories[record.instance_id].append(record)
        ids = {row["uid"]: row["id"] for row in tables["fsm_instances"]}
        self.checkpoints = {
            (ids[row["instance_uid"]], row["visit"], row["kind"]): row
            | {"instance_uid": None, "result": decode(row["result"])}
            for row in tables["fsm_checkpoints"]
        }
        self.mailbox = {(ids[row["instance_uid"]], row["version"]): row["name"] for row in tables["fsm_mailbox"]}
        self.results = [(row["idempotency_key"], row["result"]) for row in self.checkpoints.values()]
        self.notes = {record.note for record in self.records}
        self.actions = {id: engine.next_actions(id).actions for id in self.unfinished()}

    def records_since(self, earlier):
        """Each with those before it in its instance's log."""
        for id, history in self.histories.items():
            for position in range(len(earlier.histories.get(id, ())), len(history)):
                yield history[position], history[:position]

    def unfinished(self):
        return sorted(id for id, each in self.instances.items() if each.status not in ("completed", "cancelled"))
