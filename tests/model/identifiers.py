"""Checks of what an instance is found by: its labels, and the identifiers that `find` and `send_to` go by."""

from datetime import timedelta

from fsm_engine import AlreadyExists, InvalidTransition, StorageError
from tests.model.definitions import PROCESS, VALUES


def holder_of(view, name, value):
    holders = [id for id in view.unfinished() if view.instances[id].identifiers.get(name) == str(value)]
    assert len(holders) <= 1, f"{holders} all hold {name} {value}"
    return holders[0] if holders else None


def _roots(view):
    return [each for each in view.instances.values() if each.process == PROCESS and not each.parent_id]


def labels_follow_the_values(deployment):
    now = deployment.now
    for instance in _roots(now):
        assert instance.labels["n"] == str(instance.vars["n"]), f"{instance.id} has the label of an earlier value"
    if now is not deployment.before:
        stored = (now.instances | now.erased).values()
        for value in {each.labels.get("n") for view in (deployment.before, now) for each in _roots(view)}:
            found = deployment.engines[1].instances(labels={"n": value}, branches=True)
            assert {each.id for each in found} == {each.id for each in stored if each.labels.get("n") == value}


def identifiers_follow_the_values(deployment):
    """One that has stopped, or is being cancelled, may have to go without a value that another holds."""
    for instance in _roots(deployment.now):
        n, held = instance.vars["n"], instance.identifiers
        wanted = {"customer": str(instance.input["customer"])} | ({"round": str(n)} if n > 1 else {})
        assert held.items() <= wanted.items() and "customer" in held, f"{instance.id} holds {held}"
        if (instance.reason or instance.status) in ("waiting", "ready", "completed"):
            assert held == wanted, f"{instance.id} goes on without holding {wanted}"


def find_gives_the_one_holder(deployment):
    for name, value in VALUES if deployment.now is not deployment.before else ():
        found, holder = deployment.engines[1].find(PROCESS, {name: value}), holder_of(deployment.now, name, value)
        assert found == deployment.now.instances.get(holder), f"{name} {value} leads to {found}, not {holder}"


def a_start_on_a_held_value_names_the_holder(deployment):
    before, command = deployment.before, deployment.command_just_given
    if command is None or command.verb != "start" or command.id in before.instances:
        return
    if command.arguments["process"] == PROCESS and not isinstance(command.error, StorageError):
        holder = holder_of(before, "customer", command.arguments["input"]["customer"])
        assert holder == (command.error.instance_id if isinstance(command.error, AlreadyExists) else None)


def no_event_waits_for_a_value_that_is_held(deployment):
    for event in deployment.now.early_events.values():
        holder = holder_of(deployment.now, event.identifier, event.value)
        assert holder is None or event.lapses_at <= deployment.clock.now(), f"{event.note} never reached {holder}"


def an_event_reaches_only_a_holder_of_its_value(deployment):
    now, sent = deployment.now, {each.note: each for each in deployment.ledger.commands if each.verb == "send_to"}
    for record, _ in now.records_since(deployment.before):
        if record.trigger in ("keep", "event") and (command := sent.get(record.note)):
            [(name, value)] = command.arguments["identifier"].items()
            held = [each.detail.get("identifiers", {}) for each in now.histories[now.root_of(record.instance_id)]]
            assert str(value) in [each.get(name) for each in held], f"{record.note} went to a stranger"
            assert record.trigger == "event" or record.at < _lapses_at(command), f"{record.note} had lapsed"


def send_to_does_the_first_thing_that_applies(deployment):
    before, command = deployment.before, deployment.command_just_given
    if command is None or command.verb != "send_to" or isinstance(command.error, StorageError):
        return
    given = command.arguments
    [(name, value)] = given["identifier"].items()
    alike = [
        each
        for each in deployment.ledger.commands[:-1]
        if each.has_landed and all(each.arguments.get(part) == given[part] for part in ("event", "key"))
    ]
    in_force = [
        each
        for each in alike
        if each.arguments["identifier"] == given["identifier"] and command.at < _lapses_at(each)
    ]
    if any(each.outcome in ("applied", "kept") for each in in_force):
        assert command.outcome == "duplicate", f"{command.note} repeated a key, and was not told so"
    rows = [deployment.definition, *deployment.states.values()]
    if not any(given["event"] in each.get("on", ()) for each in rows):
        assert isinstance(command.error, InvalidTransition), f"{command.note} was taken, and no row is for it"
    elif command.outcome == "duplicate":
        assert alike and deployment.now.tables == before.tables, f"{command.note} was no duplicate"
    elif holder := holder_of(before, name, value):
        assert isinstance(command.error, InvalidTransition) if command.error else command.answer.id == holder
    elif given.get("or_start"):
        assert command.error or command.answer.id not in before.instances, f"{command.note} started nothing"
    elif any(command.at < at + timedelta(seconds=given["ttl"]) for at in _ends_of_holders(before, name, value)):
        assert isinstance(command.error, InvalidTransition), f"{command.note} was kept for the next holder"
    elif name == "customer" or not command.error:
        # A round may also have been given up for the next.
        assert command.note in deployment.now.early_events, f"{command.note} was not kept: {command.error}"


def _lapses_at(command):
    return command.at + timedelta(seconds=command.arguments["ttl"])


def _ends_of_holders(view, name, value):
    for instance in _roots(view):
        if instance.identifiers.get(name) == str(value):
            yield next(
                each.at for each in view.histories[instance.id] if each.to_status in ("completed", "cancelled")
            )


CHECKS = [
    labels_follow_the_values,
    identifiers_follow_the_values,
    find_gives_the_one_holder,
    a_start_on_a_held_value_names_the_holder,
    no_event_waits_for_a_value_that_is_held,
    an_event_reaches_only_a_holder_of_its_value,
    send_to_does_the_first_thing_that_applies,
]
