"""Callers and workers that meet at the worst moment."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import sqlalchemy as sa

from fsm_engine import InvalidTransition
from fsm_engine.testing import FakeClock, run_for
from tests.support.fleet import ORDER, STEPS
from tests.support.processes import DONE, PATIENCE, Gate, Script, register, triggers
from tests.support.sizes import sized

WAITING = {
    "name": "waiting",
    "initial": "work",
    "states": {
        "work": {"run": "act", "next": "wait"},
        "wait": {"on": {"go": "done"}, "after": {"delay": "10m", "to": "timed_out"}},
        "done": DONE,
        "timed_out": {"end": "cancelled"},
    },
}


def test_01_an_event_sent_before_while_or_after_the_wait_begins_is_taken_once(engine, fleet):
    engine.register(WAITING, {"act": Script()})
    ids = [each.id for each in engine.start_many("waiting", [{}] * sized(150, 1_000))]
    outcomes = {engine.send(ids[-1], "go").outcome}
    for _ in range(2):
        fleet.spawn(definitions=[WAITING], concurrency=2)
    assert fleet.listen(PATIENCE)
    # Against the workers' order, so that the two cross.
    for id in reversed(ids[1:-1]):
        outcomes.add(engine.send(id, "go").outcome)
        fleet.listen(0)
    fleet.work_until(lambda: engine.get(ids[0]).state == "wait")
    outcomes.add(engine.send(ids[0], "go").outcome)
    fleet.work_until(lambda: not engine.instances(finished=False))

    assert (outcomes, engine.instances(state="done").count()) == ({"kept", "applied"}, len(ids))
    assert sorted(each.instance_id for each in engine.audit(trigger="event")) == sorted(ids)


def test_03_a_step_that_ends_as_its_lease_does_is_followed_by_no_record_after_the_last(engine, make_engine):
    clock = FakeClock()
    first, second = make_engine(clock=clock), make_engine(clock=clock)

    def take_over(line, duration):
        line.wait()
        run_for(second, duration)

    for number in range(sized(9, 300)):
        gate, line = Gate("first"), threading.Barrier(2, timeout=PATIENCE)
        for each, work in (first, Script(gate, "again")), (second, Script("second")):
            register(each, {"a": {"run": "work", "next": "done"}}, {"work": work})
        id = first.start("p").id
        with ThreadPoolExecutor(2) as pool:
            # It polls too seldom to renew the lease.
            working = pool.submit(first.worker(poll="1h").run, until_idle=True)
            assert gate.reached.wait(PATIENCE)
            clock.advance(30 + (number % 3 - 1) / 1000)
            taking_over = pool.submit(take_over, line, "2s" if number % 2 else 0)
            line.wait()
            for _ in range(number // 3 % 8):
                engine.get(id)
            gate.opened.set()
            for each in working, taking_over:
                each.result(PATIENCE)
        run_for(second, "2s")
        assert [each.to_status for each in engine.history(id)].index("completed") == engine.get(id).version - 1
        assert len(engine.checkpoints(id)) == 1


def test_04_a_cancel_swept_across_the_last_commit_wins_whole_or_not_at_all(engine, fleet):
    fleet.spawn()
    verdicts, aim = [], 0.002
    while len(verdicts) < sized(40, 600) or len(set(verdicts)) < 2:
        id = engine.start("order").id
        while not any((call.id, call.state) == (id, STEPS[-2]) for call in fleet.listen(PATIENCE)):
            pass
        # It closes in on the commit, from whichever side the last one fell.
        cancel_at = time.monotonic() + aim
        while time.monotonic() < cancel_at:
            pass
        verdicts.append("completed")
        with suppress(InvalidTransition):
            engine.cancel(id)
            verdicts[-1] = "cancelled"
        aim *= 1.3 if verdicts[-1] == "cancelled" else 0.7
        assert engine.wait(id, PATIENCE).status == verdicts[-1]
        kinds = [each.kind for each in engine.checkpoints(id)]
        assert kinds.count("undo") == (kinds.count("run") if verdicts[-1] == "cancelled" else 0)


def test_20_a_start_that_its_caller_rolls_back_leaves_no_step_record_or_alert(engine, fleet, url):
    impatient = {**ORDER, "watchdog": {"unclaimed": "0s"}}
    engine.register(impatient)
    fleet.await_log(fleet.spawn(definitions=[impatient], poll=0.01).pid, "worker started")
    app = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    for id, end in ("lost", "rollback"), ("kept", "commit"):
        with app.connect() as connection:
            engine.start("order", id=id, connection=connection)
            getattr(connection, end)()
    app.dispose()
    assert engine.wait("kept", PATIENCE).status == "completed"
    fleet.listen(0)
    assert ({call.id for call in fleet.calls}, engine.run_watchdog()) == ({"kept"}, [])
    assert engine.audit().count() == len(triggers(engine, "kept").split())
