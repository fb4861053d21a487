"""Checks that the engine tells the truth about every effect, against what the service really did.

The service drops a repeat under the same key, unless the step is `at_most_once`.
"""

from itertools import dropwhile

from fsm_engine.models import ABOUT_THE_PAST


def nothing_overtakes_a_running_attempt(deployment):
    states = deployment.states
    for call, running in deployment.ledger.overlaps:
        is_first_undo = call.kind == "undo" and not any(
            each.key == call.key for each in deployment.ledger.attempts[: call.number]
        )
        is_repeat = call.kind == "run" and call.key == running.key
        is_forbidden = is_first_undo or (is_repeat and states[call.state].get("delivery") == "at_most_once")
        assert not is_forbidden, f"{call.key} was called while attempt {running.number} ran"
    for id, instance in deployment.now.instances.items():
        if instance.status == "cancelled" and instance != deployment.before.instances.get(id):
            running = [each.key for each in deployment.ledger.known_to_run(instance.updated_at) if each.id == id]
            assert running == [], f"{id} was cancelled while its step ran"


def a_late_success_counts(deployment):
    stored = dict(deployment.now.results)
    for attempt in deployment.ledger.attempts:
        if attempt.kind == "run" and attempt.ending == "returns" and attempt.was_heard_in_time:
            assert attempt.key in stored, f"the late result of attempt {attempt.number} is lost"


def a_cancel_finds_out(deployment):
    ledger, stored = deployment.ledger, dict(deployment.now.results)
    for effect in _at_stake(deployment):
        alike = [each for each in ledger.attempts if each.key == effect.key]
        is_known = effect.key in stored or any(each.ending == "returns nonsense" for each in alike)
        if "lookup" in deployment.states[effect.state] and not is_known and _must_be_undone(deployment, effect):
            details = [record.detail for record in deployment.now.histories[effect.id]]
            since_left = dropwhile(lambda detail, key=effect.key: key not in str(detail), details)
            began = [detail["began"]["step"] for detail in since_left if "began" in detail]
            assert any(step.startswith("find") for step in began), f"the cancel never asked about {effect.key}"


def every_effect_is_accounted_for(deployment):
    """At rest, each is a checkpoint that stands, was undone after it happened, or is named by an open alert."""
    engine = deployment.engines[0]
    engine.run_watchdog()
    alerts = engine.alerts()
    for effect in _at_stake(deployment):
        is_named = any(each.kind in ABOUT_THE_PAST and repr(effect.key) in each.message for each in alerts)
        assert (
            is_named
            or _was_undone(deployment, effect)
            or _stands(deployment, effect)
            or _is_still_being_dealt_with(deployment, effect, alerts)
        ), f"nothing accounts for what attempt {effect.number} did under {effect.key}"
    # Only on PostgreSQL does a failed commit use up the number of an early event.
    told = [(each.kind, each.instance_id or "", each.message.partition("lists it as")[0]) for each in alerts]
    return sorted(each for each in told if each[0] in ABOUT_THE_PAST)


def _at_stake(deployment):
    ledger, by_hand = deployment.ledger, _by_hand(deployment)
    for effect in ledger.effects:
        state = deployment.states[effect.state]
        if effect.kind != "run" or not ("undo" in state or "delivery" in state):
            continue
        is_first = effect is ledger.effects_under(effect.key)[0]
        # A person has answered for the attempts that nobody heard from.
        is_vouched_for = effect.key in by_hand or ("delivery" in state and _was_forced(ledger, effect))
        if effect.is_heard or (is_first and not is_vouched_for):
            yield effect


def _was_forced(ledger, effect):
    return any(each.key == effect.key and each.args for each in ledger.attempts[effect.number + 1 :])


def _by_hand(deployment):
    return {key for key, result in deployment.now.results if result == "by hand"}


def _was_undone(deployment, effect):
    undo, effects = f"{effect.key}-undo", deployment.ledger.effects
    return undo in _by_hand(deployment) or any(each.key == undo for each in effects[effects.index(effect) :])


def _stands(deployment, effect):
    ledger, results = deployment.ledger, dict(deployment.now.results)
    if effect.key not in results or ledger.effects_under(f"{effect.key}-undo"):
        return False
    state = deployment.states[effect.state]
    if "undo" in state and _must_be_undone(deployment, effect):
        return False
    # One checkpoint cannot stand for two payments that the engine knows of.
    paid = [each for each in ledger.effects_under(effect.key) if each.ending == "returns" and each.is_heard]
    return "delivery" not in state or len(paid) < 2


def _must_be_undone(deployment, effect):
    tree = [each.id for each in deployment.now.tree_of(effect.id)]
    is_forgiven = any(
        each.id in tree and each.arguments.get("undo") is False for each in deployment.ledger.commands
    )
    may_be_settled = any(state.get("settle") for state in deployment.states.values())
    return deployment.now.instances[effect.id].status == "cancelled" and not (is_forgiven or may_be_settled)


def _is_still_being_dealt_with(deployment, effect, alerts):
    """Its tree is not at rest, or has stopped with an alert of its own."""
    tree = deployment.now.tree_of(effect.id)
    statuses = {each.status for each in tree}
    is_stopped = "error" in statuses or any(each.reason == "operator" for each in tree)
    has_alert = any(alert.instance_id == each.id for alert in alerts for each in tree)
    # A tree that waits may yet be cancelled, and the effect is then undone with no checkpoint.
    undo = deployment.states[effect.state].get("undo")
    is_certain = any(each.ending == "returns nonsense" for each in deployment.ledger.effects_under(effect.key))
    is_owed = undo and (is_certain or "even_if_failed" in undo) and "paused" in statuses
    return bool(statuses & {"started", "running"} or (is_stopped and has_alert) or is_owed)


CHECKS = [nothing_overtakes_a_running_attempt, a_late_success_counts, a_cancel_finds_out]
