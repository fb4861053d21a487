"""Whether an invariant is broken, from what the database holds. It shares no code with the prover."""

from collections import defaultdict
from types import SimpleNamespace

import sqlalchemy as sa

from fsm_engine.definition.places import named, places, steps_within
from fsm_engine.durations import parse_duration
from fsm_engine.values import decode

_OF_THE_TREE = (
    "(SELECT uid FROM fsm_instances WHERE id = :id OR root_uid = (SELECT uid FROM fsm_instances WHERE id = :id))"
)


class Oracle:
    def __init__(self, engine, id, waited=0):
        def rows(query):
            return [SimpleNamespace(**row._asdict()) for row in transaction.run(sa.text(query), id=id)]

        with engine._database.read() as transaction:
            tree = rows(f"SELECT * FROM fsm_instances WHERE uid IN {_OF_THE_TREE} ORDER BY uid")
            log = rows(f"SELECT * FROM fsm_audit WHERE instance_uid IN {_OF_THE_TREE} ORDER BY seq")
            self._checkpoints = rows(f"SELECT * FROM fsm_checkpoints WHERE instance_uid IN {_OF_THE_TREE}")
        self._waited, self._lineage, self._instances = waited, {tree[0].uid: [tree[0].uid]}, {tree[0].uid: tree[0]}
        for each in tree:
            if each.path and each.parent_uid in self._lineage:
                self._lineage[each.uid] = [each.uid, *self._lineage[each.parent_uid]]
                self._instances[each.uid] = each
        self._visits, latest = [], {}
        for record in (each for each in log if each.instance_uid in self._instances):
            uid, detail = record.instance_uid, decode(record.detail)
            if uid in latest and record.trigger == "event" and "awaits_more" not in detail:
                latest[uid].events.setdefault(record.event, record.seq)
            if (checkpoint := detail.get("checkpoint")) and checkpoint["kind"] == "run":
                [stored] = (
                    c
                    for c in self._checkpoints
                    if (c.instance_uid, c.version, c.kind) == (uid, record.version, "run")
                )
                if stored.state == latest[uid].place[1]:
                    latest[uid].events.setdefault(None, record.seq)
            has_ended = record.to_status in ("completed", "cancelled")
            if record.from_state != record.to_state or (record.stayed is not None and not has_ended):
                place = self._instances[uid].path, record.to_state
                latest[uid] = SimpleNamespace(uid=uid, place=place, seq=record.seq, events={})
                self._visits.append(latest[uid])
        self._started = {each.uid: each.seq for each in reversed(self._visits)}

    def is_broken(self, definition, invariant):
        known = list(places(definition))

        def visits(name):
            wanted = {each.place for each in named(known, name)}
            return [each for each in self._visits if each.place in wanted]

        if invariant.ends_within is not None:
            return self._waited > parse_duration(invariant.ends_within).total_seconds() * 10**6
        if invariant.at_most is not None:
            return len(visits(invariant.state)) > invariant.at_most
        if invariant.never_with:
            return bool(visits(invariant.state) and visits(invariant.never_with))
        if after := invariant.only_after:
            is_enough = not (after.event or any(each.state.has_work for each in named(known, after.state)))
            return not all(
                self._came_after(each, visits(after.state), after.event, is_enough)
                for each in visits(invariant.state)
            )
        return self._is_left_undone({each.place for each in steps_within(known, invariant.state)})

    def _came_after(self, entry, earlier, event, is_a_visit_enough):
        def until(visit):
            """A branch knows nothing of what happens outside it once it has started."""
            outside = [uid for uid in self._lineage[entry.uid] if uid not in self._lineage[visit.uid]]
            return self._started[outside[-1]] if outside else entry.seq

        def is_beside(visit):
            """In another branch of the same join."""
            mine, its = self._lineage[entry.uid], self._lineage[visit.uid]
            own, other = [uid for uid in mine if uid not in its], [uid for uid in its if uid not in mine]
            return own and other and self._join_of(own[-1]) == self._join_of(other[-1])

        latest_of_each = {each.uid: each for each in earlier if each.seq < until(each) and not is_beside(each)}
        if not latest_of_each:
            return False
        last = max(latest_of_each.values(), key=lambda each: each.seq)
        together = [each for each in latest_of_each.values() if self._join_of(each.uid) == self._join_of(last.uid)]
        return is_a_visit_enough or all(
            each.events.get(event, entry.seq + 1) <= min(until(each), entry.seq) for each in together
        )

    def _join_of(self, uid):
        parent = self._instances[uid].parent_uid
        return max(
            (each.seq for each in self._visits if each.uid == parent and each.seq < self._started[uid]),
            default=None,
        )

    def _is_left_undone(self, wanted):
        keys = defaultdict(set)
        for each in self._checkpoints:
            keys[each.kind].add(each.idempotency_key)
        return any(
            (self._instances[each.instance_uid].path, each.state) in wanted
            and f"{each.idempotency_key}-undo" not in keys["undo"]
            and any(self._instances[uid].status == "cancelled" for uid in self._lineage[each.instance_uid])
            for each in self._checkpoints
            if each.kind == "run" and each.instance_uid in self._instances
        )
