"""Checks of human tasks. Each needs `go` from two people who have the role, and it excludes one person."""

from fsm_engine import NotAllowed
from tests.model.definitions import EXCLUDED, ROLE


def _person(actor):
    return actor.strip().lower()


def _may_decide(command):
    given = command.arguments
    return command.verb == "fire" and ROLE in given.get("roles", ()) and _person(given["actor"]) != EXCLUDED


def open_tasks(deployment):
    waiting = [each for each in deployment.now.instances.values() if each.reason == "waiting"]
    return sorted(each.id for each in waiting if "task" in deployment.states[each.state])


def _approvers(history):
    """Those whose approvals still count. Only for a repair does it take the engine's word that they are void."""
    people, is_repaired = set(), False
    for record in history:
        event, is_repaired = record.detail.get("event", {}).get("name"), is_repaired or record.trigger == "repair"
        is_entry = record.from_state != record.to_state or record.detail.get("new_visit")
        if is_entry or (is_repaired and "approvals_voided" in record.detail):
            people = set()
        elif record.trigger == "event" and event == "count":
            # It changes the title.
            people = set()
        elif record.trigger == "event" and event == "go":
            people.add(_person(record.actor))
    return people


def only_the_right_people_decide(deployment):
    commands = {each.note: each for each in deployment.ledger.commands}
    for record, earlier in deployment.now.records_since(deployment.before):
        state = deployment.states.get(record.from_state, {})
        if record.trigger != "event" or "task" not in state or record.detail["event"]["name"] not in state["on"]:
            continue
        assert _may_decide(commands[record.note]), f"{record.note} decided a task, and had no right to"
        if record.detail["event"]["name"] == "go":
            people, has_left = {*_approvers(earlier), _person(record.actor)}, record.to_state != record.from_state
            assert has_left == (len(people) == 2), f"{record.instance_id} is {record.to_state} after {people}"


def the_inbox_has_what_each_may_decide(deployment):
    now, tasks = deployment.now, deployment.engines[1].tasks
    if now is deployment.before:
        return
    waiting = open_tasks(deployment)
    unapproved = [id for id in waiting if "ann" not in _approvers(now.histories[id])]
    assert sorted(each.instance_id for each in tasks(actor="Ann", roles=[ROLE])) == unapproved
    if waiting:
        assert [*tasks(actor=EXCLUDED, roles=[ROLE]), *tasks(actor="cy", roles=["guest"])] == []


def whoever_may_decide_is_heard(deployment):
    before, command = deployment.before, deployment.command_just_given
    if command and _may_decide(command) and isinstance(command.error, NotAllowed):
        has_approved = _person(command.arguments["actor"]) in _approvers(before.histories[command.id])
        assert has_approved or before.instances[command.id].branches, f"{command.note}: {command.error}"


CHECKS = [only_the_right_people_decide, the_inbox_has_what_each_may_decide, whoever_may_decide_is_heard]
