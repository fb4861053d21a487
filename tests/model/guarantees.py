"""A check for each of the guarantees 1 to 9 under "Commits" in docs/concepts/guarantees.md, made after every rule.

Each says what it cannot see. None can see a race inside a transaction, since only one is ever open.
"""

from collections import Counter
from datetime import timedelta

from fsm_engine import AlreadyExists, StorageError, VersionConflict
from tests.model.ledger import LEASE
from tests.model.service import leaves_no_doubt

_MOVING = ("started", "ready", "executing", "retrying", "waiting")
_PROVOKED = {
    *("Declined", "ConnectionError", "Unreachable", "RetryAfter", "ExpressionError", "InvalidResult"),
    *("StepTimeout", "WorkerLost", "OutcomeUnknown", "BranchCancelled", "TransitionLoop", "IdentifierTaken"),
}


def a_change_is_one_transaction(deployment):
    """1. The version in the UPDATE itself never decides here: that takes a writer between a read and its write."""
    before, now, command = deployment.before, deployment.now, deployment.command_just_given
    for id, instance in now.instances.items():
        assert [record.version for record in now.histories[id]] == list(range(1, instance.version + 1))
    assert not any(attempt.began_in_transaction for attempt in deployment.ledger.attempts)
    _each_event_is_in_one_place(deployment)
    if command is None:
        return
    if command.error and not (isinstance(command.error, StorageError) and command.has_landed):
        assert now.tables == before.tables, f"{command.note} failed, and changed something"
    if _repeats_a_key(deployment, command):
        assert now.tables == before.tables, f"{command.note} repeated a key, and changed something"
        assert command.error is None or isinstance(command.error, StorageError)
    elif instance := (before.instances | before.erased).get(command.id):
        is_stale = command.arguments.get("expected_version") not in (None, instance.version)
        assert isinstance(command.error, VersionConflict) == is_stale, f"{command.note}: {command.error!r}"


def _repeats_a_key(deployment, command):
    def identity(each):
        return each.id, each.arguments.get("event"), each.arguments.get("key")

    if command.arguments.get("key") is None or command.verb == "send_to":
        return False
    given = _events_given(deployment.before)
    earlier = [each for each in deployment.ledger.commands[:-1] if identity(each) == identity(command)]
    # A branch that took an event through its parent does not keep the key.
    return any(each.note in given if each.error else _has_given_its_event(each, given) for each in earlier)


def _has_given_its_event(command, given):
    """A `fire` whose row fails returns the instance in error, and its key is still free."""
    return command.verb == "send" or command.answer.status != "error" or command.note in given


def _events_given(view):
    return {each.detail["event"]["data"]["note"] for each in view.records if each.trigger in ("event", "keep")}


def _each_event_is_in_one_place(deployment):
    now = deployment.now
    kept = {(each.instance_id, each.version): each.note for each in now.records if each.trigger == "keep"}
    places = Counter(kept[place] for place in now.mailbox)
    places.update(list(now.early_events))
    for record in now.records:
        if record.trigger == "event":
            places[record.note] += 1
        places.update(event["data"]["note"] for event in record.detail.get("duplicates", {}).values())
        for gone in (*record.detail.get("lapsed", ()), *record.detail.get("unread", ())):
            places[kept[record.instance_id, gone["version"]]] += 1
    for command in deployment.ledger.commands:
        if command.outcome in ("applied", "kept") or command.note in kept.values():
            assert places[command.note] == 1, f"the event of {command.note} is in {places[command.note]} places"
        assert places[command.note] <= (command.has_landed and command.outcome != "duplicate")


def a_checkpointed_step_never_runs_again(deployment):
    """2. It is judged when a worker hands the step over. One that freezes just then may still call it later."""
    attempts, stored = deployment.ledger.attempts, deployment.now.results
    for attempt in attempts:
        assert attempt.key not in dict(attempt.stored_results), f"{attempt.key} began after its checkpoint"
        if attempt.must_be_stored:
            assert (attempt.key, attempt.number) in stored, f"the result of attempt {attempt.number} is lost"
    for key, result in stored:
        if isinstance(result, int):
            attempt = attempts[result]
            assert attempt.has_returned and attempt.key == key, f"{key} has a result that it never returned"
            is_late = attempt.was_heard_late
            assert is_late or not attempt.is_superseded, f"attempt {result} stored a result without its lease"


def what_comes_before_a_step_is_on_disk(deployment):
    """3. "On disk" is here "seen by another connection"."""
    begun = Counter()
    for attempt in deployment.ledger.attempts:
        begun[attempt.worker, attempt.id] += 1
        assert attempt.stored_beginnings >= begun[attempt.worker, attempt.id], f"{attempt.key} began unrecorded"
        stored = [result for _, result in attempt.stored_results]
        for state, result in attempt.reads.items():
            assert result in stored, f"{attempt.key} read a result of {state} that was not stored"


def a_command_takes_every_transition_that_needs_no_step(deployment):
    """4. No run of transitions here is long enough to be split over commits."""
    before, now, command = deployment.before, deployment.now, deployment.command_just_given
    if command is None or command.error:
        return
    old_messages = [row["seq"] for row in before.tables["fsm_branch_messages"]]
    assert [row for row in now.tables["fsm_branch_messages"] if row["seq"] not in old_messages] == []
    for id, instance in now.instances.items():
        if instance == before.instances.get(id) or (instance.reason or instance.status) not in _MOVING:
            continue
        state = deployment.states[instance.state]
        if "run" not in state and not instance.branches:
            assert instance.reason == "waiting" and "on" in state and "next" not in state, f"{id} stopped short"
        if instance.reason == "waiting":
            takes = {
                *(() if "task" in state else state["on"]),
                *(() if instance.parent_id else deployment.definition["on"]),
            }
            kept = {name for (holder, _), name in now.mailbox.items() if holder == id}
            assert not kept & takes, f"{id} waits for an event that it has"


def a_call_that_returned_is_on_disk(deployment):
    """5. Nothing here cuts the power. It sees that the call committed and that the database is told to sync."""
    before, now, command = deployment.before, deployment.now, deployment.command_just_given
    for id, history in before.histories.items():
        assert now.histories[id][: len(history)] == history, f"the log of {id} was rewritten"
    if command is None or command.error:
        return
    stored = (now.instances | now.erased).get(command.id)
    assert command.answer == stored, f"{command.note} returned what is not stored"
    is_new_start = command.verb == "start" and command.id not in before.instances
    if is_new_start or command.verb in ("resume", "repair") or command.outcome in ("applied", "kept"):
        assert command.note in {*now.notes, *now.early_events}, f"{command.note} is not in the log"
    with deployment.engines[0]._database.read() as transaction:
        ask = transaction.connection.exec_driver_sql
        if deployment.onlooker.is_sqlite:
            assert (ask("PRAGMA journal_mode").scalar(), ask("PRAGMA synchronous").scalar()) == ("wal", 2)
        else:
            assert ask("SHOW synchronous_commit").scalar() == "on"


def a_failed_commit_is_repeated_and_not_the_step(deployment):
    """6. The commit has landed or not by the time the worker asks. A real server may still be working on it."""
    ledger, now = deployment.ledger, deployment.now
    for attempt in ledger.attempts:
        if attempt.met_a_failed_commit and attempt.has_returned and not attempt.may_be_lost:
            later = ledger.attempts[attempt.number + 1 :]
            is_repeated = any(each.key == attempt.key for each in later)
            assert attempt.is_superseded or not is_repeated, f"{attempt.key} ran again after a failed commit"
            assert not attempt.must_be_stored or (attempt.key, attempt.number) in now.results
    recorded = Counter(record.actor for record in now.records if "began" in record.detail)
    called = Counter(attempt.worker for attempt in ledger.attempts)
    for worker in (recorded | called).keys() - ledger.excused - ledger.doubts.keys():
        assert recorded[worker] == called[worker], f"{worker} began {recorded[worker]}, called {called[worker]}"
    for record, _ in now.records_since(deployment.before):
        is_dropped = record.trigger == "late" and "checkpoint" not in record.detail
        if is_dropped and isinstance(number := record.detail.get("result"), int):
            assert number not in dict(now.results).values(), f"attempt {number} was committed twice"


def recovery_replays_no_code(deployment):
    """7. No two calls return the same, and `args` read the time, so anything worked out again would differ."""
    ledger, first_args = deployment.ledger, {}
    assert ledger.stray_calls == []
    for attempt in ledger.attempts:
        if attempt.args is not None:
            args = first_args.setdefault(attempt.key.removesuffix("-undo"), attempt.args)
            assert attempt.args == args, f"the arguments of {attempt.key} were worked out again"
    for place, checkpoint in deployment.before.checkpoints.items():
        assert deployment.now.checkpoints[place]["result"] == checkpoint["result"]
    latest = {(id, row["state"]): row["result"] for (id, _, kind), row in _by_visit(deployment) if kind == "run"}
    for id, instance in deployment.now.instances.items():
        assert instance.steps == {state: result for (owner, state), result in latest.items() if owner == id}


def _by_visit(deployment):
    """A late success does not replace the result of a later visit."""
    return sorted(deployment.now.checkpoints.items(), key=lambda item: item[1]["visit"])


def time_is_the_databases(deployment):
    """8. The fake clock stands in for the database's and is decades behind the host's. No real clock is read."""
    sent = {command.note: command for command in deployment.ledger.commands}
    for record, earlier in deployment.now.records_since(deployment.before):
        detail, where = record.detail, f"version {record.version} of {record.instance_id}"
        assert record.at in deployment.times, f"{where} has another clock's time"
        if detail.get("timer") == "deadline":
            assert _seconds(earlier[0], record) >= deployment.definition["deadline"]["delay"], f"{where} is early"
        elif "timer" in detail:
            entry = _last(earlier, lambda each: each.from_state != each.to_state)
            delay = deployment.states[record.from_state]["after"]["delay"]
            assert _seconds(entry, record) >= delay, f"{where} is early"
        if "attempt" in detail and detail.get("error", {}).get("type") == "WorkerLost":
            beginning = _last(earlier, lambda each: "began" in each.detail)
            assert record.at >= beginning.at + LEASE, f"{where} took over a lease that had not lapsed"
        if "began" in detail and earlier and "retry_at" in earlier[-1].detail and record.trigger == "begin":
            assert record.at >= earlier[-1].detail["retry_at"], f"{where} retries early"
        for event in () if detail.get("misdirected") else detail.get("lapsed", ()):
            command = sent[earlier[event["version"] - 1].note]
            assert record.at >= command.at + timedelta(seconds=command.arguments["ttl"]), f"{where} is early"


def _last(records, matches):
    return next(record for record in reversed(records) if matches(record))


def _seconds(earlier, later):
    return (later.at - earlier.at).total_seconds()


def start_with_an_id_is_idempotent(deployment):
    """9. Two starts at the same instant are for tests/runtime/test_races.py."""
    now, command, first = deployment.now, deployment.command_just_given, {}
    for each in deployment.ledger.commands:
        if each.verb == "start" and each.has_landed:
            first.setdefault(each.id, each)
    roots = {id: history[0].note for id, history in now.histories.items() if not now.instances[id].parent_id}
    may_start = {each.note for each in deployment.ledger.commands if "or_start" in each.arguments}
    assert {id: note for id, note in roots.items() if note not in may_start} == {
        id: each.note for id, each in first.items()
    }
    if command and command.verb == "start" and first.get(command.id, command) is not command:
        assert now.tables == deployment.before.tables, f"{command.note} started {command.id} again"
        is_same = command.arguments == first[command.id].arguments and command.id not in now.erased
        assert isinstance(command.error, AlreadyExists) != is_same, f"{command.note}: {command.error!r}"


def at_most_once_is_repeated_only_by_force(deployment):
    ledger, states, doubtful = deployment.ledger, deployment.states, {}
    for attempt in ledger.attempts:
        if (
            attempt.args is None
            or attempt.kind != "run"
            or states[attempt.state].get("delivery") != "at_most_once"
        ):
            continue
        if (earlier := doubtful.pop(attempt.key, None)) is not None:
            assert any(earlier < count <= attempt.number for count in ledger.forced), f"{attempt.key} ran twice"
        if not leaves_no_doubt(attempt.ending, states[attempt.state]):
            doubtful[attempt.key] = attempt.number


def a_pool_is_never_overfull(deployment):
    states = deployment.states

    def is_in_pool(attempt):
        return "pool" in (states[attempt.state]["undo"] if attempt.kind == "undo" else states[attempt.state])

    holders = [each.key for each in deployment.ledger.known_to_run(deployment.clock.now()) if is_in_pool(each)]
    assert len(holders) <= deployment.definition["pools"]["few"]["concurrency"], holders


def only_provoked_errors_happen(deployment):
    for record, _ in deployment.now.records_since(deployment.before):
        if error := record.detail.get("error"):
            assert error["type"] in _PROVOKED, error


def what_is_offered_is_accepted(deployment):
    command = deployment.command_just_given
    if command is None:
        return
    options = {name: value for name, value in command.arguments.items() if (name, value) != ("undo", True)}
    if any((each.command, each.options, each.needs) == (command.verb, options, []) for each in command.offered):
        assert command.error is None or isinstance(command.error, StorageError), command.error


def verify_finds_nothing(deployment):
    assert deployment.now.problems == []


CHECKS = [
    a_change_is_one_transaction,
    a_checkpointed_step_never_runs_again,
    what_comes_before_a_step_is_on_disk,
    a_command_takes_every_transition_that_needs_no_step,
    a_call_that_returned_is_on_disk,
    a_failed_commit_is_repeated_and_not_the_step,
    recovery_replays_no_code,
    time_is_the_databases,
    start_with_an_id_is_idempotent,
    at_most_once_is_repeated_only_by_force,
    a_pool_is_never_overfull,
    only_provoked_errors_happen,
    what_is_offered_is_accepted,
    verify_finds_nothing,
]
