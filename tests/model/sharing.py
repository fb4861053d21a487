"""Saved progress, a paused pool, and who is given an external step."""

from fsm_engine import FsmError
from tests.model.service import SAVES


def save_progress(deployment):
    """Each call that is inside its step saves once, also one that has been given up."""
    calls = [call for worker in deployment.all_workers() for call in worker.in_flight.values()]
    for call in calls:
        if call.attempt.args is not None:
            call.switch(SAVES)
    return [each.is_stored for each in deployment.ledger.saves]


def hold_pool(deployment, host, verb, fault):
    with deployment.commits.suffering(fault):
        try:
            answer = getattr(deployment.engines[host], verb)("few", actor="caller")
        except FsmError as error:
            answer = deployment.failure(error)
    if deployment.commits.landed:
        deployment.ledger.is_pool_paused = verb == "pause_pool"
    return answer


def progress_is_fenced(deployment):
    for save in deployment.ledger.saves:
        assert not (save.is_stored and save.was_over), f"attempt {save.attempt.number} saved after it was over"
        assert save.is_stored or not save.had_its_lease, f"attempt {save.attempt.number} could not save"


def the_next_attempt_reads_the_last_progress(deployment):
    for attempt in deployment.ledger.attempts:
        if attempt.args is not None:
            saves = [each for each in deployment.ledger.saves if each.attempt.key == attempt.key]
            earlier = [each.value for each in saves if each.is_stored and each.attempt.number < attempt.number]
            last = earlier[-1] if earlier else None
            assert attempt.progress == last, f"attempt {attempt.number} read {attempt.progress}, not {last}"


def a_paused_pool_begins_nothing(deployment):
    for record, _ in deployment.now.records_since(deployment.before) if deployment.ledger.is_pool_paused else ():
        if record.detail.get("began", {}).get("step", "").startswith("act"):
            assert "pool" not in deployment.states[record.to_state], f"{record.instance_id} began in the pause"


def each_step_goes_to_its_kind_of_worker(deployment):
    for attempt in deployment.ledger.attempts:
        is_external = deployment.states[attempt.state].get("external", False)
        assert is_external == attempt.worker.startswith("claim"), f"{attempt.worker} was given {attempt.key}"


CHECKS = [
    progress_is_fenced,
    the_next_attempt_reads_the_last_progress,
    a_paused_pool_begins_nothing,
    each_step_goes_to_its_kind_of_worker,
]
